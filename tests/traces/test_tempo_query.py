"""The Tempo here is simulated. Its routes and answers follow Tempo's source, its spans are real."""

import base64
import json
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from neutron_perf.cli.main import main
from neutron_perf.traces.selection import Selection
from neutron_perf.traces.stores.tempo import Tempo
from tests.traces.test_other_tracers import assert_finds_the_loop, batches_of

REQUEST_ID = "req-0b1c2d3e-0000-4000-8000-00000000abcd"


class SimulatedTempo(BaseHTTPRequestHandler):
    def do_GET(self):
        url, tempo = urlsplit(self.path), self.server
        route, _, trace_id = url.path.rpartition("/")
        batches, answer = tempo.traces.get(trace_id), None
        if url.path == "/api/search":
            tempo.searches.append(query := dict(parse_qsl(url.query)))
            start, end = int(query["start"]), int(query["end"])
            if end - start > tempo.longest_hours * 3600:
                return self.answer(400, b"range specified by start and end exceeds its limit")
            if start >= (end := min(end, time.time() - 30)):
                return self.answer(400, b"start must be before end")
            is_inside = start <= time.time() - tempo.age <= end
            ids = list(tempo.traces)[: int(query["limit"])] if is_inside else []
            answer = {"traces": [{"traceID": each.lstrip("0")} for each in ids], "metrics": {}}
        elif route == "/api/v2/traces" and tempo.has_v2:
            answer = {"trace": {"resourceSpans": batches} if batches else {}, **tempo.status}
        elif route == "/api/traces" and batches:
            answer = {"batches": batches}
        if (self.headers["X-Scope-OrgID"], self.headers["Authorization"]) != tempo.login:
            return self.answer(401, f"no org id for {self.headers['Authorization']}".encode())
        return self.answer(200 if answer else 404, json.dumps(answer).encode())

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def tempo(monkeypatch):
    monkeypatch.delenv("NEUTRON_PERF_JAEGER_URL", raising=False)
    with HTTPServer(("127.0.0.1", 0), SimulatedTempo) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.searches, server.status, server.has_v2, server.login = [], {}, True, (None, None)
        server.longest_hours, server.age = 168, 3600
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
    assert "raise --limit" in explain("--limit", "1")["warnings"][0]

    [row] = explain("--operation", "PUT /v2.0/ports/{id}")["operations"]
    assert row["name"] == "PUT /v2.0/ports/{id}"
    assert ' && { name =~ "^(PUT /v2.*0/ports/.*|' in tempo.searches[-1]["q"]
    assert "there is no trace of project" in explain("--project", 'a" }')
    assert r'{ span.openstack.project_id = "a\" }" }' in tempo.searches[-1]["q"]
    explain(REQUEST_ID)
    assert tempo.searches[-1]["q"].startswith(f'{{ span.openstack.request_id = "{REQUEST_ID}" ||')


def test_a_tenant_and_a_trace_that_is_too_large(tempo, explain):
    tempo.login, tempo.status = ("cloud", None), {"status": "PARTIAL"}
    assert "HTTP 401: no org id for None; give a tenant" in explain("--tempo", tempo.url)
    assert explain("--tempo", tempo.url, "--tenant", "cloud")["traces_with_lost_spans"] == 2


@pytest.mark.parametrize(
    ("since", "days_old", "is_found"),
    [
        ("", 6.99, True),
        ("", 7.01, False),
        ("7d", 6.99, True),
        ("30d", 29, True),
        ("30d", 31, False),
    ],
)
def test_a_long_search_is_made_in_parts_that_tempo_takes(tempo, since, days_old, is_found):
    tempo.age = days_old * 86_400
    window = Selection(time.time() - int(since[:-1]) * 86_400 if since else None)
    found = {trace.trace_id for trace in Tempo(tempo.url).search(window, 100, pytest.fail)}
    assert found == (set(tempo.traces) if is_found else set())


def test_a_refusal_keeps_its_reason(tempo, explain):
    tempo.longest_hours = 24
    assert "HTTP 400: range specified by start and end exceeds" in explain("--tempo", tempo.url)
    assert "60 weeks at most" in explain("--tempo", tempo.url, "--since", "500d")


@pytest.mark.parametrize("words", [[], ["--since", "10s"], [REQUEST_ID]])
def test_a_trace_too_new_to_be_found_is_explained(tempo, explain, words):
    tempo.age = -600
    assert "a search misses the last 30 seconds" in explain("--tempo", tempo.url, *words)


@pytest.mark.parametrize("saved", [b"s3cret", b"\xef\xbb\xbfs3cret\r\n", b"Bearer s3cret\n"])
def test_a_token_is_sent_and_never_shown(tempo, explain, tmp_path, monkeypatch, saved):
    (token := tmp_path / "token").write_bytes(saved)
    (netrc := tmp_path / "netrc").write_text("default login me password other")
    monkeypatch.setenv("NETRC", str(netrc))
    words = "--tempo", tempo.url, "--token-file", str(token)
    assert "no org id for Bearer TOKEN;" in explain(*words)
    tempo.login = None, "Bearer s3cret"
    assert_finds_the_loop(explain(*words), "OpenTelemetry")
    token.write_text("s3cret\nanother")
    assert explain(*words).endswith("must hold one token and nothing else, in ASCII or UTF-8\n")
