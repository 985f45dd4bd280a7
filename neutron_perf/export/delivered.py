"""Spares a destination the spans that it already took from an unfinished request."""

from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace

MAX_SPANS = 50_000


def is_partial(trace: Trace) -> bool:
    return bool(trace.spans) and tag.PARTIAL in trace.spans[0].tags


class Delivered:
    """A request's last export holds all its spans, in case an earlier one was refused."""

    def __init__(self) -> None:
        # The ids of the finished spans, by the id of the request's first span.
        self._span_ids: dict[str, set[str]] = {}

    def remember(self, trace: Trace) -> None:
        if is_partial(trace):
            finished = (span.span_id for span in trace.spans if tag.PARTIAL not in span.tags)
            self._span_ids.setdefault(trace.spans[0].span_id, set()).update(finished)
            while sum(len(ids) + 1 for ids in self._span_ids.values()) > MAX_SPANS:
                del self._span_ids[next(iter(self._span_ids))]

    def news_in(self, trace: Trace) -> Trace:
        if not self._span_ids:
            return trace
        known: set[str] = set()
        for span in trace.spans:
            if span.span_id in self._span_ids:
                known |= self._span_ids[span.span_id]
                if tag.PARTIAL not in span.tags:
                    del self._span_ids[span.span_id]
        return Trace(trace.trace_id, [span for span in trace.spans if span.span_id not in known])
