"""A seeded mix of good and bad requests around trunks and their ports."""

import random

UNKNOWN = "00000000-0000-4000-8000-000000000000"
SERVER = "00000000-0000-4000-8000-000000000001"  # Nova hears only of a device that is a UUID
STRANGER = "member:" + "f" * 32
TOKENS = ("admin", "admin", "member", "member", "member", "reader", STRANGER)
LISTS = (
    *("ports", "networks", "trunks", "security-group-rules"),
    *("qos/policies", "address-scopes", "address-groups"),
)


class Scenario:
    def __init__(self, twins, seed):
        self.twins = twins
        self.chance = random.Random(seed)
        self.project = {"project_id": twins.project_id("member")}
        self.networks, self.subnets, self.ports, self.trunks = [], [], [], []

    def build(self):
        """Some of each collection that is loaded only when it has rows, and some of none."""
        create, request = self.twins.create, self.twins.request
        rich = {
            "dns_nameservers": ["192.0.2.9", "192.0.2.1"],
            "host_routes": [
                {"destination": f"10.{n}.0.0/16", "nexthop": "10.0.0.9"} for n in (9, 7)
            ],
        }
        self.add_network("vxlan", [{}])
        self.add_network("vxlan", [rich, rich, {"service_types": ["compute:nova"]}], shared=True)
        self.add_network("vlan", [rich])
        self.add_network("vxlan", [{}], mtu=1300)
        routed = self.add_network("vxlan", [])
        [segment] = request("admin", "GET", f"segments?network_id={routed}")["segments"]
        self.add_subnet(routed, segment_id=segment["id"])
        policies = [self.add_policy(kbps) for kbps in (100, 200)]
        extras = [
            {},
            {"allowed_address_pairs": [{"ip_address": f"10.8.0.{n}"} for n in (2, 1)]},
            {"extra_dhcp_opts": [{"opt_name": n, "opt_value": "1400"} for n in ("mtu", "26")]},
            {"hints": {"openvswitch": {"other_config": {"tx-steering": "hash"}}}},
            {"trusted": True, "qos_policy_id": policies[0]},
            {"hardware_offload_type": "switchdev", "qos_policy_id": policies[1]},
            {"security_groups": [], "port_security_enabled": False},
        ]
        for number, network in enumerate([0, 0, 0, 1, 1, 0, 1, 0, 1, 0, 2, 3, 4]):
            fields = extras[number % len(extras)] | {"network_id": self.networks[network]}
            self.ports.append(create("port", **fields, **self.project)["id"])
        for kind, item in (("ports", 3), ("networks", 1), ("subnets", 1), ("subnets", 2)):
            path = f"{kind}/{getattr(self, kind)[item]}/tags"
            request("admin", "PUT", path, {"tags": ["red", "blue"]})

        self.share(policies[0])

        # The usual life of a trunk comes first, whatever the seed.
        children = [
            self.subport(port, vlan)
            for port, vlan in zip(self.ports[2:6], (9, 3, 7, 5), strict=True)
        ]
        for parent, sub_ports in zip(self.ports, (children, []), strict=False):
            self.trunks.append(create("trunk", "member", port_id=parent, sub_ports=sub_ports))
        self.move(self.ports[0], self.twins.host)
        self.bind_subports(self.trunks[0])
        self.twins.call("update_device_list", devices_up=self.ports[:6], devices_down=[])
        # The text of this refusal repeats its rules for each subport.
        path = f"trunks/{self.trunks[0]['id']}/add_subports"
        assert request("reader", "PUT", path, {"sub_ports": []}) is None

    def add_policy(self, kbps):
        policy = self.twins.create("policy", is_default=False, **self.project)["id"]
        for direction in ("ingress", "egress"):
            rule = {"minimum_bandwidth_rule": {"min_kbps": kbps, "direction": direction}}
            path = f"qos/policies/{policy}/minimum_bandwidth_rules"
            assert self.twins.request("admin", "POST", path, rule)
        return policy

    def share(self, policy):
        """Lists look up sharing, default groups and parents' owners for all items at once."""
        create, stranger = self.twins.create, self.twins.project_id(STRANGER)
        create("port", STRANGER, network_id=self.networks[1])
        create("policy", is_default=True, project_id=stranger)
        create("security_group", "member", name="not the default")
        shared = {"qos_policy": policy}
        for _ in range(2):
            shared["address_scope"] = create("address_scope", "member", ip_version=4)["id"]
            shared["address_group"] = create("address_group", "member")["id"]
        for kind, item in shared.items():
            entry = {"object_type": kind, "object_id": item, "target_tenant": stranger}
            body = {"rbac_policy": entry | {"action": "access_as_shared"}}
            assert self.twins.request("admin", "POST", "rbac-policies", body)

    def list_everything(self):
        for path in LISTS:
            for token in ("admin", "member", STRANGER):
                assert self.twins.request(token, "GET", path)

    def add_network(self, kind, subnets, **fields):
        fields |= {
            "provider:network_type": kind,
            "provider:segmentation_id": 100 + len(self.networks),
        }
        if kind == "vlan":
            fields["provider:physical_network"] = "public"
        network = self.twins.create("network", **fields, **self.project)["id"]
        self.networks.append(network)
        for subnet in subnets:
            self.add_subnet(network, **subnet)
        return network

    def add_subnet(self, network, **fields):
        fields |= {"network_id": network, "ip_version": 4, "cidr": f"10.0.{len(self.subnets)}.0/24"}
        self.subnets.append(self.twins.create("subnet", **fields, **self.project)["id"])

    def step(self):
        steps = {
            self.add_subports: 6,
            self.remove_subports: 3,
            self.bind_subports: 2,
            self.update_port: 4,
            self.move: 1,
            self.report: 2,
            self.update_trunk: 1,
            self.read: 5,
            self.misuse: 1,
        }
        self.chance.choices(list(steps), list(steps.values()))[0]()

    def request(self, *arguments):
        return self.twins.request(self.chance.choice(TOKENS), *arguments)

    def pick(self, choices):
        return self.chance.choice(choices)

    def subport(self, port, vlan):
        return {"port_id": port, "segmentation_type": "vlan", "segmentation_id": vlan}

    def add_subports(self):
        ports = self.chance.sample([*self.ports[1:], UNKNOWN], self.pick([0, 1, 1, 1, 1, 2]))
        subports = [self.subport(port, self.pick([*range(1, 20), 5000])) for port in ports]
        if subports and self.chance.random() < 0.15:
            subports[0] = {"port_id": ports[0], "segmentation_type": "inherit"}
        path = f"trunks/{self.pick(self.trunks)['id']}/add_subports"
        self.request("PUT", path, {"sub_ports": subports})

    def remove_subports(self):
        path = f"trunks/{self.pick(self.trunks)['id']}"
        present = self.twins.request("member", "GET", f"{path}/get_subports")["sub_ports"]
        port = self.pick([*(subport["port_id"] for subport in present), self.pick(self.ports)])
        self.request("PUT", f"{path}/remove_subports", {"sub_ports": [{"port_id": port}]})

    def bind_subports(self, trunk=None):
        trunk = trunk or self.pick(self.trunks)
        self.twins.call("update_subport_bindings", parent_port_id=trunk["port_id"])
        status = self.pick(["ACTIVE", "ACTIVE", "ACTIVE", "DEGRADED"])
        self.twins.call("update_trunk_status", trunk_id=trunk["id"], status=status)

    def move(self, port=None, host=None):
        host = host or self.pick([self.twins.host, self.twins.host, "", "host-without-agent"])
        fields = {"binding:host_id": host, "device_owner": "compute:nova", "device_id": SERVER}
        path = f"ports/{port or self.pick(self.ports[:2])}"
        self.twins.request("admin", "PUT", path, {"port": fields})

    def update_port(self):
        number = self.chance.randrange(20, 99)
        changes = [
            {"name": f"port-{number}"},
            {"admin_state_up": bool(number % 2)},
            {"mac_address": f"fa:16:3e:00:00:{number}"},
            {"fixed_ips": [{"subnet_id": self.pick(self.subnets[:3])}] * (number % 3)},
            {"allowed_address_pairs": [{"ip_address": f"10.8.0.{number}"}] * (number % 2)},
            {"extra_dhcp_opts": [{"opt_name": "mtu", "opt_value": self.pick(["1300", None])}]},
            {"hints": None},
            {"trusted": bool(number % 2)},
            {"security_groups": []},
            {"binding:host_id": self.pick([self.twins.host, "host-without-agent", ""])},
        ]
        fields = self.pick(changes) | self.pick(changes)
        self.request("PUT", f"ports/{self.pick(self.ports)}", {"port": fields})

    def report(self):
        up, down = self.chance.sample(self.ports, 2)
        self.twins.call("get_devices_details_list_and_failed_devices", devices=[up, UNKNOWN])
        self.twins.call("update_device_list", devices_up=[up], devices_down=[down])

    def update_trunk(self):
        path = f"trunks/{self.pick(self.trunks)['id']}"
        self.request("PUT", path, {"trunk": {"admin_state_up": False}})
        self.add_subports()
        self.twins.request("member", "PUT", path, {"trunk": {"admin_state_up": True}})

    def read(self):
        trunk = self.pick(self.trunks)
        paths = [
            f"ports?device_id={SERVER}",
            f"ports?device_id={SERVER}&fields=id&fields=trunk_details",
            f"ports/{trunk['port_id']}",
            f"ports/{self.pick(self.ports)}",
            f"trunks/{trunk['id']}",
            f"trunks/{trunk['id']}?fields=sub_ports&fields=tags",
            f"networks/{self.pick(self.networks)}",
            f"subnets/{self.pick(self.subnets)}",
        ]
        self.request("GET", self.pick(paths))

    def misuse(self):
        trunk = self.pick(self.trunks)
        requests = [
            ("GET", f"trunks/{UNKNOWN}"),
            ("PUT", f"trunks/{UNKNOWN}/add_subports", {"sub_ports": []}),
            ("PUT", f"trunks/{trunk['id']}/add_subports", {"sub_ports": [{"port_id": "x"}]}),
            ("PUT", f"ports/{UNKNOWN}", {"port": {"name": "x"}}),
            ("DELETE", f"ports/{trunk['port_id']}"),
            ("DELETE", f"networks/{self.networks[0]}"),
            ("POST", "trunks", {"trunk": {"port_id": trunk["port_id"]}}),
        ]
        self.request(*self.pick(requests))

    def tear_down(self):
        for trunk in self.trunks:
            body = {"port": {"binding:host_id": ""}}
            self.twins.request("admin", "PUT", f"ports/{trunk['port_id']}", body)
            self.twins.request("member", "DELETE", f"trunks/{trunk['id']}")
        for kind in ("ports", "networks"):
            for item in getattr(self, kind)[2:5]:
                self.twins.request("member", "DELETE", f"{kind}/{item}")
