"""What ML2's hooks do not see of a port's way to ACTIVE: details, blocks and Nova's events."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags
from neutron_perf.probes.neutron.port_marks import mark_port
from neutron_perf.recording.ledger import traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer, PortEvent


def followed_by(probe: Probe, observe: Function) -> Callable[[Function], Function]:
    """In a trace, `observe` gets the call's result, then its arguments."""

    def wrap(original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if traced() is not None:
                probe.safely(lambda: observe(result, *args, **kwargs))
            return result

        return wrapper

    return wrap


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


def _block_removed(
    existed: bool, context: Any, object_id: str, object_type: str, entity: str, *a: Any, **k: Any
) -> None:
    if existed and object_type == "port":
        mark_port(f"{entity.lower()}_lifted", object_id)


def _blocks_removed(
    object_ids: list[str], context: Any, asked: Any, object_type: str, entity: str
) -> None:
    for object_id in object_ids:
        _block_removed(True, context, object_id, object_type, entity)


def _events_sent(answer: object, manager: object, events: list[dict[str, Any]]) -> None:
    for event in events:
        if (event.get("name"), event.get("status")) == ("network-vif-plugged", "completed"):
            mark_port(PortEvent.NOVA_NOTIFIED, event.get("tag"))


def install(probe: Probe) -> None:
    probe.patch(
        "neutron.db.provisioning_blocks:remove_provisioning_component",
        followed_by(probe, _block_removed),
    )
    if hasattr(sys.modules["neutron.db.provisioning_blocks"], "remove_provisioning_components"):
        probe.patch(  # patched Neutron lifts the blocks of many ports at once
            "neutron.db.provisioning_blocks:remove_provisioning_components",
            followed_by(probe, _blocks_removed),
        )
    probe.patch(
        "neutron.plugins.ml2.rpc:RpcCallbacks._get_device_details",
        followed_by(probe, details_fetched),
    )
    # The notifier has handed out its own method by now, so watch the client that it calls.
    if "neutron.notifiers.nova" in sys.modules:
        probe.patch(
            "novaclient.v2.server_external_events:ServerExternalEventManager.create",
            followed_by(probe, _events_sent),
        )
