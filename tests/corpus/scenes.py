"""The data on which each bug shows, and the call that shows it.

A scene fills a lab, and gives a trigger. That makes one call, and gives its trace id if it asked.
"""

from typing import NamedTuple

from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.client import Client
from neutron_perf.lab.services import database


class Request(NamedTuple):
    method: str
    path: str
    body: dict | None = None
    role: str = "admin"

    def __call__(self, lab, *, ask=True):
        client = Client(lab.url, lab.headers(self.role))
        return client.request(self.method, self.path, self.body, trace=ask).trace_id


class Rpc(NamedTuple):
    method: str
    arguments: dict
    role: str = "admin"

    def __call__(self, lab, *, ask=True):
        if ask:
            return lab.agent.call(self.method, **self.arguments).trace_id
        return lab.agent.tell(self.method, **self.arguments)


def subports(ports):
    return [
        {"port_id": port, "segmentation_type": "vlan", "segmentation_id": vlan}
        for vlan, port in enumerate(ports, 1)
    ]


class Scene:
    def __init__(self, lab):
        self.lab = lab
        self.admin = Client(lab.url, lab.headers())
        self.member = Client(lab.url, lab.headers("member"))

    def _ids(self, collection, items, client=None):
        return [each["id"] for each in (client or self.admin).create_many(collection, items)]

    def _networks(self, count, client=None, **fields):
        return self._ids("networks", [fields] * count, client)

    def _subnets(self, count, client=None, **network):
        subnets = [
            {"network_id": each, "ip_version": 4, "cidr": f"10.{n}.0.0/24", "enable_dhcp": False}
            for n, each in enumerate(self._networks(count, client, **network))
        ]
        return (client or self.admin).create_many("subnets", subnets)

    def _ports(self, count, **fields):
        [subnet] = self._subnets(1)
        return self._ids("ports", [{"network_id": subnet["network_id"], **fields}] * count)

    def _groups(self, count, client=None):
        return self._ids("security-groups", [{"name": "group"}] * count, client)

    def _rules(self, group, count, first=1):
        rule = {"security_group_id": group, "direction": "ingress", "protocol": "tcp"}
        numbers = range(first, first + count)
        return [rule | {"port_range_min": n, "port_range_max": n} for n in numbers]

    def _share(self, kind, resource, count):
        for number in range(count):
            self.admin.create(
                "rbac-policies",
                object_type=kind,
                object_id=resource,
                action="access_as_shared",
                target_tenant=f"{number:032x}",
            )

    def _router_on(self, subnets):
        router = self.admin.create("routers")["id"]
        for subnet in subnets:
            path = f"routers/{router}/add_router_interface"
            self.admin.request("PUT", path, {"subnet_id": subnet["id"]})
        return router

    def _bound_ports(self, count, **fields):
        return self._ports(count, **boot_fields(self.lab.agent.host), **fields)

    def ports(self):
        self._ports(20)
        return Request("GET", "ports")

    def many_ports(self):
        [network] = self._networks(1)
        self._ids("ports", [{"network_id": network, "security_groups": []}] * 200)
        return Request("GET", "ports")

    def tagged_ports(self):
        for port in self._ports(10, security_groups=self._groups(5)):
            self.admin.request("PUT", f"ports/{port}/tags", {"tags": [f"t{n}" for n in range(50)]})
        return Request("GET", "ports")

    def ports_with_address_pairs(self):
        pairs = [{"ip_address": f"192.0.2.{n}"} for n in range(1, 11)]
        self._ports(10, security_groups=self._groups(5), allowed_address_pairs=pairs)
        return Request("GET", "ports")

    def ports_with_a_bandwidth_rule(self):
        policy = self.admin.create("qos/policies", name="policy")["id"]
        self.admin.create(f"qos/policies/{policy}/minimum_bandwidth_rules", min_kbps=1000)
        self._ports(20, qos_policy_id=policy)
        return Request("GET", "ports")

    def a_members_ports_among_networks(self):
        self._networks(60)
        [network] = self._networks(1, self.member)
        self._ids("ports", [{"network_id": network}] * 10, self.member)
        return Request("GET", "ports", role="member")

    def networks(self):
        self._subnets(20)
        return Request("GET", "networks")

    def a_members_subnets(self):
        self._subnets(20, self.member)
        return Request("GET", "subnets", role="member")

    def subnets_of_a_shared_pool(self):
        pool = self.admin.create("subnetpools", name="pool", prefixes=["10.0.0.0/8"])["id"]
        [network] = self._networks(1)
        subnet = {"network_id": network, "ip_version": 4, "subnetpool_id": pool, "prefixlen": 24}
        self._ids("subnets", [subnet] * 5)
        self._share("subnetpool", pool, 25)
        self._share("network", network, 10)
        return Request("GET", "subnets")

    def create_a_subnet_among_many(self):
        self._subnets(40)
        subnet = {"network_id": self._networks(1)[0], "ip_version": 4, "cidr": "192.0.2.0/24"}
        return Request("POST", "subnets", {"subnet": subnet})

    def update_a_subnet(self):
        return Request("PUT", f"subnets/{self._subnets(1)[0]['id']}", {"subnet": {"name": "new"}})

    def shared_subnets_with_routes(self):
        [network] = self._networks(1)
        for number in range(3):
            hop = f"10.{number}.0.9"
            routes = [{"destination": f"172.16.{n}.0/24", "nexthop": hop} for n in range(15)]
            subnet = {"ip_version": 4, "cidr": f"10.{number}.0.0/24", "host_routes": routes}
            self.admin.create("subnets", network_id=network, enable_dhcp=False, **subnet)
        self._share("network", network, 8)
        return Request("GET", "subnets")

    def add_an_interface(self):
        *subnets, last = self._subnets(13)
        path = f"routers/{self._router_on(subnets)}/add_router_interface"
        return Request("PUT", path, {"subnet_id": last["id"]})

    def a_router_on_many_hosts(self):
        """The bindings of a distributed router are written in SQL: the lab has no such hosts."""
        router = self._router_on(self._subnets(3))
        bindings = [
            (port["id"], f"host-{n}", router, "ovs", "", "normal", "", "ACTIVE")
            for port in self.admin.list("ports", device_id=router)
            for n in range(200)
        ]
        database.restore(self.lab.database_url, {"ml2_distributed_port_bindings": bindings})
        return Request("GET", f"routers/{router}")

    def an_agent_pulls_groups(self):
        wanted = {"id": self._groups(12)}
        return Rpc("bulk_pull", {"resource_type": "SecurityGroup", "filter_kwargs": wanted})

    def a_members_groups_among_others(self):
        self._groups(40)
        self._groups(1, self.member)
        return Request("GET", "security-groups", role="member")

    def a_large_default_group(self):
        [group] = self.admin.list("security-groups", name="default")
        self._ids("security-group-rules", self._rules(group["id"], 12))
        return Request("GET", f"security-groups/{group['id']}")

    def the_name_of_a_large_group(self):
        [group] = self._groups(1)
        self._ids("security-group-rules", self._rules(group, 120))
        return Request("GET", f"security-groups?id={group}&fields=id&fields=name")

    def add_rules_to_a_group(self):
        [group] = self._groups(1)
        self._ids("security-group-rules", self._rules(group, 60))
        rules = {"security_group_rules": self._rules(group, 10, first=1000)}
        return Request("POST", "security-group-rules", rules)

    def a_trunks_parent(self):
        parent, *ports = self._ports(21)
        self.admin.create("trunks", port_id=parent, sub_ports=subports(ports))
        return Request("GET", f"ports/{parent}")

    def many_trunks(self):
        ports = self._ports(24)
        for parent, port in zip(ports[::2], ports[1::2], strict=True):
            self.admin.create("trunks", port_id=parent, sub_ports=subports([port]))
        return Request("GET", "ports")

    def add_subports(self):
        parent, *ports = self._ports(16)
        path = f"trunks/{self.admin.create('trunks', port_id=parent)['id']}/add_subports"
        return Request("PUT", path, {"sub_ports": subports(ports)})

    def the_firewall_asks(self):
        [group] = self._groups(1)
        self._ids("security-group-rules", self._rules(group, 20))
        ports = self._bound_ports(2, security_groups=[group])
        return Rpc("security_group_info_for_devices", {"devices": ports})

    def an_agent_asks_for_details(self):
        ports = self._bound_ports(12)
        self.lab.agent.call("get_devices_details_list_and_failed_devices", devices=ports)
        return Rpc("get_devices_details_list_and_failed_devices", {"devices": ports})

    def an_agent_pulls_ports(self):
        ports = self._ports(15)
        return Rpc("bulk_pull", {"resource_type": "Port", "filter_kwargs": {"id": ports}})

    def the_l3_agent_syncs_among_networks(self):
        self.lab.agent.register("L3 agent")
        self._networks(30)
        return Rpc("sync_routers", {"router_ids": [self._router_on(self._subnets(1))]})

    def the_firewall_asks_for_many_members(self):
        """The members' addresses are written in SQL, as address pairs of one port."""
        member, port = self._bound_ports(2)
        pairs = [(member, "fa:16:3e:00:00:01", f"10.9.{n >> 8}.{n & 255}") for n in range(8000)]
        database.restore(self.lab.database_url, {"allowedaddresspairs": pairs})
        return Rpc("security_group_info_for_devices", {"devices": [port]})

    def create_a_port_with_many_addresses(self):
        [subnet] = self._subnets(1)
        addresses = [{"ip_address": f"10.0.0.{n}"} for n in range(10, 18)]
        port = {"network_id": subnet["network_id"], "fixed_ips": addresses}
        return Request("POST", "ports", {"port": port})

    def delete_a_network(self):
        return Request("DELETE", f"networks/{self._networks(1)[0]}")

    def one_subnet_of_many(self):
        subnet = {"network_id": self._networks(1)[0], "ip_version": 4, "enable_dhcp": False}
        subnets = self._ids("subnets", [subnet | {"cidr": f"10.{n}.0.0/24"} for n in range(15)])
        return Request("GET", f"subnets/{subnets[0]}")

    def a_devices_ports_among_thousands(self):
        """The other ports are copies of its row, written in SQL."""
        self._ports(1, device_id="wanted")
        [row] = database.snapshot(self.lab.database_url)["ports"]
        others = [
            (row[0], row[1], f"mac-{n}", *row[3:5], f"vm-{n}", *row[6:8], n, f"id-{n}", row[10])
            for n in range(1000, 6000)
        ]
        database.restore(self.lab.database_url, {"ports": [row, *others]})
        return Request("GET", "ports?device_id=wanted")
