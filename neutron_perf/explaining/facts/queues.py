"""Finds the work that kept the workers busy while a request waited in their queue."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable
from operator import attrgetter
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.blame import code_of
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.explaining.requests import Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

LEAST_SHARE = 0.1  # of the wait
# A flood has more calls in each wait than are worth adding up. The latest speak for the rest.
MOST_CALLS = 500


class Call(NamedTuple):
    queue: Hashable
    operation: str
    trace_id: str
    span_id: str
    start_us: int
    end_us: int
    place: Frame  # of its handler


class Blocker(NamedTuple):
    """The operation that ran for longest during a wait."""

    operation: str
    calls: int
    time_us: int  # within the wait, over all its threads
    longest: Call | None  # if the operation left a trace


def call_of(request: Request) -> Call:
    root = request.root
    ids = request.operation, request.trace_id, root.span_id
    return Call(_queue_of(root), *ids, root.start_us, root.end_us, _handler(request))


class Queues:
    def __init__(self, calls: Iterable[Call]) -> None:
        self._calls = group_by(sorted(calls, key=attrgetter("start_us")), attrgetter("queue"))

    def blocker_of(self, victim: Request) -> Blocker | None:
        """The server's word comes first, since it also saw the calls that left no trace."""
        root = victim.root
        calls = self._calls.get(_queue_of(root), [])
        last = bisect_right(calls, root.start_us, key=attrgetter("start_us"))
        since_us = root.start_us - victim.queue_us
        overlaps = {
            call: min(call.end_us, root.start_us) - max(call.start_us, since_us)
            for call in calls[max(last - MOST_CALLS, 0) : last]
            if call.end_us > since_us and call.span_id != root.span_id
        }
        if operation := root.text(tag.QUEUE_HOLDER):
            count, time_us = root.count(tag.QUEUE_HOLDER_CALLS), root.count(tag.QUEUE_HOLDER_US)
        else:
            times: Counter[str] = Counter()
            for call, overlap_us in overlaps.items():
                times[call.operation] += overlap_us
            [(operation, time_us)] = times.most_common(1) or [("", 0)]
            count = sum(call.operation == operation for call in overlaps)
        if time_us < LEAST_SHARE * victim.queue_us:
            return None
        its = (call for call in overlaps if call.operation == operation)
        return Blocker(operation, count, time_us, max(its, key=overlaps.__getitem__, default=None))


def _queue_of(root: Span) -> Hashable:
    """A host's API workers share one socket. Messages and events wait within one process."""
    process = root.process
    pid = None if root.layer == Layer.API else process.tags.get(tag.PID)
    return root.layer, process.service, process.tags.get(tag.HOST), pid


def _handler(request: Request) -> Frame:
    """An API request has no function of its own, so its longest plugin call stands for it."""
    plugins = (span for span in request.spans if span.layer == Layer.PLUGIN)
    longest = max(plugins, key=attrgetter("duration_us"), default=request.root)
    return code_of(request.root) or code_of(longest) or NOWHERE
