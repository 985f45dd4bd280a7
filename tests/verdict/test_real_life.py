"""The verdict as it is met outside a staging: long, old, sparse and mixed counters."""

import json
import shutil
import time

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import Slow
from tests.counters.simulated_counters import DAY
from tests.verdict.simulated_cloud import LIST, START, TASK, UPDATE, Cloud
from tests.verdict.test_verdict import failing, further_database, named, uncached, wait

HOUR = 3600


@pytest.fixture
def host(tmp_path):
    return tmp_path / "host"


@pytest.fixture
def ask(host, capsys):
    def verdict(since, until, *flags):
        window = "--since", START + since, "--until", START + until
        assert main(["top", "--json", *map(str, (host, *window, *flags))]) == 0
        return json.loads(capsys.readouterr().out)["verdict"]

    return verdict


def slow_keystone(cloud, since, until):
    """Only the one call in ten whose token is not cached meets it."""
    for call in cloud.during(since, until):
        call.waits["keystone"] = 700 * bool(call.waits["keystone"])


def some_updates_fail(cloud, since, until):
    for call in cloud.during(since, until, UPDATE)[::3]:
        call.errors = 1


SPARSE = {
    ("slow-service", "keystone"): slow_keystone,
    ("slow-service", "ovsdb"): lambda cloud, *times: wait("ovsdb", 400, UPDATE, *times)(cloud),
    ("errors", UPDATE): some_updates_fail,
}


@pytest.mark.parametrize("cause", SPARSE, ids=str)
def test_a_fault_that_few_calls_meet_is_one_incident_and_goes_on_until_it_ends(ask, host, cause):
    SPARSE[cause](cloud := Cloud(seconds=900, rate=2), 300, 600)
    cloud.write(host)
    for until, state in [*((at, "unhealthy") for at in range(520, 600, 20)), (900, "recovered")]:
        found = ask(0, until)
        assert (found["state"], named(found)) == (state, [cause]), until


def test_a_fault_that_goes_on_now_is_told_in_the_present(ask, host):
    further_database(cloud := Cloud(seconds=300, rate=2), 150, 300)
    start = int(time.time()) // 5 * 5 - 305
    cloud.write(host, start=start)
    assert ask(start - START, start - START + 300)["summary"] == "Neutron is not healthy."


def without_waits(counted):
    return counted._replace(waits_us=None, events={}, code=(), request_id="", slow=False)


def without_sql(counted):
    return counted._replace(unknown=("database", "db_us", "statements", "rows"))


@pytest.mark.parametrize("blind", [without_waits, without_sql])
@pytest.mark.parametrize(("since", "until"), [(0, 480), (480, 600)])
def test_an_upgrade_or_a_probe_that_is_off_is_no_fault(ask, host, blind, since, until):
    further_database(cloud := Cloud(seconds=600, rate=2), 0, 600, 8)
    cloud.write(host, edit=lambda c: blind(c) if since <= c.started_us / 1e6 - START < until else c)
    assert ask(0, 600)["causes"] == ask(480, 600, "--against")["causes"] == []


def test_a_server_that_counts_nothing_is_not_called_healthy(ask, host):
    Cloud(seconds=120, rate=2).write(host)
    for since in (-HOUR / 2, HOUR, DAY):
        found = ask(since, since + HOUR)
        assert found["state"] == "silent" and "Not even a periodic task" in found["summary"]


def test_the_time_after_the_last_count_does_not_make_the_usual_load_a_rush(ask, host):
    (cloud := Cloud(seconds=120, rate=1)).add(0, 120, 18, UPDATE, "steady")
    cloud.write(host)
    assert ask(0, HOUR / 2)["causes"] == []


@pytest.mark.parametrize(("rate", "state"), [(2, "silent"), (0.02, "healthy")])
def test_an_api_that_stops_is_missed_if_it_was_busy(ask, host, rate, state):
    (cloud := Cloud(seconds=1000, rate=rate)).add(0, 1500, 0.05, TASK)
    cloud.write(host)
    assert ask(0, 1500)["state"] == state


@pytest.mark.parametrize(
    ("seconds", "is_outlived", "kinds"),
    [(3, False, []), (100, False, ["hanging-request"]), (3, True, ["lost-request"])],
)
def test_a_copy_does_not_kill_the_workers_that_had_a_request(
    ask, host, seconds, is_outlived, kinds
):
    running = Slow(START + 120 - seconds, seconds * 10**6, UPDATE, request_id="req-hung")
    Cloud(seconds=120, rate=2).write(host, running=[running])
    if is_outlived:
        Cloud(seconds=30, rate=2).write(host, start=START + 150)
    assert named(ask(0, 180)) == [(kind, "req-hung") for kind in kinds]


@pytest.mark.parametrize("days", [1, 7])
@pytest.mark.parametrize("ms", [0, 8])
def test_a_fault_that_has_become_the_usual_is_told_by_an_earlier_day(ask, host, days, ms):
    Cloud(1, HOUR, 0.05).write(host, start=START - days * DAY)
    further_database(cloud := Cloud(2, HOUR, 0.05), 0, HOUR, ms)
    cloud.write(host)
    found = ask(0, HOUR)
    assert named(found) == [("database-latency", "database")] * bool(ms)
    assert found["state"] == ("unhealthy" if ms else "healthy")


def test_ten_bad_seconds_are_found_when_only_hours_are_left(ask, host):
    wait("token_cache", 1200, None, 1000, 1010)(cloud := Cloud(seconds=HOUR, rate=1))
    cloud.write(host)
    for tier in ("5s", "5m"):
        shutil.rmtree(host / "format-1" / tier)
    Cloud(seconds=10).write(host, start=START + 7 * DAY)
    found = ask(0, HOUR)
    assert named(found) == [("slow-service", "token_cache")]
    times = [found["causes"][0][edge] - START for edge in ("start", "end")]
    assert times == pytest.approx([1000, 1010], abs=3)
    assert "steps of 1h" in " ".join(found["notes"])


@pytest.mark.parametrize("seed", range(3))
def test_a_quiet_cloud_that_often_asks_keystone_is_healthy(ask, host, seed):
    cloud = Cloud(seed, 4 * HOUR, 1 / 60)
    for call in cloud.calls:
        chance = cloud.random
        call.waits["keystone"] = 250 * chance.lognormvariate(0, 0.4) * (chance.random() < 0.5)
    cloud.write(host)
    found = ask(3 * HOUR, 4 * HOUR)
    assert (found["state"], found["earlier"]) == ("healthy", [])
    assert "of the workers' time" not in " ".join(found["notes"])


def test_a_fault_on_a_quiet_cloud_is_one_incident(ask, host):
    wait("ovsdb", 2000, UPDATE, 12_000, 4 * HOUR)(cloud := Cloud(0, 4 * HOUR, 1 / 60))
    cloud.write(host)
    found = ask(3 * HOUR, 4 * HOUR)
    assert (found["state"], named(found)) == ("unhealthy", [("slow-service", "ovsdb")])


def test_workers_that_mostly_wait_may_outnumber_the_cores(ask, host):
    (cloud := Cloud(rate=2, cores=4)).add(300, 330, 30, UPDATE, "greedy")
    wait("http", 400, UPDATE, 0, 600)(cloud)
    cloud.write(host)
    (cause,) = ask(0, 600)["causes"]
    assert "from 4 to 8" in cause["advice"]


@pytest.mark.parametrize(
    "fault", [uncached(token_cache_failures=1), failing(database_failures=1)], ids=["cache", "db"]
)
def test_a_stall_is_not_hidden_by_another_fault(ask, host, fault):
    fault(cloud := Cloud(rate=3))
    cloud.during(310, 330, LIST)[0].waits["rest"] += 8000
    cloud.write(host)
    kinds = [kind for kind, _ in named(ask(0, 600))]
    assert len(kinds) == 2 and "stalled-request" in kinds
