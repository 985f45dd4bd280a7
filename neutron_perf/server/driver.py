"""A mechanism driver that marks a port's life cycle on the trace, and decides nothing."""

from typing import Any

from neutron_lib.plugins.ml2.api import MechanismDriver

from neutron_perf.probes.base import Probe
from neutron_perf.probes.neutron.port_marks import mark_port
from neutron_perf.recording.ledger import traced
from neutron_perf.recording.tracer import TRACER
from neutron_perf.server.activation import activate
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

NOT_BOUND = ("unbound", "binding_failed")
SUBPORT_OWNER = "trunk:subport"
PROBE = Probe("mechanism driver")


class PerfMechanismDriver(MechanismDriver):
    def __init__(self) -> None:
        # ML2 makes its mechanism drivers before any type driver fills its tables.
        activate()

    def initialize(self) -> None:
        """The probes are on from the moment ML2 loads this class."""

    def create_port_postcommit(self, context: Any) -> None:
        PROBE.safely(_mark, context, "created")

    def update_port_postcommit(self, context: Any) -> None:
        PROBE.safely(_mark, context)

    def delete_port_postcommit(self, context: Any) -> None:
        PROBE.safely(_mark, context, "deleted")

    def filter_hosts_with_segment_access(self, *args: Any, **kwargs: Any) -> set[str]:
        # ML2 unites the drivers' answers, and filters only if every driver overrides this.
        return set()

    def check_vlan_transparency(self, context: Any) -> bool | None:
        return _no_opinion()

    def check_vlan_qinq(self, context: Any) -> bool | None:
        return _no_opinion()


def _no_opinion() -> bool | None:
    """Neutron 29 lets a driver abstain. Before it, anything but True is a veto."""
    from neutron.plugins.ml2.managers import MechanismManager

    return None if hasattr(MechanismManager, "_mech_driver_tri_state_check") else True


def _changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    events = []
    vif_type = after.get("binding:vif_type")
    if vif_type != before.get("binding:vif_type"):
        events.append(vif_type if vif_type in NOT_BOUND else "bound")
    if after.get("status") != before.get("status"):
        events.append(str(after.get("status")).lower())
    return events or ["updated"]


def _mark(context: Any, event: str | None = None) -> None:
    ledger = traced()
    if ledger is None:
        return
    span, port = ledger.current, context.current
    events = [event] if event else _changes(context.original or {}, port)
    if span.label.layer == Layer.DRIVER and span.calls == 1 and not span.shift:
        span.set(tag.PORT_EVENT, ",".join(events))
        if TRACER.rules().resource_ids:
            span.set(tag.PORT_ID, str(port.get("id")))
    # A large trace has folded this hook's span. A trunk's many subports are on no timeline.
    elif events != ["updated"] and port.get("device_owner") != SUBPORT_OWNER:
        mark_port(",".join(events), port.get("id"))
