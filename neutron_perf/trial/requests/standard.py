"""The default requests: each verb of each resource, an instance's life, and the agents' calls.

Operations have the names that `audit` gives them.
"""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from neutron_perf.lab.bodies import rule_fields, share_fields, subport_fields
from neutron_perf.lab.client import Resource, member_key
from neutron_perf.lab.config import AGENT_HOST
from neutron_perf.trial.requests import agents, refusals
from neutron_perf.trial.requests.model import Request, Scene
from neutron_perf.trial.requests.shapes import (
    ADMIN,
    BOOTED,
    QOS_RULES,
    SERVER,
    SHAPES,
    Shape,
    build,
    create,
    first_address,
)
from neutron_perf.workloads.audit.operations import RESOURCES

ONLY_ADMINS_WRITE = ("qos/policies", "segments")
# Each shape is read in both roles. Writes cost far more, so the shapes share the roles for them.
FULL_SHAPE, ADMINS_SHAPE, BARE_SHAPE = "usual", "crowded", "bare"
BARE_WRITES = ("networks", "subnets", "ports")

Requests = list[Request]


def scenes(shapes: Collection[str] = SHAPES, *, has_agents: bool = True) -> list[Scene]:
    found = []
    for shape in (shape for shape in SHAPES.values() if shape.name in shapes):
        found.append(Scene(shape.name, list(build(shape)), builds=True))
        found += [Scene(shape.name, each) for each in _of_shape(shape, has_agents)]
    return found


def _of_shape(shape: Shape, has_agents: bool) -> Iterator[Requests]:
    writer = ADMIN if shape.name == ADMINS_SHAPE else shape.member
    for resource, collection in RESOURCES.items():
        for role in (ADMIN, shape.member):
            yield from _reads(role, resource, collection)
        if shape.name != BARE_SHAPE or collection in BARE_WRITES:
            role = ADMIN if collection in ONLY_ADMINS_WRITE else writer
            yield from _writes(shape, role, resource, collection)
    if shape.name != BARE_SHAPE:
        yield from _actions(shape, writer)
    yield _instance(shape, has_agents)
    if has_agents:
        yield from agents.questions(shape)
    if shape.name == FULL_SHAPE:
        yield from _queries(shape)
        yield from _administration(shape)
        yield from refusals.refusals(shape)
        if has_agents:
            yield from agents.reports(shape)
            yield from agents.scheduling()


def _words(resource: str) -> tuple[str, str]:
    return member_key(resource).replace("_", " "), resource.replace("-", " ")


def _reads(role: str, resource: str, collection: str) -> Iterator[Requests]:
    one, many = _words(resource)
    yield [Request(role, "GET", collection, operation=f"list {many}")]
    path = f"{collection}/${member_key(collection)}"
    is_hidden = collection == "segments" and role != ADMIN
    yield [Request(role, "GET", path, operation=f"show {one}", may_fail=is_hidden)]


def _writes(shape: Shape, role: str, resource: str, collection: str) -> Iterator[Requests]:
    one, key = _words(resource)[0], member_key(collection)
    if collection != "security-group-rules":  # The API has no update for them.
        changed = {"rbac-policies": "target_tenant", "address-scopes": "name"}
        body = {key: {changed.get(collection, "description"): "$fresh"}}
        if collection == "floatingips":  # Neutron would not know which address it is for.
            body[key] |= {"port_id": "$port"} | first_address(shape, "port")
        yield [Request(role, "PUT", f"{collection}/${key}", body, operation=f"update {one}")]
    fields = _new(shape)[collection] | {"project_id": shape.project}
    yield [
        create(role, collection, fields, keeps="new", operation=f"create {one}"),
        Request(role, "DELETE", f"{collection}/$new", operation=f"delete {one}"),
    ]


def _new(shape: Shape) -> dict[str, Resource]:
    address = {"floating_network_id": "$external", "port_id": "$spare"}
    pool = {"name": "new", "prefixes": ["192.168.0.0/24"], "address_scope_id": "$address_scope"}
    return {
        "networks": shape.network_fields(),
        "subnets": shape.subnet_fields(100),
        "ports": shape.port_fields(),
        "routers": {"external_gateway_info": {"network_id": "$external"}},
        "floatingips": address | first_address(shape, "spare"),
        "security-groups": {"name": "new"},
        "security-group-rules": rule_fields("$security_group", 443),
        "qos/policies": {"name": "new"},
        "trunks": {"port_id": "$spare"},
        "segments": {"network_id": "$routed", **shape.vlan(3)},
        "subnetpools": pool,
        "address-scopes": {"name": "new", "ip_version": 4},
        "address-groups": {"addresses": ["192.0.2.1/32"]},
        "rbac-policies": share_fields("network", "$network", "a" * 32),
    }


def _actions(shape: Shape, role: str) -> Iterator[Requests]:
    """The updates that have a URL or a path through the code of their own."""

    def put(operation: str, path: str, body: object = None) -> Request:
        return Request(role, "PUT", path, body, operation=operation)

    def there_and_back(thing: str, owner: str, action: str, body: Resource) -> Requests:
        verbs = ("add", "remove")
        return [put(f"{verb} {thing}", f"{owner}/{verb}_{action}", body) for verb in verbs]

    router, trunk = "routers/$router", "trunks/$trunk"
    yield [
        create(shape.member, "subnets", shape.subnet_fields(100), keeps="new"),
        *there_and_back("router interface", router, "router_interface", {"subnet_id": "$new"}),
        Request(role, "DELETE", "subnets/$new"),
    ]
    subports = {"sub_ports": [subport_fields("$spare", 4000)]}
    yield there_and_back("subport", trunk, "subports", subports)
    yield [Request(role, "GET", f"{trunk}/get_subports", operation="list subports")]
    addresses = {"addresses": ["192.0.2.200/32"]}
    yield there_and_back("address", "address-groups/$address_group", "addresses", addresses)
    route = {"destination": "198.18.200.0/24", "nexthop": shape.address(0, 250)}
    yield there_and_back("router route", router, "extraroutes", {"router": {"routes": [route]}})
    yield [
        put("add tag", "ports/$spare/tags/new"),
        Request(role, "GET", "ports/$port/tags", operation="list tags"),
        Request(role, "DELETE", "ports/$spare/tags/new", operation="remove tag"),
    ]
    address, path = {"port_id": "$port"} | first_address(shape, "port"), "floatingips/$floatingip"
    yield [
        put("disassociate floating ip", path, {"floatingip": {"port_id": None}}),
        put("associate floating ip", path, {"floatingip": address}),
    ]


def _instance(shape: Shape, has_agents: bool) -> Requests:
    """What Nova and the agents ask for, from a server's boot to its end."""

    def nova(operation: str, method: str, path: str, body: object = None) -> Request:
        return Request(ADMIN, method, path, body, operation=f"{operation} instance port")

    unbound = {"binding:host_id": "", "device_owner": "", "device_id": ""}
    return [
        create(
            shape.member,
            "ports",
            shape.port_fields(),
            keeps="new",
            operation="create instance port",
        ),
        nova("bind", "PUT", "ports/$new", {"port": BOOTED}),
        *(agents.plugging("$new") if has_agents else [agents.ovn_report("$new", "up")]),
        nova("list", "GET", f"ports?device_id={SERVER}&project_id={shape.project}"),
        *(agents.unplugging("$new") if has_agents else [agents.ovn_report("$new", "down")]),
        nova("unbind", "PUT", "ports/$new", {"port": unbound}),
        nova("delete", "DELETE", "ports/$new"),
    ]


def _queries(shape: Shape) -> Iterator[Requests]:
    """Filters, pages, and changes that take more than a name."""
    for resource, collection in RESOURCES.items():
        path = f"{collection}?id=${member_key(collection)}"
        yield [Request(shape.member, "GET", path, operation=f"list {_words(resource)[1]} by id")]
    for collection, query, words in (
        ("ports", "fixed_ips=ip_address%3D$port_address", "by address"),
        ("ports", "network_id=$network&fields=id&fields=fixed_ips", "by network"),
        ("ports", "security_groups=$security_group", "by group"),
        ("ports", "tags=tag-0", "by tag"),
        ("ports", "limit=2&sort_key=id&sort_dir=desc", "by page"),
        ("networks", "limit=2&marker=$network", "by page"),
        ("networks", "router:external=True", "that are external"),
        ("subnets", "network_id=$network&shared=False", "by network"),
    ):
        path, operation = f"{collection}?{query}", f"list {collection} {words}"
        yield [Request(role, "GET", path, operation=operation) for role in (ADMIN, shape.member)]

    def change(collection: str, name: str, words: str, *steps: Resource) -> Requests:
        path, key = f"{collection}/${name}", member_key(collection)
        operation = f"update {key} {words}"
        return [Request(shape.member, "PUT", path, {key: s}, operation=operation) for s in steps]

    port = shape.port_fields()
    lists = {name: port[name] for name in ("security_groups", "allowed_address_pairs")}
    yield change("ports", "spare", "security", dict.fromkeys(lists, ()), lists)
    yield change("ports", "port", "state", {"admin_state_up": False}, {"admin_state_up": True})
    subnet = {name: shape.subnet_fields(0)[name] for name in ("dns_nameservers", "host_routes")}
    yield change("subnets", "subnet", "options", dict.fromkeys(subnet, ()), subnet)
    yield change("networks", "network", "policy", {"qos_policy_id": None}, shape.network_fields())

    gateway = {"external_gateway_info": {"network_id": "$external"}}
    yield [
        create(shape.member, "routers", {}, keeps="new"),
        *change("routers", "new", "gateway", gateway, {"external_gateway_info": {}}),
        Request(shape.member, "DELETE", "routers/$new"),
    ]
    ipv6 = {"cidr": "2001:db8::/64", "ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
    ports = {"ports": [{"network_id": "$new", "device_owner": "network:dhcp"}] * 3}
    yield [
        create(shape.member, "networks", {}, keeps="new"),
        create(shape.member, "subnets", ipv6 | {"network_id": "$new", "ip_version": 6}, keeps=""),
        Request(shape.member, "POST", "ports", ports, operation="create ports in bulk"),
        Request(shape.member, "DELETE", "networks/$new", operation="delete network with ports"),
    ]


def _administration(shape: Shape) -> Iterator[Requests]:
    """The resources that only an admin changes."""

    def ask(method: str, operation: str, path: str, body: object = None, **more: Any) -> Request:
        return Request(ADMIN, method, path, body, operation=operation, **more)

    def life(one: str, collection: str, fields: Resource, change: Resource | None) -> Requests:
        path, body = f"{collection}/$new", {member_key(collection): change}
        return [
            create(ADMIN, collection, fields, keeps="new", operation=f"create {one}"),
            ask("GET", f"list {one}s", collection),
            ask("GET", f"show {one}", path),
            *([ask("PUT", f"update {one}", path, body)] if change else []),
            ask("DELETE", f"delete {one}", path),
        ]

    get = partial(ask, "GET")
    for rules, fields in QOS_RULES.items():
        change = {name: 8 if name == "dscp_mark" else value + 1 for name, value in fields.items()}
        yield [
            create(ADMIN, "qos/policies", {}, keeps="owner"),
            *life("qos rule", f"qos/policies/$owner/{rules}", fields, change),
            Request(ADMIN, "DELETE", "qos/policies/$owner"),
        ]
    rules, limit = "qos/policies/$policy/bandwidth_limit_rules", {"max_kbps": 1000}
    yield [
        create(
            ADMIN, rules, limit | {"direction": "ingress"}, keeps="new", operation="add qos rule"
        ),
        ask("DELETE", "remove qos rule", f"{rules}/$new"),
    ]
    template: Resource = {"direction": "ingress", "protocol": "icmp", "used_in_default_sg": False}
    template["used_in_non_default_sg"] = False
    yield life("default security group rule", "default-security-group-rules", template, None)
    yield life("flavor", "flavors", {"service_type": "L3_ROUTER_NAT"}, {"name": "$fresh"})
    quota = f"quotas/{shape.project}"
    yield [
        ask("PUT", "update quota", quota, {"quota": {"port": 5000}}),
        get("show quota", quota),
        get("show quota details", f"{quota}/details"),
        get("list quotas", "quotas"),
        ask("DELETE", "delete quota", quota),
    ]
    bindings, nova = "ports/$new/bindings", partial(Request, "service")
    yield [
        create(shape.member, "ports", shape.port_fields(), keeps="new"),
        Request(ADMIN, "PUT", "ports/$new", {"port": BOOTED | {"binding:host_id": "elsewhere"}}),
        nova("POST", bindings, {"binding": {"host": AGENT_HOST}}, operation="create port binding"),
        get("list port bindings", bindings),
        nova("PUT", f"{bindings}/{AGENT_HOST}/activate", operation="activate port binding"),
        nova("DELETE", f"{bindings}/elsewhere", operation="delete port binding"),
        Request(ADMIN, "DELETE", "ports/$new"),
    ]
    yield [get("list ip availabilities", "network-ip-availabilities")]
    yield [get("list availability zones", "availability_zones")]
    yield [get("list qos rule types", "qos/rule-types")]
    yield [get("list extensions", "extensions")]
