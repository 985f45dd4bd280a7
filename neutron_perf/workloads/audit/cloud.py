"""The contents of the audited cloud.

At size N there are N of every resource, each with the related objects that it usually has.
There is also one *hub* of every kind, with N dependents: a network with N subnets and ports,
a router with N interfaces, a group with N rules, and so on.
"""

import itertools
from functools import partial
from typing import Any, Final

from neutron_perf.lab import Lab
from neutron_perf.lab.bodies import (
    boot_fields,
    provider_fields,
    rule_fields,
    share_fields,
    subport_fields,
)
from neutron_perf.lab.client import Client, Resource
from neutron_perf.lab.config import PHYSICAL_NETWORK
from neutron_perf.lab.data.repeats import Repeater

MAX_SIZE: Final = 250
# Numbers that no unit of the fill uses, for what the measurements create and delete.
SPARE: Final = MAX_SIZE + 1
# The first unit's number. The values that come from it appear in no row by chance.
SAMPLE: Final = MAX_SIZE
NEIGHBOUR_PROJECT: Final = "e" * 32


class Cloud:
    """The member owns nearly everything. The neighbour shares with it, and it with them.

    With `copy_rows`, it makes one unit through the API, and copies the rest in SQL.
    """

    def __init__(self, lab: Lab, admin: Client, *, copy_rows: bool) -> None:
        self.admin = admin
        self.member = admin.acting_as(lab.headers("member"))
        self.neighbour = admin.acting_as(lab.headers(f"member:{NEIGHBOUR_PROJECT}"))
        self.member_project = lab.project_id("member")
        self.size = 0
        self.hubs: dict[str, str] = {}  # ids by collection
        self.servers: list[str] = []  # the ids of the N bound ports
        self.external = ""
        self.routed = ""
        self.agent = lab.agent
        self._tunnel_type = lab.tunnel_type
        self._changes = itertools.count()
        self._database_url = lab.database_url if copy_rows else None
        self._repeater: Repeater | None = None

    def grow_to(self, size: int) -> None:
        if not self.hubs:
            self._add_hubs()
        while self.size < size:
            number = self.size or SAMPLE
            if self._repeater:
                self.servers.append(self._repeater.repeat(**_marks(number))[self.servers[0]])
            elif self._database_url:
                make = partial(self._add_unit, number)
                settle = self.agent.wait_until_idle
                self._repeater = Repeater(self._database_url, settle, make, **_marks(number))
            else:
                self._add_unit(number)
            self._add_segment(number)
            self.size += 1

    def fresh_text(self) -> str:
        """Never the same twice, and also valid as a project's id."""
        return f"c{next(self._changes):031x}"

    def vlan(self, number: int) -> Resource:
        return {
            "network_type": "vlan",
            "physical_network": PHYSICAL_NETWORK,
            "segmentation_id": 2000 + number,
        }

    def _add_hubs(self) -> None:
        admin, member, hubs = self.admin, self.member, self.hubs
        self.neighbour.list("security-groups")  # makes its default group
        self.external = admin.create("networks", **{"router:external": True})["id"]
        _subnet(admin, self.external, "100.64.0.0/20", enable_dhcp=False)
        self.routed = admin.create("networks", shared=True, **provider_fields(**self.vlan(0)))["id"]
        hubs["segments"] = admin.list("segments", network_id=self.routed)[0]["id"]

        hubs["address-scopes"] = member.create("address-scopes", name="hub", ip_version=4)["id"]
        hubs["subnetpools"] = member.create(
            "subnetpools",
            name="hub",
            prefixes=["10.0.0.0/16"],
            default_prefixlen=24,
            address_scope_id=hubs["address-scopes"],
        )["id"]
        hubs["qos/policies"] = self._policy()
        hubs["address-groups"] = member.create("address-groups", addresses=["192.0.2.0/32"])["id"]
        hubs["security-groups"] = member.create("security-groups", name="hub")["id"]
        hubs["security-group-rules"] = self._rule(hubs["security-groups"], 22)
        hubs["networks"] = member.create("networks", qos_policy_id=hubs["qos/policies"])["id"]
        hubs["subnets"] = self._pooled_subnet(hubs["networks"], hubs["subnetpools"])
        hubs["rbac-policies"] = _share(member, "network", hubs["networks"], "0" * 32)
        hubs["routers"] = self._router(hubs["subnets"], 0)
        hubs["ports"] = self._hub_port(0)
        hubs["trunks"] = member.create("trunks", port_id=hubs["ports"])["id"]
        admin.update("ports", hubs["ports"], **boot_fields(self.agent.host))
        hubs["floatingips"] = self._floating_ip(hubs["ports"], 0)

    def _add_unit(self, number: int) -> None:
        """One more of everything."""
        member = self.member
        scope = member.create("address-scopes", name="unit", ip_version=4)["id"]
        pool = member.create(
            "subnetpools",
            name="unit",
            prefixes=[f"10.{number}.0.0/16"],
            default_prefixlen=24,
            address_scope_id=scope,
        )["id"]
        policy = self._policy()
        addresses = member.create("address-groups", addresses=["192.0.2.1/32", "192.0.2.2/32"])
        group = member.create("security-groups", name="unit")["id"]
        self._rule(group, 22, remote_group_id=self.hubs["security-groups"])
        self._rule(group, 443, remote_address_group_id=addresses["id"])
        network = self.admin.create(
            "networks",
            project_id=self.member_project,
            qos_policy_id=policy,
            **provider_fields(**self.vlan(1000 + number)),
        )["id"]
        subnet = self._pooled_subnet(network, pool)
        router = self._router(subnet, number)
        route = {"destination": "198.18.0.0/24", "nexthop": f"10.{number}.0.250"}
        member.update("routers", router, routes=[route])

        server = self.port(
            network,
            subnet,
            security_groups=[group, self.hubs["security-groups"]],
            qos_policy_id=policy,
            allowed_address_pairs=[{"ip_address": f"10.{number}.0.251"}],
            extra_dhcp_opts=[{"opt_name": "mtu", "opt_value": "1400"}],
        )
        subport = self._hub_port(number)
        member.create("trunks", port_id=server, sub_ports=[subport_fields(subport, 1)])
        self.admin.update("ports", server, **boot_fields(self.agent.host))
        self.servers.append(server)
        self._floating_ip(server, number)
        for collection, id in (("networks", network), ("ports", server), ("routers", router)):
            member.request("PUT", f"{collection}/{id}/tags", {"tags": ["audit", f"unit-{number}"]})

        # Policy has to look further when an object, or its parent, is another project's.
        shared = {"address_scope": scope, "subnetpool": pool, "address_group": addresses["id"]}
        for kind, id in {**shared, "security_group": group, "network": network}.items():
            _share(member, kind, id, NEIGHBOUR_PROJECT)
        _share(self.admin, "qos_policy", policy, NEIGHBOUR_PROJECT)
        self.neighbour.create("ports", network_id=network)
        theirs = self.admin.create(
            "networks",
            project_id=NEIGHBOUR_PROJECT,
            **provider_fields(self._tunnel_type, _marks(number)["vni"]),
        )["id"]
        _subnet(self.neighbour, theirs, f"172.16.{number}.0/24")
        _share(self.neighbour, "network", theirs, self.member_project)
        self._add_subport(self.port(theirs), number)
        self._add_to_hubs(number)

    def _add_to_hubs(self, number: int) -> None:
        member, hubs = self.member, self.hubs
        cidr = f"10.0.{number}.0/24"
        subnet = self._pooled_subnet(hubs["networks"], hubs["subnetpools"], cidr=cidr)
        member.request(
            "PUT", f"routers/{hubs['routers']}/add_router_interface", {"subnet_id": subnet}
        )
        member.create(
            "subnetpools",
            name="hub",
            prefixes=[f"192.168.{number}.0/24"],
            address_scope_id=hubs["address-scopes"],
        )
        self._rule(hubs["security-groups"], 1000 + number)
        member.request(
            "PUT",
            f"address-groups/{hubs['address-groups']}/add_addresses",
            {"addresses": [f"192.0.2.{number}/32"]},
        )
        _share(member, "network", hubs["networks"], f"{number:032x}")

    def _add_segment(self, number: int) -> None:
        """Not copied, because Neutron gives each of a network's segments the next index."""
        admin = self.admin
        segment = admin.create("segments", network_id=self.routed, **self.vlan(number))["id"]
        _subnet(admin, self.routed, f"172.17.{number}.0/24", segment_id=segment)

    def _add_subport(self, port: str, vlan: int) -> None:
        path = f"trunks/{self.hubs['trunks']}/add_subports"
        self.member.request("PUT", path, {"sub_ports": [subport_fields(port, vlan)]})

    def _policy(self) -> str:
        admin = self.admin
        policy: str = admin.create("qos/policies", project_id=self.member_project)["id"]
        admin.create(f"qos/policies/{policy}/bandwidth_limit_rules", max_kbps=100_000)
        admin.create(f"qos/policies/{policy}/dscp_marking_rules", dscp_mark=26)
        admin.create(f"qos/policies/{policy}/minimum_bandwidth_rules", min_kbps=1000)
        return policy

    def _rule(self, group: str, port: int, **more: str) -> str:
        fields = rule_fields(group, port) | more
        return str(self.member.create("security-group-rules", **fields)["id"])

    def _pooled_subnet(self, network: str, pool: str, **more: str) -> str:
        fields = {"network_id": network, "subnetpool_id": pool, "dns_nameservers": ["192.0.2.53"]}
        return str(self.member.create("subnets", ip_version=4, **fields | more)["id"])

    def _router(self, subnet: str, number: int) -> str:
        admin, member, project = self.admin, self.member, self.member_project
        address = {"ip_address": f"100.64.1.{number}"}
        gateway = {"network_id": self.external, "external_fixed_ips": [address]}
        router = admin.create("routers", project_id=project, external_gateway_info=gateway)
        member.request("PUT", f"routers/{router['id']}/add_router_interface", {"subnet_id": subnet})
        return str(router["id"])

    def port(self, network: str, subnet: str | None = None, **fields: Any) -> str:
        fields.setdefault("security_groups", [self.hubs["security-groups"]])
        if subnet:
            fields["fixed_ips"] = [{"subnet_id": subnet}]
        return str(self.member.create("ports", network_id=network, **fields)["id"])

    def _hub_port(self, number: int) -> str:
        address = {"ip_address": _marks(number)["hub_address"]}
        return self.port(self.hubs["networks"], fixed_ips=[address])

    def _floating_ip(self, port: str, number: int) -> str:
        made = self.admin.create(
            "floatingips",
            project_id=self.member_project,
            floating_network_id=self.external,
            floating_ip_address=f"100.64.2.{number}",
            port_id=port,
        )
        return str(made["id"])


def _marks(number: int) -> dict[str, Any]:
    """Every value in a unit's rows that comes from its number."""
    ranges = ("10", "10.0", "172.16", "192.168")
    addresses = ("100.64.1", "100.64.2", "192.0.2")
    return {
        **{f"range {start}": f"{start}.{number}." for start in ranges},
        **{f"address {start}": f"{start}.{number}" for start in addresses},
        **{f"number from {start}": start + number for start in (0, 1000, 3000)},
        "hub_address": f"10.0.0.{number + 2}",
        "vni": 20_000 + number,  # past the lab's range, where Neutron adds a row for each
        "tag": f"unit-{number}",
        "project": f"{number:032x}",
    }


def _share(client: Client, kind: str, id: str, project: str) -> str:
    return str(client.create("rbac-policies", **share_fields(kind, id, project))["id"])


def _subnet(client: Client, network: str, cidr: str, **more: object) -> None:
    client.create("subnets", network_id=network, cidr=cidr, ip_version=4, **more)
