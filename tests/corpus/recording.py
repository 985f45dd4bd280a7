"""Traces each bug's trigger with and without the bug, on the same database."""

import contextlib
import pickle
import re
import shutil
import sys
import time

import psutil

from neutron_perf import read_traces
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.services import database
from neutron_perf.traces.tags import Layer
from tests.corpus.growing import GROWTHS, grown
from tests.corpus.planting import forget_slow_calls, private_copy, server_with
from tests.corpus.scenes import Scene
from tests.lab.traces import eventually, whole_trace

POLICY_CACHE_SECONDS = 5
SERVED = {Layer.API, Layer.RPC_HANDLER}
SLOW_CPU_SECONDS = 1.3  # safely above the default of keep_slower_than_ms
KEPT, KEPT_NEXT, ASKED, CONTROL = "kept", "kept-next", "asked", "stock"


def stock_folder(bug, parent):
    return parent / "stock" / bug.scene


def planted_folder(bug, parent):
    return parent / "planted" / re.sub(r"\W+", "-", bug.name)


def slow_folder(bug, parent, call):
    return parent / "slow" / planted_folder(bug, parent).name / call


@contextlib.contextmanager
def stock_server():
    with private_copy() as copy, Lab(LabSettings(source=copy)) as lab:
        yield lab


def record(bug, stock_lab, parent):
    rows, trigger = _staged(bug.scene, stock_lab, parent)
    if not (folder := stock_folder(bug, parent)).exists():
        _trace(stock_lab, rows, trigger, folder)
    with server_with(bug, stock_lab) as lab:
        _trace(lab, rows, trigger, planted_folder(bug, parent))


def record_slow(bug, stock_lab, parent):
    """The first slow call, the next, one that asks for a trace, and one that asks stock Neutron."""
    small = _staged(bug.scene, stock_lab, parent)
    with server_with(bug, stock_lab) as lab:
        scene = _slow_scene(bug, lab, small)
        forget_slow_calls(lab)
        store_first, store_next = _unasked(lab, *scene), _unasked(lab, *scene)
        _ask(lab, *scene, slow_folder(bug, parent, ASKED))
        assert store_first(slow_folder(bug, parent, KEPT)), "the slow call was not kept"
        store_next(slow_folder(bug, parent, KEPT_NEXT))  # The first may have spent the budget.
    _call(stock_lab, *small, ask=False, is_first=True)
    _ask(stock_lab, *scene, slow_folder(bug, parent, CONTROL))


def _staged(scene, lab, parent):
    """A scene's database and trigger. They are kept, for other bugs and for later recordings."""
    if not (file := parent / f"{scene}.pickle").exists():
        lab.reset()
        lab.agent.pause()
        trigger = getattr(Scene(lab), scene)()
        lab.agent.wait_until_idle()
        parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps((database.snapshot(lab.database_url), trigger)))
    return pickle.loads(file.read_bytes())


def _trace(lab, rows, trigger, folder):
    """The first call fills the server's caches."""
    _call(lab, rows, trigger, ask=True, is_first=True)
    _ask(lab, rows, trigger, folder)


def _call(lab, rows, trigger, *, ask, is_first=False):
    """The cache of the parents in policy checks must run out between calls."""
    lab.agent.pause()
    database.restore(lab.database_url, rows)
    if trigger.role == "member" and not is_first:
        time.sleep(POLICY_CACHE_SECONDS)
    trace_id = trigger(lab, ask=ask)
    lab.agent.wait_until_idle()
    return trace_id


def _ask(lab, rows, trigger, folder):
    trace_id = _call(lab, rows, trigger, ask=True)
    eventually(lambda: SERVED & {span.layer for span in whole_trace(lab, trace_id).spans})
    _store(lab, trace_id, folder)


def _unasked(lab, rows, trigger):
    """Gives a function that stores the call's trace, if the server has kept one by then."""
    before, began_us = set(lab.trace_folder.glob("*.json")), time.time_ns() // 1000
    _call(lab, rows, trigger, ask=False)
    ended_us = time.time_ns() // 1000

    def store(folder):
        for trace in read_traces(set(lab.trace_folder.glob("*.json")) - before):
            if any(s.layer in SERVED and began_us < s.start_us < ended_us for s in trace.roots):
                _store(lab, trace.trace_id, folder)
        return folder.exists()

    return store


def _store(lab, trace_id, folder):
    folder.mkdir(parents=True)
    for file in lab.trace_folder.glob(f"{trace_id}-*.json"):
        shutil.copy(file, folder)


def _slow_scene(bug, lab, small):
    """Grows it until the call is slow by its CPU time, which a busy machine does not stretch."""
    server, size = psutil.Process(*lab.pids["api"]), GROWTHS[bug.scene].size
    _call(lab, *small, ask=False, is_first=True)
    while True:
        rows, trigger = grown(bug.scene, lab.database_url, *small, size)
        before = sum(server.cpu_times()[:2])
        _call(lab, rows, trigger, ask=False)
        if sum(server.cpu_times()[:2]) - before >= SLOW_CPU_SECONDS:
            print(f"{bug.name}: slow at a size of {size:,}", file=sys.stderr)
            return rows, trigger
        size = size * 3 // 2
