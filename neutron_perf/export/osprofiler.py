"""Sends signed traces to OSProfiler's configured driver, as its own trace points would."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from neutron_perf.export.base import Delivery, Destination
from neutron_perf.traces import tags as tag
from neutron_perf.traces.compact import expanded
from neutron_perf.traces.model import Span, Trace

_EPOCH = datetime(1970, 1, 1)
# Elasticsearch reads a dot as nesting, so it refuses `error` beside `error.type`.
_NO_TAGS = (tag.DB_STATEMENT, tag.ERROR)

Notification = dict[str, Any]


class OSProfilerDestination(Destination):
    name = "OSProfiler"
    signed_only = True

    def __init__(self, notify: Callable[[Notification], None]) -> None:
        self._notify = notify

    def deliveries(self, traces: Sequence[Trace]) -> Iterator[Delivery]:
        return (Delivery(partial(self._send, trace), 1) for trace in traces)

    def _send(self, trace: Trace) -> int:
        for notification in notifications(trace):
            self._notify(notification)
        return 0


def notifications(trace: Trace) -> Iterator[Notification]:
    """Starts and stops, properly nested: the OTLP driver pairs them with a stack."""
    base_id = str(uuid.UUID(trace.trace_id))
    # No driver can replace a point, so a running span waits until it comes again, finished.
    finished = Trace(
        trace.trace_id, [expanded(s) for s in trace.spans if tag.PARTIAL not in s.tags]
    )
    children: dict[str | None, list[Span]] = {}
    for span in finished.spans:
        children.setdefault(span.parent_id, []).append(span)
    pending = [(root, True) for root in reversed(finished.roots)]
    while pending:
        span, starting = pending.pop()
        yield _notification(base_id, span, starting)
        if starting:
            pending.append((span, False))
            pending.extend((child, True) for child in reversed(children.pop(span.span_id, [])))


def _notification(base_id: str, span: Span, starting: bool) -> Notification:
    parent = _uuid(span.parent_id) if span.parent_id else base_id
    moment = _EPOCH + timedelta(microseconds=span.start_us if starting else span.end_us)
    info: dict[str, Any] = {"host": span.process.tags.get(tag.HOST, "")}
    if starting:
        info["tags"] = {key: value for key, value in span.tags.items() if key not in _NO_TAGS}
        if tag.DB_STATEMENT in span.tags:
            info["db"] = {"statement": span.tags[tag.DB_STATEMENT], "params": {}}
    elif span.tags.get(tag.ERROR):
        info.update(etype=span.tags.get(tag.ERROR_TYPE, "Error"), message="")
    return {
        # Reports cut a name at its first hyphen.
        "name": f"{span.name.replace('-', '_')}-{'start' if starting else 'stop'}",
        "base_id": base_id,
        "trace_id": _uuid(span.span_id),
        "parent_id": span.tags.get(tag.OSPROFILER_PARENT, parent),
        "timestamp": moment.isoformat(timespec="microseconds"),
        "info": info,
    }


def _uuid(span_id: str) -> str:
    return f"00000000-0000-0000-{span_id[:4]}-{span_id[4:]}"
