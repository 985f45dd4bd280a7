import base64
import json
import math

import pytest
from google.protobuf import json_format
from jaeger_client.thrift_gen.jaeger import ttypes
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

from neutron_perf.export import osprofiler
from neutron_perf.export.collector import MAX_REQUEST_BYTES
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer, otlp, otlp_limits, tag_cache
from neutron_perf.traces.model import Trace
from tests.export.samples import awkward_trace, compacted, sample_trace, submit
from tests.export.scripted import ScriptedCollector


def typed(tags):
    return {key: (type(value), value) for key, value in tags.items()}


def bodies(pipeline_to, protocol, trace):
    with ScriptedCollector() as collector:
        pipeline = pipeline_to(f"{protocol}+http://{collector.address}")
        submit(pipeline, trace)
        assert pipeline.flush(30)
    return [request.body for request in collector.requests]


def as_protobuf(body):
    document = json.loads(body)
    # OTLP's one departure from protobuf's JSON: ids are hex, not base64.
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in ("traceId", "spanId", "parentSpanId"):
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    (resource,) = json_format.ParseDict(document, ExportTraceServiceRequest()).resource_spans
    return resource


def test_otlp_decodes_with_the_official_schema(pipeline_to):
    trace = awkward_trace()
    resources = map(as_protobuf, bodies(pipeline_to, "otlp", trace))
    decoded = [(each.resource, span) for each in resources for span in each.scope_spans[0].spans]

    def attributes(owner):
        return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in owner.attributes}

    for sent, (resource, got) in zip(trace.spans, decoded, strict=True):
        assert (got.trace_id.hex(), got.span_id.hex()) == (trace.trace_id, sent.span_id)
        assert (got.name, got.parent_span_id.hex()) == (sent.name, sent.parent_id or "")
        assert got.start_time_unix_nano == sent.start_us * 1000
        assert got.end_time_unix_nano == sent.end_us * 1000
        assert attributes(resource) == {"service.name": sent.process.service, **sent.process.tags}
        fields = {tag.SPAN_KIND: "server"} if got.kind == got.SPAN_KIND_SERVER else {}
        fields |= {tag.ERROR: True} if got.status.code == got.status.STATUS_CODE_ERROR else {}
        assert typed(attributes(got) | fields) == typed(sent.tags)


def test_thrift_decodes_with_jaegers_wire_types(pipeline_to):
    trace, decoded = awkward_trace(), []
    for body in bodies(pipeline_to, "jaeger", trace):
        batch = ttypes.Batch()
        batch.read(TBinaryProtocol(TMemoryBuffer(body)))
        decoded += [(batch.process, span) for span in batch.spans]
    for sent, (process, got) in zip(trace.spans, decoded, strict=True):
        got.validate()
        assert f"{got.traceIdHigh % 2**64:016x}{got.traceIdLow % 2**64:016x}" == trace.trace_id
        assert got.spanId % 2**64 == int(sent.span_id, 16)
        assert got.parentSpanId % 2**64 == int(sent.parent_id or "0", 16)
        assert (got.operationName, process.serviceName) == (sent.name, sent.process.service)
        assert (got.startTime, got.duration) == (sent.start_us, sent.duration_us)
        values = {t.key: (t.vStr, t.vDouble, t.vBool, t.vLong)[t.vType] for t in got.tags}
        assert typed(values) == typed(sent.tags)


def test_a_large_trace_is_cut_into_small_requests(pipeline_to):
    sizes = [len(body) for body in bodies(pipeline_to, "otlp", sample_trace(2000))]
    assert len(sizes) > 1
    assert max(sizes) < MAX_REQUEST_BYTES * 1.01


def test_the_largest_trace_fits_tempo_and_reads_back_whole(pipeline_to):
    trace = sample_trace(7000)  # what the default max_spans allows at most
    trace.spans[1].tags[tag.DB_STATEMENT] = "x" + "网" * 3000
    sent = bodies(pipeline_to, "otlp", trace)
    resources = [as_protobuf(body) for body in sent]
    assert sum(resource.ByteSize() for resource in resources) < 5_000_000
    spans = [span for resource in resources for span in resource.scope_spans[0].spans]
    assert max(len(a.value.string_value.encode()) for s in spans for a in s.attributes) <= 2048

    pieces = [piece for body in sent for piece in otlp.decode(body)]
    read = Trace(trace.trace_id, [span for piece in pieces for span in piece.spans])
    otlp_limits.restore(read)
    assert [span.tags for span in read.spans] == [span.tags for span in trace.spans]


def test_osprofiler_gets_no_tag_that_is_the_start_of_another():
    """Elasticsearch would have to map it as both a value and an object."""
    trace = sample_trace(1)
    names = {name for key, name in vars(tag).items() if key.isupper() and isinstance(name, str)}
    trace.spans[0].tags = dict.fromkeys(names - {tag.PARTIAL}, "x")
    start, stop = osprofiler.notifications(trace)
    keys = start["info"]["tags"]
    assert not [key for key in keys for other in keys if other.startswith(f"{key}.")]
    assert stop["info"]["etype"] == keys[tag.ERROR_TYPE]


@pytest.mark.parametrize("protocol", ["otlp", "jaeger", "file", "osprofiler"])
def test_compact_spans_leave_as_ordinary_ones_do(pipeline_to, protocol):
    def encoded(trace):
        if protocol == "osprofiler":
            return list(osprofiler.notifications(trace))
        if protocol == "file":
            return jaeger_writer.dumps(trace)
        return bodies(pipeline_to, protocol, trace)

    for trace in (awkward_trace(), sample_trace(700)):
        assert encoded(compacted(trace)) == encoded(trace)


def test_the_file_format_keeps_every_value():
    trace = awkward_trace()
    (document,) = json.loads(jaeger_writer.dumps(trace))["data"]
    for sent, got in zip(trace.spans, document["spans"], strict=True):
        assert (got["spanID"], got["operationName"]) == (sent.span_id, sent.name)
        assert [r["spanID"] for r in got["references"]] == [sent.parent_id] * bool(sent.parent_id)
        assert typed({t["key"]: t["value"] for t in got["tags"]}) == typed(sent.tags)
        assert document["processes"][got["processID"]]["serviceName"] == sent.process.service


def test_values_that_json_and_utf8_lack_still_give_valid_output(pipeline_to):
    trace = sample_trace(1)
    trace.spans[0].tags |= {"nan": math.nan, "surrogate": "\udcff"}
    for body in (jaeger_writer.dumps(trace), *bodies(pipeline_to, "otlp", trace)):
        assert json.loads(body, parse_constant=int)
    assert len(bodies(pipeline_to, "jaeger", trace)) == 1


def test_the_text_cache_stays_bounded():
    cache = tag_cache.TextCache(str.encode)
    for n in range(5000):
        assert cache[f"{n:2000}"] == b"%2000d" % n
    assert sum(map(len, cache.values())) <= tag_cache.MAX_BYTES
