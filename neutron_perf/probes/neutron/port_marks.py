"""Marks an instant in a port's life on the current trace."""

import functools

from neutron_perf.recording.ledger import traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer, is_uuid


@functools.lru_cache(maxsize=64)
def _label(event: str) -> SpanLabel:
    return SpanLabel(f"port {event}", Layer.PORT, {tag.PORT_EVENT: event})


def mark_port(event: str, port_id: object) -> None:
    ledger = traced()
    if ledger is not None and is_uuid(port_id) and TRACER.rules().resource_ids:
        ledger.mark(_label(event), {tag.PORT_ID: str(port_id)})
