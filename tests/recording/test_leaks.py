"""A worker's search for its own leak."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from neutron_perf.counters.model import Usage
from neutron_perf.probes import catalog
from neutron_perf.recording import leaks, outages

PROGRAM = Path(__file__).with_name("neutron_leaky.py")


def search(way, where="in a call"):
    program = f"import neutron_leaky; neutron_leaky.main({way!r}, {where!r})"
    told = subprocess.check_output([sys.executable, "-c", program], cwd=PROGRAM.parent, timeout=300)
    assert b"s3cret" not in told
    ((key, row),) = json.loads(told)
    usage = Usage.from_row(row)
    assert usage.memory_bytes / usage.calls == pytest.approx(96_000, rel=0.1)
    return key[:3]


@pytest.mark.parametrize(
    ("way", "holder"),
    [
        ("strings", "neutron_leaky.STRINGS"),
        ("nested", "neutron_leaky.BY_PROJECT[...]"),
        ("in_a_set", "neutron_leaky.Plugin.seen"),
        ("in_a_cache", "the cache of neutron_leaky.cached"),
    ],
)
def test_it_finds_the_holder_the_line_and_the_operation(way, holder):
    lines = PROGRAM.read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if line.endswith(f"# {way}"))
    assert search(way) == [holder, f"neutron_leaky.py:{number} in {way}", "PUT /leaky"]


def test_no_operation_is_blamed_for_a_threads_leak():
    assert search("strings", "outside") == ["neutron_leaky.STRINGS", "", ""]


@pytest.mark.parametrize(("disabled", "hours"), [([], [0, 1, 3, 7, 13, 19]), (["leak_search"], [])])
def test_it_searches_ever_more_seldom_and_never_if_it_is_disabled(monkeypatch, disabled, hours):
    for owner, name in ((catalog, "installed"), (outages, "_back_at")):
        monkeypatch.setattr(owner, name, {})
    clock, searches = SimpleNamespace(monotonic=lambda: 0, time=lambda: 0), []
    monkeypatch.setattr(leaks, "may_search", False)
    monkeypatch.setattr(leaks, "time", clock)
    monkeypatch.setattr(leaks, "steady_growth", lambda points, started, ease: True)
    catalog.install(["leak_search"], disabled)
    meter = leaks.MemoryMeter()
    meter._thread = SimpleNamespace(start=lambda: searches.append(hour))
    for hour in range(24):
        clock.monotonic = lambda hour=hour: hour * 3600
        assert meter.tables()["memory"]
    assert searches == hours


def test_a_follower_leaves_a_debugger_that_took_its_place():
    def debugger(frame, event, argument):
        return None

    follower, earlier = leaks._Follower(SimpleNamespace(finished=True), []), sys.gettrace()
    sys.settrace(debugger)
    try:
        follower(sys._getframe(), "line", None)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(earlier)


CLOSURE = """
import sys, types
from neutron_perf.recording import leaks
def main():
    shared, assignments = 0, []
    def assign(frame):  # as a thread would that runs meanwhile
        nonlocal shared
        assignments.append(shared := shared + 1)
    leaks.is_neutrons = assign
    sys.settrace(leaks._Follower(types.SimpleNamespace(finished=False, elapsed_ns=0), []))
    (lambda: shared)()
    sys.settrace(None)
    assert shared == len(assignments) > 0
main()
"""


def test_on_python_3_10_a_follower_undoes_no_assignment_to_a_closure():
    python = shutil.which("python3.10") or pytest.skip("python3.10 is not on PATH")
    subprocess.run([python, "-B", "-c", CLOSURE], cwd=PROGRAM.parents[2], check=True, timeout=300)
