"""A sample's figures from spans. What a probe missed is None, so that nobody takes it for 0."""

from collections.abc import Sequence
from typing import Any

from neutron_perf.results.model import ALL_COUNTS, COUNTS
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span, Trace
from neutron_perf.traces.own_cpu import own_cpu


def unknown_figures(spans: Sequence[Span], carriers: Sequence[str]) -> frozenset[str]:
    """By their names in a Sample. Without one of the `carriers`, some work has no span at all."""
    trace = Trace("", list(spans))
    if trace.probes_off.intersection(carriers):
        return frozenset({*ALL_COUNTS, "cpu_seconds"})
    return frozenset("cpu_seconds" if name == "cpu_us" else name for name in trace.unknown_counts)


def cpu_by_code(spans: Sequence[Span]) -> dict[str, int] | None:
    """None if a probe was off: its functions' time would pass for their callers'."""
    if any(tag.PROBES_OFF in span.tags or span.tags.get(tag.PARTIAL) for span in spans):
        return None
    return own_cpu(spans) or None


def figures_of(trace: Trace) -> dict[str, Any]:
    """Totals over every thread and process."""
    costs, unknown = trace.costs, unknown_figures(trace.spans, ("threads", "rpc"))
    figures = {count: getattr(costs, count) for count in COUNTS}
    figures |= {"examined": trace.examined, "cpu_seconds": costs.cpu_us / 1e6}
    figures |= trace.ovsdb_counts
    return {name: None if name in unknown else value for name, value in figures.items()}
