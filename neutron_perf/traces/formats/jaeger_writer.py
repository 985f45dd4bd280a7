"""Writes a trace as the document that Jaeger's UI uploads: {"data": [trace]}."""

import json
import math
from collections.abc import Iterator

from neutron_perf.traces.compact import common_of
from neutron_perf.traces.formats.tag_cache import (
    Convert,
    TextCache,
    common_encoder,
    literal,
    tag_encoder,
)
from neutron_perf.traces.model import Process, Trace

SPANS_PER_PIECE = 64

_TIMES = b'],"startTime":%d,"duration":%d,"processID":"p%d","logs":[],"tags":['
_PROCESS = b'"p%d":{"serviceName":%b,"tags":[%b]}'


def dumps(trace: Trace) -> bytes:
    return b"".join(encode(trace))


def encode(trace: Trace) -> Iterator[bytes]:
    """The document in pieces, so that a large one is never in memory whole."""
    trace_id = trace.trace_id.encode()
    processes: dict[int, tuple[int, Process]] = {}
    yield b'{"data":[{"traceID":"%b","spans":[' % trace_id
    start = b'\n{"traceID":"%b","spanID":"' % trace_id
    child_of = b',"references":[{"refType":"CHILD_OF","traceID":"%b","spanID":"' % trace_id
    for first in range(0, len(trace.spans), SPANS_PER_PIECE):
        parts: list[bytes] = []
        for span in trace.spans[first : first + SPANS_PER_PIECE]:
            known = processes.setdefault(id(span.process), (len(processes) + 1, span.process))
            parent_id = span.parent_id
            parts += (
                start,
                span.span_id.encode(),
                b'","operationName":',
                quoted(span.name),
                child_of + parent_id.encode() + b'"}' if parent_id else b',"references":[',
                _TIMES % (span.start_us, span.duration_us, known[0]),
                _encode_common(common_of(span)),
                _encode_tags(span.tags),
                b"]},",
            )
        if first + SPANS_PER_PIECE >= len(trace.spans):
            parts[-1] = b"]}"
        yield b"".join(parts)
    yield b'\n],"processes":{%b}}]}\n' % b",".join(
        _PROCESS % (number, quoted(process.service), _encode_tags(process.tags))
        for number, process in processes.values()
    )


def json_float(value: float) -> bytes:
    """JSON has no NaN or Infinity, so they become strings."""
    text = json.dumps(value)
    return (text if math.isfinite(value) else f'"{text}"').encode()


def json_bool(value: bool) -> bytes:
    return b"true" if value else b"false"


def _layout(key: str, kind: type) -> tuple[bytes, Convert | None]:
    rest, convert = _LAYOUTS.get(kind, _LAYOUTS[str])
    return b'{"key":%b,"type":%b}' % (literal(quoted(key)), rest), convert


# A text as a JSON string.
quoted = TextCache(lambda text: json.dumps(str(text)).encode()).__getitem__
_LAYOUTS: dict[type, tuple[bytes, Convert | None]] = {
    str: (b'"string","value":%b', quoted),
    int: (b'"int64","value":%d', None),
    bool: (b'"bool","value":%b', json_bool),
    float: (b'"float64","value":%b', json_float),
}
_encode_tags = tag_encoder(_layout, b",")
_encode_common = common_encoder(_encode_tags, b",")
