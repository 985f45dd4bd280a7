"""Slow requests, hanging ones and workers, through a real Prometheus. The worker is simulated."""

import json
import time
import uuid

from neutron_perf.cli.main import main
from neutron_perf.counters.model import Counted, Gauges
from neutron_perf.counters.store.writer import CounterWriter
from tests.export.samples import wait_for
from tests.monitoring.prometheus import metrics, prometheus, query

PATIENCE = 120


def slow(seconds, project):
    return Counted(
        "PUT /v2.0/ports/{id}",
        project=project,
        time_us=seconds * 10**6,
        trace_id=uuid.uuid4().hex,
        request_id=f"req-{uuid.uuid4()}",
        started_us=int(time.time() - seconds) * 10**6,
        slow=True,
        waits_us={"database": 10**6},
    )


def test_top_reads_them_back(tmp_path, capsys):
    (folder := tmp_path / "counters").mkdir()
    running = []
    gauges = Gauges(lambda: running, lambda: (7, 100), lambda kind: {"processes": 4})
    writer = CounterWriter(folder, 2**28, gauges=gauges)
    with metrics(folder) as exporter:
        job = {"job_name": "neutron", "static_configs": [{"targets": [exporter.split("/")[2]]}]}
        config = {"global": {"scrape_interval": "2s"}, "scrape_configs": [job]}
        with prometheus(tmp_path, config) as url:

            def top(scraped):
                assert writer.flush(PATIENCE)
                wait_for(lambda: query(url, scraped), PATIENCE)
                assert main(["top", "--prometheus", url, "--jaeger", "http://ui", "--json"]) == 0
                return json.loads(capsys.readouterr().out)

            wait_for(lambda: query(url, "up == 1"), PATIENCE)
            usual, long_named = slow(12, uuid.uuid4().hex), slow(3, "p" * 100)
            running.append(hanging := slow(40, "alpha"))
            writer.submit(usual)
            writer.submit(long_named)
            during = top("neutron_perf_requests_total == 2 and on() neutron_perf_listen_queue_peak")
            writer.submit(running.pop())
            after = top("neutron_perf_requests_total == 3 unless on() {request_state='running'}")
    assert writer.close(PATIENCE)

    told = [(s["request_id"], s["time_us"], s["project"], s["at"]) for s in during["slowest"]]
    assert told == [
        (usual.request_id, usual.time_us, usual.project, usual.started_us / 1e6),
        (long_named.request_id, long_named.time_us, "", long_named.started_us / 1e6),
    ]
    assert during["slowest"][0]["command"].endswith(f"--jaeger http://ui {usual.trace_id}")
    assert any("only some slow requests" in warning for warning in during["warnings"])
    assert during["total"]["waits_us"]["database"] == 2 * 10**6
    assert during["total"]["waits_us"]["queue"] is None
    assert [each["request_id"] for each in during["unfinished"]] == [hanging.request_id]
    (workers,) = during["workers"]
    assert (workers["listen_peak"], workers["facts"]) == (7, {"processes": 4, "listen_limit": 100})
    assert workers["busy"] > 0
    assert after["unfinished"] == [] and after["slowest"][0]["request_id"] == hanging.request_id
