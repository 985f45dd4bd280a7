"""jaeger+http://: Thrift's binary protocol, as Jaeger's collector takes it on port 14268.

jaeger-client's wire types are too slow to run for every span. They lay out each kind of
tag once, as a template, and the values and a span's own fields are packed into that layout.
"""

import struct
from collections.abc import Iterator, Sequence

from jaeger_client.thrift_gen.jaeger import ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

from neutron_perf.export.collector import Collector
from neutron_perf.traces.compact import common_of
from neutron_perf.traces.formats.tag_cache import (
    Convert,
    TextCache,
    common_encoder,
    literal,
    tag_encoder,
)
from neutron_perf.traces.model import Process, Span

_SAMPLED = 1
_STOP = bytes([TType.STOP])
_FIELD = struct.Struct(">bh").pack  # type, number
_LIST = struct.Struct(">bi").pack  # type of the items, count

_TRACE_ID_LOW, _TRACE_ID_HIGH, _SPAN_ID, _PARENT_ID = (_FIELD(TType.I64, n) for n in (1, 2, 3, 4))
_FLAGS_THEN_START = _FIELD(TType.I32, 7) + struct.pack(">i", _SAMPLED) + _FIELD(TType.I64, 8)
_NAME = _FIELD(TType.STRING, 5)
_DURATION = _FIELD(TType.I64, 9)
_TAGS = _FIELD(TType.LIST, 10) + bytes([TType.STRUCT])
_SPAN_FIELDS = struct.Struct(">25sQ3sQ10sq3sq4si").pack


class JaegerDestination(Collector):
    content_type = "application/x-thrift"
    # Jaeger 1.x queues 2,000 spans, and answers 202 even as it drops the rest.
    max_request_spans = 500
    seconds_per_span = 1 / 10_000

    def encode_spans(self, trace_id: str, spans: Sequence[Span]) -> Iterator[bytes]:
        raw = bytes.fromhex(trace_id)
        trace_then_span_id = _TRACE_ID_LOW + raw[8:] + _TRACE_ID_HIGH + raw[:8] + _SPAN_ID
        for span in spans:
            common = common_of(span)
            fields = _SPAN_FIELDS(
                trace_then_span_id,
                int(span.span_id, 16),
                _PARENT_ID,
                int(span.parent_id, 16) if span.parent_id else 0,
                _FLAGS_THEN_START,
                span.start_us,
                _DURATION,
                span.duration_us,
                _TAGS,
                len(common.tags) + len(span.tags),
            )
            tags = (_encode_common(common), _encode_tags(span.tags))
            yield b"".join((fields, *tags, _NAME, _text(span.name), _STOP))

    def encode_request(self, process: Process, spans: Sequence[bytes]) -> bytes:
        sender = _FIELD(TType.STRUCT, 1) + _FIELD(TType.STRING, 1) + _text(process.service)
        sender += _second_field_list(len(process.tags)) + _encode_tags(process.tags) + _STOP
        return b"".join((sender, _second_field_list(len(spans)), *spans, _STOP))


def _second_field_list(length: int) -> bytes:
    return _FIELD(TType.LIST, 2) + _LIST(TType.STRUCT, length)


def _encode_text(text: str) -> bytes:
    encoded = str(text).encode(errors="replace")
    return struct.pack(">i", len(encoded)) + encoded


def _layout(key: str, kind: type) -> tuple[bytes, Convert]:
    tag_type, field, blank, convert = _LAYOUTS.get(kind, _LAYOUTS[str])
    buffer = TMemoryBuffer()
    ttypes.Tag(key, tag_type, **{field: blank}).write(TBinaryProtocol(buffer))
    before_value = buffer.getvalue().removesuffix(convert(blank) + _STOP)
    return literal(before_value) + b"%b" + _STOP, convert


_text = TextCache(_encode_text).__getitem__
_LAYOUTS: dict[type, tuple[int, str, object, Convert]] = {
    str: (ttypes.TagType.STRING, "vStr", "", _text),
    int: (ttypes.TagType.LONG, "vLong", 0, struct.Struct(">q").pack),
    bool: (ttypes.TagType.BOOL, "vBool", False, struct.Struct(">?").pack),
    float: (ttypes.TagType.DOUBLE, "vDouble", 0.0, struct.Struct(">d").pack),
}
_encode_tags = tag_encoder(_layout, b"")
_encode_common = common_encoder(_encode_tags, b"")
