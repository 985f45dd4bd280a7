"""Neutron's handlers of rows that changed. Each run of one is counted, and may be traced."""

import functools
import time
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags
from neutron_perf.probes.waiting import book_queue
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.tags import Layer, is_uuid

# The column that holds Neutron's port id.
PORT_COLUMNS = {"Logical_Switch_Port": "name", "Port_Binding": "logical_port"}


class _QueuedEvent:
    """Stands in the handler's queue for an event, which is counted and may be traced."""

    ONETIME = False

    def __init__(self, probe: Probe, match: Any) -> None:
        self._probe, self._match = probe, match
        self._queued = time.perf_counter_ns()

    def run(self, event: str, row: Any, old: Any) -> None:
        run = self._probe.safely(self._begin, row)
        self._probe.run(run, lambda: self._match.run(event, row, old))

    def _begin(self, row: Any) -> Run:
        table = str(self._match.table)
        tags: Tags = {tag.SPAN_KIND: "consumer", tag.OVSDB_TABLE: table}
        tags[tag.QUEUE_WAIT_US] = waited_us = (time.perf_counter_ns() - self._queued) // 1000
        port_id = getattr(row, PORT_COLUMNS[table], None) if table in PORT_COLUMNS else None
        if is_uuid(port_id) and TRACER.rules().resource_ids:
            tags[tag.PORT_ID] = str(port_id)
        name = f"ovsdb event {type(self._match).__name__}"
        label = SpanLabel(name, Layer.OVSDB_EVENT, tags | code_tags(self._match.run))
        run = TRACER.begin(label)
        book_queue(run.ledger, waited_us)
        return TRACER.choose(run)


def _measured(probe: Probe, item: Any) -> Any:
    match = item[0] if type(item) is tuple else None
    # The handler must find a one-time event itself, to stop watching it.
    if getattr(match, "ONETIME", True):
        return None
    return (_QueuedEvent(probe, match), *item[1:])


def install(probe: Probe) -> None:
    def watch_queue(handler: Any) -> None:
        put = handler.notifications.put
        handler.notifications.put = lambda item, *args, **kwargs: put(
            probe.safely(_measured, probe, item) or item, *args, **kwargs
        )

    # Neutron overrides the methods that fill the queue, so the queue itself is watched.
    def starting(original: Function) -> Function:
        @functools.wraps(original)
        def start(handler: Any) -> None:
            probe.attach(watch_queue, handler)
            original(handler)

        return start

    probe.patch("ovsdbapp.event:RowEventHandler.start", starting)
