"""MariaDB matches ids and names whatever their case. Patched Neutron still answers as stock does.

Stock stores many foreign keys as the client spelt them, and then shows some of those rows and
hides others. So each resource is made twice, once with the other spelling, and all is read back.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.lab import config, identity
from neutron_perf.lab.services import database
from neutron_perf.trial.canonical import TIME
from tests.lab.client import Api
from tests.patches.test_indexes import execute
from tests.patches.test_who_sees_what import holding
from tests.patches.twins import compare

MEMBER, NEIGHBOUR = identity.DEMO_PROJECT, "ee" * 16
SPELT = re.compile(r"\b[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b|\bnamed\b")
SPELLINGS = {
    "path": lambda token, path, body: (token, upper(path), body),
    # Policy refuses a member's body that spells its project otherwise than its token does.
    "body": lambda token, path, body: (token, path, upper(body).replace(MEMBER.upper(), MEMBER)),
    "all": lambda token, path, body: (upper(token), upper(path), upper(body)),
    "padded": lambda token, path, body: (token, SPELT.sub(r"\g<0>%20", path), body),
}
LISTS = (
    *("networks", "subnets", "ports", "segments", "routers", "floatingips", "trunks"),
    *("security-groups", "security-group-rules", "qos/policies", "rbac-policies"),
    *("address-scopes", "address-groups", "subnetpools", "security-group-rules?direction=ingress"),
)
SHAREABLE = {
    "address-scopes": ("address_scope", {"ip_version": 4}),
    "address-groups": ("address_group", {"addresses": ["10.0.0.0/24"]}),
    "subnetpools": ("subnetpool", {"prefixes": ["10.0.0.0/16"]}),
    "security-groups": ("security_group", {}),
}
# No ORDER BY covers these, so their order follows the database's plan.
UNORDERED = ("security_group_rules", "extra_dhcp_opts")


def upper(text):
    return SPELT.sub(lambda match: match[0].upper(), text)


def ordered(item):
    for key in UNORDERED:
        item.get(key, []).sort(key=lambda each: json.dumps(each, sort_keys=True))
    return item


class Pair:
    """Sends each request to both labs."""

    def __init__(self, labs, writer):
        self.labs, self.writer = labs, writer
        self.spelling = None
        self.respelt = 0  # changes that succeeded in the other spelling
        self.made = []

    def both(self, title, action):
        def observe(lab):
            text = json.dumps(action(lab), default=str).replace(lab.url, "")
            return json.loads(TIME.sub("TIME", text), object_hook=ordered)

        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(observe, self.labs))
        compare(*answers, title)
        return answers[0]

    def send(self, token, method, path, body=None):
        """What stock refuses in the other spelling is sent again as it is."""
        plain = (token, path, json.dumps(body))
        for token, path, text in dict.fromkeys(
            [self.spelling(*plain) if self.spelling else plain, plain]
        ):

            def request(lab, token=token, path=path, text=text):
                response = Api(lab, token).request(method, path, json.loads(text))
                is_json = "json" in response.headers.get("Content-Type", "") and response.content
                return response.status_code, response.json() if is_json else {}

            status, answer = self.both(f"{token}: {method} {path} {text}", request)
            if status < 300:
                self.respelt += method != "GET" and (token, path, text) != plain
                return answer
        return None

    def create(self, path, kind, token=None, **fields):
        answer = self.send(token or self.writer, "POST", path, {kind: fields})
        assert answer, f"cannot create the {kind} {fields}"
        return answer[kind]["id"]

    def own(self, path, kind, token=None, **fields):
        """A resource of the member's project."""
        made = self.create(path, kind, token, project_id=MEMBER, name="named", **fields)
        self.made.append(f"{path}/{made}")
        return made

    def put(self, path, token=None, **body):
        answer = self.send(token or self.writer, "PUT", path, body)
        # What came in another spelling before can make both labs refuse.
        assert answer or self.spelling, f"cannot change {path}"

    def share(self, kind, object_id, targets):
        entry = {"object_type": kind, "object_id": object_id, "action": "access_as_shared"}
        for target in targets:
            self.create("rbac-policies", "rbac_policy", "admin", target_tenant=target, **entry)

    def call(self, method, **arguments):
        return self.both(method, lambda lab: lab.agent.call(method, **arguments).result)


def new_network(pair, number, **fields):
    """Left to itself, Neutron picks a random segment. A minimum bandwidth needs a physical one."""
    segment = {"network_type": "vlan", "physical_network": config.PHYSICAL_NETWORK}
    fields |= {f"provider:{key}": value for key, value in segment.items()}
    return pair.own(
        "networks", "network", "admin", **fields, **{"provider:segmentation_id": number}
    )


def add_project_resources(pair, number, outside, targets):
    policy, limit = (pair.own("qos/policies", "policy", "admin") for _ in range(2))
    rules = "qos/policies/{}/{}_rules"
    kind = "minimum_bandwidth"
    pair.create(rules.format(policy, kind), f"{kind}_rule", "admin", min_kbps=number)
    kind = "bandwidth_limit"
    pair.create(rules.format(limit, kind), f"{kind}_rule", "admin", max_kbps=number)
    network = new_network(pair, number, qos_policy_id=policy)
    pair.share("qos_policy", policy, targets)
    pair.share("network", network, targets)
    for path, (kind, fields) in SHAREABLE.items():
        pair.share(kind, pair.own(path, kind, **fields), targets)

    rule = {"direction": "ingress", "protocol": "tcp", "project_id": MEMBER}
    [default] = pair.send("member", "GET", "security-groups?name=default")["security_groups"]
    rule |= {"port_range_min": number, "port_range_max": number, "security_group_id": default["id"]}
    pair.create("security-group-rules", "security_group_rule", **rule)

    on_network = {"network_id": network, "enable_dhcp": False, "ip_version": 4}
    subnets = [
        pair.own("subnets", "subnet", cidr=f"10.{number}.{third}.0/24", **on_network)
        for third in (0, 1)
    ]
    route = {"destination": "10.99.0.0/24", "nexthop": f"10.{number}.0.9"}
    parts = {"dns_nameservers": ["10.99.0.2"], "host_routes": [route]}
    pair.put(f"subnets/{subnets[0]}", subnet=parts)
    parent, *children, interface = (
        pair.own("ports", "port", network_id=network, fixed_ips=[{"subnet_id": subnet}])
        for subnet in (*[subnets[0]] * 3, subnets[1])
    )
    parts = {
        "extra_dhcp_opts": [{"opt_name": "mtu", "opt_value": "1400"}],
        "allowed_address_pairs": [{"ip_address": "10.99.0.3"}],
        "security_groups": [default["id"]],
    }
    pair.put(f"ports/{parent}", port=parts)
    pair.put(f"ports/{parent}/tags", tags=["named"])
    trunk = pair.own("trunks", "trunk", port_id=parent)
    for vlan, child in enumerate(children, 1):
        subport = {"port_id": child, "segmentation_type": "vlan", "segmentation_id": vlan}
        pair.put(f"trunks/{trunk}/add_subports", sub_ports=[subport])
    pair.put(f"trunks/{trunk}", trunk={"description": "named"})

    router = pair.own("routers", "router")
    gateway = {"network_id": outside, "qos_policy_id": limit}
    # Stock retries this for minutes if the path is respelt. The slow "all" cases wait for that.
    spelling = pair.spelling
    pair.spelling = None if spelling is SPELLINGS["path"] else spelling
    pair.put(f"routers/{router}", "admin", router={"external_gateway_info": gateway})
    pair.spelling = spelling
    pair.put(f"routers/{router}/add_router_interface", port_id=interface)
    pair.put(f"routers/{router}/add_router_interface", subnet_id=subnets[0])
    pair.send(pair.writer, "PUT", f"ports/{interface}", {"port": {"description": "named"}})
    return router


def read_all(pair):
    for token in ("admin", f"member:{MEMBER}", f"member:{NEIGHBOUR}"):
        for path in LISTS:
            assert pair.send(token, "GET", path), f"{token} cannot list {path}"
    for path in pair.made:
        pair.send(pair.writer, "GET", path)


@pytest.mark.parametrize(
    ("spelling", "role"),
    [
        pytest.param(spelling, role, marks=() if (spelling, role) in in_ci else pytest.mark.slow)
        for in_ci in [{("path", "admin"), ("body", "member")}]
        for spelling in SPELLINGS
        for role in ("admin", "member")
    ],
)
def test_ids_and_names_in_another_spelling(labs_on_mariadb, spelling, role):
    pair = Pair(labs_on_mariadb, f"{role}:{MEMBER}")
    with holding(labs_on_mariadb):
        for lab in labs_on_mariadb:  # both then go on from their last row
            execute(lab.database_url, "ALTER TABLE standardattributes AUTO_INCREMENT = 1")
        outside = new_network(pair, 1, description="reseed", **{"router:external": True})
        for lab in labs_on_mariadb:
            lab.agent.register("L3 agent")
        subnet = {"network_id": outside, "ip_version": 4, "enable_dhcp": False}
        pair.own("subnets", "subnet", cidr="198.51.100.0/24", **subnet)
        routers = [add_project_resources(pair, 2, outside, [NEIGHBOUR])]
        pair.made.clear()
        pair.spelling = SPELLINGS[spelling]
        routers.append(add_project_resources(pair, 3, outside, [NEIGHBOUR, "*"]))
        assert pair.respelt >= 4

        for path in ("networks", "ports", "qos/policies", "security-groups"):
            pair.send(pair.writer, "GET", f"{path}?name=named&project_id={MEMBER}")
        for key, path in (("network_id", "subnets"), ("network_id", "ports"), ("id", "networks")):
            pair.send(pair.writer, "GET", f"{path}?{key}={outside}")
        pair.send(pair.writer, "GET", f"networks?limit=1&marker={outside}")
        pair.send(pair.writer, "GET", pair.made[-1])
        pair.spelling = None
        read_all(pair)
        pair.call("get_router_ids")  # schedules them
        assert len(pair.call("sync_routers", router_ids=routers)) == len(routers)
        pair.both("all", stored)


def stored(lab):
    tables = database.snapshot(lab.database_url)
    return {
        name: sorted(TIME.sub("TIME", json.dumps(row, default=str)) for row in rows)
        for name, rows in tables.items()
    }
