"""The thread that looks at running work: where it is slow or hangs, and where memory grows.

It is a real thread under eventlet too, where a green one would never get a turn beside a busy loop.
"""

import contextlib
import gc
import os
import random
import sys
from _queue import Empty, SimpleQueue  # eventlet leaves these alone
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType

from neutron_perf.recording import faults, green, memory
from neutron_perf.recording.looks import Look
from neutron_perf.recording.run import Run

# Between two looks. Each takes the interpreter from a request for about 0.1 ms.
TICK_SECONDS, WHILE_GROWING_SECONDS = 0.1, 0.02
# Of a stack, over the second half of the time until it is overdue.
SAMPLES = 20
SLOW_CALL_NS = 100_000_000  # a recorded run is sampled at each look from this age on
GROWING_BYTES = 2**20


_thresholds: list[tuple[int, ...]] = []  # the collector's, while it is held off


@contextlib.contextmanager
def _other_threads() -> Iterator[dict[int, FrameType]]:
    """Their frames, which are safe to walk only within the block.

    Before Python 3.12, making the object for another thread's frame can start a collection.
    If a finalizer then lets that thread run on, the object points at a frame that has ended, and
    the process crashes. This is not gc.disable(), whose state other threads save and restore.
    """
    if sys.version_info < (3, 12):
        _thresholds.append(gc.get_threshold())
        gc.set_threshold(0)
    threads: dict[int, FrameType] = {}
    try:
        threads = sys._current_frames()
        del threads[green.real_threads().get_ident()]
        yield threads
    finally:
        threads.clear()  # Requests go on, and a frame that is held keeps all its locals.
        _resume_collections()


def _resume_collections() -> None:
    if _thresholds:
        if not gc.get_threshold()[0]:
            gc.set_threshold(*_thresholds[0])
        _thresholds.clear()


os.register_at_fork(after_in_child=_resume_collections)


class Watcher:
    def __init__(self, report: Callable[[Run], None]) -> None:
        self.overdue_ns = 0  # 0 means never
        self._report = report
        self._running: set[Run] = set()
        self._alarm: SimpleQueue[None] = SimpleQueue()
        self._started = self._asleep = self._was_growing = False
        self._faults = self._peak = 0
        self._fault: str | None = None
        self._told = False
        self._jitter = random.Random()

    def add(self, run: Run) -> None:
        self._running.add(run)
        if self._asleep:
            self._asleep = False
            self._alarm.put(None)
        elif not self._started:
            self._started = True
            try:
                green.real_threads().start_new_thread(self._watch, ())
            except RuntimeError:  # No thread is to be had now. The next request tries again.
                self._started = False
        # Here, as a real thread that waits for one of logging's green locks never wakes.
        if self._fault and not self._told:
            self._told = True
            faults.warn(f"could not look at a running request: {self._fault}")

    def remove(self, run: Run) -> None:
        self._running.discard(run)

    def _watch(self) -> None:
        while True:
            if not self._running:
                self._asleep = True
                if not self._running:
                    self._alarm.get()
                self._asleep = False
            pause = WHILE_GROWING_SECONDS if self._was_growing else TICK_SECONDS
            pause *= self._jitter.uniform(0.8, 1.2)  # or it could fall into step with a loop
            look = Look(pause)
            with contextlib.suppress(Empty):
                self._alarm.get(timeout=pause)
            look.begin()
            self._safely(self._look_at_stacks, look)
            self._safely(self._look_at_memory, look)

    def _safely(self, look: Callable[..., None], *args: object) -> None:
        try:
            look(*args)
        except Exception as error:
            self._fault = faults.describe(error)

    def _look_at_stacks(self, look: Look) -> None:
        """Before anything else, which could let the requests move on."""
        limit, wanted = self.overdue_ns, {}
        for run in list(self._running):
            elapsed = run.meter.elapsed_ns
            next_ns = max(limit / 2, run.sampled_at_ns + limit / 2 / SAMPLES)
            if overdue := bool(limit and not run.reported and elapsed >= next_ns):
                run.sampled_at_ns = elapsed
            if overdue or (elapsed >= SLOW_CALL_NS and run.is_in_a_call):
                wanted[run] = overdue
        if wanted:
            with _other_threads() as threads:
                for run, overdue in wanted.items():
                    self._safely(partial(run.sample, look, threads, overdue=overdue))
        for run, overdue in wanted.items():
            if overdue and run.sampled_at_ns >= limit:
                self._safely(self._report, run)

    def _look_at_memory(self, look: Look) -> None:
        faults_before, peak_before = self._faults, self._peak
        self._faults, self._peak = memory.faults_and_peak()
        was_growing, self._was_growing = self._was_growing, False
        touched = (self._faults - faults_before) * memory.PAGE_BYTES
        if max(touched, self._peak - peak_before) < GROWING_BYTES:
            return
        with _other_threads() as threads:
            places = [(run, run.place(look, threads)) for run in list(self._running) if run.counted]
        resident = memory.resident()
        for run, place in places:
            if growth := run.growth:
                grown = resident - growth.highest
                growth.highest = max(growth.highest, resident)
                self._was_growing |= grown >= GROWING_BYTES
                if grown >= GROWING_BYTES:
                    run.grew(grown, look, place, also_at_last_look=was_growing)
