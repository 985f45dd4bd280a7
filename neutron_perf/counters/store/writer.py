"""Takes each finished request's counts, and writes their sums to the host's folder."""

import contextlib
import logging
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import BACKGROUND, START_UP, Counted, Gauges
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import Header, encode
from neutron_perf.counters.store.layout import SLOTS
from neutron_perf.counters.store.load import LoadMeter
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.tally import Tally, add_to
from neutron_perf.export.base import describe
from neutron_perf.export.ownership import as_owner
from neutron_perf.runtime import log, threads
from neutron_perf.traces.probes_off import unseen_work

# If the thread is stuck on the disk, a request that finds this many waiting sums them itself.
MAX_WAITING = 1000
MAX_UNWRITTEN_SLOTS = 6
WARN_SECONDS = 600
UNCALLED = ("task ", "thread ", BACKGROUND, START_UP)  # operations that nobody waits for
# A worker without calls writes once a minute, unless its threads have used this much CPU.
QUIET_SECONDS, NOTABLE_CPU_US = 60, 100_000
CLOCK_JUMP_SECONDS = 30

# Names the probes that were off at any time since a value of perf_counter_ns.
OffSince = Callable[[int], Sequence[str]]


class CounterWriter:
    """One process's. It starts a thread, and touches the disk, only if it has something to say."""

    def __init__(
        self,
        folder: Path,
        max_bytes: int,
        trace_stores: Sequence[str] = (),
        off_since: OffSince = lambda _: (),
        gauges: Gauges | None = None,
    ) -> None:
        self._gauges = gauges or Gauges()
        self._load = LoadMeter(self._gauges)
        self._background: list[Counted] = []
        self._off_since = off_since
        self._looked_ns = time.perf_counter_ns()
        self._booted = _boot_time()
        self._clock_jumps: deque[list[int]] = deque(maxlen=2)
        self._folder = folder
        self._inbox = folder / layout.ROOT / layout.INBOX
        self._trace_stores = list(trace_stores)
        self._merger = Merger(folder / layout.ROOT, max_bytes, self._warn)
        self._name = os.urandom(6).hex()
        self._batches = 0
        self._waiting: deque[tuple[float, Counted]] = deque()
        self._unwritten: dict[int, Tally] = {}
        self._lock = threads.lock()  # for the two above; never held over the disk
        self._flushes: deque[list[bool]] = deque()  # each gets whether it succeeded
        self._writing = threads.Thread(self._work, "counters")
        # It has a thread of its own, so that a long merge holds up no batch.
        self._merging = threads.Thread(self._merge, "merge")
        self._closed = self._has_callers = False
        self._failing_since: int | None = None
        self._warned: dict[str, float] = {}

    def submit(self, counted: Counted) -> None:
        self._waiting.append((time.time(), counted))
        if not self._writing.running:
            self.start()
        if len(self._waiting) > MAX_WAITING:
            self._sum_waiting()

    def start(self) -> None:
        """Also for a worker that may never count: a probe failed, or its first call hangs."""
        if not self._closed:
            self._writing.start()

    def flush(self, timeout: float) -> bool:
        """Whether everything counted so far reached the folder in time."""
        if not self._writing.running:
            return not (self._waiting or self._unwritten)
        outcome: list[bool] = []
        self._flushes.append(outcome)
        self._writing.wake()
        return threads.poll(timeout, lambda: outcome) and outcome[0]

    def close(self, timeout: float) -> bool:
        """Flushes, and ends the thread."""
        flushed = self.flush(timeout)
        self._closed = True
        self._writing.wake()
        if not flushed:
            self._log(logging.WARNING, "the last counts could not be written")
        return flushed

    def _work(self) -> None:
        while not self._closed:
            rest_of_slot = SLOTS.seconds - time.time() % SLOTS.seconds
            self._writing.wait(rest_of_slot, until=lambda: self._flushes or self._closed)
            if self._flushes:
                self._write()
                self._flushes.popleft().append(self._failing_since is None)
            elif not self._closed:
                self._write(but=SLOTS.start_of(time.time()))
                with contextlib.suppress(OSError):
                    if self._inbox.exists() and self._merger.is_due(has_callers=self._has_callers):
                        self._merging.start()

    def _note_uncounted_work(self, slot: int) -> None:
        """No call reports the probe that would have counted it."""
        since, self._looked_ns = self._looked_ns, time.perf_counter_ns()
        if off := [probe for probe in self._off_since(since) if unseen_work([probe])]:
            self._hold(slot, Tally(probes_off=Counter(off)))

    def _look_at_clock(self) -> None:
        before, self._booted, now = self._booted, _boot_time(), time.time()
        if abs(jump := self._booted - before) > CLOCK_JUMP_SECONDS:
            self._clock_jumps.append([max(int(now - jump), 0), int(now)])

    def _sum_waiting(self) -> None:
        with self._lock:
            taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
            for slot, entries in groupby(taken, lambda entry: SLOTS.start_of(entry[0])):
                tally = Tally.of([counted for _, counted in entries], slot)
                operations = tally.tables["operations"]
                self._has_callers |= any(not key[0].startswith(UNCALLED) for key in operations)
                self._load.add_ended(operations)
                self._hold(slot, tally)

    def _note_load(self, slot: int) -> None:
        try:
            rows = self._load.measure()
        except Exception as error:  # the counts themselves must still be written
            self._warn(f"the worker's load could not be read: {_describe(error)}")
            return
        if rows is not None:
            with self._lock:
                tally = self._unwritten.get(slot) or Tally()
                add_to(tally.tables["workers"], rows)
                if slot not in self._unwritten:
                    self._hold(slot, tally)

    def _note_background(self, slot: int, *, is_last: bool) -> None:
        is_due = is_last or slot in self._unwritten or not slot % QUIET_SECONDS
        try:
            self._background += self._gauges.background()
            used_us = sum(each.cpu_us for each in self._background)
            if self._background and (is_due or used_us >= NOTABLE_CPU_US):
                tally = Tally.of(self._background, slot)
                tally.tables.update(self._gauges.memory())
                self._background = []
                self._hold(slot, tally)
        except Exception as error:
            self._background.clear()
            self._warn(f"the worker's CPU time or memory could not be read: {_describe(error)}")

    def _hold(self, slot: int, tally: Tally) -> None:
        with self._lock:
            if slot in self._unwritten or not tally.fits(SLOTS.limits):
                self._unwritten.setdefault(slot, Tally()).add([tally], SLOTS.limits)
            else:
                self._unwritten[slot] = tally
            if len(self._unwritten) > MAX_UNWRITTEN_SLOTS:
                # The two closest become one, so a long outage loses only precision in time.
                early, late = min(pairwise(sorted(self._unwritten)), key=lambda p: p[1] - p[0])
                self._unwritten[early].add([self._unwritten.pop(late)], SLOTS.limits)

    def _write(self, but: int | None = None) -> None:
        """Writes every slot `but` the one still filling."""
        slots: list[int] = []
        try:
            self._look_at_clock()
            if but is not None:
                self._note_uncounted_work(but - SLOTS.seconds)
            self._sum_waiting()
            past = SLOTS.start_of(time.time()) if but is None else but - SLOTS.seconds
            self._note_load(past)
            self._note_background(past, is_last=but is None)
            with self._lock:
                slots = sorted(self._unwritten.keys() - {but})
            for slot in slots:
                self._write_slot(slot)
        except Exception as error:
            if self._failing_since is None:
                self._failing_since = min(slots, default=int(time.time()))
            self._warn(f"{_describe(error)}; counts are held in memory until they can be written")
        else:
            if slots and self._failing_since is not None:
                self._failing_since = None
                self._warned.clear()
                self._log(logging.INFO, "writing works again")

    def _write_slot(self, slot: int) -> None:
        if self._merger.is_inbox_full():
            raise UserError("its inbox is full")
        with self._lock:
            tally = self._unwritten.pop(slot, None)
        if tally is None:
            return
        header = Header(socket.gethostname(), slot, trace_stores=self._trace_stores)
        if self._failing_since is not None:
            header.outages = [[self._failing_since, int(time.time())]]
        header.clock_jumps = list(self._clock_jumps)
        header.facts = self._load.facts
        header.running = {self._name: self._load.hanging} if self._load.hanging else {}
        self._batches += 1
        data, name = encode(header, tally), f"{slot}-{self._name}-{self._batches}.zip"
        try:
            with as_owner(self._folder) as folder:
                layout.write(folder / layout.ROOT / layout.INBOX / name, data)
        except OSError:
            self._hold(slot, tally)
            raise
        # Slots from before the jump are not near the counts that it has left short.
        if abs(time.time() - slot) <= CLOCK_JUMP_SECONDS:
            self._clock_jumps.clear()

    def _merge(self) -> None:
        try:
            self._merger.run()
        except Exception as error:
            self._warn(f"batches could not be merged: {_describe(error)}")

    def _warn(self, problem: str) -> None:
        now = time.monotonic()
        self._warned = {text: until for text, until in list(self._warned.items()) if until > now}
        if problem not in self._warned:
            self._warned[problem] = now + WARN_SECONDS
            self._log(logging.WARNING, problem)

    def _log(self, level: int, message: str) -> None:
        log.write(level, f"Counters in {self._folder}: {message}")


def _boot_time() -> float:
    """It changes only when the clock is set."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else describe(error)
