"""Every microsecond of a process's CPU time is in one row, and in the right one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_perf.counters.model import Counted, Usage
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.recording import background


@pytest.fixture(scope="module", params=["threads", "eventlet"])
def spenders(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counters")
    program = Path(__file__).with_name("spenders.py")
    command = [sys.executable, "-W", "ignore", program, folder, request.param]
    told = json.loads(subprocess.check_output(command, timeout=300))
    tables = CounterFolder(folder).totals().tables
    return {key[0]: Usage.from_row(row) for key, row in tables["operations"].items()}, tables, *told


def test_the_rows_add_up_to_the_kernels_figure(spenders):
    rows, tables, _, before_us, after_us = spenders
    counted_us = sum(usage.cpu_us for usage in rows.values())
    assert 0.995 * before_us <= counted_us <= 1.005 * after_us
    for name in ("projects", "clients", "requests"):
        assert sum(Usage.from_row(row).cpu_us for row in tables[name].values()) == counted_us


def test_each_row_has_what_its_own_code_spent(spenders):
    rows, _, spent, *_ = spenders
    assert len(spent) == 10
    # A thread's first moments, or its last, can be in a neighbouring row.
    for name, us in spent.items():
        if name != "background threads that ended":
            assert rows[name].cpu_us >= 0.95 * us, name
    unseen = ("background threads that ended", "background native spinner")
    assert sum(rows[name].cpu_us for name in unseen) >= 0.95 * sum(spent[name] for name in unseen)
    assert rows["background neutron-perf counters"].cpu_us > 0


def test_only_calls_have_calls_and_time(spenders):
    rows = spenders[0]
    called = {name: usage.calls for name, usage in rows.items() if usage.time_us or usage.calls}
    assert called == {"GET /a": 1, "task inner": 1, "thread handed_on for GET /a": 1}
    assert sum(sum(usage.histogram) for usage in rows.values()) == 3


def test_a_worker_says_when_its_threads_keep_it_busy(monkeypatch):
    def events(seconds, thread_ms, call_ms, name="background poll"):
        books = background._Books()
        monkeypatch.setattr(background.time, "monotonic_ns", lambda: seconds * 10**9)
        books.last_taken, books.booked_ns = (0, 0), (thread_ms + call_ms) * 10**6
        told = background._if_busy(books, [Counted(name, cpu_us=thread_ms * 1000)])
        return [event for each in told for event in each.events]

    assert events(5, 100, 0) == events(5, 1000, 3000) == events(5, 4000, 0, "start-up x") == []
    assert events(5, 500, 100) == ["busy_thread_us"]
    assert events(5, 2500, 2500) == ["busy_thread_us", "very_busy_thread_us"]


def test_an_event_outside_any_call_is_its_threads(spenders):
    assert Usage.from_row(spenders[1]["events"]["polls", "background poll"]).calls == 3
