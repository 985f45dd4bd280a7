"""A hang is never blamed on a quick system call, only because a look tends to land there."""

import dis
import inspect
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from neutron_perf.explaining.facts.sampled import NOT_EXACT
from neutron_perf.recording.clocks import Clocks
from neutron_perf.recording.looks import Look, Sampler
from neutron_perf.recording.loops import outermost_loop
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces.frames import Seen, format_samples
from neutron_perf.traces.model import Trace
from tests.explaining.synthetic import call, findings, request
from tests.recording import busy_loops

# By loop, what takes most of its time. A finding may name that, or the line that calls it.
WORK = {
    "short_work_then_a_call": "compute",
    "long_work_then_a_call": "compute",
    "only_work": "compute",
    "mostly_asleep": "nap",
    "calls_in_a_loop_of_their_own": "compute",
    "calls_in_a_generator": "compute",
    "work_then_a_short_nap": "compute",
    "work_without_the_gil": "sha256",
    "beside_a_busy_thread": "compute",
}


@pytest.mark.parametrize(
    "name",
    [
        name
        if name in ("short_work_then_a_call", "mostly_asleep")
        else pytest.param(name, marks=pytest.mark.slow)
        for name in WORK
    ],
)
def test_a_hang_names_the_work_or_else_the_loop_and_says_so(name):
    command = [sys.executable, "-m", busy_loops.__name__, "5", name]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=120)
    report, whole = msgspec.json.decode(output, type=dict[str, list[Trace]])[name]
    [hang] = findings(report)
    busy = [found for found in findings(whole) if found.kind == "cpu-bound"]
    assert len(busy) == (name != "mostly_asleep") or name == "beside_a_busy_thread"
    for found in (hang, *busy):
        line = inspect.getsource(busy_loops).splitlines()[found.where.line - 1].strip()
        if NOT_EXACT in found.summary:
            assert (found.where.function, line.split()[0]) in ((name, "while"), (name, "for"))
            assert name != "mostly_asleep"
        else:
            assert found.where.function == WORK[name] or WORK[name] in line


def test_work_without_the_gil_is_running_though_the_watcher_has_taken_its_core():
    """Its CPU clock then stands still. Taken for a wait, it would leave cpu-bound no place."""
    clocks = Clocks(SpanLabel("work", "task"))
    clocks.root.entered = 0
    sampler, look = Sampler(clocks), Look(0)
    sampler.sight(Look(0), sys._getframe())
    clocks.root.cpu += 10**12
    look.found_gil_free = True
    assert sampler.sight(look, sys._getframe()).sample[0] is Seen.RUNNING


def cpu_bound(samples):
    code = {"code_file": "app.py", "code_line": 7, "code_function": "sync"}
    slow = call("App.sync", us=900_000, own_samples=format_samples(samples), **code)
    [found] = [each for each in findings(request(slow)) if each.kind == "cpu-bound"]
    return found.where.line, NOT_EXACT in found.summary


@pytest.mark.parametrize(
    ("samples", "named"),
    [
        ({"running\napp.py:12 in sync": 6, "within\napp.py:10 in sync": 3}, (12, False)),
        ({"running\napp.py:12 in sync": 3, "within\napp.py:10 in sync": 6}, (10, True)),
        ({"running\napp.py:12 in sync": 3, "waiting\napp.py:13 in sync": 6}, (12, False)),
        # The caller's loop is no line of the function whose CPU time this is.
        ({"within\napi.py:30 in index": 9}, (7, False)),
    ],
)
def test_cpu_is_blamed_on_a_line_only_if_it_ran_there(samples, named):
    assert cpu_bound(samples) == named


def shapes(things):
    try:
        things.first()
    except KeyError:
        things.none()
    things.before()
    for thing in things:
        while thing.more:
            try:
                thing.inner()
            except KeyError:
                thing.handler()
    while things.left:
        things.second()
    things.after()


def test_the_outermost_loop_holds_all_that_can_run_between_two_passes():
    code = shapes.__code__
    loops = {
        step.argval: (line := outermost_loop(code, step.offset)) and line - code.co_firstlineno
        for step in dis.get_instructions(code)
        if step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval not in ("more", "left")
    }
    outside = dict.fromkeys(("first", "none", "before", "after"))
    assert loops == outside | {"inner": 6, "handler": 6, "second": 12}
