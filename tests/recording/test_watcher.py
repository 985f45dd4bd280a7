"""Running requests are watched under threads and under eventlet, in a forked worker."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_perf.recording.callers import EMPTY, Stack
from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.looks import Look, Sighting
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import Run
from neutron_perf.recording.watcher import Watcher
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, Seen, parse_stack, parse_weighed_samples
from tests.probes.traces import eventually


@pytest.mark.parametrize("concurrency", ["threads", "eventlet"])
def test_each_request_has_its_own_stack_cpu_and_memory(concurrency):
    command = [sys.executable, "-m", "tests.recording.worker", concurrency]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=120)
    spans, counts = json.loads(output).values()
    for name in ("waits", "spins"):
        early, final = [span for span in spans if span["name"] == name]
        assert (early[tag.PARTIAL], tag.PARTIAL in final) == (True, False)
        *_, frames = parse_weighed_samples(early[tag.STACK_SAMPLES])[0]
        assert name in [frame.function for frame in frames[:3]]
        assert counts[name]["memory_bytes"] < 20 * 2**20
        assert counts[name]["trace_id"]
    assert counts["waits"]["cpu_us"] < counts["spins"]["cpu_us"] / 4
    assert 170 < counts["hoards"]["memory_bytes"] / 2**20 < 230


def test_the_watcher_goes_on_after_a_fault_and_tells_of_it_once(caplog):
    reports = []

    def report(run):
        reports.append(run)
        raise OSError("a user's value")

    watcher = Watcher(report)
    watcher.overdue_ns = 1
    runs = [Run(Ledger(SpanLabel("task", "task"), Group(100))) for _ in range(3)]
    for run in runs:
        watcher.add(run)
        eventually(lambda run=run: reports.count(run) > 1)
        watcher.remove(run)
    (line,) = caplog.messages
    assert "could not look at a running request: OSError in report" in line
    assert "value" not in line


def test_looking_at_busy_threads_survives_the_collector_and_leaves_it_on():
    command = [sys.executable, "-m", "tests.recording.churn"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=120)
    assert output.split() == [b"1", b"True"]


@pytest.mark.parametrize(("looks", "blamed"), [("m", None), ("gm", "grows"), ("ggm", "grows")])
def test_a_jump_is_not_blamed_on_where_the_run_went_next(looks, blamed):
    stacks = {
        letter: Stack(Frame("neutron/a.py", 1, function), EMPTY)
        for letter, function in (("g", "grows"), ("m", "moves_on"))
    }
    for stack in stacks.values():
        stack.code = sys._getframe().f_code
    run = Run(Ledger(SpanLabel("task", "task"), Group(100)))
    for number, letter in enumerate(looks):
        sighting = Sighting((Seen.RUNNING, stacks[letter]))
        size = 2**20 * (100 if letter == "m" else 10)
        run.grew(size, Look(0), (None, sighting), also_at_last_look=number > 0)
    run.tag_jump(120 * 2**20)
    stack = run.ledger.root.tags.get(tag.MEMORY_STACK)
    assert (stack and parse_stack(stack)[0].function) == blamed
