"""Reads OTLP's JSON: a collector's file, and the answer of Jaeger's /api/v3."""

import base64
from collections import defaultdict
from sys import intern
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct

from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process, Span, Tags, Trace

NAME: Final = "OTLP"
LIST: Final = "resourceSpans"

_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_KINDS = {2: "server", 3: "client", 4: "producer", 5: "consumer"}
_KIND_NAMES = {f"SPAN_KIND_{name.upper()}": name for name in _KINDS.values()}


class _Value(Struct, gc=False):
    stringValue: str | None = None
    intValue: int | None = None
    doubleValue: float | None = None
    boolValue: bool | None = None


class _Attribute(Struct, gc=False):
    key: str
    value: _Value | None = None


class _Status(Struct, gc=False):
    code: Any = 0


class _Span(Struct, gc=False):
    traceId: str
    spanId: str
    startTimeUnixNano: _Time
    endTimeUnixNano: _Time
    name: str = ""
    parentSpanId: str | None = None
    kind: int | str = 0
    attributes: list[_Attribute] = []
    status: _Status | None = None


class _Resource(Struct):
    attributes: list[_Attribute] = []


class _ScopeSpans(Struct):
    spans: list[_Span] = []


class Batch(Struct):
    resource: _Resource | None = None
    scopeSpans: list[_ScopeSpans] = []
    instrumentationLibrarySpans: list[_ScopeSpans] = []  # their older name, which Grafana keeps


class _Document(Struct):
    resourceSpans: list[Batch] | None = None
    result: "_Document | None" = None  # Jaeger's /api/v3 wraps it in this


# Lax, because OTLP writes 64-bit integers as strings.
_decode_document = msgspec.json.Decoder(_Document, strict=False).decode


def decode(content: bytes | memoryview) -> list[Trace] | None:
    document = _decode_document(content)
    batches = (document.result or document).resourceSpans
    return None if batches is None else traces_of(batches)


def traces_of(batches: list[Batch]) -> list[Trace]:
    spans: dict[str, list[Span]] = defaultdict(list)
    for batch in batches:
        tags = _tags(batch.resource.attributes if batch.resource else [])
        process = Process(str(tags.pop("service.name", "")), tags)
        for scope in batch.scopeSpans + batch.instrumentationLibrarySpans:
            for span in scope.spans:
                spans[_hex_id(span.traceId, 32)].append(_span(span, process))
    return [Trace(trace_id, members) for trace_id, members in spans.items()]


def _span(span: _Span, process: Process) -> Span:
    tags = _tags(span.attributes)
    kinds: dict[Any, str] = _KINDS if isinstance(span.kind, int) else _KIND_NAMES
    if span.kind in kinds:
        tags[tag.SPAN_KIND] = kinds[span.kind]
    if span.status and span.status.code in (2, "STATUS_CODE_ERROR"):
        tags[tag.ERROR] = True
    parent = span.parentSpanId or ""
    return Span(
        _hex_id(span.spanId, 16),
        _hex_id(parent, 16) if parent.strip("0") else None,
        intern(span.name),
        span.startTimeUnixNano // 1000,
        max(span.endTimeUnixNano - span.startTimeUnixNano, 0) // 1000,
        tags,
        process,
    )


def _tags(attributes: list[_Attribute]) -> Tags:
    tags: Tags = {}
    for attribute in attributes:
        if (value := attribute.value) is None:
            continue
        key = intern(attribute.key)
        if value.intValue is not None:
            tags[key] = value.intValue
        elif value.stringValue is not None:
            tags[key] = intern(value.stringValue)
        elif value.boolValue is not None:
            tags[key] = value.boolValue
        elif value.doubleValue is not None:
            tags[key] = value.doubleValue
    return tags


def _hex_id(text: str, digits: int) -> str:
    """OTLP's JSON has ids in hex; protobuf's own JSON has them in padded base64."""
    return base64.b64decode(text).hex() if text.endswith("=") else text.lower().zfill(digits)
