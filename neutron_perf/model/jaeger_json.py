"""Writes a trace as the document that Jaeger's UI uploads: {"data": [trace]}."""

import json
import math
from collections.abc import Callable, Iterator
from functools import lru_cache

from neutron_perf.model.tag_cache import TagCache
from neutron_perf.model.trace import Process, TagValue, Trace

_SPAN = (
    b'%b{"traceID":"%b","spanID":"%b","operationName":%b,"references":[%b],'
    b'"startTime":%d,"duration":%d,"processID":"p%d","logs":[],"tags":[%b]}'
)
_PARENT = b'{"refType":"CHILD_OF","traceID":"%b","spanID":"%b"}'
_PROCESS = b'"p%d":{"serviceName":%b,"tags":[%b]}'


def dumps(trace: Trace) -> bytes:
    return b"".join(encode(trace))


def encode(trace: Trace) -> Iterator[bytes]:
    """The document in pieces, so that a large one is never in memory whole."""
    trace_id = trace.trace_id.encode()
    processes: dict[int, tuple[int, Process]] = {}
    yield b'{"data":[{"traceID":"%b","spans":[' % trace_id
    separator = b"\n"
    for span in trace.spans:
        number, _ = processes.setdefault(id(span.process), (len(processes) + 1, span.process))
        yield _SPAN % (
            separator,
            trace_id,
            span.span_id.encode(),
            quoted(span.name),
            _PARENT % (trace_id, span.parent_id.encode()) if span.parent_id else b"",
            span.start_us,
            span.duration_us,
            number,
            b",".join(_tags.encoded(span.tags)),
        )
        separator = b",\n"
    yield b'\n],"processes":{%b}}]}\n' % b",".join(
        _PROCESS % (number, quoted(process.service), b",".join(_tags.encoded(process.tags)))
        for number, process in processes.values()
    )


@lru_cache(maxsize=2048)
def quoted(name: str) -> bytes:
    """A short, often repeated text as a JSON string."""
    return json.dumps(name).encode()


def _encode_tag(key: str, value: TagValue) -> bytes:
    if isinstance(value, bool):
        kind = "bool"
    elif isinstance(value, int):
        kind = "int64"
    elif isinstance(value, float) and math.isfinite(value):
        kind = "float64"
    else:
        kind, value = "string", str(value)
    return f'{{"key":{json.dumps(key)},"type":"{kind}","value":{json.dumps(value)}}}'.encode()


def _integer_encoder(key: str) -> Callable[[int], bytes]:
    return (b'{"key":%b,"type":"int64","value":%%d}' % quoted(key).replace(b"%", b"%%")).__mod__


_tags = TagCache(_encode_tag, _integer_encoder)
