"""Notes an instant in a port's life: on the current trace, and among the host's steps."""

import functools
import time
from collections.abc import Callable
from typing import Any

from neutron_perf.ports.steps import Did, State, Step
from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import current, traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer, is_uuid

IDS_OFF_SECONDS = 600  # between two notices that ids are off

# The server adds its journal. Without one, no step is kept.
journals: list[Callable[[Step], None]] = []
_ids_off_since = 0.0


@functools.lru_cache(maxsize=64)
def _label(event: str) -> SpanLabel:
    return SpanLabel(f"port {event}", Layer.PORT, {tag.PORT_EVENT: event})


def mark_port(event: str, port_id: object) -> None:
    ledger = traced()
    if ledger is not None and is_uuid(port_id) and TRACER.rules().resource_ids:
        ledger.mark(_label(event), {tag.PORT_ID: str(port_id)})


def note_step(
    did: Did, port_id: object, detail: str = "", code: str = "", state: State | None = None
) -> None:
    global _ids_off_since
    if not (journals and is_uuid(port_id)):
        return
    now, ledger = time.time(), current()
    if TRACER.rules().resource_ids:
        operation = ledger.operation if ledger else ""
        request = str(ledger.root.get(tag.REQUEST_ID, "")) if ledger else ""
        step = Step(now, str(port_id).lower(), did, detail, code, state, operation, request)
    elif abs(now - _ids_off_since) >= IDS_OFF_SECONDS:
        _ids_off_since, step = now, Step(now, "", Did.IDS_OFF)
    else:
        return
    for add in journals:
        add(step)


def observed(
    probe: Probe,
    *,
    before: Function | None = None,
    after: Function | None = None,
    failed: Function | None = None,
) -> Callable[[Function], Function]:
    """Each gets the call's arguments. Before those, `after` gets its result, `failed` its error."""

    def wrap(original: Function) -> Function:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if before:
                probe.safely(functools.partial(before, *args, **kwargs))
            try:
                result = original(*args, **kwargs)
            except Exception as error:
                if failed:
                    probe.safely(functools.partial(failed, type(error).__name__, *args, **kwargs))
                raise
            if after:
                probe.safely(functools.partial(after, result, *args, **kwargs))
            return result

        return wrapper

    return wrap
