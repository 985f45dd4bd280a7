"""A request that the study has measured. Its trace arrives later, so its samples are made last."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from neutron_perf.compare.known import figures_of
from neutron_perf.results.model import Outcome, Sample
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span, Trace
from neutron_perf.workloads.driver.trace_store import TraceStore
from neutron_perf.workloads.trunk import BIND_HANDLER


@dataclass(slots=True)
class MeasuredRequest:
    """A request and, once that has settled, what it set off in the agent and the RPC server."""

    request: Sample
    whole: str = ""  # the operation that is the request and all that followed
    binding: str = ""  # the operation that is its binding call
    outcome: Outcome = "ok"
    waited: float = 0  # seconds from the request until the client saw the end

    def samples(self, store: TraceStore) -> list[Sample]:
        request = store.describe(self.request)
        samples = [request]
        if not self.whole:
            return samples
        spans = store.outline(self.request.trace_id or "").spans
        handlers = [span for span in spans if span.name == BIND_HANDLER]
        if self.binding and handlers and not any(span.tags.get(tag.PARTIAL) for span in handlers):
            seconds = sum(span.duration_us for span in handlers) / 1e6
            samples.append(_sample_of_spans(handlers, request, self.binding, seconds, BIND_HANDLER))
        # The client learns of the end late. A trace that reaches the agent knows better.
        seconds = self.waited
        if self.outcome == "ok" and len(spans) > 1:
            seconds = (max(s.end_us for s in spans) - min(s.start_us for s in spans)) / 1e6
        whole = _sample_of_spans(spans, request, self.whole, seconds, "")
        return [*samples, dataclasses.replace(whole, outcome=self.outcome)]


def _sample_of_spans(
    spans: Sequence[Span], cause: Sample, operation: str, seconds: float, name: str
) -> Sample:
    figures: dict[str, Any] = {}
    if spans:
        figures = figures_of(Trace("", list(spans)))
        figures["gc_seconds"] = sum(span.count(tag.GC_US) for span in spans) / 1e6
    return Sample(
        operation=operation,
        size=cause.size,
        seconds=round(seconds, 6),
        request=name,
        memory_mb=cause.memory_mb,
        trace_id=cause.trace_id,
        **figures,
    )
