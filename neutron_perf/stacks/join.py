"""Gives each request the samples of its own threads, while it ran."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from neutron_perf.model import tags as tag
from neutron_perf.model.errors import UserError
from neutron_perf.model.samples import Profile, Timeline, heading
from neutron_perf.model.tags import Layer
from neutron_perf.model.trace import Span, Trace

EVENTLET = (
    "under eventlet, requests share one thread and py-spy cannot tell them apart; "
    "record without --traces while only the request of interest runs"
)


def join(
    timeline: Timeline,
    traces: Iterable[Trace],
    warn: Callable[[str], None],
    *,
    request: str | None = None,
    operation: str | None = None,
) -> Profile:
    """Time by operation and stack. `request` is a trace id or a request id."""
    entries = [e for trace in traces if _is_of(trace, request) for e in _entries(trace)]
    if not entries:
        raise UserError(f"the traces hold no request {request or 'at all'}")
    chosen = [(span, name) for span, name in entries if operation in (None, name)]
    if not chosen:
        known = ", ".join(sorted({repr(name) for _, name in entries})[:20])
        raise UserError(f"the traces hold no operation {operation!r}, only {known}")

    threads = defaultdict(list)
    for span, name in chosen:
        if span.process.tags.get(tag.CONCURRENCY) != "eventlet":
            threads[span.process.tags.get(tag.PID), span.count(tag.THREAD_ID)].append((span, name))
    if not threads:
        raise UserError(EVENTLET)
    if green := len(chosen) - sum(map(len, threads.values())):
        warn(f"{green:,} spans are left out: {EVENTLET}")

    profile = Profile(timeline.rate)
    for thread, slices in timeline.threads.items():
        counted_until = 0  # An entry may lie inside another.
        for span, name in sorted(threads.get(thread, ()), key=lambda entry: entry[0].start_us):
            # A stack first seen before the span began is of the thread's earlier work.
            first = bisect_left(slices, (max(span.start_us, counted_until),))
            for start, end, stack in slices[first : bisect_left(slices, (span.end_us,))]:
                profile.time_us[(heading(name), *stack)] += min(end, span.end_us) - start
            counted_until = max(counted_until, span.end_us)
    if not profile.time_us:
        raise UserError(
            "no sample falls in those requests: they were too short, or ran in another process "
            "or outside the recording"
        )
    if timeline.clock_error_us > 10**6 / timeline.rate:
        warn(f"samples may be placed up to {timeline.clock_error_us // 1000} ms early")
    return profile


def _is_of(trace: Trace, request: str | None) -> bool:
    if request is None:
        return True
    wanted = request.strip().lower()
    return trace.trace_id == wanted.replace("-", "") or any(
        wanted in (span.tags.get(tag.REQUEST_ID), span.tags.get(tag.GLOBAL_REQUEST_ID))
        for span in trace.spans
    )


def _entries(trace: Trace) -> Iterator[tuple[Span, str]]:
    """Each thread's first span and its operation, which a helper thread has from its starter."""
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
            yield span, owner.name
