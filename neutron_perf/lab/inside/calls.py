"""The agents' RPC calls that can be made one at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import oslo_messaging
from neutron.api.rpc.callbacks import resources
from neutron.services.trunk.rpc import agent as trunk_rpc
from neutron_lib import constants, context, rpc
from neutron_lib.agent import topics

from neutron_perf.lab.config import AGENT_HOST
from neutron_perf.lab.inside.ovs_agent import agent_id


class Endpoint(NamedTuple):
    topic: str
    version: str
    namespace: str | None
    defaults: dict[str, object]


ON_HOST: dict[str, object] = {"host": AGENT_HOST}
L2 = Endpoint(topics.PLUGIN, "1.9", None, ON_HOST | {"agent_id": agent_id(AGENT_HOST)})
TUNNELS = Endpoint(topics.PLUGIN, "1.4", None, ON_HOST)
FIREWALL = Endpoint(topics.PLUGIN, "1.3", constants.RPC_NAMESPACE_SECGROUP, {})
RESOURCES = Endpoint(topics.PLUGIN, "1.1", constants.RPC_NAMESPACE_RESOURCES, {})
DHCP = Endpoint(topics.PLUGIN, "1.10", constants.RPC_NAMESPACE_DHCP_PLUGIN, ON_HOST)
L3 = Endpoint(topics.L3PLUGIN, "1.9", None, ON_HOST)
REPORTS = Endpoint(topics.REPORTS, "1.2", constants.RPC_NAMESPACE_STATE, {})

ENDPOINTS = {
    "get_device_details": L2,  # device
    "get_devices_details_list": L2,  # devices
    "get_devices_details_list_and_failed_devices": L2,  # devices
    "get_network_details": L2,  # network
    "update_device_up": L2,  # device
    "update_device_down": L2,  # device
    "update_device_list": L2,  # devices_up, devices_down
    "tunnel_sync": TUNNELS,  # tunnel_ip, tunnel_type
    "security_group_info_for_devices": FIREWALL._replace(defaults={"call_version": "1.3"}),
    "security_group_rules_for_devices": FIREWALL,  # devices, as above
    "bulk_pull": RESOURCES,  # resource_type, filter_kwargs
    "get_active_networks_info": DHCP,
    "get_network_info": DHCP,  # network_id
    "dhcp_ready_on_ports": DHCP._replace(defaults={}),  # port_ids
    "get_router_ids": L3,
    "sync_routers": L3,  # router_ids
    "update_floatingip_statuses": L3._replace(defaults={}),  # router_id, fip_statuses
    "report_state": REPORTS,  # agent_state, time
}
TRUNK_CALLS = (
    "get_trunk_details",  # parent_port_id
    "update_subport_bindings",  # parent_port_id, for all of its trunk's subports
    "update_trunk_status",  # trunk_id, status
)


def prepare(method: str, arguments: dict[str, Any]) -> Callable[[], Any]:
    """Do beforehand whatever must stay out of the call's trace."""
    admin = context.get_admin_context_without_session()
    if method in TRUNK_CALLS:
        stub = trunk_rpc.TrunkStub()
        if method == "update_subport_bindings":
            arguments = {"subports": stub.get_trunk_details(admin, **arguments).sub_ports}
        return partial(getattr(stub, method), admin, **arguments)
    if method not in ENDPOINTS:
        raise LookupError(f"no such call; choose {', '.join([*ENDPOINTS, *TRUNK_CALLS])}")
    topic, version, namespace, defaults = endpoint = ENDPOINTS[method]
    if endpoint is RESOURCES:
        defaults = {"version": resources.LOCAL_RESOURCE_VERSIONS[arguments["resource_type"]]}
    target = oslo_messaging.Target(topic=topic, version=version, namespace=namespace)
    return partial(rpc.get_client(target).prepare().call, admin, method, **defaults | arguments)
