"""A hang is never blamed on a quick system call, only because a look tends to land there."""

import dis
import inspect
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from neutron_perf.analysis.sampled import NOT_EXACT
from neutron_perf.model.trace import Trace
from neutron_perf.recording.loops import outermost_loop
from tests.analysis.synthetic import findings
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
    [found] = findings(msgspec.json.decode(output, type=dict[str, Trace])[name])
    line = inspect.getsource(busy_loops).splitlines()[found.where.line - 1].strip()
    if NOT_EXACT in found.summary:
        assert (found.where.function, line.split()[0]) in ((name, "while"), (name, "for"))
        assert name != "mostly_asleep"
    else:
        assert found.where.function == WORK[name] or WORK[name] in line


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
