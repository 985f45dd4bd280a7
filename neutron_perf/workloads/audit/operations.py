"""What the audit measures. Each operation leaves the cloud as it found it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Final, NamedTuple

from neutron_perf.lab.bodies import (
    rule_fields,
    share_fields,
    subport_fields,
)
from neutron_perf.lab.client import Resource, member_key
from neutron_perf.workloads.audit.cloud import SPARE, Cloud

VERBS: Final = ("list", "show", "create", "update", "delete", "boot", "rpc", "maintenance")
ROLES: Final = ("admin", "member")
RESOURCES: Final = {
    "networks": "networks",
    "subnets": "subnets",
    "ports": "ports",
    "routers": "routers",
    "floating-ips": "floatingips",
    "security-groups": "security-groups",
    "security-group-rules": "security-group-rules",
    "qos-policies": "qos/policies",
    "trunks": "trunks",
    "segments": "segments",
    "subnet-pools": "subnetpools",
    "address-scopes": "address-scopes",
    "address-groups": "address-groups",
    "rbac-policies": "rbac-policies",
}


class Call(NamedTuple):
    """A REST request. One that is not measured prepares for, or tidies up after, one that is."""

    verb: str
    label: str
    method: str
    path: str
    body: object = None
    query: Mapping[str, object] | None = None


class RpcCall(NamedTuple):
    label: str
    method: str
    arguments: Resource


# Sends a call, measured if its verb is wanted. It gives the body, or None if policy refuses.
Send = Callable[[Call], Resource | None]


def exercise(cloud: Cloud, resource: str, verbs: set[str], send: Send) -> None:
    collection = RESOURCES[resource]
    hub = cloud.hubs[collection]
    key = member_key(collection)
    one = member_key(resource).replace("_", " ")
    many = resource.replace("-", " ")
    if "list" in verbs:
        send(Call("list", f"list {many}", "GET", collection))
        send(Call("list", f"list {many} by id", "GET", collection, query={"id": hub}))
    if "show" in verbs:
        send(Call("show", f"show {one}", "GET", f"{collection}/{hub}"))
    if "update" in verbs:
        if change := _change(cloud, collection):
            send(Call("update", f"update {one}", "PUT", f"{collection}/{hub}", {key: change}))
        _actions(cloud, collection, send)
    if verbs & {"create", "delete"}:
        member = cloud.member
        spare = _spare_port(cloud) if collection in ("trunks", "floatingips") else ""
        fields = _new(cloud, collection, spare) | {"project_id": cloud.member_project}
        if made := send(Call("create", f"create {one}", "POST", collection, {key: fields})):
            path = f"{collection}/{made[key]['id']}"
            if send(Call("delete", f"delete {one}", "DELETE", path)) is None:
                cloud.admin.request("DELETE", path)
        if spare:
            member.delete("ports", spare)


def agent_calls(cloud: Cloud) -> Iterator[RpcCall]:
    """The L2, DHCP and L3 agents' main calls."""
    hubs, servers = cloud.hubs, cloud.servers
    calls: dict[str, Resource] = {
        "get_device_details": {"device": hubs["ports"]},
        "get_devices_details_list_and_failed_devices": {"devices": servers},
        "update_device_list": {"devices_up": servers, "devices_down": []},
        "security_group_info_for_devices": {"devices": servers},
        "security_group_rules_for_devices": {"devices": servers},
        "get_trunk_details": {"parent_port_id": hubs["ports"]},
        "update_subport_bindings": {"parent_port_id": hubs["ports"]},
        "get_active_networks_info": {},
        "get_network_info": {"network_id": hubs["networks"]},
        "dhcp_ready_on_ports": {"port_ids": servers},
        "get_router_ids": {},
        "sync_routers": {"router_ids": None},
    }
    for method, arguments in calls.items():
        yield RpcCall(f"rpc {method}", method, arguments)
    for kind in ("Port", "Network", "SecurityGroup"):
        arguments = {"resource_type": kind, "filter_kwargs": {}}
        yield RpcCall(f"rpc bulk_pull of {kind}", "bulk_pull", arguments)


def _change(cloud: Cloud, collection: str) -> Resource | None:
    """A real change each time, as Neutron skips some work for an update that changes nothing."""
    text = cloud.fresh_text()
    if collection == "security-group-rules":
        return None  # the API has no update for them
    if collection == "rbac-policies":
        return {"target_tenant": text}
    return {"name" if collection == "address-scopes" else "description": text}


def _new(cloud: Cloud, collection: str, spare_port: str) -> Resource:
    """The fields of a new resource, which joins the hubs where it can."""
    hubs = cloud.hubs
    fields: dict[str, Resource] = {
        "networks": {"qos_policy_id": hubs["qos/policies"]},
        "subnets": {
            "network_id": hubs["networks"],
            "subnetpool_id": hubs["subnetpools"],
            "ip_version": 4,
        },
        "ports": {"network_id": hubs["networks"], "security_groups": [hubs["security-groups"]]},
        "routers": {"external_gateway_info": {"network_id": cloud.external}},
        "floatingips": {"floating_network_id": cloud.external, "port_id": spare_port},
        "security-groups": {"name": "new"},
        "security-group-rules": rule_fields(hubs["security-groups"], 1000 + SPARE),
        "qos/policies": {"name": "new"},
        "trunks": {"port_id": spare_port},
        "segments": {"network_id": cloud.routed, **cloud.vlan(SPARE)},
        "subnetpools": {
            "name": "new",
            "prefixes": [f"192.168.{SPARE}.0/24"],
            "address_scope_id": hubs["address-scopes"],
        },
        "address-scopes": {"name": "new", "ip_version": 4},
        "address-groups": {"addresses": ["192.0.2.1/32"]},
        "rbac-policies": share_fields("network", hubs["networks"], f"{SPARE:032x}"),
    }
    return fields[collection]


def _actions(cloud: Cloud, collection: str, send: Send) -> None:
    """The updates that have a URL of their own: one more dependent for a hub, and back."""
    hub = f"{collection}/{cloud.hubs[collection]}"
    member = cloud.member

    def there_and_back(thing: str, action: str, body: Resource) -> None:
        if send(Call("update", f"add {thing}", "PUT", f"{hub}/add_{action}", body)):
            send(Call("update", f"remove {thing}", "PUT", f"{hub}/remove_{action}", body))

    if collection == "routers":
        subnet = member.create("subnets", **_new(cloud, "subnets", ""))["id"]
        there_and_back("router interface", "router_interface", {"subnet_id": subnet})
        member.delete("subnets", subnet)
    elif collection == "trunks":
        port = _spare_port(cloud)
        there_and_back("subport", "subports", {"sub_ports": [subport_fields(port, SPARE)]})
        member.delete("ports", port)
    elif collection == "address-groups":
        there_and_back("address", "addresses", {"addresses": [f"192.0.2.{SPARE}/32"]})
    elif collection == "qos/policies":
        rules = f"{hub}/bandwidth_limit_rules"
        body = {"bandwidth_limit_rule": {"max_kbps": 1000, "direction": "ingress"}}
        if made := send(Call("update", "add qos rule", "POST", rules, body)):
            rule = made["bandwidth_limit_rule"]["id"]
            send(Call("update", "remove qos rule", "DELETE", f"{rules}/{rule}"))


def _spare_port(cloud: Cloud) -> str:
    return cloud.port(cloud.hubs["networks"], cloud.hubs["subnets"])
