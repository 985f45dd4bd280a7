"""jaeger+http://: Thrift's binary protocol, as Jaeger's collector takes it on port 14268.

jaeger-client's wire types encode tags and processes, whose bytes are cached. They are
too slow for each span's own fields, which are packed here in the same layout.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from jaeger_client.thrift_gen.jaeger import ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

from neutron_perf.export.collector import Collector
from neutron_perf.model.tag_cache import TagCache
from neutron_perf.model.trace import Process, Span, TagValue

_SAMPLED = 1
_STOP = bytes([TType.STOP])
_FIELD = struct.Struct(">bh").pack  # type, number
_LIST = struct.Struct(">bi").pack  # type of the items, count
_LAST_INTEGER = struct.Struct(">qx").pack

_TRACE_ID_LOW, _TRACE_ID_HIGH, _SPAN_ID, _PARENT_ID = (_FIELD(TType.I64, n) for n in (1, 2, 3, 4))
_FLAGS_THEN_START = _FIELD(TType.I32, 7) + struct.pack(">i", _SAMPLED) + _FIELD(TType.I64, 8)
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
                len(span.tags),
            )
            yield b"".join((fields, *_tags.encoded(span.tags), _name_field(span.name), _STOP))

    def encode_request(self, process: Process, spans: Sequence[bytes]) -> bytes:
        head = _FIELD(TType.STRUCT, 1) + _process(process.service, *process.tags.items())
        head += _FIELD(TType.LIST, 2) + _LIST(TType.STRUCT, len(spans))
        return b"".join((head, *spans, _STOP))


def _serialize(value: Any) -> bytes:
    buffer = TMemoryBuffer()
    value.write(TBinaryProtocol(buffer))
    return bytes(buffer.getvalue())


def _tag(key: str, value: TagValue) -> Any:
    if isinstance(value, bool):
        return ttypes.Tag(key, ttypes.TagType.BOOL, vBool=value)
    if isinstance(value, int):
        return ttypes.Tag(key, ttypes.TagType.LONG, vLong=value)
    if isinstance(value, float):
        return ttypes.Tag(key, ttypes.TagType.DOUBLE, vDouble=value)
    return ttypes.Tag(key, ttypes.TagType.STRING, vStr=value.encode(errors="replace").decode())


def _integer_encoder(key: str) -> Callable[[int], bytes]:
    head = _serialize(_tag(key, 0)).removesuffix(_LAST_INTEGER(0))
    return lambda value: head + _LAST_INTEGER(value)


@lru_cache(maxsize=2048)
def _name_field(name: str) -> bytes:
    encoded = name.encode(errors="replace")
    return _FIELD(TType.STRING, 5) + struct.pack(">i", len(encoded)) + encoded


@lru_cache(maxsize=16)
def _process(service: str, *tags: tuple[str, TagValue]) -> bytes:
    return _serialize(ttypes.Process(service, [_tag(*item) for item in tags]))


_tags = TagCache(lambda key, value: _serialize(_tag(key, value)), _integer_encoder)
