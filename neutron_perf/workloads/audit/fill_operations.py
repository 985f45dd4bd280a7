"""What the audit asks among other projects' resources. No answer grows with the cloud."""

from collections.abc import Iterator, Mapping
from typing import Final

from neutron_perf.lab.bodies import boot_fields, state_report
from neutron_perf.lab.client import Resource
from neutron_perf.workloads.audit.cloud import Cloud
from neutron_perf.workloads.audit.operations import RESOURCES, Call, RpcCall, Send

NAME: Final = "audited"  # the name, description and tag of what the filters look for
PAGE: Final = {"limit": "2"}

# Attributes that few resources share. Each filter is given the value that the caller's own has.
NARROW: Final = {
    "networks": ("name", "provider:segmentation_id"),
    "subnets": ("name", "network_id", "cidr", "subnetpool_id"),
    "ports": (
        *("name", "description", "network_id", "mac_address", "device_id", "binding:host_id"),
        *("tenant_id", "security_groups"),
    ),
    "routers": ("name",),
    "floating-ips": ("floating_ip_address", "fixed_ip_address", "port_id", "router_id"),
    "security-groups": ("name",),
    "security-group-rules": ("security_group_id",),
    "qos-policies": ("name",),
    "trunks": ("name", "port_id"),
    "segments": ("network_id",),
    "subnet-pools": ("name",),
    "address-scopes": ("name",),
    "address-groups": ("name",),
    "rbac-policies": ("object_id",),
}
# Attributes of a port that much of the cloud shares, so that an admin asks for one page.
BROAD: Final = (
    *("admin_state_up", "device_owner", "status", "ip_allocation", "revision_number"),
    *("pvlan_type", "pvlan_community"),
)
PORT_SORT_KEYS: Final = ("name", "network_id", "mac_address", "device_id", "device_owner", "status")
TAGGED: Final = ("networks", "ports", "routers")

Query = Mapping[str, object]


def name_what_is_sought(cloud: Cloud) -> None:
    admin = cloud.admin
    for resource, attributes in NARROW.items():
        collection = RESOURCES[resource]
        if fields := {name: NAME for name in ("name", "description") if name in attributes}:
            admin.update(collection, cloud.hubs[collection], **fields)
        if resource in TAGGED:
            admin.request("PUT", f"{collection}/{cloud.hubs[collection]}/tags/{NAME}")


def lists(resource: str, own: Resource, role: str) -> Iterator[Call]:
    """A filter is left out if the caller's own resource lacks it, as its extension is off."""
    collection = RESOURCES[resource]
    queries = dict(_narrow_queries(resource, own))
    # A member sees only its own, so it needs no page.
    page = PAGE if role == "admin" else {}
    queries |= {label: {**query, **page} for label, query in _broad_queries(resource, own)}
    for label, query in queries.items():
        paged = ", one page" if "limit" in query else ""
        name = f"list {resource.replace('-', ' ')}{label}{paged}"
        yield Call("list", name, "GET", collection, query=query)
    if role == "member":
        yield Call(
            "list", f"list {resource.replace('-', ' ')}, one page", "GET", collection, query=PAGE
        )


def _narrow_queries(resource: str, own: Resource) -> Iterator[tuple[str, Query]]:
    for name in ("id", "project_id", *NARROW[resource]):
        if name in own:
            yield f" by {name}", {name: own[name]}
    if resource in TAGGED:
        yield " by tags", {"tags": NAME}
    if resource == "networks":
        yield " by router:external", {"router:external": True}
        yield " by shared", {"shared": True}
    if resource == "ports":
        [address] = own["fixed_ips"]
        yield " by tags-any", {"tags-any": f"{NAME},other"}
        for name in ("ip_address", "subnet_id"):
            yield f" by fixed_ips {name}", {"fixed_ips": f"{name}={address[name]}"}
        part = address["ip_address"].rpartition(".")[0]
        yield " by fixed_ips ip_address_substr", {"fixed_ips": f"ip_address_substr={part}.2"}
        yield " by changed_since", {"changed_since": "2100-01-01T00:00:00Z"}


def _broad_queries(resource: str, own: Resource) -> Iterator[tuple[str, Query]]:
    yield "", {}
    if "name" in own:
        yield " sorted by name", {"sort_key": "name", "sort_dir": "asc"}
    if resource in ("networks", "ports", "security-groups"):
        yield " with fields", {"fields": ["id", "name"]}
        yield " after a marker", {"marker": own["id"], **PAGE}
    if resource == "ports":
        yield " before a marker", {"marker": own["id"], "page_reverse": True, **PAGE}
        for name in BROAD:
            if name in own:
                yield f" by {name}", {name: own[name]}
        for name in ("not-tags", "not-tags-any"):
            yield f" by {name}", {name: NAME}
        for name in PORT_SORT_KEYS:
            yield f" sorted by {name}", {"sort_key": name, "sort_dir": "asc"}


def boot_server(cloud: Cloud, as_member: Send, as_admin: Send) -> None:
    """What Nova asks to boot a server on one network, to show it, and to delete it."""
    network, subnet = cloud.hubs["networks"], cloud.hubs["subnets"]
    project = cloud.member_project

    def get(send: Send, label: str, path: str, **query: object) -> None:
        send(Call("boot", f"boot: {label}", "GET", path, query=query))

    get(as_member, "find the network", "networks", id=network)
    get(as_member, "list own networks", "networks", tenant_id=project, shared=False)
    get(as_member, "list shared networks", "networks", shared=True)
    get(as_member, "show the quota", f"quotas/{project}")
    get(as_member, "count ports", "ports", tenant_id=project, fields="id")
    get(as_member, "list groups", "security-groups", tenant_id=project, fields=["id", "name"])
    get(as_admin, "show the network's segments", f"networks/{network}", fields="segments")
    get(as_admin, "list the network's subnets", "subnets", network_id=network, fields="segment_id")

    binding = boot_fields(cloud.agent.host)
    device = binding["device_id"]
    fields = {"network_id": network, "device_id": device, "tenant_id": project}
    if not (
        made := as_member(Call("boot", "boot: create port", "POST", "ports", {"port": fields}))
    ):
        return
    port, [address] = made["port"]["id"], made["port"]["fixed_ips"]
    as_admin(Call("boot", "boot: bind port", "PUT", f"ports/{port}", {"port": binding}))
    get(as_admin, "list the server's ports", "ports", tenant_id=project, device_id=device)
    floating = {"fixed_ip_address": address["ip_address"], "port_id": port}
    get(as_admin, "list its floating IPs", "floatingips", **floating)
    get(as_admin, "list its subnets", "subnets", id=subnet)
    get(as_admin, "list DHCP ports", "ports", network_id=network, device_owner="network:dhcp")
    get(as_member, "list its ports to delete them", "ports", device_id=device)
    as_admin(Call("boot", "boot: delete port", "DELETE", f"ports/{port}"))


def agent_calls(cloud: Cloud) -> Iterator[RpcCall]:
    """The calls that only make sense here: one resource by its key, and the state reports."""
    hubs = cloud.hubs
    mac = cloud.admin.show("ports", hubs["ports"])["mac_address"]
    yield RpcCall("rpc get_device_details by MAC address", "get_device_details", {"device": mac})
    yield RpcCall(
        "rpc sync_routers for one router", "sync_routers", {"router_ids": [hubs["routers"]]}
    )
    for kind, name, id in (
        ("Port", "id", hubs["ports"]),
        ("Port", "security_group_ids", hubs["security-groups"]),
        ("Network", "id", hubs["networks"]),
        ("SecurityGroup", "id", hubs["security-groups"]),
        ("SecurityGroupRule", "security_group_id", hubs["security-groups"]),
    ):
        arguments = {"resource_type": kind, "filter_kwargs": {name: [id]}}
        yield RpcCall(f"rpc bulk_pull of {kind} by {name}", "bulk_pull", arguments)
    for found in cloud.admin.list("agents", host=cloud.agent.host):
        label = f"rpc report_state of the {found['agent_type']}"
        yield RpcCall(label, "report_state", state_report(found))
        yield RpcCall(f"{label} at its start", "report_state", state_report(found, start_flag=True))
