"""Busy threads and leaks on simulated counters, and what looks like them and is not."""

import json
import math
import random
import shlex
from collections import Counter

import pytest

from neutron_perf.cli.main import main, parse
from neutron_perf.counters.memory import MEGABYTE, steady_growth
from neutron_perf.counters.model import (
    BUSY_THREAD,
    NO_CALLER,
    VERY_BUSY_THREAD,
    Counted,
    Memory,
    Usage,
)
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import Header, encode
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.tally import Tally
from tests.verdict.simulated_cloud import LIST, START, UPDATE, Cloud
from tests.verdict.test_verdict import SINCE, UNTIL, more_cpu, named

IDL = "background OVN southbound IDL"
LINE = "neutron/db/ports.py:12 in get_ports"
HOUR = 3600
VERY_BUSY = BUSY_THREAD, VERY_BUSY_THREAD


def write(folder, at, tally, worker="b"):
    path = folder / layout.ROOT / layout.INBOX / f"{at}-{worker}-{at}.zip"
    layout.write(path, encode(Header(folder.name, at), tally))


def thread(folder, cores, since, until, *, name=IDL, busy=()):
    cpu_us = round(cores * 5e6)
    used = Counted(
        name,
        "",
        NO_CALLER,
        NO_CALLER,
        cpu_us=cpu_us,
        events=dict.fromkeys(busy, cpu_us),
        is_call=False,
    )
    for at in range(START + since, START + until, 5):
        write(folder, at, Tally.of([used], at), "b" * (1 + len(busy)))


def reading(folder, megabytes, started, age, *, pid=7, found=0):
    """`found` is the megabytes an hour that the worker's search has just accounted for."""
    size, at = round(megabytes * MEGABYTE), started + age
    tally = Tally.of([Counted("task poll", time_us=9, cpu_us=9)], at)
    tally.tables["memory"] = {(f"{pid}@{started}", "neutron-api"): [*Memory(size, 0, 1, size)]}
    if found:
        usage = Usage(calls=60, time_us=60_000_000, memory_bytes=found * MEGABYTE // 60)
        tally.tables["leaks"] = {("ports.SEEN", LINE, LIST, "neutron-api"): usage.to_row()}
    write(folder, at, tally, f"c{pid}")


def grow(folder, megabytes, seconds, *, pid=7, since=0, step=300, found=0):
    for age in range(0, seconds, step):
        reading(folder, megabytes(age), START + since, age, pid=pid, found=found * (age == 600))


@pytest.fixture
def host(tmp_path):
    return tmp_path / "host"


@pytest.fixture
def top(host, capsys):
    def ask(seconds, *flags, since=0):
        Merger(host / layout.ROOT, 2**30, pytest.fail).run()
        window = "--since", START + since, "--until", START + seconds
        assert main(["top", *map(str, (host, *window, *flags))]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in flags else " ".join(printed.split())

    return ask


def test_threads_that_idle_change_nothing_but_the_cpu(host, top):
    Cloud(seconds=120).write(host)
    without, text = top(120, "--json"), top(120)
    thread(host, 0.5, 0, 120)  # as 25 workers do, each with 2 % of a core
    told = top(120, "--json")
    assert told["total"] == without["total"] | {
        "cpu_us": without["total"]["cpu_us"] + 60_000_000,
        "background_cpu_us": 60_000_000,
    }
    assert sum(row["cpu_us"] for row in told["rows"]) == told["total"]["cpu_us"]
    assert (told["verdict"], told["story"]) == (without["verdict"], without["story"])
    assert top(120, "--json", "--by", "project")["total"] == told["total"]
    assert IDL not in top(120) and "in the background" in top(120) and "background" not in text
    assert f"1. {IDL}" in top(120, "--sort", "cpu", "--operation", "background *")


def test_a_cloud_with_only_threads_and_a_start_is_idle(host, top):
    thread(host, 0.02, 0, 120)
    start = Counted("start-up neutron-api", time_us=20_000_000, cpu_us=15_000_000, waits_us={})
    write(host, START, Tally.of([start], START), "d")
    told = top(120, "--json")
    assert (told["verdict"]["state"], told["story"]) == ("idle", None)
    assert told["total"]["cpu_us"] == 17_400_000


@pytest.mark.parametrize("holds_calls_up", [False, True])
def test_a_busy_thread_is_the_cause_and_no_client_is(host, top, holds_calls_up):
    cloud = Cloud(seconds=420)
    for call in cloud.during(SINCE, UNTIL) if holds_calls_up else ():
        call.waits.update(gil=900, rest=60)
    cloud.write(host)
    thread(host, 3.5, SINCE, UNTIL, busy=VERY_BUSY)
    told = top(420, "--json")
    assert named(told["verdict"]) == [("background-cpu", IDL)]
    (cause,) = told["verdict"]["causes"]
    assert (cause["start"] - START, cause["end"] - START, cause["caller"]) == (SINCE, UNTIL, None)
    assert ("queue" in cause["effects"]) == holds_calls_up
    flame = parse(shlex.split(cause["flame"])[1:])
    assert flame.operation == IDL and flame.since and flame.until
    text = top(420)
    assert cause["flame"] in text and "105.0 s" in text
    assert (told["story"]["operation"], told["story"]["client"]) == (IDL, None)
    if not holds_calls_up:
        assert "terraform" not in text
        assert "more CPU" in top(420, "--against", since=210)


@pytest.mark.parametrize(("name", "seconds"), [(IDL, 5), ("task sync", 60)])
def test_a_burst_or_a_task_that_holds_nobody_up_is_no_incident(host, top, name, seconds):
    Cloud(seconds=120).write(host)
    thread(host, 1, 30, 30 + seconds, name=name, busy=VERY_BUSY)
    assert top(120, "--json")["verdict"]["state"] == "healthy"


@pytest.mark.parametrize(("since", "causes"), [(0, []), (120, [("background-cpu", IDL)])])
def test_a_mildly_busy_thread_is_a_cause_only_if_that_is_new(host, top, since, causes):
    Cloud(seconds=180, rate=0.5).write(host)
    thread(host, 0.2, since, 180, busy=[BUSY_THREAD])
    told = top(180, "--json")
    assert (named(told["verdict"]), told["story"]["operation"]) == (causes, IDL)


def test_a_native_thread_has_no_flamegraph(host, top):
    thread(host, 1, 0, 60, name="background native rdk", busy=VERY_BUSY)
    (cause,) = top(60, "--json")["verdict"]["causes"]
    assert (cause["subject"], cause["flame"]) == ("background native rdk", None)


def test_dearer_calls_lead_to_their_flamegraph(host, top):
    more_cpu(cloud := Cloud(seconds=420))
    cloud.write(host)
    (cause,) = top(420, "--json")["verdict"]["causes"]
    assert parse(shlex.split(cause["flame"])[1:]).operation == UPDATE


def test_a_leak_has_its_operation_and_line(host, top, tmp_path):
    grow(host, lambda age: 200 + 100 * age / HOUR, 2 * HOUR, found=80)
    grow(host, lambda age: 250, 2 * HOUR, pid=8)
    told = top(2 * HOUR, "--json", since=HOUR)
    (cause,) = told["verdict"]["causes"]
    assert (cause["kind"], cause["subject"], cause["line"]) == ("memory-leak", LIST, LINE)
    assert cause["figures"]["bytes_an_hour"] == pytest.approx(100 * MEGABYTE, rel=0.05)
    assert cause["summary"].startswith("1 worker of neutron-api")
    assert [(each["pid"], len(each["points"])) for each in told["worker_memory"]] == [
        (7, 12),
        (8, 12),
    ]
    text = top(2 * HOUR, "--sort", "memory", "--html", page := tmp_path / "top.html", since=HOUR)
    assert "host pid 7 neutron-api 300 MB 392 MB" in text and LINE in text
    assert "Resident memory" in page.read_text() and "host pid 8" in page.read_text()


def test_a_container_that_holds_little_of_the_growth_is_not_blamed(host, top):
    grow(host, lambda age: 200 + 100 * age / HOUR, 2 * HOUR, found=2)
    (cause,) = top(2 * HOUR, "--json")["verdict"]["causes"]
    assert (cause["subject"], cause["line"]) == ("neutron-api", None)


def test_nobody_is_told_to_wait_for_a_search_that_is_disabled(host, top):
    grow(host, lambda age: 200 + 100 * age / HOUR, 2 * HOUR)
    assert "Ask again" in top(2 * HOUR)
    write(host, START + HOUR, Tally(probes_off=Counter(["leak_search"])))
    assert "Take leak_search out" in top(2 * HOUR)


def test_a_quick_leak_shows_after_its_worker_was_killed(host, top):
    grow(host, lambda age: 200 + age, 720, step=30)
    grow(host, lambda age: 200, 1500, pid=8, since=720)
    verdict = top(2200, "--json")["verdict"]
    assert (verdict["state"], named(verdict)) == ("recovered", [("memory-leak", "neutron-api")])


def test_workers_that_each_start_larger_are_no_leak(host, top):
    for pid in range(8):
        grow(host, lambda age, pid=pid: 200 + 50 * pid, 900, pid=pid + 1, since=900 * pid)
    assert top(2 * HOUR, "--json")["verdict"]["causes"] == []


SHAPES = {
    "flat": lambda age: 0,
    "quick warm-up": lambda age: 200 * (1 - math.exp(-age / 180)),
    "long warm-up": lambda age: 150 * (1 - math.exp(-age / 1200)),
    "ever larger lists": lambda age: 15 * math.log1p(age / 60),
    "a jump": lambda age: 800 * (age > 2 * HOUR),
    "two jumps": lambda age: 300 * (age > HOUR) + 300 * (age > 1.5 * HOUR),
    "a jump that is given back": lambda age: 500 * (HOUR < age < 1.2 * HOUR),
    "a cache that is emptied": lambda age: age % 300 / 5,
}


def verdicts_by_minute(shape, hours, seed):
    dice = random.Random(seed)
    ages = range(0, hours * HOUR, 60)
    points = [(age, round((200 + shape(age) + dice.gauss(0, 1)) * MEGABYTE)) for age in ages]
    return [steady_growth(points[:minutes], 0) for minutes in range(1, len(points), 3)]


@pytest.mark.parametrize("name", SHAPES)
def test_at_no_moment_is_this_a_leak(name):
    assert not any(verdicts_by_minute(SHAPES[name], 6, name))


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("hourly", [20, 500])
def test_a_leak_shows_on_top_of_it(name, hourly):
    found = verdicts_by_minute(lambda age: SHAPES[name](age) + hourly * age / HOUR, 6, name)[-1]
    assert found.bytes_a_second * HOUR >= 0.8 * hourly * MEGABYTE
