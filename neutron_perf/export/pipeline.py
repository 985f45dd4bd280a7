"""Takes finished traces from requests and hands them to every destination."""

from collections.abc import Callable, Sequence

from neutron_perf.export.base import Destination, ExportSettings
from neutron_perf.export.destination_queue import DestinationQueue, LazyTrace, Totals
from neutron_perf.runtime import threads
from neutron_perf.traces.model import Trace

# Every trace takes the memory of a few spans, however few it has.
MIN_SPANS = 4


class Pipeline:
    """One process's. Each destination has its own thread and an equal share of queue_spans."""

    def __init__(self, destinations: Sequence[Destination], settings: ExportSettings) -> None:
        self._queues = [
            DestinationQueue(destination, settings.queue_spans // len(destinations), settings.delay)
            for destination in destinations
        ]

    def submit(
        self,
        build: Callable[[], Trace],
        span_count: int,
        signed: bool = False,
        may_wait: bool = False,
    ) -> None:
        """Queues a trace, or drops it. `build` runs at most once, on an export thread.

        One that `may_wait` is held for a while, to leave in a batch with others.
        """
        trace = LazyTrace(build, max(span_count, MIN_SPANS))
        for queue in self._queues:
            if signed or not queue.destination.signed_only:
                queue.offer(trace, may_wait)

    def flush(self, timeout: float) -> bool:
        """Waits until every trace submitted so far is exported or dropped."""
        goals = [(queue, queue.hurry()) for queue in self._queues]
        return threads.poll(timeout, lambda: all(queue.settled >= goal for queue, goal in goals))

    def close(self, timeout: float) -> bool:
        """Flushes without retrying, and ends the threads. Later traces are dropped."""
        for queue in self._queues:
            queue.close()
        flushed = self.flush(timeout)
        for queue in self._queues:
            queue.write_last_log()
        return flushed

    def totals(self) -> dict[str, Totals]:
        return {queue.destination.name: queue.totals() for queue in self._queues}
