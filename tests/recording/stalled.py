"""Runs statements and calls that are held up in different ways, and prints their spans."""

import gc
import json
import threading
import time

import sqlalchemy

from neutron_perf.probes import catalog
from neutron_perf.probes.base import Probe
from neutron_perf.recording.callers import watch_package
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import RUN
from neutron_perf.recording.sampling import Rules
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer

watch_package("__main__")
catalog.install(["runtime", "sql"])
TRACER.rules = lambda: Rules(partial_after_seconds=100)
database = sqlalchemy.create_engine("sqlite://").connect()
ballast = [[] for _ in range(200_000)]
spans = {}


def answers_late():
    time.sleep(0.3)


def collects():
    gc.collect()


class Lingers:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        time.sleep(0.3)


def waits_in_a_collection():
    Lingers()
    gc.collect()


def shares_the_interpreter():
    thread = threading.Thread(target=sum, args=[range(20_000_000)])  # It never lets go.
    thread.start()
    thread.join()


def spins():
    while sum(RUN.get()._own_samples.copy().values()) < 4 and not RUN.get().sampled_at_ns:
        sum(range(100_000))


def trace(name, work):
    TRACER.submit = lambda build, *details: spans.update({name: build().spans[-1]})
    run = TRACER.start(TRACER.new_group(kept=True), SpanLabel(name, Layer.API))
    Probe("example").run(run, work)


for function in (answers_late, collects, waits_in_a_collection, shares_the_interpreter):
    database.connection.create_function("work", 0, function)
    trace(function.__name__, lambda: database.exec_driver_sql("SELECT work()").all())
trace("spins", spins)
print(json.dumps({name: {"us": span.duration_us, **span.tags} for name, span in spans.items()}))
