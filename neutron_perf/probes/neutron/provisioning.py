"""A port's way to ACTIVE: its blocks, the agent's calls and Nova's events."""

import functools
import sys
from typing import Any

from neutron_perf.ports.steps import Did
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, plain_word
from neutron_perf.probes.neutron import ovn_ports, port_changes
from neutron_perf.probes.neutron.port_marks import mark_port, note_step, observed
from neutron_perf.recording.callers import frame_of
from neutron_perf.recording.ledger import traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer, PortEvent

BLOCKS = "neutron.db.provisioning_blocks"
AGENTS = "neutron.plugins.ml2.rpc:RpcCallbacks"
NOVA = "novaclient.v2.server_external_events:ServerExternalEventManager.create"


def as_task(
    probe: Probe, name: str, original: Function, wanted: Function | None = None
) -> Function:
    """Outside any trace, a call is counted as a task, and may be a trace of its own."""
    label = SpanLabel(f"task {name}", Layer.TASK, code_tags(original))

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if wanted is None or wanted(*args, **kwargs):
            return TRACER.choose(TRACER.begin(label))
        return None

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if traced() is not None:
            return original(*args, **kwargs)
        return probe.run(probe.safely(begin, args, kwargs), lambda: original(*args, **kwargs))

    return wrapper


def details_fetched(details: dict[str, Any], /, *args: Any, **kwargs: Any) -> None:
    mark_port(PortEvent.DETAILS_FETCHED, details.get("port_id"))
    note_step(Did.DETAILS_FETCHED, details.get("port_id"))


def _block_added(
    _: None, context: Any, object_id: str, object_type: str, entity: str, *a: Any, **k: Any
) -> None:
    if object_type == "port":
        caller = frame_of(sys._getframe(3))  # above the guard and the wrapper
        note_step(Did.BLOCK_ADDED, object_id, plain_word(entity), str(caller))


def _block_removed(
    existed: bool, context: Any, object_id: str, object_type: str, entity: str, *a: Any, **k: Any
) -> None:
    if existed and object_type == "port":
        mark_port(f"{entity.lower()}_lifted", object_id)
        note_step(Did.BLOCK_LIFTED, object_id, plain_word(entity))


def _blocks_removed(
    object_ids: list[str], context: Any, asked: Any, object_type: str, entity: str
) -> None:
    for object_id in object_ids:
        _block_removed(True, context, object_id, object_type, entity)


def _completing_failed(error: str, context: Any, object_id: str, *a: Any, **k: Any) -> None:
    note_step(Did.FAILED, object_id, error, "provisioning_complete")


def _agent_reports(did: Did, endpoint: object, /, *context: object, **call: Any) -> None:
    """An agent that names a port by its MAC address shows only when the block is lifted."""
    note_step(did, call.get("device"), plain_word(call.get("host")))


def _report_failed(error: str, endpoint: object, /, *context: object, **call: Any) -> None:
    note_step(Did.FAILED, call.get("device"), error, "update_device_up")


def _plugged(events: list[dict[str, Any]]) -> list[Any]:
    wanted = ("network-vif-plugged", "completed")
    return [each.get("tag") for each in events if (each.get("name"), each.get("status")) == wanted]


def _events_sent(answer: object, manager: object, events: list[dict[str, Any]]) -> None:
    """Nova may take some events of a batch, and refuse others."""
    answers = answer if isinstance(answer, list) else ()
    codes = {
        each.get("tag"): each.get("code")
        for each in answers
        if isinstance(each, dict) and each.get("name") == "network-vif-plugged"
    }
    for port_id in _plugged(events):
        mark_port(PortEvent.NOVA_NOTIFIED, port_id)
        if isinstance(code := codes.get(port_id), int) and code != 200:
            note_step(Did.NOVA_FAILED, port_id, str(code))
        else:
            note_step(Did.NOVA_TOLD, port_id)


def _events_failed(error: str, manager: object, events: list[dict[str, Any]]) -> None:
    for port_id in _plugged(events):
        note_step(Did.NOVA_FAILED, port_id, error)


def install(probe: Probe) -> None:
    def watch(target: str, **observers: Function) -> None:
        probe.patch(target, observed(probe, **observers))

    watch(f"{BLOCKS}:add_provisioning_component", after=_block_added)
    watch(f"{BLOCKS}:remove_provisioning_component", after=_block_removed)
    watch(f"{BLOCKS}:provisioning_complete", failed=_completing_failed)
    if hasattr(sys.modules[BLOCKS], "remove_provisioning_components"):
        # Patched Neutron lifts the blocks of many ports at once.
        watch(f"{BLOCKS}:remove_provisioning_components", after=_blocks_removed)
    watch(f"{AGENTS}._get_device_details", after=details_fetched)
    up, down = (functools.partial(_agent_reports, d) for d in (Did.REPORTED_UP, Did.REPORTED_DOWN))
    watch(f"{AGENTS}.update_device_up", before=up, failed=_report_failed)
    watch(f"{AGENTS}.update_device_down", before=down)
    # The notifier has handed out its own method by now, so watch the client that it calls.
    watch(NOVA, after=_events_sent, failed=_events_failed)
    port_changes.install(probe)
    ovn_ports.install(probe)
