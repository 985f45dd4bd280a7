import copy
import gzip
import json
import tracemalloc

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.traces import tags as tag
from neutron_perf.traces import trace_set
from neutron_perf.traces.formats import jaeger_writer, json_documents, otlp_limits
from neutron_perf.traces.model import Trace
from neutron_perf.traces.trace_reader import read_traces
from tests.explaining.synthetic import call, request, sql

TRACE = request(
    sql("SELECT things", ["app.py:5 in show"], rows=3),
    query_keys="é",
    http_route="/v2.0/things/{id}",
)
TEXT = jaeger_writer.dumps(TRACE).decode()


def otlp(trace):
    def attributes(tags):
        names = {bool: "boolValue", int: "intValue", str: "stringValue"}
        return [
            {"key": key, "value": {names[type(v)]: str(v) if type(v) is int else v}}
            for key, v in tags.items()
        ]

    process = trace.spans[0].process
    spans = [
        {
            "traceId": trace.trace_id.upper(),
            "spanId": span.span_id,
            "parentSpanId": span.parent_id or "",
            "name": span.name,
            "startTimeUnixNano": str(span.start_us * 1000),
            "endTimeUnixNano": str(span.end_us * 1000),
            "attributes": attributes(span.tags),
        }
        for span in trace.spans
    ]
    resource = {"attributes": attributes({"service.name": process.service, **process.tags})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def otlp_lines(trace):
    return "".join(json.dumps(otlp(Trace(trace.trace_id, [s]))) + "\r\n\r\n" for s in trace.spans)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.json", TEXT.encode()),
        ("pretty.json", json.dumps(json.loads(TEXT), indent=2).encode()),
        ("one-trace.json", json.dumps(json.loads(TEXT)["data"][0]).encode()),
        ("notepad.json", TEXT.encode("utf-8-sig")),
        ("powershell.JSON", TEXT.encode("utf-16")),
        ("packed.json.gz", gzip.compress(TEXT.encode())),
        ("otlp.json", json.dumps(otlp(TRACE)).encode()),
        ("api-v3.json", json.dumps({"result": otlp(TRACE)}).encode()),
        ("collector.jsonl", otlp_lines(TRACE).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_gives_the_same_trace(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_traces([tmp_path]) == [TRACE]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_final_span_replaces_a_partial_one(tmp_path, names):
    partial = copy.deepcopy(TRACE)
    partial.spans[0].tags[tag.PARTIAL] = True
    for name, part in zip(names, (partial, Trace(TRACE.trace_id, TRACE.spans[:1])), strict=True):
        (tmp_path / f"{name}.json").write_bytes(jaeger_writer.dumps(part))
    assert read_traces([tmp_path]) == [TRACE]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (TEXT[:200], "it is truncated"),
        ("<html>", "malformed"),
        ('{"ports": []}', "not Jaeger, OTLP, Tempo or OSProfiler JSON"),
        ('{"data": []}', "no spans"),
        ('{"x":' + "[" * 100_000, "nested too deeply"),
        ('{"children": [{"info": {}, "trace_id": "a", "parent_id": "b"}]}', "`name`"),
        (TEXT.replace('"duration"', '"length"'), "duration"),
        (otlp_lines(TRACE)[:-30], "line 3: it is truncated"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_and_the_others_are_read(tmp_path, content, cause):
    (tmp_path / "bad.json").write_text(content)
    (tmp_path / "good.json").write_text(TEXT)
    problems = []
    assert read_traces([tmp_path], problems.append) == [TRACE]
    [problem] = problems
    assert problem.startswith(f"{tmp_path / 'bad.json'}: ")
    assert cause in problem


def test_a_newer_format_is_refused(tmp_path):
    newer = copy.deepcopy(TRACE)
    newer.spans[0].process.tags[tag.FORMAT] = 2
    (tmp_path / "new.json").write_bytes(jaeger_writer.dumps(newer))
    with pytest.raises(UserError, match="format is 2"):
        read_traces([tmp_path])


def test_the_size_limit_holds_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(json_documents, "MAX_DOCUMENT_BYTES", 1000)
    (tmp_path / "large.json.gz").write_bytes(gzip.compress(b"[" + b" " * 2000))
    with pytest.raises(UserError, match="larger than"):
        read_traces([tmp_path])


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(json_documents, "WINDOW_BYTES", 700)
    monkeypatch.setattr(trace_set, "SPANS_IN_MEMORY", 3)


def jaeger_list(traces):
    entries = [json.loads(jaeger_writer.dumps(trace))["data"][0] for trace in traces]
    return {"data": entries, "total": 0, "errors": None}


def otlp_list(traces):
    return {"resourceSpans": [otlp(trace)["resourceSpans"][0] for trace in traces]}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("form", [jaeger_list, otlp_list, lambda ts: {"result": otlp_list(ts)}])
def test_large_lists_with_parts_in_two_files_give_whole_traces(tmp_path, little_room, form, indent):
    traces = [request(sql("SELECT things", [f"app.py:{n} in show"])) for n in range(9)]
    for half in (0, 1):
        parts = [Trace(trace.trace_id, [trace.spans[half]]) for trace in reversed(traces)]
        documents = (json.dumps(form(some), indent=indent) for some in (parts[:5], parts[5:]))
        (tmp_path / f"{half}.json").write_text("\n".join(documents))
    read = read_traces([tmp_path])
    assert (read, read[-1], read[1:3]) == (traces, traces[-1], traces[1:3])


def test_a_large_list_that_is_cut_short_keeps_its_whole_entries(tmp_path, little_room):
    traces = [request(call("Core.get")) for _ in range(5)]
    text = json.dumps(jaeger_list(traces))
    for end, whole in ((text.rindex('"spans"'), 4), (text.rindex("]"), 5)):
        (tmp_path / "cut.json").write_text(text[:end])
        problems = []
        assert read_traces([tmp_path], problems.append) == traces[:whole]
        assert problems == [f"{tmp_path / 'cut.json'}: it is truncated"]


def test_memory_does_not_follow_the_size_of_a_file(tmp_path, little_room):
    def peak(count):
        traces = [request(*[call("Core.get")] * 100) for _ in range(count)]
        (tmp_path / "all.json").write_text(json.dumps(jaeger_list(traces)))
        tracemalloc.start()
        assert sum(len(trace.spans) for trace in read_traces([tmp_path])) == 101 * count
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(60) < 1.5 * peak(6)


@pytest.mark.parametrize("spans_in_memory", [0, 100])
def test_texts_that_were_abridged_for_tempo_come_back(tmp_path, monkeypatch, spans_in_memory):
    monkeypatch.setattr(trace_set, "SPANS_IN_MEMORY", spans_in_memory)
    trace = request(*[sql("SELECT things", ["app.py:5 in show"] * 200)] * 2)
    sent, shared = copy.deepcopy(trace), otlp_limits.SharedTexts()
    for span in sent.spans:
        span.tags = shared.tags_of(span.span_id, span.tags)
    sent.spans[1].tags.update(otlp_limits.split(tag.STACK, sent.spans[1].tags[tag.STACK]))
    assert sent != trace
    (tmp_path / "collector.jsonl").write_text(otlp_lines(sent))
    assert read_traces([tmp_path]) == [trace]
