"""Reads the JSON of Tempo's API and of Grafana's download: OTLP under other keys."""

from typing import Final

import msgspec
from msgspec import Struct

from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats.otlp import Batch, traces_of
from neutron_perf.traces.model import Trace

NAME: Final = "Tempo"
LIST: Final = "batches"


class _Trace(Struct):
    resourceSpans: list[Batch] = []


class _Document(Struct):
    batches: list[Batch] | None = None  # from /api/traces, and from Grafana
    trace: _Trace | None = None  # from /api/v2/traces
    status: object = None


_decode_document = msgspec.json.Decoder(_Document, strict=False).decode


def decode(content: bytes | memoryview) -> list[Trace] | None:
    document = _decode_document(content)
    batches = document.trace.resourceSpans if document.trace else document.batches
    if batches is None:
        return None
    traces = traces_of(batches)
    if document.status == "PARTIAL":  # The trace is larger than Tempo will send.
        for trace in traces:
            max(trace.spans, key=lambda span: span.duration_us).tags[tag.CUT] = True
    return traces
