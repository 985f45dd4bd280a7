"""Loops of known shapes, each run as a request that hangs. Prints its report and its trace.

python -m tests.recording.busy_loops SECONDS NAME...
"""

import hashlib
import os
import sys
import threading
import time

import msgspec

from neutron_perf.probes.base import Probe
from neutron_perf.recording.callers import watch_package
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.sampling import Rules
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.compact import expanded
from neutron_perf.traces.model import Trace
from neutron_perf.traces.tags import Layer

reports = []


def compute(ms):
    for _ in range(int(ms * 10)):
        sum(range(6000))


def check():
    return os.path.exists("/")


def check_all():
    for _ in range(3):
        check()


def nap(ms):
    time.sleep(ms / 1000)


def checked():
    while True:
        yield check()


def short_work_then_a_call():
    while not reports:
        compute(3)
        check()


def long_work_then_a_call():
    while not reports:
        compute(60)
        check()


def only_work():
    while not reports:
        compute(3)


def mostly_asleep():
    while not reports:
        compute(0.1)
        nap(500)


def calls_in_a_loop_of_their_own():
    while not reports:
        compute(2)
        check_all()


def calls_in_a_generator():
    for _ in checked():
        compute(1)
        if reports:
            break


def work_then_a_short_nap():
    while not reports:
        compute(4)
        nap(0.2)


def work_without_the_gil():
    block = bytes(2**24)
    while not reports:
        hashlib.sha256(block)
        check()


def beside_a_busy_thread():
    threading.Thread(target=only_work).start()
    while not reports:
        compute(3)
        check()


def main(seconds, *names):
    watch_package("__main__")
    TRACER.rules = lambda: Rules(partial_after_seconds=float(seconds))
    traces = {}
    for name in names:
        reports.clear()
        TRACER.submit = lambda build, *details: reports.append(build())
        run = TRACER.begin(SpanLabel(name, Layer.API))
        run.ledger.join(TRACER.new_group(kept=True))
        Probe("example").run(run, globals()[name])
        traces[name] = [Trace(t.trace_id, list(map(expanded, t.spans))) for t in reports]
    print(msgspec.json.encode(traces).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
