"""A worker that runs requests side by side, and prints what it counted and exported.

python -m tests.recording.worker threads|eventlet
"""

import sys

if sys.argv[1] == "eventlet":
    import eventlet

    eventlet.monkey_patch()

import gc
import json
import os
import threading
import time
import weakref

from neutron_perf.probes import catalog
from neutron_perf.probes.base import Probe
from neutron_perf.recording.callers import watch_package
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.sampling import Rules
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer

spans, counts, hoarded = [], {}, []


class Hoard(list):
    """Unlike a list, it can have a weak reference."""


def reported(name):
    return any(span.name == name for span in spans)


def waits():
    while not reported("waits") or "hoards" not in counts:
        time.sleep(0.5)


def spins():
    while not reported("spins"):  # Under eventlet, nothing else gets a turn meanwhile.
        sum(range(100_000))


def hoards():
    hoard = Hoard(b"x" * 2**20 for _ in range(200))
    hoarded.append(weakref.ref(hoard))
    until = time.monotonic() + 0.3  # for the watcher to look at this frame
    while hoard and time.monotonic() < until:
        hoard[0] = b"x" * 2**21


def serve(*requests):
    def handle(request):
        Probe("example").run(TRACER.begin(SpanLabel(request.__name__, Layer.API)), request)

    threads = [threading.Thread(target=handle, args=(request,)) for request in requests]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def main():
    watch_package("__main__")
    catalog.install(["runtime"])
    TRACER.rules = lambda: Rules(partial_after_seconds=0.4)
    TRACER.submit = lambda build, *details: spans.extend(build().spans)
    TRACER.count = lambda counted: counts.update({counted.operation: counted._replace(sql=())})
    TRACER.finish(TRACER.begin(SpanLabel("before the fork", Layer.API)))
    if os.fork():
        os.wait()
        return
    gc.disable()
    serve(waits, spins, hoards)
    assert hoarded[0]() is None, "the watcher keeps a request's objects alive"
    tags = [{"name": span.name, **span.tags} for span in spans]
    print(json.dumps({"spans": tags, "counts": {k: v._asdict() for k, v in counts.items()}}))


main()
