"""The shapes of data. Each is one project's: a resource of every kind, with few or many parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from neutron_perf.lab.bodies import provider_fields, rule_fields, share_fields, subport_fields
from neutron_perf.lab.client import Resource, member_key
from neutron_perf.lab.config import AGENT_HOST, PHYSICAL_NETWORK
from neutron_perf.trial.requests.model import Request

ADMIN = "admin"
NEIGHBOUR_PROJECT = "e" * 32  # which the shapes share things with
NEIGHBOUR, STRANGER = f"member:{NEIGHBOUR_PROJECT}", f"member:{'f' * 32}"
SERVER = "00000000-0000-4000-8000-000000000001"  # Nova hears only of a device that is a UUID
BOOTED = {"binding:host_id": AGENT_HOST, "device_owner": "compute:nova", "device_id": SERVER}
TAGGED = {
    "networks": "network",
    "subnets": "subnet",
    "ports": "port",
    "routers": "router",
    "floatingips": "floatingip",
    "security-groups": "security_group",
    "qos/policies": "policy",
    "trunks": "trunk",
    "subnetpools": "subnetpool",
}
QOS_RULES: dict[str, Resource] = {
    "bandwidth_limit_rules": {"max_kbps": 100_000},
    "dscp_marking_rules": {"dscp_mark": 26},
    "minimum_bandwidth_rules": {"min_kbps": 1000},
}


@dataclass(frozen=True)
class Shape:
    name: str
    number: int  # keeps its addresses and VLANs apart from the others'
    parts: int  # in each list that a resource holds: routes, address pairs, options, subnets
    tags: int  # on each resource. Neutron allows 50.
    many: int  # servers, subports, rules, and projects that a thing is shared with

    @property
    def project(self) -> str:
        return f"d{self.number}" * 16

    @property
    def member(self) -> str:
        return f"member:{self.project}"

    def vlan(self, offset: int) -> Resource:
        return {
            "network_type": "vlan",
            "physical_network": PHYSICAL_NETWORK,
            "segmentation_id": 3000 + 10 * self.number + offset,
        }

    def address(self, subnet: int, host: object) -> str:
        return f"10.{self.number}.{subnet}.{host}"

    def routes(self, subnet: int) -> list[Resource]:
        nexthop = self.address(subnet, 250)
        return [{"destination": f"198.18.{n}.0/24", "nexthop": nexthop} for n in range(self.parts)]

    def network_fields(self) -> Resource:
        return {"qos_policy_id": "$policy"} if self.parts else {}

    def subnet_fields(self, subnet: int, network: str = "$network") -> Resource:
        fields = {"network_id": network, "ip_version": 4, "cidr": self.address(subnet, "0/24")}
        return fields | {
            "subnetpool_id": "$subnetpool",
            "dns_nameservers": [f"192.0.2.{9 - n}" for n in range(self.parts)],  # not sorted
            "host_routes": self.routes(subnet),
        }

    def port_fields(self) -> Resource:
        parts = range(self.parts)
        options = ("mtu", "ntp-server", "domain-name", "tftp-server")[: self.parts]
        return self.network_fields() | {
            "network_id": "$network",
            "fixed_ips": [{"subnet_id": "$subnet"}] * max(self.parts, 1),
            "security_groups": ["$security_group", "$second_group"][: self.parts],
            "allowed_address_pairs": [{"ip_address": f"198.19.0.{n + 1}"} for n in parts],
            "extra_dhcp_opts": [{"opt_name": name, "opt_value": "1400"} for name in options],
        }


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("bare", 1, parts=0, tags=0, many=0),
        Shape("usual", 2, parts=2, tags=1, many=2),
        Shape("crowded", 3, parts=4, tags=50, many=5),
    )
}


def create(role: str, collection: str, fields: Resource, **more: Any) -> Request:
    """It keeps the id under the name of its kind, unless it is told another."""
    more.setdefault("keeps", member_key(collection))
    return Request(role, "POST", collection, {member_key(collection): fields}, **more)


def build(shape: Shape) -> Iterator[Request]:
    for part in (_policies, _networks, _router, _servers, _sharing):
        yield from part(shape)
    tags = {"tags": [f"tag-{number}" for number in range(shape.tags)]}
    for collection, name in TAGGED.items() if shape.tags else ():
        yield Request(ADMIN, "PUT", f"{collection.removeprefix('qos/')}/${name}/tags", tags)


def _policies(shape: Shape) -> Iterator[Request]:
    member = shape.member
    yield create(ADMIN, "qos/policies", {"project_id": shape.project})
    for rules, fields in list(QOS_RULES.items())[: shape.parts]:
        yield create(ADMIN, f"qos/policies/$policy/{rules}", fields)
    addresses = [f"192.0.2.{n}/32" for n in range(shape.parts)]
    yield create(member, "address-groups", {"addresses": addresses})
    yield create(member, "security-groups", {"name": "second"}, keeps="second_group")
    yield create(member, "security-groups", {"name": "first"})
    yield create(member, "security-group-rules", rule_fields("$security_group", 22))
    remotes = {"remote_group_id": "$second_group"}, {"remote_address_group_id": "$address_group"}
    rules_fields = [
        rule_fields("$security_group", 1000 + n) | remotes[n % 2] for n in range(shape.many)
    ]
    if rules_fields:
        yield Request(
            member, "POST", "security-group-rules", {"security_group_rules": rules_fields}
        )


def _networks(shape: Shape) -> Iterator[Request]:
    member, owner = shape.member, {"project_id": shape.project}
    yield create(member, "address-scopes", {"name": "scope", "ip_version": 4})
    pool = {"name": "pool", "prefixes": [shape.address(0, "0/16")], "default_prefixlen": 24}
    yield create(member, "subnetpools", pool | {"address_scope_id": "$address_scope"})
    provider = provider_fields(**shape.vlan(0))
    yield create(ADMIN, "networks", owner | provider | shape.network_fields())
    for number in reversed(range(max(shape.parts, 1))):
        yield create(member, "subnets", shape.subnet_fields(number))

    routed = owner | provider_fields(**shape.vlan(1))
    yield create(ADMIN, "networks", routed, keeps="routed")
    yield Request(ADMIN, "GET", "segments?network_id=$routed", keeps="segment")
    on_segment = shape.subnet_fields(50, "$routed") | owner | {"segment_id": "$segment"}
    yield create(ADMIN, "subnets", on_segment, keeps="")


def _router(shape: Shape) -> Iterator[Request]:
    member = shape.member
    external = {"router:external": True} | provider_fields(**shape.vlan(2))
    yield create(ADMIN, "networks", external, keeps="external")
    public = {"cidr": f"100.64.{shape.number}.0/24", "ip_version": 4, "enable_dhcp": False}
    yield create(ADMIN, "subnets", public | {"network_id": "$external"}, keeps="")
    yield create(member, "routers", {"external_gateway_info": {"network_id": "$external"}})
    yield Request(member, "PUT", "routers/$router/add_router_interface", {"subnet_id": "$subnet"})
    if shape.parts:
        yield Request(member, "PUT", "routers/$router", {"router": {"routes": shape.routes(0)}})


def _servers(shape: Shape) -> Iterator[Request]:
    """$port is a server's, with a floating IP and a trunk. $spare is free."""
    member = shape.member
    for name in ("port", "spare"):
        yield create(member, "ports", shape.port_fields(), keeps=name)
    subports = [subport_fields(f"$subport{n}", n + 1) for n in range(shape.many)]
    for number in range(shape.many):
        fields = {"network_id": "$network", "fixed_ips": [{"subnet_id": "$subnet"}]}
        yield create(member, "ports", fields, keeps=f"subport{number}")
    yield create(member, "trunks", {"port_id": "$port", "sub_ports": subports})
    yield Request(ADMIN, "PUT", "ports/$port", {"port": BOOTED})
    address = {"floating_network_id": "$external", "port_id": "$port"}
    yield create(member, "floatingips", address | first_address(shape, "port"))


def first_address(shape: Shape, port: str) -> Resource:
    """A floating IP must be told which of a port's addresses it is for."""
    return {"fixed_ip_address": f"${{{port}_address}}"} if shape.parts > 1 else {}


def _sharing(shape: Shape) -> Iterator[Request]:
    """Policy has to look further when an object, or its parent, is another project's."""
    yield create(shape.member, "rbac-policies", share_fields("network", "$routed", "0" * 32))
    if not shape.many:
        return
    shared = ("address_scope", "subnetpool", "address_group", "security_group", "network")
    entries = [share_fields(kind, f"${kind}", NEIGHBOUR_PROJECT) for kind in shared]
    entries.append(share_fields("qos_policy", "$policy", NEIGHBOUR_PROJECT))
    for kind in ("network", "security_group"):
        entries += [share_fields(kind, f"${kind}", f"{n:032x}") for n in range(1, shape.many)]
    for entry in entries:
        yield create(ADMIN, "rbac-policies", entry, keeps="")
    theirs = {"network_id": "$network", "fixed_ips": [{"subnet_id": "$subnet"}]}
    yield create(NEIGHBOUR, "ports", theirs, keeps="")
