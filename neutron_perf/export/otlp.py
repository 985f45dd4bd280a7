"""otlp+http://: OTLP's JSON encoding, which needs no protobuf package in the server."""

import json
import math
from collections.abc import Callable, Iterator, Sequence

from neutron_perf.export.base import ExportError
from neutron_perf.export.collector import Collector
from neutron_perf.export.endpoint import Answer
from neutron_perf.model import tags as tag
from neutron_perf.model.jaeger_json import quoted
from neutron_perf.model.tag_cache import TagCache
from neutron_perf.model.trace import Process, Span, TagValue

_INTERNAL = 1
_KINDS: dict[TagValue | None, int] = {"server": 2, "client": 3, "producer": 4, "consumer": 5}
_ERROR_STATUS = b'"status":{"code":2},'
_SPAN = (
    b'{"traceId":"%b","spanId":"%b","parentSpanId":"%b","name":%b,"kind":%d,'
    b'"startTimeUnixNano":"%d000","endTimeUnixNano":"%d000",%b"attributes":[%b]}'
)
_REQUEST = (
    b'{"resourceSpans":[{"resource":{"attributes":[%b]},'
    b'"scopeSpans":[{"scope":{"name":"neutron-perf"},"spans":[%b]}]}]}'
)


class OtlpDestination(Collector):
    content_type = "application/json"

    def encode_spans(self, trace_id: str, spans: Sequence[Span]) -> Iterator[bytes]:
        encoded_id = trace_id.encode()
        for span in spans:
            tags = span.tags
            kind, failed = _KINDS.get(tags.get(tag.SPAN_KIND), _INTERNAL), tags.get(tag.ERROR)
            if failed or kind != _INTERNAL:
                # OTLP has fields for these, and Jaeger turns the fields back into tags.
                tags = {k: v for k, v in tags.items() if k not in (tag.SPAN_KIND, tag.ERROR)}
            yield _SPAN % (
                encoded_id,
                span.span_id.encode(),
                span.parent_id.encode() if span.parent_id else b"",
                quoted(span.name),
                kind,
                span.start_us,
                span.start_us + span.duration_us,
                _ERROR_STATUS if failed else b"",
                b",".join(_attributes.encoded(tags)),
            )

    def encode_request(self, process: Process, spans: Sequence[bytes]) -> bytes:
        resource = _attributes.encoded({**process.tags, "service.name": process.service})
        return _REQUEST % (b",".join(resource), b",".join(spans))

    def rejected_spans(self, answer: Answer) -> int:
        if not answer.body or answer.headers.get_content_type() == "application/x-protobuf":
            return 0
        try:
            partial = json.loads(answer.body).get("partialSuccess") or {}
            return min(max(int(partial.get("rejectedSpans", 0)), 0), self.max_request_spans)
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise ExportError("its answer is not OTLP") from None


def _encode_attribute(key: str, value: TagValue) -> bytes:
    if isinstance(value, bool):
        kind = "boolValue"
    elif isinstance(value, int):
        kind, value = "intValue", f"{value:d}"
    elif isinstance(value, float):
        kind, value = "doubleValue", value if math.isfinite(value) else json.dumps(value)
    else:
        kind = "stringValue"
    return f'{{"key":{json.dumps(key)},"value":{{"{kind}":{json.dumps(value)}}}}}'.encode()


def _integer_encoder(key: str) -> Callable[[int], bytes]:
    return (b'{"key":%b,"value":{"intValue":"%%d"}}' % quoted(key).replace(b"%", b"%%")).__mod__


_attributes = TagCache(_encode_attribute, _integer_encoder)
