"""Draws the trunk study's conclusions from its samples: totals, growth and advice."""

import dataclasses
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from neutron_perf.results.calls import points
from neutron_perf.results.fitting import fit_curves, summed
from neutron_perf.results.model import ALL_COUNTS, METRICS, Advice, Curve, Result, Sample
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace
from neutron_perf.workloads import trunk as op

# A batch should leave the handler this much of the timeout, for a busier or slower server.
HEADROOM = 0.5
# Up to this many steps, each gets its total.
FEW_STEPS = 8


def conclude(measured: Result, traces: Iterable[Trace] = ()) -> Result:
    samples = list(measured.samples)
    result = dataclasses.replace(measured, samples=samples, curves=fit_curves(samples))
    by_operation = measured.by_operation()
    for total, step in op.TOTALS.items():
        if step not in by_operation:
            continue
        # Repeats take a subport off again, so only each size's first sample is on the way to N.
        steps = [repeats[0] for repeats in by_operation[step].values()]
        end = 1 + max(i for i, sample in enumerate(result.samples) if sample.operation == step)
        result.samples[end:end] = _running_totals(total, steps, measured.chosen_sizes)
        result.curves += [
            Curve(total, c.metric, summed(c.fit, steps[0].size, exact=c.metric in ALL_COUNTS))
            for c in result.curves
            if c.operation == step
        ]
    timeout = _rpc_timeout(traces) or result.settings.rpc_timeout_s
    result.advice = advise(result, timeout) if timeout else None
    return result


def advise(result: Result, timeout: float) -> Advice | None:
    """The largest trunk, and a batch size, that one binding call handles within the timeout."""
    by_operation = result.by_operation()
    batch = result.parameters.get("batch")
    fit = result.fit(op.BOOT_BIND, "seconds")
    if op.BOOT_BIND in by_operation:
        times = points(by_operation[op.BOOT_BIND], "seconds")
    elif op.BATCH_BIND in by_operation and isinstance(batch, int):
        times = [(batch, median(s for _, s in points(by_operation[op.BATCH_BIND], "seconds")))]
    else:
        return None

    size, seconds = times[-1]
    if not seconds:
        return None
    if seconds >= timeout:
        largest = _crossing(times, timeout)
    elif fit and fit.shape in ("linear", "quadratic"):
        largest = max(size, fit.size_at(timeout) or 0)
    else:
        largest = size * timeout / seconds
    return Advice(
        rpc_timeout_s=timeout,
        seconds_per_subport=round(seconds / size, 6),
        largest_trunk=int(largest),
        batch=2 ** (max(int(largest * HEADROOM), 1).bit_length() - 1),
        measured_up_to=size,
    )


def _running_totals(operation: str, steps: Sequence[Sample], sizes: Sequence[int]) -> list[Sample]:
    totals = []
    for count, step in enumerate(steps, 1):
        if step.size in sizes or count == len(steps) or len(steps) <= FEW_STEPS:
            figures: dict[str, Any] = {}
            for metric in (*METRICS, "gc_seconds"):
                values = [getattr(sample, metric) for sample in steps[:count]]
                figures[metric] = None if None in values else round(sum(values), 6)
            totals.append(
                Sample(operation=operation, size=step.size, memory_mb=step.memory_mb, **figures)
            )
    return totals


def _rpc_timeout(traces: Iterable[Trace]) -> float | None:
    """What the agent really allowed. The least, because it doubles that after each timeout."""
    timeouts = (
        span.tags.get(tag.RPC_TIMEOUT_S)
        for trace in traces
        for span in trace.spans
        if span.name == op.BIND_HANDLER
    )
    return min((float(value) for value in timeouts if value), default=None)


def _crossing(times: Sequence[tuple[int, float]], limit: float) -> float:
    """Interpolates between the measured sizes on either side of the limit."""
    small, low = 0, 0.0
    for large, high in times:
        if high >= limit:
            return small + (large - small) * (limit - low) / (high - low)
        small, low = large, high
    return small
