"""A process that leaks in several ways and searches itself. It prints what it found.

Its name makes it Neutron's code. The search's waits are cut short; its steps are as in a server.
"""

import collections
import functools
import json
import sys
import threading
import time
import uuid

from neutron_perf.probes import catalog
from neutron_perf.probes.base import Probe
from neutron_perf.recording import leaks
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer

STRINGS, BY_PROJECT, RECENT = {}, {"s3cret": []}, collections.deque(maxlen=10**6)


class Plugin:
    def __init__(self):
        self.seen = set()


PLUGIN = Plugin()


def blob():
    return uuid.uuid4().hex * 3000


@functools.cache
def cached(key):
    return blob()


def strings():
    STRINGS[uuid.uuid4().hex] = blob()  # strings


def nested():
    BY_PROJECT["s3cret"].append({"port": [blob()]})  # nested


def in_a_set():
    PLUGIN.seen.add(blob())  # in_a_set


def in_a_cache():
    cached(uuid.uuid4().hex)  # in_a_cache


def innocent():
    """It touches far more new memory, and its container gains more items."""
    RECENT.extend([None] * 10)
    return bytearray(4 * 2**20)


def call(name, work):
    Probe("test").run(TRACER.begin(SpanLabel(name, Layer.API)), work)


def outside(work):
    (thread := threading.Thread(target=work)).start()
    thread.join()


def main(way, where):
    catalog.install(["leak_search"])
    leaks.POINT_SECONDS, leaks.PAUSE_SECONDS, leaks.ROUND_SECONDS = 0, 0, 0.3
    leaks.ROUNDS = 10 if where == "outside" else 400
    leaks.steady_growth = lambda points, started, ease: len(points) > 40
    while not (found := leaks.meter().tables()["leaks"]):
        call("GET /innocent", innocent)
        outside(globals()[way]) if where == "outside" else call("PUT /leaky", globals()[way])
        time.sleep(0.03)
    call("GET /innocent", innocent)
    assert sys.gettrace() is None and not TRACER.after_beginning and not TRACER.before_counting
    print(json.dumps(list(found.items())))
