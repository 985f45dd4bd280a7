"""Simulated faults, through the exporter and a real Prometheus, to the verdict and the alerts."""

import json
import time
from types import SimpleNamespace

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import Slow
from neutron_perf.counters.prometheus import metrics
from tests.monitoring.prometheus import NEED_A_FAULT, RULES, prometheus, promtool, query, scrape
from tests.verdict.simulated_cloud import LIST, SLOT, UPDATE, Cloud
from tests.verdict.test_process import LINE, reading
from tests.verdict.test_verdict import further_database, wait

SECONDS = 900


def dire(cloud):
    cloud.facts["token_cache"] = 0
    cloud.add(0, 30, 60, UPDATE)
    cloud.add(0, 30, 1, "thread spin")
    for call in cloud.during(0, 30, "thread spin"):
        call.events["very_busy_thread_us"] = 10**7
    for call in cloud.calls:
        call.events["token_cache_failures"] = call.events["hash_ring_unowned"] = 1


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    root, lines = tmp_path_factory.mktemp("faults"), []
    start = int(time.time()) // 300 * 300 - 2 * SECONDS
    faults = {
        "well": lambda cloud: None,
        "far": lambda cloud: further_database(cloud, 360, 540),
        "slow": wait("keystone", 400, None, 360, SECONDS),
    }
    for seed, (job, fault) in enumerate(faults.items()):
        fault(cloud := Cloud(seed, SECONDS + SLOT, rate=2))
        (root / job).mkdir()
        for moment in cloud.writing(root / job, start=start):
            lines += scrape(root / job, moment, job=job, instance=job)
    with pytest.MonkeyPatch.context() as patch:
        for age in range(0, SECONDS + 1, 60):
            patch.setattr(metrics, "time", SimpleNamespace(time=lambda age=age: start + age + SLOT))
            reading(root / "leaky", 200 + age / 4, start, age, found=600 * (age == 600))
            lines += scrape(root / "leaky", start + age, job="leaky", instance="leaky")
    # Gauges go by the real clock, so this one happens now.
    dire(cloud := Cloud(seconds=30))
    now = int(time.time()) // SLOT * SLOT
    (root / "dire").mkdir()
    hung = Slow(now - 100, 100_000_000, UPDATE)
    cloud.write(root / "dire", start=now - 50, listen_limit=20, running=[hung])
    last = list(scrape(root / "dire", now, job="dire", instance="dire"))
    lines += [f"{line.rsplit(' ', 2)[0]} 0 {now - 60}\n" for line in last] + last
    (root / "samples").write_text("".join(lines) + "# EOF\n")
    promtool("tsdb", "create-blocks-from", "openmetrics", root / "samples", root / "data")
    with prometheus(root, {}) as url:
        yield url, start, now


def firing(url, moment):
    found = ((rule["alert"], query(url, rule["expr"], time=moment)) for rule in RULES)
    return {(alert, each["metric"]["job"]) for alert, series in found for each in series}


@pytest.mark.parametrize(
    ("job", "causes"),
    [
        ("well", []),
        ("far", [("database-latency", 360, 540)]),
        ("slow", [("slow-service", 360, SECONDS)]),
    ],
)
def test_top_gives_its_verdict_from_prometheus(scraped, capsys, job, causes):
    url, start, _ = scraped
    window = "--since", str(start), "--until", str(start + SECONDS)
    assert main(["top", "--prometheus", url, "--label", f"job={job}", *window, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["verdict"]["causes"]
    assert [cause["kind"] for cause in found] == [kind for kind, *_ in causes]
    for cause, (_, *times) in zip(found, causes, strict=True):
        assert [cause["start"] - start, cause["end"] - start] == pytest.approx(times, abs=120)


def test_top_finds_a_leak_and_its_line_from_prometheus(scraped, capsys):
    url, start, _ = scraped
    window = "--since", str(start), "--until", str(start + SECONDS)
    assert main(["top", "--prometheus", url, "--label", "job=leaky", *window, "--json"]) == 0
    (cause,) = json.loads(capsys.readouterr().out)["verdict"]["causes"]
    assert (cause["kind"], cause["subject"], cause["line"]) == ("memory-leak", LIST, LINE)


def test_the_alerts_fire_on_the_exporters_own_series(scraped):
    url, start, now = scraped
    assert firing(url, start + SECONDS) == {("NeutronWaitsForOneThing", "slow")}
    assert {alert for alert, job in firing(url, now) if job == "dire"} >= NEED_A_FAULT
