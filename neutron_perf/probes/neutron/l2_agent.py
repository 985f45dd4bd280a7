"""The Open vSwitch agent's loop over ports, and the details that it takes from its cache."""

import sys
from typing import Any

from neutron_perf.probes.base import Probe
from neutron_perf.probes.neutron.port_marks import observed
from neutron_perf.probes.neutron.provisioning import as_task, details_fetched

AGENT = "neutron.plugins.ml2.drivers.openvswitch.agent.ovs_neutron_agent"
LOOP = "OVSNeutronAgent.process_network_ports"


def _has_work(agent: object, port_info: dict[str, Any], *args: Any, **kwargs: Any) -> bool:
    return any(port_info.get(change) for change in ("added", "updated", "removed"))


def install(probe: Probe) -> None:
    probe.patch(
        "neutron.agent.rpc:CacheBackedPluginApi.get_device_details",
        observed(probe, after=details_fetched),
    )
    if AGENT in sys.modules:
        probe.patch(f"{AGENT}:{LOOP}", lambda loop: as_task(probe, LOOP, loop, _has_work))
