"""A worker whose memory grows steadily looks for the cause by itself, while it goes on serving.

It finds the containers that grow, then the operation during which they do, and then follows a
few calls of that line by line. tracemalloc would slow every allocation, and see only its innermost
frame at a bearable cost.
"""

import contextlib
import sys
import time
from collections import Counter, deque
from collections.abc import Callable
from types import FrameType
from typing import Any

from neutron_perf.counters.memory import steady_growth, worker_id
from neutron_perf.counters.model import Memory, Table, Usage, bounded
from neutron_perf.recording.callers import frame_of, is_neutrons
from neutron_perf.recording.heap import Container, Heap
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.memory import resident_bytes
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime import process
from neutron_perf.runtime.threads import Thread

POINT_SECONDS, MOST_POINTS = 60.0, 24 * 60
EASE = 2  # It starts at half the growth that `top` calls a leak, to have the answer by then.
# Until the next search. It is sooner if this one found no line, but twice as long each time.
REST_SECONDS, RETRY_SECONDS = 6 * 3600, 3600
PAUSE_SECONDS = 0.005  # between two turns of the walk
# Each of the two later steps looks so often whether it has seen enough, and so many times.
ROUND_SECONDS, ROUNDS = 30.0, 20
ENOUGH_BYTES, MOST_WEIGHED, MOST_SUSPECTS, LEAST_SHARE = 2**20, 200, 3, 0.2
MOST_FOLLOWED, FOLLOWED_NS, ENOUGH_SIGHTINGS = 20, 2 * 10**9, 3
# Python 3.10 copies a frame's variables before it calls a trace function, and writes them back
# after. That would undo what other threads have meanwhile assigned to a closure's variable.
WRITES_BACK = sys.version_info < (3, 11)

may_search = False  # The probe leak_search allows it.


class Suspect:
    def __init__(self, container: Container, items: int, size: int, seconds: float) -> None:
        self.container, self.items, self.bytes, self.seconds = container, items, size, seconds
        self._size_before = container.size()
        self.by_operation: Counter[str] = Counter()  # items that it gained during their calls
        self.lines: Counter[tuple[str, str]] = Counter()  # with their operations

    @property
    def is_placed(self) -> bool:
        return max(self.lines.values(), default=0) >= ENOUGH_SIGHTINGS

    def may_grow_in(self, operation: str) -> bool:
        """A call also sees what other threads add meanwhile."""
        return 0 < max(self.by_operation.values(), default=0) <= 2 * self.by_operation[operation]

    def line_and_operation(self) -> tuple[str, str]:
        if self.lines:
            return self.lines.most_common(1)[0][0]
        gained = self.container.size() - self._size_before
        main = (name for name, items in self.by_operation.most_common(1) if items > gained / 2 > 0)
        return "", next(main, "")


class _Follower:
    """Reads the suspects' sizes at each of Neutron's lines in one call."""

    def __init__(self, ledger: Ledger, suspects: list[Suspect]) -> None:
        self._ledger, self._sizes = ledger, {each: each.container.size() for each in suspects}
        self._lines: list[Any] = []  # of the frames that are open, the innermost last
        self._gains: Counter[tuple[Suspect, Any]] = Counter()

    def __call__(self, frame: FrameType, event: str, _: object) -> "_Follower | None":
        """An exception here would be raised in Neutron's code."""
        follower = None
        try:
            if self._ledger.finished or self._ledger.elapsed_ns > FOLLOWED_NS:
                self.stop()
            elif is_neutrons(frame) and current() is self._ledger:
                self._step(frame, event)
                follower = self
        except Exception:
            self.stop()
        if WRITES_BACK:
            # This copies them anew. No call may follow, since other threads could run then.
            frame.f_locals  # noqa: B018
        return follower

    def stop(self) -> None:
        """A debugger may have taken its place."""
        if sys.gettrace() is self:
            sys.settrace(None)

    def _step(self, frame: FrameType, event: str) -> None:
        for suspect, before in self._sizes.items():
            size = self._sizes[suspect] = suspect.container.size()
            if size > before and self._lines:
                self._gains[suspect, self._lines[-1]] += size - before
        if event != "call" and self._lines:
            self._lines.pop()
        if event != "return":
            self._lines.append(frame_of(frame))

    def report(self, suspect: Suspect) -> None:
        """Only of a call that left it larger."""
        its = [line for (each, line), _ in self._gains.most_common() if each is suspect]
        suspect.lines.update((str(line), self._ledger.operation) for line in its[:1])


class _Watch:
    """Sees every counted call begin and end, for as long as the search lasts."""

    def __init__(self, suspects: list[Suspect]) -> None:
        self._suspects, self._followed = suspects, 0
        self._open: dict[Ledger, tuple[list[int], _Follower | None]] = {}

    def begin(self, ledger: Ledger) -> None:
        wanted = [s for s in self._suspects if not s.is_placed and s.may_grow_in(ledger.operation)]
        follower = None
        if wanted and self._followed < MOST_FOLLOWED and sys.gettrace() is None:
            self._followed += 1
            sys.settrace(follower := _Follower(ledger, wanted))
        self._open[ledger] = [each.container.size() for each in self._suspects], follower

    def end(self, ledger: Ledger) -> None:
        sizes, follower = self._open.pop(ledger, ([], None))
        if follower:
            follower.stop()
        for suspect, before in zip(self._suspects, sizes, strict=False):
            if (gained := suspect.container.size() - before) > 0:
                suspect.by_operation[ledger.operation] += gained
                if follower:
                    follower.report(suspect)

    def is_done(self) -> bool:
        is_spent = self._followed >= MOST_FOLLOWED
        return is_spent or all(each.is_placed for each in self._suspects)


class MemoryMeter:
    """One process's. The counters' thread asks it."""

    def __init__(self) -> None:
        self._started = time.time()
        self._id = worker_id(process.own_id(), self._started)
        self._began = self._search_from = time.monotonic()
        self._retry_seconds = RETRY_SECONDS
        self._points: deque[tuple[float, int]] = deque(maxlen=MOST_POINTS)
        self._found: deque[Table] = deque()
        self._thread = Thread(self._search, "leak search")

    def tables(self) -> dict[str, Table]:
        """Its memory now, and what a search has found since it was last asked."""
        if not (size := resident_bytes()):
            return {}
        now = time.monotonic()
        if may_search and (not self._points or now - self._points[-1][0] >= 0.9 * POINT_SECONDS):
            self._points.append((now, size))
            if now >= self._search_from and steady_growth([*self._points], self._began, ease=EASE):
                self._search_from = now + self._retry_seconds
                self._retry_seconds = min(2 * self._retry_seconds, REST_SECONDS)
                self._thread.start()
        row = Memory(peak_bytes=size, readings=1, sum_bytes=size)
        leaks = self._found.popleft() if self._found else {}
        return {"memory": {(self._id, _program()): [*row]}, "leaks": leaks}

    def _search(self) -> None:
        if not (suspects := self._growing_containers()):
            return
        watch = _Watch(suspects)
        begin, end = _harmless(watch.begin), _harmless(watch.end)
        # New lists, since other threads are going through the old ones.
        TRACER.before_counting = [*TRACER.before_counting, end]
        TRACER.after_beginning = [*TRACER.after_beginning, begin]
        try:
            for _ in range(ROUNDS):
                self._thread.wait(ROUND_SECONDS)
                if watch.is_done():
                    break
        finally:
            TRACER.after_beginning = [each for each in TRACER.after_beginning if each is not begin]
            TRACER.before_counting = [each for each in TRACER.before_counting if each is not end]
        if suspects[0].lines:
            self._search_from = time.monotonic() + REST_SECONDS
        self._found.append(dict(map(_row_of, suspects[::-1])))

    def _growing_containers(self) -> list[Suspect]:
        heap = Heap(lambda: self._thread.wait(PAUSE_SECONDS))
        containers, found = heap.large_containers(), list[Suspect]()
        began, sizes = time.monotonic(), [each.size() for each in containers]
        bytes_an_item: dict[int, float] = {}
        for _ in range(ROUNDS):
            self._thread.wait(ROUND_SECONDS)
            gains = Counter({at: each.size() - sizes[at] for at, each in enumerate(containers)})
            found, seconds = [], time.monotonic() - began
            for at, items in (+gains).most_common(MOST_WEIGHED):
                if not bytes_an_item.get(at):
                    bytes_an_item[at] = heap.bytes_an_item(containers[at], items)
                size = round(items * bytes_an_item[at])
                found.append(Suspect(containers[at], items, size, seconds))
            if any(each.bytes >= ENOUGH_BYTES for each in found):
                break
        found.sort(key=lambda each: each.bytes, reverse=True)
        return [s for s in found[:MOST_SUSPECTS] if s.bytes > LEAST_SHARE * found[0].bytes]


def _harmless(listener: Callable[[Ledger], None]) -> Callable[[Ledger], None]:
    def listen(ledger: Ledger) -> None:
        with contextlib.suppress(Exception):
            listener(ledger)

    return listen


def _program() -> str:
    return bounded("worker_program", TRACER.service)


def _row_of(suspect: Suspect) -> tuple[tuple[str, ...], list[int]]:
    line, operation = suspect.line_and_operation()
    holder = bounded("leak_holder", suspect.container.name)
    key = holder, bounded("leak_line", line), bounded("operation", operation), _program()
    time_us = round(suspect.seconds * 1e6)
    return key, Usage(calls=suspect.items, time_us=time_us, memory_bytes=suspect.bytes).to_row()


meter = process.per_process(MemoryMeter)
