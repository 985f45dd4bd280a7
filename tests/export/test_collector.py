import email.utils
import time

import pytest

from neutron_perf.export import destination_queue
from tests.export.samples import sample_trace, submit, wait_for
from tests.export.scripted import ScriptedCollector, answer, endless, garbage, hang, hang_up

OK = b"HTTP/1.1 200 OK\r\n"
RETRIED = {
    **{str(status): answer(status) for status in (429, 502, 503, 504)},
    "hang": hang,
    "hang-up": hang_up,
    "trickling headers": endless(OK + b"X: ", b"x", pause=0.05),
    "trickling body": endless(OK + b"\r\n", b"x", pause=0.05),
    "nonsense Retry-After": answer(429, Retry_After="soon"),
}
DROPPED = {
    **{str(status): answer(status) for status in (400, 401, 404, 413, 500)},
    "garbage": garbage,
    "garbage body": answer(200, b"\xff{"),
    "nested body": answer(200, b"[" * 50_000),
    "web page": answer(200, b"<html>", Content_Type="text/html"),
    "endless body": endless(OK + b"\r\n", b"x" * 4096),
    "endless headers": endless(OK, b"X: " + b"x" * 4096 + b"\r\n"),
    "endless continue": endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 100),
}


def export_one(pipeline):
    submit(pipeline, sample_trace())
    assert pipeline.flush(30)
    (totals,) = pipeline.totals().values()
    return totals


@pytest.mark.parametrize("fault", RETRIED)
def test_a_passing_fault_is_retried(pipeline_to, fault):
    with ScriptedCollector(RETRIED[fault]) as collector:
        totals = export_one(pipeline_to(collector.url, timeout=0.5))
    assert (totals.exported, totals.dropped) == (1, 0)
    assert totals.retries >= 1
    assert collector.requests[0].body == collector.requests[1].body


@pytest.mark.parametrize("fault", DROPPED)
def test_another_fault_drops_the_trace_and_export_goes_on(pipeline_to, fault):
    with ScriptedCollector(DROPPED[fault]) as collector:
        pipeline = pipeline_to(collector.url)
        assert export_one(pipeline)[:2] == (0, 1)
        assert export_one(pipeline)[:2] == (1, 1)
    assert len(collector.requests) == 2


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(pipeline_to, as_date):
    value = email.utils.formatdate(time.time() + 3, usegmt=True) if as_date else "1"
    with ScriptedCollector(answer(503, Retry_After=value)) as collector:
        export_one(pipeline_to(collector.url))
    first, second = collector.requests
    assert second.time - first.time >= 1


def test_back_off_doubles_with_jitter_up_to_a_limit(pipeline_to, monkeypatch):
    waits = []
    monkeypatch.setattr(destination_queue, "LINGER_SECONDS", 0)
    monkeypatch.setattr(
        destination_queue.DestinationQueue, "_back_off", lambda _, seconds: waits.append(seconds)
    )
    with ScriptedCollector(*[answer(503)] * 6) as collector:
        export_one(pipeline_to(collector.url))
    limits = [0.02, 0.04, 0.08, 0.16, 0.2, 0.2]
    shares = [wait / limit for wait, limit in zip(filter(None, waits), limits, strict=True)]
    assert all(0.5 <= share <= 1 for share in shares)
    assert len(set(shares)) == 6


def test_retrying_ends(pipeline_to, monkeypatch):
    monkeypatch.setattr(destination_queue, "GIVE_UP_SECONDS", 0.1)
    with ScriptedCollector(usual=answer(503)) as collector:
        assert export_one(pipeline_to(collector.url)).dropped == 1


def test_partial_success_is_counted_and_not_retried(pipeline_to, caplog):
    body = b'{"partialSuccess": {"rejectedSpans": "2", "errorMessage": "too old"}}'
    with ScriptedCollector(answer(200, body)) as collector:
        assert export_one(pipeline_to(collector.url)).rejected_spans == 2
    assert len(collector.requests) == 1
    wait_for(lambda: "rejected 2 spans" in caplog.text)


def test_a_redirect_takes_no_headers_elsewhere(pipeline_to):
    with ScriptedCollector() as other:
        moved = answer(307, Location=f"http://{other.address}/v1/traces")
        with ScriptedCollector(moved) as collector:
            assert export_one(pipeline_to(collector.url, headers={"Key": "hunter2"})).dropped == 1
    assert not other.requests


def test_a_connection_closed_while_idle_is_no_failure(pipeline_to):
    def answer_then_hang_up(handler):
        answer(200)(handler)
        hang_up(handler)

    with ScriptedCollector(
        answer_then_hang_up, answer(200, b"{}", Connection="close")
    ) as collector:
        pipeline = pipeline_to(collector.url)
        totals = [export_one(pipeline) for _ in range(3)][-1]
    assert (totals.exported, totals.retries) == (3, 0)


@pytest.mark.parametrize(
    ("protocol", "given", "path"),
    [
        ("otlp", "", "/v1/traces"),
        ("jaeger", "", "/api/traces"),
        ("otlp", "/in?a=b", "/in?a=b"),
        ("otlp", "/", "/v1/traces"),
        ("jaeger", "/?a=b", "/api/traces?a=b"),
        ("otlp", "/v1/traces/", "/v1/traces"),
    ],
)
def test_tls_headers_login_and_path(pipeline_to, certificate, protocol, given, path):
    context, ca_file = certificate
    with ScriptedCollector(tls=context) as collector:
        url = f"{protocol}+https://me:p%40ss@{collector.address}{given}"
        export_one(pipeline_to(url, ca_file=ca_file, headers={"X-Scope": "cloud"}))
    (request,) = collector.requests
    assert request.path == path
    assert request.headers["X-Scope"] == "cloud"
    assert request.headers["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    ("ca_file", "reason"), [(None, "not trusted"), ("/no/such.pem", "export_ca_file")]
)
def test_an_unverified_collector_gets_nothing(pipeline_to, certificate, caplog, ca_file, reason):
    with ScriptedCollector(tls=certificate[0]) as collector:
        url = f"otlp+https://me:hunter2@{collector.address}?key=hunter2"
        submit(pipeline_to(url, ca_file=ca_file, headers={"Key": "hunter2"}), sample_trace())
        wait_for(lambda: reason in caplog.text)
    assert not collector.requests
    assert "hunter2" not in caplog.text
