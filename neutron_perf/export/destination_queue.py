"""One destination's bounded queue, and the thread that empties it."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from neutron_perf.export import drop_log
from neutron_perf.export.base import Delivery, Destination, ExportError, describe
from neutron_perf.export.delivered import Delivered, is_partial
from neutron_perf.runtime import threads
from neutron_perf.traces.model import Trace

BATCH_SPANS = 1000
# Even a trace that is awaited lets its request answer first.
LINGER_SECONDS = 0.1
FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 8.0
GIVE_UP_SECONDS = 300.0


class Totals(NamedTuple):
    """One destination's totals in this process. The first three count traces."""

    exported: int
    dropped: int
    queued: int
    retries: int
    rejected_spans: int


class LazyTrace:
    """A trace that is built once, by the first queue to need it."""

    __slots__ = ("_build", "_lock", "_trace", "spans")

    def __init__(self, build: Callable[[], Trace], spans: int) -> None:
        self.spans = spans
        self._build: Callable[[], Trace] | None = build
        self._trace: Trace | None = None
        self._lock = threads.lock()

    def trace(self) -> Trace:
        with self._lock:
            build, self._build = self._build, None
            if build:
                self._trace = build()
        if self._trace is None:
            raise ExportError("a trace could not be built")
        return self._trace


class DestinationQueue:
    def __init__(self, destination: Destination, max_spans: int, delay: float) -> None:
        self.destination = destination
        self.settled = 0  # traces that were accepted, and then exported or dropped
        self._max_spans = max_spans
        self._batch_spans = min(BATCH_SPANS, max_spans // 4)
        self._delay = delay
        self._accepted = self._awaited = self._held_spans = 0
        self._exported = self._refused = self._retries = self._rejected_spans = 0
        self._backoff = 0.0
        self._closing = False
        self._lock = threads.lock()
        self._waiting: deque[LazyTrace] = deque()
        self._thread = threads.Thread(self._work, "export")
        self._log = drop_log.DropLog(destination.name)
        self._delivered = Delivered()
        self._random = random.Random()

    def offer(self, lazy: LazyTrace, may_wait: bool) -> None:
        with self._lock:
            if self._held_spans and self._held_spans + lazy.spans > self._max_spans:
                self._refused += 1
                self._log.overflow()
            elif self._closing:
                self._refused += 1
            elif not self._thread.start():
                self._refused += 1
                self._log.failure("no thread could be started")
            else:
                self._held_spans += lazy.spans
                self._accepted += 1
                self._waiting.append(lazy)
                if not may_wait or self._held_spans >= self._batch_spans:
                    self.hurry()
                elif len(self._waiting) == 1:
                    self._thread.wake()
        self._write_log()

    def hurry(self) -> int:
        """Ends the wait of the traces accepted so far, and returns their number."""
        with self._lock:
            self._awaited = self._accepted
            self._thread.wake()
            return self._awaited

    def close(self) -> None:
        """What is queued gets one more attempt, with no back-off."""
        with self._lock:
            self._closing = True
            self.hurry()

    def totals(self) -> Totals:
        with self._lock:
            dropped = self._refused + self.settled - self._exported
            queued = self._accepted - self.settled
            return Totals(self._exported, dropped, queued, self._retries, self._rejected_spans)

    def write_last_log(self) -> None:
        totals = self.totals()
        if totals.queued:
            self._log.failure("stopped before the queue was empty")
        self._log.write(totals.dropped + totals.queued, last=True)

    def _write_log(self) -> None:
        self._log.write(self._refused + self.settled - self._exported)

    def _work(self) -> None:
        self.destination.disconnect()
        while not self._closing or self._waiting:
            wait = self._export(self._next_batch())
            self._write_log()
            if wait and self._closing:
                while self._waiting:
                    self._settle(self._next_batch(), exported=0)
            # Meanwhile the queue fills and refuses traces, which costs no encoding.
            self._back_off(wait)
        self.destination.disconnect()

    def _next_batch(self) -> list[LazyTrace]:
        if not self._waiting:
            self._thread.wait(drop_log.INTERVAL_SECONDS, lambda: self._waiting or self._closing)
            if not self._waiting:
                return []
            if self._held_spans < self._batch_spans:
                self._back_off(LINGER_SECONDS)
        self._thread.wait(self._delay, lambda: self._awaited > self.settled)
        batch: list[LazyTrace] = []
        spans = 0
        while self._waiting and spans < BATCH_SPANS:
            batch.append(self._waiting.popleft())
            spans += batch[-1].spans
        return batch

    def _export(self, batch: list[LazyTrace]) -> float:
        """Returns how long to wait before the next batch: 0 unless this one failed."""
        exported, wait = 0, 0.0
        for traces in self._split_after_partials(batch):
            rejected = self._rejected_spans
            try:
                for delivery in self.destination.deliveries(traces):
                    self._send(delivery)
                    exported += delivery.traces
                if self._rejected_spans == rejected:
                    self._delivered.remember(traces[-1])
            except ExportError as error:
                wait = self._note_failure(error)
            except Exception as error:
                wait = self._note_failure(ExportError(describe(error)))
        self._settle(batch, exported)
        return wait

    def _split_after_partials(self, batch: list[LazyTrace]) -> Iterator[list[Trace]]:
        """A partial trace's fate decides what is sent of the traces after it."""
        traces: list[Trace] = []
        for lazy in batch:
            try:
                traces.append(self._delivered.news_in(lazy.trace()))
            except Exception as error:
                self._log.problem(f"a trace could not be built ({describe(error)})")
            if traces and (is_partial(traces[-1]) or lazy is batch[-1]):
                yield traces
                traces = []

    def _send(self, delivery: Delivery) -> None:
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while True:
            try:
                rejected = delivery.send()
                break
            except ExportError as error:
                if not error.retry or self._closing or time.monotonic() + error.wait > deadline:
                    raise
                wait = self._note_failure(error)
            self._write_log()
            self._back_off(wait)
            self._retries += 1
        self._backoff = 0.0
        self._log.success()
        if rejected:
            self._rejected_spans += rejected
            self._log.problem(f"the collector has rejected {self._rejected_spans} spans")
        self._thread.wait(delivery.rest)

    def _note_failure(self, error: ExportError) -> float:
        self._log.failure(str(error))
        self._backoff = min(self._backoff * 2 or FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        return min(error.wait, GIVE_UP_SECONDS) + self._backoff * self._random.uniform(0.5, 1.0)

    def _settle(self, batch: list[LazyTrace], exported: int) -> None:
        spans = sum(lazy.spans for lazy in batch)
        with self._lock:
            self._held_spans -= spans
            self._exported += exported
            self.settled += len(batch)

    def _back_off(self, seconds: float) -> None:
        self._thread.wait(seconds, until=lambda: self._closing)
