"""The calls of the Open vSwitch, DHCP and L3 agents, and the requests about them.

On OVN, its reports on a port take their place.
"""

from collections.abc import Iterator

from neutron_perf.lab.config import AGENT_HOST
from neutron_perf.trial.requests.model import AGENT, OVN_EVENT, RPC, Request
from neutron_perf.trial.requests.shapes import ADMIN, Shape


def call(method: str, operation: str = "", **arguments: object) -> Request:
    return Request(AGENT, RPC, method, arguments, operation=operation or f"rpc {method}")


def plugging(port: str) -> Iterator[Request]:
    yield call("dhcp_ready_on_ports", port_ids=[port])
    yield call("get_device_details", device=port)
    yield call("update_device_list", "plug instance port", devices_up=[port], devices_down=[])


def unplugging(port: str) -> Iterator[Request]:
    yield call("update_device_list", "unplug instance port", devices_up=[], devices_down=[port])


def ovn_report(port: str, state: str) -> Request:
    operation = f"{'plug' if state == 'up' else 'unplug'} instance port"
    method = f"set_port_status_{state}"
    return Request(AGENT, OVN_EVENT, method, {"port_id": port}, operation=operation)


def _ports(shape: Shape) -> list[str]:
    return ["$port", *(f"$subport{number}" for number in range(shape.many))]


def reports(shape: Shape) -> Iterator[list[Request]]:
    """A trunk comes up and goes down, and so does a floating IP."""
    ports = _ports(shape)
    yield [
        call("update_subport_bindings", parent_port_id="$port"),
        call("update_trunk_status", trunk_id="$trunk", status="ACTIVE"),
        call("get_devices_details_list_and_failed_devices", devices=ports),
        call("update_device_list", devices_up=ports, devices_down=[]),
        call("update_device_list", devices_up=[], devices_down=ports),
    ]
    yield [
        call("update_floatingip_statuses", router_id="$router", fip_statuses={"$floatingip": each})
        for each in ("ACTIVE", "DOWN")
    ]


def questions(shape: Shape) -> Iterator[list[Request]]:
    ports = _ports(shape)
    yield [call("get_trunk_details", parent_port_id="$port")]
    yield [call("security_group_info_for_devices", devices=ports)]
    yield [call("security_group_rules_for_devices", devices=ports)]
    yield [call("get_active_networks_info")]
    yield [call("get_network_info", network_id="$network")]
    yield [call("get_router_ids"), call("sync_routers", router_ids=["$router"])]
    for kind in ("Port", "Network", "SecurityGroup"):
        operation, own = f"rpc bulk_pull of {kind}", {"project_id": shape.project}
        yield [call("bulk_pull", operation, resource_type=kind, filter_kwargs=own)]


def scheduling() -> Iterator[list[Request]]:
    def get(operation: str, path: str, keeps: str = "") -> Request:
        return Request(ADMIN, "GET", path, operation=operation, keeps=keeps)

    change = {"agent": {"description": "$fresh"}}
    yield [
        get("list agents", f"agents?host={AGENT_HOST}&agent_type=DHCP+agent", keeps="agent"),
        get("show agent", "agents/$agent"),
        Request(ADMIN, "PUT", "agents/$agent", change, operation="update agent"),
        get("list networks of agent", "agents/$agent/dhcp-networks"),
        get("list agents of network", "networks/$network/dhcp-agents"),
        get("list agents of router", "routers/$router/l3-agents"),
    ]
    yield [call("tunnel_sync", tunnel_ip="192.0.2.1", tunnel_type="vxlan")]
    yield [call("get_network_details", network="$network")]
    yield [call(f"update_device_{state}", device="$port") for state in ("up", "down")]
