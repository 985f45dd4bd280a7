"""otlp+http://: OTLP's JSON encoding, which needs no protobuf package in the server."""

import json
from collections.abc import Iterator, Sequence

from neutron_perf.export.base import ExportError
from neutron_perf.export.collector import Collector
from neutron_perf.export.endpoint import Answer, Endpoint
from neutron_perf.traces import tags as tag
from neutron_perf.traces.compact import NOTHING, common_of
from neutron_perf.traces.formats.jaeger_writer import json_bool, json_float, quoted
from neutron_perf.traces.formats.otlp_limits import SharedTexts, split
from neutron_perf.traces.formats.tag_cache import (
    Convert,
    TextCache,
    common_encoder,
    literal,
    tag_encoder,
)
from neutron_perf.traces.model import Process, Span, Tags, TagValue

# Beyond this much of one trace, spans share their texts. An ordinary request stays below it.
UNSHARED_BYTES = 1_000_000
MAX_TRACES = 1000

_INTERNAL = 1
_KINDS: dict[TagValue | None, int] = {"server": 2, "client": 3, "producer": 4, "consumer": 5}
_FIELDS = b',"kind":%d,"startTimeUnixNano":"%d000","endTimeUnixNano":"%d000",'
_REQUEST = (
    b'{"resourceSpans":[{"resource":{"attributes":[%b]},'
    b'"scopeSpans":[{"scope":{"name":"neutron-perf"},"spans":[%b]}]}]}'
)


class OtlpDestination(Collector):
    content_type = "application/json"

    def __init__(self, name: str, endpoint: Endpoint) -> None:
        super().__init__(name, endpoint)
        # A trace leaves in many pieces, one for each RPC handler or thread.
        self._bytes_by_trace: dict[str, int] = {}

    def encode_spans(self, trace_id: str, spans: Sequence[Span]) -> Iterator[bytes]:
        start = b'{"traceId":"%b","spanId":"' % trace_id.encode()
        sent, shared = self._bytes_by_trace.pop(trace_id, 0), SharedTexts()
        for span in spans:
            common, tags = common_of(span), span.tags
            kind = tags.get(tag.SPAN_KIND) or common.tags.get(tag.SPAN_KIND)
            failed = tags.get(tag.ERROR) or common.tags.get(tag.ERROR)
            if tag.SPAN_KIND in tags or tag.ERROR in tags:
                tags = _attributes(tags)
            if sent > UNSHARED_BYTES:
                tags = shared.tags_of(span.span_id, _attributes(common.tags) | tags)
                common = NOTHING
            encoded = b"".join(
                (
                    start,
                    span.span_id.encode(),
                    b'","parentSpanId":"',
                    span.parent_id.encode() if span.parent_id else b"",
                    b'","name":',
                    quoted(span.name),
                    _FIELDS % (_KINDS.get(kind, _INTERNAL), span.start_us, span.end_us),
                    b'"status":{"code":2},"attributes":[' if failed else b'"attributes":[',
                    _encode_common(common),
                    _encode_tags(tags),
                    b"]}",
                )
            )
            sent += len(encoded)
            yield encoded
        self._bytes_by_trace[trace_id] = sent
        if len(self._bytes_by_trace) > MAX_TRACES:
            del self._bytes_by_trace[next(iter(self._bytes_by_trace))]

    def encode_request(self, process: Process, spans: Sequence[bytes]) -> bytes:
        resource = _encode_tags({**process.tags, "service.name": process.service})
        return _REQUEST % (resource, b",".join(spans))

    def rejected_spans(self, answer: Answer) -> int:
        if not answer.body or answer.headers.get_content_type() == "application/x-protobuf":
            return 0
        try:
            partial = json.loads(answer.body).get("partialSuccess") or {}
            return min(max(int(partial.get("rejectedSpans", 0)), 0), self.max_request_spans)
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise ExportError("its answer is not OTLP") from None


def _attributes(tags: Tags) -> Tags:
    """OTLP has fields for the kind and the status, and Jaeger turns them back into tags."""
    return {key: value for key, value in tags.items() if key not in (tag.SPAN_KIND, tag.ERROR)}


def _layout(key: str, kind: type) -> tuple[bytes, Convert | None]:
    if kind not in _LAYOUTS:
        return b"%b", lambda text: _text_attributes((key, str(text)))
    value, convert = _LAYOUTS[kind]
    return b'{"key":%b,"value":{%b}}' % (literal(quoted(key)), value), convert


def _encode_text(attribute: tuple[str, str]) -> bytes:
    parts = ((quoted(key), json.dumps(text).encode()) for key, text in split(*attribute))
    return b",".join(b'{"key":%b,"value":{"stringValue":%b}}' % part for part in parts)


_text_attributes = TextCache(_encode_text).__getitem__
_LAYOUTS: dict[type, tuple[bytes, Convert | None]] = {
    int: (b'"intValue":"%d"', None),
    bool: (b'"boolValue":%b', json_bool),
    float: (b'"doubleValue":%b', json_float),
}
_encode_tags = tag_encoder(_layout, b",")
_encode_common = common_encoder(lambda tags: _encode_tags(_attributes(tags)), b",")
