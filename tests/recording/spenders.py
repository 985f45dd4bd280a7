"""A process whose threads spend CPU time in every way that a worker's do.

Usage: spenders.py FOLDER threads|eventlet. It prints what each part spent, by its own clock.
"""

import sys

if sys.argv[2] == "eventlet":
    import eventlet

    eventlet.monkey_patch()

import ctypes
import json
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from neutron_perf.counters.model import Gauges
from neutron_perf.counters.store.writer import CounterWriter
from neutron_perf.probes import catalog
from neutron_perf.recording import background
from neutron_perf.recording.ledger import current
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime import green, process
from neutron_perf.traces.tags import Layer

spent = Counter()


def spend(row, slices=10):
    """Green threads take turns between the slices."""
    for _ in range(slices):
        began = time.thread_time_ns()
        while (used := time.thread_time_ns() - began) < 5_000_000:
            pass
        spent[row] += used // 1000
        time.sleep(0.001)


def call(name, work):
    catalog.installed["threads"].run(TRACER.begin(SpanLabel(name, Layer.API)), work)


def started(target, *args):
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def poll():
    spend("background poll")
    background.count("polls", 3)


def pooled():
    spend("background pooled")


def commit(ledger, row):
    spend("background commit", 2)
    loan = background.lend(ledger)
    spend(row, 4)
    writer().flush(60)  # in the middle of the loan
    spend(row, 4)
    loan.end()


def handed_on():
    spend("thread handed_on for GET /a")


def for_ever(has_spent):
    spend("thread for_ever for GET /a")
    has_spent.set()
    threading.Event().wait()


def request(ledgers, has_spent):
    spend("GET /a")
    call("task inner", lambda: spend("task inner"))
    writer().flush(60)  # in the middle of the call
    started(handed_on).join()
    started(for_ever, has_spent)
    ledgers.append(current())
    has_spent.wait()
    while ledgers:
        time.sleep(0.01)


def unknown_to_python(stays):
    row = "background native spinner" if stays else "background threads that ended"
    real_time = eventlet.patcher.original("time") if green.under_eventlet() else time
    ctypes.CDLL(None).prctl(15, b"spinner-7")  # PR_SET_NAME
    while time.thread_time_ns() < 50_000_000:
        pass
    spent[row] += time.thread_time_ns() // 1000
    real_time.sleep(3600 * stays)


def work():
    ledgers, has_spent = [], threading.Event()
    others = [started(poll), started(call, "GET /a", lambda: request(ledgers, has_spent))]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pooled)
    while not ledgers:
        time.sleep(0.01)
    started(commit, ledger := ledgers[0], "GET /a").join()
    ledgers.clear()
    for thread in others:
        thread.join()
    started(commit, ledger, "background commit").join()  # The call has ended.
    for stays in (True, False):
        rows = len(spent)
        green.real_threads().start_new_thread(unknown_to_python, (stays,))
        while len(spent) == rows:
            time.sleep(0.01)
    spend("background main thread")


writer = process.per_process(
    lambda: CounterWriter(Path(sys.argv[1]), 2**28, gauges=Gauges(background=background.take))
)
background.is_on, background.LASTING_NS = True, 0
TRACER.count = lambda counted: writer().submit(counted)
TRACER.start_counting = lambda: writer().start()
catalog.install(["thread_names", "threads", "runtime"])
spend("the parent, whose books the child must not take over")
background.take()
if child := os.fork():
    os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
spent.clear()
work()
before_us = time.process_time_ns() // 1000
assert writer().flush(60)
print(json.dumps([spent, before_us, time.process_time_ns() // 1000]), flush=True)
os._exit(0)
