"""Traces of a stock Neutron, as the OpenTelemetry SDK and OSProfiler recorded them."""

import json
import lzma
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import redis
from osprofiler.drivers import base

import neutron_perf
from neutron_perf.cli.main import main
from neutron_perf.export.osprofiler import notifications
from neutron_perf.lab.services import database
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer, otlp
from neutron_perf.traces.formats.scrubbing import plain_name, route_of, statement_shape
from neutron_perf.traces.model import Process, Span, Trace
from tests.traces.others.record import FOLDER, PORTS, SECRET

OURS = Path(__file__).parents[2] / "traces" / "stock"
OTLP_SAMPLES = ["otel-old-sqlite", "otel-new-mariadb", "osprofiler-otlp"]


def sample(name):
    return lzma.decompress((FOLDER / f"{name}.xz").read_bytes()).decode()


def batches_of(name):
    lines = sample(f"{name}.jsonl").splitlines()
    return [batch for line in lines for batch in json.loads(line)["resourceSpans"]]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def explained(capsys):
    """The JSON. Nothing that is written in any medium may hold a value."""

    def explain(*arguments):
        reports = ["--html", "x.html", "--markdown", "x.md"]
        assert main(["explain", *arguments, "-v", "--all", *reports]) == 0
        written = [*capsys.readouterr(), Path("x.html").read_text(), Path("x.md").read_text()]
        assert main(["explain", *arguments, "--json"]) == 0
        written += capsys.readouterr()
        assert not [text for text in written if SECRET in text]
        return json.loads(written[-2])

    return explain


def assert_finds_the_loop(document, source):
    [finding] = document["findings"]
    assert (finding["kind"], finding["operation"]) == ("n-plus-one", "GET /v2.0/ports")
    assert (finding["subject"], finding["evidence"]["repeats"]) == ("SELECT networks", PORTS)
    assert finding["statement"].endswith("WHERE networks.id = ?")
    operations = {row["name"] for row in document["operations"]}
    assert operations == {"GET /v2.0/ports", "PUT /v2.0/ports/{id}"}
    [warning] = document["warnings"]
    assert f"came from {source}" in warning and "plugin would add" in warning


def as_jaeger(batches):
    return b"".join(map(jaeger_writer.dumps, otlp.decode(json.dumps({"resourceSpans": batches}))))


FORMS = {
    "OTLP": lambda batches: json.dumps({"resourceSpans": batches}).encode(),
    "Tempo": lambda batches: json.dumps({"batches": batches}).encode(),
    "Tempo v2": lambda batches: json.dumps({"trace": {"resourceSpans": batches}}).encode(),
    "Grafana": lambda batches: (
        json.dumps({"batches": batches}).replace("scopeSpans", "instrumentationLibrarySpans")
    ).encode(),
    "Jaeger": as_jaeger,
}


def test_rows_that_were_not_counted_are_not_shown_as_zero(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    Path("t.json").write_bytes(FORMS["OTLP"](batches_of(OTLP_SAMPLES[0])))
    for trace, has_counts in (("t.json", False), (OURS, True)):
        assert main(["explain", str(trace)]) == 0
        lines = capsys.readouterr().out.splitlines()
        [headings] = (line for line in lines if line.startswith("Operations"))
        assert ("objects" in headings) == has_counts


@pytest.mark.parametrize("name", OTLP_SAMPLES)
def test_opentelemetry_in_every_form(explained, name):
    read = []
    for form in FORMS.values():
        Path("t.json").write_bytes(form(batches_of(name)))
        read.append(list(neutron_perf.read_traces("t.json")))
    assert read == read[:1] * len(FORMS)
    assert SECRET not in repr(read[0])
    assert [found.kind for found in neutron_perf.explain(read[0])] == ["n-plus-one"]
    assert_finds_the_loop(explained("t.json"), "OpenTelemetry")
    assert explained("t.json", "--operation", "GET /v2.0/ports")["findings"]


@pytest.fixture
def stored(redis_url):
    """Hands events to OSProfiler's own driver, under a new trace id."""
    base_id = str(uuid.uuid4())

    def store(connection, events):
        driver = base.get_driver(
            connection, project="neutron", service="api", host="controller", conf={}
        )
        for event in json.loads(json.dumps(events).replace(events[0]["base_id"], base_id)):
            driver.notify(event)
        return base_id

    yield store
    redis.Redis.from_url(redis_url).delete(f"osprofiler_opt:{base_id}")


@pytest.fixture
def empty_database(database_url):
    url = database.private_url(database_url)
    database.create(url)
    yield url
    database.drop(url)


@pytest.fixture
def events():
    assert SECRET in sample("osprofiler-events.json")
    return json.loads(sample("osprofiler-events.json"))


def test_osprofilers_report_and_its_redis(explained, stored, events, redis_url):
    base_id = stored(redis_url, events)
    from_store = explained(base_id, "--osprofiler", redis_url)
    assert_finds_the_loop(from_store, "OSProfiler")
    assert from_store["findings"][0]["trace_id"] == uuid.UUID(base_id).hex

    show = [Path(sys.executable).with_name("osprofiler"), "trace", "show", "--json", base_id]
    subprocess.run([*show, "--connection-string", redis_url, "--out", "t.json"], check=True)
    assert explained("t.json") == from_store


def test_osprofilers_sql_store(explained, stored, events, empty_database, capsys):
    for _ in range(2):  # OSProfiler's driver would have made the table the first time.
        assert main(["explain", "f" * 32, "--osprofiler", empty_database]) == 2
        assert "has no table of traces" in capsys.readouterr().err
    base_id = stored(empty_database, events)
    assert_finds_the_loop(explained(base_id, "--osprofiler", empty_database), "OSProfiler")
    assert main(["explain", "f" * 32, "--osprofiler", empty_database]) == 2
    assert "has no trace for" in capsys.readouterr().err


def test_our_own_spans_come_back_whole_from_osprofiler(explained, stored, redis_url):
    file = OURS / "list-parent-16.json"
    base_id = stored(redis_url, list(notifications(neutron_perf.read_traces(file)[0])))
    found, direct = explained(base_id, "--osprofiler", redis_url), explained(str(file))
    assert found["findings"][0]["where"] == direct["findings"][0]["where"]
    assert (found["statements"], found["warnings"]) == (direct["statements"], [])


@pytest.mark.parametrize("lost", [0, 5, -1], ids=["wsgi-start", "a statement's", "wsgi-stop"])
def test_a_point_that_lacks_an_end_is_lost(explained, stored, events, redis_url, lost):
    del events[lost]
    assert explained(stored(redis_url, events), "--osprofiler", redis_url)["traces_with_lost_spans"]


@pytest.mark.parametrize(
    ("connection", "cause"),
    [
        ("messaging://", "stores nothing"),
        ("localhost", "such as redis://"),
        ("sqlite:///none.db", "no table"),
        (f"redis://:{SECRET}@127.0.0.1:port", "cannot read OSProfiler's redis store at 127"),
    ],
)
def test_a_store_that_cannot_be_read(capsys, connection, cause):
    assert main(["explain", "f" * 32, "--osprofiler", connection]) == 2
    said = capsys.readouterr().err
    assert cause in said and SECRET not in said
    assert not list(Path().iterdir())


def write_spans(*children):
    """Each child is a name, its milliseconds and its attributes."""
    process = Process("neutron", {"process.command_line": SECRET})
    tags = {"http.method": "GET", "http.target": f"/v2.0/ports/{SECRET}?name={SECRET}"}
    spans = [Span("a" * 16, "f" * 16, f"GET /{SECRET}", 0, 0, tags, process)]
    for number, (name, ms, tags) in enumerate(children, 1):
        spans.append(
            Span(f"{number:016x}", "a" * 16, name, spans[0].end_us, ms * 1000, tags, process)
        )
        spans[0].duration_us += ms * 1000
    Path("t.json").write_bytes(jaeger_writer.dumps(Trace("1" * 32, spans)))


def test_slow_statements_and_values_wherever_they_hide(explained):
    write_spans(
        (f"SELECT '{SECRET}'", 900, {"db.statement": f"SELECT a FROM ports WHERE b = '{SECRET}'"}),
        ("q", 800, {"db.query.text": f'UPDATE routers SET name = "{SECRET}"', "error": True}),
        (f"GET {SECRET}", 1, {"db.system": "redis", "db.statement": f"GET {SECRET}"}),
        (f"load {SECRET}-vm", 1, {"exception.message": SECRET, "error.type": SECRET}),
        ("rpc", 1, {"name": "a.b.Plugin.get_port", "args": SECRET, "kwargs": SECRET}),
        ("GET", 1, {"span.kind": "client", "http.method": "GET", "url.full": f"//u:{SECRET}@h/"}),
    )
    document = explained("t.json")
    assert [(each["kind"], each["summary"].split(",")[0]) for each in document["findings"]] == [
        ("slow-statement", "SELECT ports takes 900 ms in the database"),
        ("lock-wait", "UPDATE routers waits 800 ms and fails"),
    ]
    assert document["traces_with_lost_spans"] == 0
    assert SECRET not in repr(neutron_perf.read_traces("t.json")[0])


def test_another_tracers_spans_beside_ours_lose_their_values_too(explained):
    trace = neutron_perf.read_traces(OURS / "list-parent-16.json")[0]
    root, nova = trace.roots[0], Process("nova")
    root.parent_id = "a" * 16
    text = f"SELECT a FROM b WHERE c = '{SECRET}'"
    for span_id, parent_id in (("a" * 16, None), ("b" * 16, root.span_id)):
        span = Span(span_id, parent_id, text, root.start_us, 9000, {"db.statement": text}, nova)
        trace.spans.insert(0, span)
    Path("t.json").write_bytes(jaeger_writer.dumps(trace))
    document = explained("t.json")
    assert [finding["kind"] for finding in document["findings"]] == ["over-fetch"]
    assert document["warnings"] == []
    assert len(neutron_perf.read_traces("t.json")[0].spans) == len(trace.spans)


def test_a_loop_with_the_same_values_and_a_long_list_in_batches(explained):
    same = ("q", 1, {"db.statement": "SELECT a FROM networks WHERE id = 'x'"})
    write_spans(*[same] * 6)
    [finding] = explained("t.json")["findings"]
    assert finding["summary"] == "SELECT networks, 6 times, all with the same parameters"
    batch = f"SELECT a FROM tags WHERE id IN ({', '.join('?' * 500)})"
    write_spans(*[("q", 1, {"db.statement": batch})] * 10)
    assert explained("t.json")["findings"] == []


def test_without_stacks_the_same_requests_are_found_to_loop():
    """Our own recordings, with only what another tracer would have kept."""

    def kinds(traces):
        return {found.kind for found in neutron_perf.explain(traces)}

    for trace in neutron_perf.read_traces(OURS.parent):
        if any(tag.FOLDED in span.tags for span in trace.spans):
            continue
        other = Process("neutron")
        kept = (tag.DB_STATEMENT, tag.HTTP_METHOD, tag.HTTP_ROUTE)
        spans = [
            Span(s.span_id, s.parent_id, s.name, s.start_us, s.duration_us, tags, other)
            for s in trace.spans
            for tags in [{key: s.tags[key] for key in kept if key in s.tags}]
        ]
        Path("t.json").write_bytes(jaeger_writer.dumps(Trace(trace.trace_id, spans)))
        # Without stacks a loop shows by its statements, so one that only sends messages cannot.
        loops = any(
            found.kind in ("n-plus-one", "cascade") and found.evidence["statements"]
            for found in neutron_perf.explain(trace)
        )
        assert ("n-plus-one" in kinds(neutron_perf.read_traces("t.json"))) == loops


def test_a_lost_root_fails_the_check(capsys):
    batches = batches_of("otel-old-sqlite")
    for scope in (scope for batch in batches for scope in batch["scopeSpans"]):
        scope["spans"] = [span for span in scope["spans"] if not span["name"].startswith("PUT")]
    Path("t.json").write_bytes(FORMS["OTLP"](batches))
    assert main(["explain", "t.json", "--check", "--accept", "all"]) == 1
    assert "there is no parent for" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("scrub", "text", "expected"),
    [
        (route_of, "https://u:x@h:9696/networking/v2.0/ports.json?name=x", "/v2.0/ports"),
        (route_of, "/v2.0/ports/web/tags/red", "/v2.0/ports/{id}/tags/{id}"),
        (
            route_of,
            "/v2.0/qos/policies/x/dscp_marking_rules",
            "/v2.0/qos/policies/{id}/dscp_marking_rules",
        ),
        (route_of, "/v2.0/agents/x/l3-routers", "/v2.0/agents/{id}/l3-routers"),
        (route_of, f"/v2.1/{'ab12' * 8}/servers", "/v2.1/{id}/servers"),
        (plain_name, "Ml2Plugin.get_ports(name='x')", "Ml2Plugin.get_ports"),
        (plain_name, "bind port fa:16:3e:00:00:01 now", "bind port"),
        (plain_name, "10.0.0.1", "span"),
    ],
)
def test_paths_and_names(scrub, text, expected):
    assert scrub(text) == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("a = 'it''s' AND b = 0x1F", "a = ? AND b = ?"),
        ("""a = "it's" AND b = 'x'""", "a = ? AND b = ?"),
        ("""t."order" = 1 AND `key` IN ('a', 'b')""", 't."order" = ? AND `key` IN (...)'),
        (r"a = 'x\' AND b = 'y'", "a = ? ..."),
        ("a = $q$it's$q$ /* user='x' */ # it's", "a = ?"),
        ("a = 'cut sho", "a = ?"),
    ],
)
def test_statements(condition, expected):
    start = "SELECT a FROM t WHERE "
    assert statement_shape(start + condition).text == start + expected
