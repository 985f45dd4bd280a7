"""The fields of the requests that fills, workloads and tests all send."""

import uuid
from datetime import datetime, timezone

from neutron_perf.lab.client import Resource

AGENT_STATE = ("agent_type", "binary", "host", "topic", "availability_zone", "configurations")


def boot_fields(host: str) -> dict[str, str]:
    """The port update with which Nova boots a new server on that host."""
    return {"binding:host_id": host, "device_owner": "compute:nova", "device_id": str(uuid.uuid4())}


def provider_fields(
    network_type: str, segmentation_id: int, physical_network: str = ""
) -> Resource:
    fields = {"provider:network_type": network_type, "provider:segmentation_id": segmentation_id}
    return fields | ({"provider:physical_network": physical_network} if physical_network else {})


def subport_fields(port: str, vlan: int) -> Resource:
    return {"port_id": port, "segmentation_type": "vlan", "segmentation_id": vlan}


def rule_fields(group: str, port: int) -> Resource:
    return {
        "security_group_id": group,
        "direction": "ingress",
        "protocol": "tcp",
        "port_range_min": port,
        "port_range_max": port,
    }


def share_fields(kind: str, id: str, project: str) -> Resource:
    return {
        "object_type": kind,
        "object_id": id,
        "action": "access_as_shared",
        "target_tenant": project,
    }


def state_report(agent: Resource, **more: object) -> Resource:
    """The arguments of the RPC call report_state, for an agent as the API shows it."""
    return {
        "agent_state": {"agent_state": {name: agent[name] for name in AGENT_STATE} | more},
        "time": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f"),
    }
