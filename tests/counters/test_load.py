"""How busy workers are, and which requests hang. The workers' gauges and clocks are simulated."""

import time
from types import SimpleNamespace

import pytest

from neutron_perf.counters.model import SILENT_SECONDS, Counted, Gauges, Load, Window, Workers
from neutron_perf.counters.store import layout, load
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.counters.store.writer import CounterWriter
from neutron_perf.counters.tally import Tally
from tests.counters.simulated_counters import EVER, usage_in

SECOND, PATIENCE = 1_000_000, 60
PUT = Counted("PUT /v2.0/ports/{id}", project="alpha", request_id="req-1", waits_us={})


@pytest.fixture
def slots(monkeypatch):
    """Takes what ended and what runs at the end of each 5 seconds, and gives each one's load."""
    clock = SimpleNamespace(now=0, cpu=0)
    faked = SimpleNamespace(
        time=time.time, monotonic=lambda: clock.now, process_time=lambda: clock.cpu
    )
    monkeypatch.setattr(load, "time", faked)

    def run(*states, threads=1, cpu=0):
        running = []
        meter = load.LoadMeter(Gauges(lambda: running, facts=lambda kind: {"threads": threads}))
        for ended, running[:] in states:
            clock.now, clock.cpu = clock.now + 5, clock.cpu + cpu
            meter.add_ended(Tally.of(ended, 0).tables["operations"])
            yield {kind: Load(*row) for (kind,), row in (meter.measure() or {}).items()}

    return run


def took(seconds, request=PUT):
    return [request._replace(time_us=round(seconds * SECOND))]


def test_a_long_request_is_counted_as_it_passes_and_only_once(slots):
    *loads, after = slots(([], took(1)), ([], took(6)), (took(8), []), ([], []))
    assert [each["api"].busy_us / SECOND for each in loads] == [1, 5, 2]
    assert [each["api"].full_us / SECOND for each in loads] == [0, 5, 0]
    assert after == {}


def test_a_request_that_is_in_neither_list_for_a_moment_is_not_counted_twice(slots):
    loads = slots(([], took(4)), ([], []), (took(9), []))
    assert sum(each["api"].busy_us for each in loads if each) == 9 * SECOND


def test_only_api_requests_and_rpc_handlers_make_workers_busy(slots):
    names = ("GET /", "rpc sync", "task heal", "thread work for GET /", "ovsdb PortBinding")
    (loads,) = slots(([each for name in names for each in took(1, Counted(name))], []))
    assert {kind: each.busy_us for kind, each in loads.items()} == {"api": SECOND, "rpc": SECOND}


@pytest.mark.parametrize(("cpu", "busy", "full"), [(0.1, 0.05, 0), (5, 0.5, 2.5)])
def test_a_worker_with_many_threads_is_full_when_its_cpu_is(slots, cpu, busy, full):
    (loads,) = slots((took(5) * 10, []), threads=100, cpu=cpu)
    two = Workers("host", "api", 5, loads["api"], {"processes": 2, "threads": 100})
    assert (two.busy, two.full_seconds, two.at_once) == pytest.approx((busy, full, 10))
    assert two.listen_peak is None and two._replace(facts={}).busy is None


@pytest.mark.parametrize("merged", [False, True])
def test_a_hanging_request_shows_until_it_ends_or_its_worker_falls_silent(
    tmp_path, monkeypatch, merged
):
    running = took(30)
    gauges = Gauges(lambda: running, lambda: (7, 100), lambda kind: {"processes": 4, "debug": True})
    writer = CounterWriter(tmp_path, 2**28, gauges=gauges)
    writer.start()

    def source():
        assert writer.flush(PATIENCE)
        if merged:
            Merger(tmp_path / layout.ROOT, 2**28, pytest.fail).run()
        return CounterFolders([tmp_path])

    seen = source()
    (hanging,) = seen.unfinished()
    assert (hanging.request.request_id, hanging.is_running) == ("req-1", True)
    assert not hanging.request.wait
    (workers,) = seen.workers(Window(0, time.time() + 5))
    assert (workers.listen_peak, workers.load.busy_us) == (7, 30 * SECOND)
    assert workers.facts == {"processes": 4, "debug": 1, "listen_limit": 100}
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda real=time.time: real() + 2 * SILENT_SECONDS)
        assert [each.is_running for each in seen.unfinished()] == [False]

    writer.submit(running.pop())
    assert source().unfinished() == []
    assert writer.close(PATIENCE)


def test_a_gauge_that_fails_is_logged_and_loses_no_count(tmp_path, caplog):
    writer = CounterWriter(tmp_path, 2**28, gauges=Gauges(lambda: 1 / 0))
    writer.submit(PUT)
    assert writer.close(PATIENCE)
    assert usage_in(tmp_path, EVER).calls == 1
    assert "load could not be read" in caplog.text
