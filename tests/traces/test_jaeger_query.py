import contextlib
import dataclasses
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.export import destinations
from neutron_perf.export.base import ExportSettings
from neutron_perf.export.pipeline import Pipeline
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process, Span, Trace
from neutron_perf.traces.selection import Selection
from neutron_perf.traces.stores.jaeger import Jaeger
from tests.explaining.synthetic import request, sql
from tests.export.samples import submit
from tests.lab.traces import eventually
from tests.traces.test_trace_reader import otlp

REQUEST_ID = "req-0b1c2d3e-0000-4000-8000-00000000abcd"


def new_trace(ago_s=1, **tags):
    trace = request(sql("SELECT things", ["app.py:5 in show"]), **tags)
    shift = time.time_ns() // 1000 - ago_s * 10**6 - trace.spans[0].start_us
    trace.spans = [dataclasses.replace(s, start_us=s.start_us + shift) for s in trace.spans]
    return trace


def store(jaeger, *traces):
    settings = ExportSettings()
    pipeline = Pipeline([destinations.parse(jaeger.exporter, settings)], settings)
    for trace in traces:
        submit(pipeline, trace)
    pipeline.close(30)

    def is_whole(trace):
        with contextlib.suppress(UserError):
            return len(Jaeger(jaeger.url).fetch(trace.trace_id)[0].spans) == len(trace.spans)

    eventually(lambda: all(map(is_whole, traces)))


def test_a_search_of_a_real_jaeger(jaeger, capsys):
    mine, other = uuid.uuid4().hex, uuid.uuid4().hex
    store(
        jaeger,
        new_trace(7200, name="GET /v2.0/searched", project_id=mine),
        new_trace(60, name="GET /v2.0/searched", project_id=mine),
        new_trace(60, name="PUT /v2.0/searched/{id}", project_id=mine),
        new_trace(30, name="GET /v2.0/searched", project_id=other),
    )

    def found(*flags):
        assert main(["explain", "--jaeger", jaeger.url, "--json", *flags]) == 0
        out, err = capsys.readouterr()
        return {row["name"][:3]: row["count"] for row in json.loads(out)["operations"]}, err

    assert found("--project", mine) == ({"GET": 2, "PUT": 1}, "")
    assert found("--operation", "* /v2.0/searched*", "--since", "1h") == ({"GET": 2, "PUT": 1}, "")
    # Only if Jaeger itself applies a condition is the one trace that it gives the right one.
    for flags in (["--until", "1h"], ["--project", mine], ["--project", other]):
        counts, warning = found("--operation", "GET /v2.0/searched", "--limit", "1", *flags)
        assert (counts, "raise --limit" in warning) == ({"GET": 1}, True)
    assert main(["explain", "--jaeger", jaeger.url, "--project", other, "--until", "1h"]) == 2
    assert f"no trace of project '{other}' until" in capsys.readouterr().err


def test_a_search_finds_another_tracers_neutron(jaeger):
    def other(service):
        tags = {"http.method": "GET", "http.target": "/v2.0/others/1", tag.SPAN_KIND: "server"}
        span = Span("1" * 16, None, "GET", time.time_ns() // 1000, 5, tags, Process(service))
        return Trace(uuid.uuid4().hex, [span])

    neutron, nova = other("Neutron-Otel"), other("nova-api")
    store(jaeger, neutron, nova)
    selection = Selection(operation="GET /v2.0/others/{id}")
    found = filter(selection.keeps, Jaeger(jaeger.url).search(selection, 5, pytest.fail))
    assert [trace.trace_id for trace in found] == [neutron.trace_id]


def test_a_real_jaeger_by_trace_id_and_by_request_id(jaeger):
    trace = new_trace(request_id=REQUEST_ID)
    store(jaeger, trace)
    for wanted in (trace.trace_id, REQUEST_ID):
        [fetched] = Jaeger(f"{jaeger.url}/search").fetch(wanted)
        assert (fetched.trace_id, fetched.costs) == (trace.trace_id, trace.costs)
    for unknown in ("f" * 32, REQUEST_ID.replace("abcd", "dcba")):
        with pytest.raises(UserError, match="has no trace"):
            Jaeger(jaeger.url).fetch(unknown)


def test_a_simulated_jaeger_with_only_api_v3():
    """The routes and parameters are those of the apiv3 gateway in Jaeger's source after 2.20."""
    trace = new_trace(request_id=REQUEST_ID, project_id="web")
    searches = []

    class OnlyV3(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            answer = None
            if url.path == "/api/v3/services":
                answer = {"services": ["neutron-api"]}
            elif url.path == "/api/v3/operations" and query == {"service": "neutron-api"}:
                answer = {"operations": [{"name": s.name, "spanKind": ""} for s in trace.spans]}
            elif url.path == "/api/v3/traces":
                searches.append(query)
                if json.loads(query["query.attributes"]).items() <= trace.spans[0].tags.items():
                    answer = {"result": otlp(trace)}
            elif url.path == f"/api/v3/traces/{trace.trace_id}":
                answer = {"result": otlp(trace)}
            self.send_response(200 if answer else 404)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), OnlyV3) as server:
        url = f"http://user:secret@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert Jaeger(url).fetch(trace.trace_id) == Jaeger(url).fetch(REQUEST_ID) == [trace]
            with pytest.raises(UserError, match=r"^Jaeger at http://127\S+ has no trace"):
                Jaeger(url).fetch("f" * 32)
            assert list(Jaeger(url).search(Selection(project="none"), 5, pytest.fail)) == []
            assert list(Jaeger(url).search(Selection(60, 120, "web", "GET *"), 5, pytest.fail)) == [
                trace
            ]
            assert searches[-1] == {
                "query.serviceName": "neutron-api",
                "query.operationName": "GET /v2.0/things",
                "query.attributes": json.dumps({tag.PROJECT_ID: "web"}),
                "query.startTimeMin": "1970-01-01T00:01:00Z",
                "query.startTimeMax": "1970-01-01T00:02:01Z",
                "query.searchDepth": "5",
            }
        finally:
            server.shutdown()
