"""One destination's bounded queue, and the thread that empties it."""

import contextlib
import random
import time
from _queue import Empty, SimpleQueue  # eventlet leaves these alone
from collections.abc import Callable, Iterator
from typing import NamedTuple

from neutron_perf.export import drop_log, native
from neutron_perf.export.base import Delivery, Destination, ExportError, describe
from neutron_perf.export.delivered import Delivered, is_partial
from neutron_perf.traces.model import Trace

BATCH_SPANS = 1000
# Even a trace that is awaited lets its request answer first.
LINGER_SECONDS = 0.1
FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 8.0
GIVE_UP_SECONDS = 300.0


class Counters(NamedTuple):
    """One destination's totals in this process. The first three count traces."""

    exported: int
    dropped: int
    queued: int
    retries: int
    rejected_spans: int


class Job:
    """A trace that is built once, by the first lane to need it."""

    __slots__ = ("_build", "_lock", "_trace", "spans")

    def __init__(self, build: Callable[[], Trace], spans: int) -> None:
        self.spans = spans
        self._build: Callable[[], Trace] | None = build
        self._trace: Trace | None = None
        self._lock = native.lock()

    def trace(self) -> Trace:
        with self._lock:
            build, self._build = self._build, None
            if build:
                self._trace = build()
        if self._trace is None:
            raise ExportError("a trace could not be built")
        return self._trace


class Lane:
    def __init__(self, destination: Destination, max_spans: int, delay: float) -> None:
        self.destination = destination
        self.accepted = 0
        self.settled = 0
        self._max_spans = max_spans
        self._batch_spans = min(BATCH_SPANS, max_spans // 4)
        self._delay = delay
        self._held_spans = self._awaited = 0
        self._exported = self._refused = self._retries = self._rejected_spans = 0
        self._backoff = 0.0
        self._started = self._closing = False
        self._lock = native.lock()
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._alarm: SimpleQueue[None] = SimpleQueue()
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._log = drop_log.DropLog(destination.name)
        self._delivered = Delivered()
        self._random = random.Random()

    def offer(self, job: Job, may_wait: bool) -> None:
        with self._lock:
            full = self._held_spans and self._held_spans + job.spans > self._max_spans
            if full or self._closing or not self._start():
                self._refused += 1
                if full:
                    self._log.overflow()
            else:
                self._held_spans += job.spans
                self.accepted += 1
                self._jobs.put(job)
                if not may_wait or self._held_spans >= self._batch_spans:
                    self.hurry()
        self.write_log()

    def hurry(self) -> int:
        """Ends the wait of the traces accepted so far, and returns their number."""
        with self._lock:
            self._awaited = self.accepted
            if self._nudges.empty():
                self._nudges.put(None)
            return self._awaited

    def close(self) -> None:
        """What is queued gets one more attempt, with no back-off."""
        with self._lock:
            self._closing = True
            self._jobs.put(None)
        self._alarm.put(None)
        self.hurry()

    def counters(self) -> Counters:
        with self._lock:
            dropped = self._refused + self.settled - self._exported
            queued = self.accepted - self.settled
            return Counters(self._exported, dropped, queued, self._retries, self._rejected_spans)

    def write_log(self) -> None:
        # Otherwise the next request that ends a trace writes the line.
        if native.may_log():
            self._log.write(self._refused + self.settled - self._exported)

    def write_last_log(self) -> None:
        counters = self.counters()
        if counters.queued:
            self._log.failure("stopped before the queue was empty")
        self._log.write(counters.dropped + counters.queued, last=True)

    def _start(self) -> bool:
        if not self._started:
            try:
                native.start_thread(self._work)
                self._started = True
            except RuntimeError:
                self._log.failure("no thread could be started")
        return self._started

    def _work(self) -> None:
        self.destination.disconnect()
        while not (self._closing and self._jobs.empty()):
            wait = self._export(self._next_batch())
            self.write_log()
            if wait and self._closing:
                while not self._jobs.empty():
                    self._settle(self._next_batch(), exported=0)
            # Meanwhile the queue fills and refuses traces, which costs no encoding.
            self._back_off(wait)
        self.destination.disconnect()

    def _next_batch(self) -> list[Job]:
        batch: list[Job] = []
        spans = 0
        with contextlib.suppress(Empty):
            idle = self._jobs.empty()
            job = self._jobs.get(timeout=drop_log.INTERVAL_SECONDS)
            if idle and self._held_spans < self._batch_spans:
                self._back_off(LINGER_SECONDS)
            if job:
                self._wait_for_company()
            while job:
                batch.append(job)
                spans += job.spans
                job = self._jobs.get_nowait() if spans < BATCH_SPANS else None
        return batch

    def _wait_for_company(self) -> None:
        deadline = time.monotonic() + self._delay
        with contextlib.suppress(Empty):
            while self.settled >= self._awaited:
                self._nudges.get(timeout=max(deadline - time.monotonic(), 0))

    def _export(self, batch: list[Job]) -> float:
        """Returns how long to wait before the next batch: 0 unless this one failed."""
        exported, wait = 0, 0.0
        for traces in self._runs(batch):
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

    def _runs(self, batch: list[Job]) -> Iterator[list[Trace]]:
        """A run ends with a partial trace, whose fate decides what is sent of the next."""
        run: list[Trace] = []
        for job in batch:
            try:
                run.append(self._delivered.news_in(job.trace()))
            except Exception as error:
                self._log.problem(f"a trace could not be built ({describe(error)})")
            if run and (is_partial(run[-1]) or job is batch[-1]):
                yield run
                run = []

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
            self.write_log()
            self._back_off(wait)
            self._retries += 1
        self._backoff = 0.0
        self._log.success()
        if rejected:
            self._rejected_spans += rejected
            self._log.problem(f"the collector has rejected {self._rejected_spans} spans")
        if delivery.rest:
            time.sleep(delivery.rest)

    def _note_failure(self, error: ExportError) -> float:
        self._log.failure(str(error))
        self._backoff = min(self._backoff * 2 or FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        return min(error.wait, GIVE_UP_SECONDS) + self._backoff * self._random.uniform(0.5, 1.0)

    def _settle(self, batch: list[Job], exported: int) -> None:
        spans = sum(job.spans for job in batch)
        with self._lock:
            self._held_spans -= spans
            self._exported += exported
            self.settled += len(batch)

    def _back_off(self, seconds: float) -> None:
        if seconds and not self._closing:
            with contextlib.suppress(Empty):
                self._alarm.get(timeout=seconds)
