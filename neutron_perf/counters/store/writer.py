"""Takes each finished request's counts, and writes their sums to the host's folder."""

import contextlib
import logging
import os
import socket
import time
from _queue import Empty, SimpleQueue  # eventlet leaves these alone
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import Counted
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import Header, encode
from neutron_perf.counters.store.layout import SLOTS
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.tally import Tally
from neutron_perf.export import native
from neutron_perf.export.ownership import as_owner
from neutron_perf.traces.probes_off import unseen_work

LOG = logging.getLogger(__name__)

# If the thread is stuck on the disk, a request that finds this many waiting sums them itself.
MAX_WAITING = 1000
MAX_UNWRITTEN_SLOTS = 6
WARN_SECONDS = 600
POLL_SECONDS = 0.01
UNCALLED = ("task ", "thread ")  # operations that nobody waits for
CLOCK_JUMP_SECONDS = 30

# Names the probes that were off at any time since a value of perf_counter_ns.
OffSince = Callable[[int], Sequence[str]]


class CounterWriter:
    """It starts a thread, and touches the disk, only in a process that has something to say."""

    def __init__(
        self,
        folder: Path,
        max_bytes: int,
        trace_stores: Sequence[str] = (),
        off_since: OffSince = lambda _: (),
    ) -> None:
        self._off_since = off_since
        self._folder = folder
        self._max_bytes = max_bytes
        self._trace_stores = list(trace_stores)
        self._by_pid: dict[int, _Process] = {}

    def submit(self, counted: Counted) -> None:
        (self._by_pid.get(os.getpid()) or self._process()).submit(counted)

    def start(self) -> None:
        """For a worker whose probe has failed, and which may so never count anything."""
        self._process().start()

    def _process(self) -> "_Process":
        # By process id, since uWSGI forks without running Python's fork hooks.
        pid = os.getpid()
        process = self._by_pid.get(pid)
        if process is None:
            fresh = _Process(self._folder, self._max_bytes, self._trace_stores, self._off_since)
            process = self._by_pid.setdefault(pid, fresh)
            self._by_pid = {pid: process}
        return process

    def flush(self, timeout: float) -> bool:
        """Whether everything counted so far reached the folder in time."""
        process = self._by_pid.get(os.getpid())
        return process is None or process.flush(timeout)

    def close(self, timeout: float) -> bool:
        """Flushes, and ends the thread."""
        flushed = self.flush(timeout)
        if process := self._by_pid.pop(os.getpid(), None):
            process.stop()
            if not flushed:
                LOG.warning("Counters in %s: the last counts could not be written", self._folder)
        return flushed


class _Process:
    def __init__(
        self, folder: Path, max_bytes: int, trace_stores: list[str], off_since: OffSince
    ) -> None:
        self._off_since = off_since
        self._looked_ns = time.perf_counter_ns()
        self._booted = _boot_time()
        self._clock_jumps: deque[list[int]] = deque(maxlen=2)
        self._folder = folder
        self._inbox = folder / layout.ROOT / layout.INBOX
        self._trace_stores = trace_stores
        self._merger = Merger(folder / layout.ROOT, max_bytes, self._warn)
        self._name = os.urandom(6).hex()
        self._batches = 0
        self._waiting: deque[tuple[int, Counted]] = deque()
        self._unwritten: dict[int, Tally] = {}
        self._lock = native.lock()  # for the two above; never held over the disk
        self._flushes: SimpleQueue[list[bool] | None] = SimpleQueue()
        self._started = self._has_callers = False
        self._merging = False
        self._failing_since: int | None = None
        self._messages: deque[tuple[int, str]] = deque(maxlen=10)
        self._warned: dict[str, float] = {}

    def submit(self, counted: Counted) -> None:
        self._waiting.append((SLOTS.start_of(time.time()), counted))
        if not self._started:
            self.start()
        if len(self._waiting) > MAX_WAITING:
            self._sum_waiting()
        if self._messages:
            self._write_log()

    def flush(self, timeout: float) -> bool:
        outcome: list[bool] = []
        self._flushes.put(outcome)
        deadline = time.monotonic() + timeout
        while not outcome and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)  # unlike a real lock, this lets green threads run
        self._write_log()
        return any(outcome)

    def stop(self) -> None:
        self._flushes.put(None)

    def start(self) -> None:
        with self._lock, contextlib.suppress(RuntimeError):  # the next request tries again
            if not self._started:
                native.start_thread(self._work)
                self._started = True

    def _work(self) -> None:
        while True:
            try:
                outcome = self._flushes.get(timeout=SLOTS.seconds - time.time() % SLOTS.seconds)
            except Empty:
                self._write(but=SLOTS.start_of(time.time()))
                self._start_merge()
            else:
                if outcome is None:
                    return
                self._write()
                outcome.append(self._failing_since is None)
            if native.may_log():  # or else the next request does
                self._write_log()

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
            self._has_callers |= any(not c.operation.startswith(UNCALLED) for _, c in taken)
            for slot, entries in groupby(taken, lambda entry: entry[0]):
                self._hold(slot, Tally.of([counted for _, counted in entries], slot))

    def _hold(self, slot: int, tally: Tally) -> None:
        with self._lock:
            self._unwritten.setdefault(slot, Tally()).add([tally], SLOTS.limits)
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
                self._messages.append((logging.INFO, "writing works again"))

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

    def _start_merge(self) -> None:
        """On a thread of its own, so that a long merge holds up no batch."""
        with contextlib.suppress(OSError, RuntimeError):
            idle = not self._merging
            if idle and self._inbox.exists() and self._merger.is_due(has_callers=self._has_callers):
                native.start_thread(self._merge)

    def _merge(self) -> None:
        self._merging = True
        try:
            self._merger.run()
        except Exception as error:
            self._warn(f"batches could not be merged: {_describe(error)}")
        finally:
            self._merging = False

    def _warn(self, problem: str) -> None:
        now = time.monotonic()
        self._warned = {text: until for text, until in list(self._warned.items()) if until > now}
        if problem not in self._warned:
            self._warned[problem] = now + WARN_SECONDS
            self._messages.append((logging.WARNING, problem))

    def _write_log(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                level, message = self._messages.popleft()
                LOG.log(level, "Counters in %s: %s", self._folder, message)


def _boot_time() -> float:
    """It changes only when the clock is set."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, UserError) else type(error).__name__
