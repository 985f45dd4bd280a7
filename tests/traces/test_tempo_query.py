"""The Tempo here is simulated. Its routes and answers follow Tempo's source, its spans are real."""

import base64
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from neutron_perf.cli.main import main
from tests.traces.test_other_tracers import assert_finds_the_loop, batches_of

REQUEST_ID = "req-0b1c2d3e-0000-4000-8000-00000000abcd"


class SimulatedTempo(BaseHTTPRequestHandler):
    def do_GET(self):
        url, tempo = urlsplit(self.path), self.server
        route, _, trace_id = url.path.rpartition("/")
        batches, answer = tempo.traces.get(trace_id), None
        if url.path == "/api/search":
            tempo.searches.append(query := dict(parse_qsl(url.query)))
            ids = list(tempo.traces)[: int(query["limit"])]
            answer = {"traces": [{"traceID": each.lstrip("0")} for each in ids], "metrics": {}}
        elif route == "/api/v2/traces" and tempo.has_v2:
            answer = {"trace": {"resourceSpans": batches} if batches else {}, **tempo.status}
        elif route == "/api/traces" and batches:
            answer = {"batches": batches}
        is_known = self.headers["X-Scope-OrgID"] == tempo.tenant
        self.send_response(401 if not is_known else 200 if answer else 404)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def tempo(monkeypatch):
    monkeypatch.delenv("NEUTRON_PERF_JAEGER_URL", raising=False)
    with HTTPServer(("127.0.0.1", 0), SimulatedTempo) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.searches, server.status, server.has_v2, server.tenant = [], {}, True, None
        server.traces = defaultdict(list)
        for batch in batches_of("otel-new-mariadb"):
            for span in (span for scope in batch["scopeSpans"] for span in scope["spans"]):
                trace_id = base64.b64decode(span["traceId"]).hex()
                server.traces[trace_id].append(batch | {"scopeSpans": [{"spans": [span]}]})
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def explain(capsys):
    def run(*arguments):
        status = main(["explain", "--json", *arguments])
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else err

    return run


@pytest.mark.parametrize("has_v2", [True, False])
def test_by_id_and_by_link(tempo, explain, has_v2):
    tempo.has_v2 = has_v2
    assert_finds_the_loop(explain(*tempo.traces, "--tempo", tempo.url), "OpenTelemetry")
    links = [f"{tempo.url}/api/traces/{trace_id}" for trace_id in tempo.traces]
    assert_finds_the_loop(explain(*links), "OpenTelemetry")
    assert f"Tempo at {tempo.url} has no trace" in explain("f" * 32, "--tempo", tempo.url)


def test_searches(tempo, explain, monkeypatch):
    monkeypatch.setenv("NEUTRON_PERF_TEMPO_URL", tempo.url)
    assert_finds_the_loop(explain(), "OpenTelemetry")
    assert int(tempo.searches[-1]["end"]) - int(tempo.searches[-1]["start"]) == 168 * 3600
    assert "raise --limit" in explain("--limit", "1")["warnings"][0]

    [row] = explain("--operation", "PUT /v2.0/ports/{id}")["operations"]
    assert row["name"] == "PUT /v2.0/ports/{id}"
    assert ' && { name =~ "^(PUT /v2.*0/ports/.*|' in tempo.searches[-1]["q"]
    assert "there is no trace of project" in explain("--project", 'a" }')
    assert r'{ span.openstack.project_id = "a\" }" }' in tempo.searches[-1]["q"]
    explain(REQUEST_ID)
    assert tempo.searches[-1]["q"].startswith(f'{{ span.openstack.request_id = "{REQUEST_ID}" ||')


def test_a_tenant_and_a_trace_that_is_too_large(tempo, explain):
    tempo.tenant, tempo.status = "cloud", {"status": "PARTIAL"}
    assert "answered 401" in explain("--tempo", tempo.url)
    assert explain("--tempo", tempo.url, "--tenant", "cloud")["traces_with_lost_spans"] == 2
