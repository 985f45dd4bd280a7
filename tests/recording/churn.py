"""Looks at threads that call and return without pause, while every allocation starts a collection.

python -m tests.recording.churn
"""

import gc
import sys
import threading
import time

from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.looks import Look
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import Run
from neutron_perf.recording.watcher import Watcher

LOOKS = 150
watcher = Watcher(lambda run: None)
watcher.overdue_ns = 1
runs = []


def give_way(phase, info):
    """As a finalizer does that closes a socket."""
    caller = sys._getframe().f_back
    if caller and caller.f_code.co_name in ("frames_of_others", "stack_of"):
        time.sleep(0.0001)


def descend(depth):
    return descend(depth - 1) if depth else time.sleep(0.00001)


def serve():
    runs.append(Run(Ledger(SpanLabel("task", "task"), Group(100))))
    while True:
        for depth in range(0, 300, 7):
            descend(depth)


for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
while len(runs) < 4:
    time.sleep(0.01)
watcher._running.update(runs)
gc.freeze()
gc.callbacks.append(give_way)
gc.set_threshold(1)
for _ in range(LOOKS):
    watcher._safely(watcher._look_at_stacks, Look(0))
print(gc.get_threshold()[0], all(run.ledger.root.tags for run in runs))
