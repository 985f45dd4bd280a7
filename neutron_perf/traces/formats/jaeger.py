"""Reads Jaeger's JSON: its UI's download, its older API's answer, and our own trace files."""

from sys import intern
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Raw, Struct

from neutron_perf.traces import tags as names
from neutron_perf.traces.model import Process, Span, Tags, TagValue, Trace

NAME: Final = "Jaeger"
LIST: Final = "data"
_REMEMBERED_BYTES = 32 * 2**20
# A dictionary finds a key more quickly if it is the very same object.
_KEYS = {name: name for name in vars(names).values() if isinstance(name, str)}

_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Tag(Struct, gc=False):
    key: str
    value: TagValue | None = None
    type: str = ""


class _Reference(Struct, gc=False):
    spanID: str


class _Process(Struct):
    serviceName: str = ""
    tags: list[_Tag] | None = None


class _Span(Struct, gc=False):
    spanID: str
    operationName: str
    startTime: _Time
    duration: _Time
    references: list[_Reference] | None = None
    tags: Raw = Raw(b"[]")
    processID: str = ""
    process: _Process | None = None


class _Trace(Struct):
    traceID: str
    spans: list[_Span]
    processes: dict[str, _Process] | None = None


class _Document(Struct):
    data: list[_Trace] | None = None
    # One trace, cut out of its list.
    traceID: str | None = None


_decode_document = msgspec.json.Decoder(_Document, strict=False).decode
_decode_trace = msgspec.json.Decoder(_Trace, strict=False).decode
_decode_tag = msgspec.json.Decoder(_Tag).decode
_decode_tags = msgspec.json.Decoder(list[_Tag] | None).decode


def decode(content: bytes | memoryview) -> list[Trace] | None:
    document = _decode_document(content)
    if document.data is not None:
        return [_trace(trace) for trace in document.data]
    return None if document.traceID is None else [_trace(_decode_trace(content))]


def _trace(trace: _Trace) -> Trace:
    processes = {key: _process(value) for key, value in (trace.processes or {}).items()}
    unknown = Process("")
    # Jaeger leaves out an id's leading zeros.
    spans = [
        Span(
            span.spanID.lower().zfill(16),
            span.references[0].spanID.lower().zfill(16) if span.references else None,
            intern(span.operationName),
            span.startTime,
            span.duration,
            _span_tags(b"" + span.tags),  # quicker than bytes()
            _process(span.process) if span.process else processes.get(span.processID, unknown),
        )
        for span in trace.spans
    ]
    return Trace(trace.traceID.lower().zfill(32), spans)


def _process(process: _Process) -> Process:
    return Process(process.serviceName, _tags(process.tags))


def _tags(tags: list[_Tag] | None) -> Tags:
    return {
        _KEYS.get(tag.key, tag.key): _value(tag.value, tag.type)
        for tag in tags or ()
        if tag.value is not None
    }


def _value(value: TagValue, kind: str) -> TagValue:
    # Jaeger quotes integers that JavaScript would round.
    return (int(value) if kind == "int64" else intern(value)) if isinstance(value, str) else value


def _span_tags(text: bytes) -> Tags:
    """Tags are most of a file, and few are new. So each is looked up by its text, undecoded."""
    try:
        return dict(map(_known_tag, text.split(b"{")[1:]))
    except ValueError:  # a tag without a value, a damaged one, or a brace within a string
        return _tags(_decode_tags(text))


class _KnownTags(dict[bytes, tuple[str, TagValue]]):
    size = 0

    def __missing__(self, text: bytes) -> tuple[str, TagValue]:
        if self.size > _REMEMBERED_BYTES:
            self.clear()
            self.size = 0
        tag = _decode_tag(b"{" + text.rstrip(b",] \t\r\n"))
        if tag.value is None:
            raise ValueError(tag.key)
        known = self[text] = _KEYS.get(tag.key, tag.key), _value(tag.value, tag.type)
        self.size += 2 * len(text) + 200
        return known


_known_tag = _KnownTags().__getitem__
