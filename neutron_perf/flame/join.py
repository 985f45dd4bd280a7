"""Gives each request the samples of its own threads, while it ran."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.flame.samples import Profile, Timeline, heading
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace
from neutron_perf.traces.selection import has_id
from neutron_perf.traces.tags import Layer

EVENTLET = (
    "under eventlet, requests share one thread and py-spy cannot tell them apart; "
    "record without --traces while only the request of interest runs"
)


class _Stint(NamedTuple):
    """The time that one thread spent on one request."""

    start_us: int
    end_us: int  # if unfinished, when it was last known to be running
    operation: str
    thread: tuple[int, int]  # pid and thread id
    unfinished: bool
    green: bool
    is_of_request: bool


def join(
    timeline: Timeline,
    traces: Iterable[Trace],
    warn: Callable[[str], None],
    *,
    request: str | None = None,
    operation: str | None = None,
) -> Profile:
    """Time by operation and stack. `request` is a trace id or a request id."""
    stints = [stint for trace in traces for stint in _stints(trace, request)]
    stints.sort(key=lambda stint: stint.start_us)
    starts = defaultdict(list)
    for stint in stints:
        starts[stint.thread].append(stint.start_us)

    profile = Profile(timeline.rate)
    counted_until: dict[tuple[int, int], int] = defaultdict(int)  # A stint may lie inside another.
    unfinished = 0
    for stint in _chosen(stints, request, operation, warn):
        slices = timeline.threads.get(stint.thread)
        if not slices:
            continue
        end_us = stint.end_us
        if stint.unfinished:  # It goes on, unless its thread has since begun other work.
            later = starts[stint.thread]
            index = bisect_left(later, end_us + 1)
            end_us = later[index] if index < len(later) else slices[-1].end_us
        # A stack first seen before the span began is of the thread's earlier work.
        first = bisect_left(slices, (max(stint.start_us, counted_until[stint.thread]),))
        own = slices[first : bisect_left(slices, (end_us,))]
        for start, end, stack in own:
            profile.time_us[(heading(stint.operation), *stack)] += min(end, end_us) - start
        counted_until[stint.thread] = max(counted_until[stint.thread], end_us)
        unfinished += bool(own and stint.unfinished)

    if not profile.time_us:
        raise UserError(
            "no sample falls in those requests: they were too short, or ran in another process "
            "or outside the recording"
        )
    if unfinished:
        warn(f"unfinished requests: {unfinished:,}; each is drawn as far as it was recorded")
    if timeline.clock_error_us > 10**6 / timeline.rate:
        warn(f"samples may be placed up to {timeline.clock_error_us // 1000} ms early")
    return profile


def _chosen(
    stints: list[_Stint], request: str | None, operation: str | None, warn: Callable[[str], None]
) -> list[_Stint]:
    of_request = [stint for stint in stints if stint.is_of_request]
    if not of_request:
        raise UserError(f"the traces hold no request {request or 'at all'}")
    chosen = [stint for stint in of_request if operation in (None, stint.operation)]
    if not chosen:
        known = ", ".join(sorted({repr(stint.operation) for stint in of_request})[:20])
        raise UserError(f"the traces hold no operation {operation!r}, only {known}")
    native = [stint for stint in chosen if not stint.green]
    if not native:
        raise UserError(EVENTLET)
    if green := len(chosen) - len(native):
        warn(f"{green:,} spans are left out: {EVENTLET}")
    return native


def _stints(trace: Trace, request: str | None) -> Iterator[_Stint]:
    """A helper thread has its operation from the request that started it."""
    is_of_request = request is None or has_id(trace, request.strip())
    spans = {span.span_id: span for span in trace.spans}
    for span in trace.spans:
        if span.tags.get(tag.ENTRY):
            owner, seen = span, set()
            while owner.layer == Layer.THREAD or not owner.tags.get(tag.ENTRY):
                seen.add(owner.span_id)
                parent = spans.get(owner.parent_id or "")
                if parent is None or parent.span_id in seen:
                    break
                owner = parent
            pid = span.process.tags.get(tag.PID)
            yield _Stint(
                span.start_us,
                span.end_us,
                owner.name,
                thread=(pid if isinstance(pid, int) else 0, span.count(tag.THREAD_ID)),
                unfinished=bool(span.tags.get(tag.PARTIAL)),
                green=span.process.tags.get(tag.CONCURRENCY) == "eventlet",
                is_of_request=is_of_request,
            )
