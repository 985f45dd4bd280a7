"""Takes finished traces from requests and hands them to every destination."""

import os
import time
from collections.abc import Callable, Iterable

from neutron_perf.export.base import Destination
from neutron_perf.export.destination_queue import Counters, Job, Lane
from neutron_perf.export.settings import ExportSettings
from neutron_perf.traces.model import Trace

# Every trace takes the memory of a few spans, however few it has.
MIN_SPANS = 4
POLL_SECONDS = 0.01


class Pipeline:
    """Each destination has its own thread and an equal share of queue_spans."""

    def __init__(self, destinations: Iterable[Destination], settings: ExportSettings) -> None:
        self._destinations = list(destinations)
        self._share = settings.queue_spans // max(len(self._destinations), 1)
        self._delay = settings.delay
        self._lanes_by_pid: dict[int, list[Lane]] = {}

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
        job = Job(build, max(span_count, MIN_SPANS))
        for lane in self._lanes():
            if signed or not lane.destination.signed_only:
                lane.offer(job, may_wait)

    def flush(self, timeout: float) -> bool:
        """Waits until every trace submitted so far is exported or dropped."""
        deadline = time.monotonic() + timeout
        goals = [(lane, lane.hurry()) for lane in self._lanes()]
        while (busy := any(lane.settled < goal for lane, goal in goals)) and (
            time.monotonic() < deadline
        ):
            time.sleep(POLL_SECONDS)  # unlike a real lock, this lets green threads run
        for lane, _ in goals:
            lane.write_log()
        return not busy

    def close(self, timeout: float) -> bool:
        """Flushes without retrying, and ends the threads. Later traces are dropped."""
        for lane in self._lanes():
            lane.close()
        flushed = self.flush(timeout)
        for lane in self._lanes():
            lane.write_last_log()
        return flushed

    def counters(self) -> dict[str, Counters]:
        return {lane.destination.name: lane.counters() for lane in self._lanes()}

    def _lanes(self) -> list[Lane]:
        # By process id, since uWSGI forks without running Python's fork hooks.
        pid = os.getpid()
        lanes = self._lanes_by_pid.get(pid)
        if lanes is None:
            fresh = [
                Lane(destination, self._share, self._delay) for destination in self._destinations
            ]
            lanes = self._lanes_by_pid.setdefault(pid, fresh)
            self._lanes_by_pid = {pid: lanes}
        return lanes
