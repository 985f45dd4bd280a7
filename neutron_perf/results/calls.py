"""Statistics of a run's calls, and the verdict of its SLA."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median, median_low
from typing import Final, NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.results.model import ALL_COUNTS, COUNTS, Result, Sample

# Measured like the API calls, though neither is one.
UNTIL_ACTIVE: Final = "boot until ACTIVE"
ITERATION: Final = "whole iteration"


def operation(workload: str, call: str) -> str:
    """A sample's operation. The same call costs more or less in another workload."""
    return f"{workload}: {call}"


def parts(operation: str) -> tuple[str, str]:
    """The workload and the call."""
    workload, _, call = operation.partition(": ")
    return workload, call


class Times(NamedTuple):
    """In seconds. Percentiles are by nearest rank."""

    mean: float
    median: float
    p95: float
    p99: float
    minimum: float
    maximum: float


class Split(NamedTuple):
    """A traced call's time, as medians in seconds."""

    queued: float  # what the client waited beyond the server's own time
    server: float


@dataclass(frozen=True, slots=True)
class CallStatistics:
    """One operation at one size and concurrency, over all reruns."""

    operation: str
    size: int
    concurrency: int
    calls: int
    failures: int
    times: Times | None  # of the calls that succeeded
    split: Split | None
    cpu_seconds: float | None
    counts: dict[str, int]  # medians of those COUNTS that the server gave


class Breach(NamedTuple):
    workload: str
    concurrency: int
    limit: str  # the field of the Sla
    measured: float


def typical(repeats: Sequence[Sample], metric: str) -> float | None:
    """The median. That of a count is one that was measured."""
    values: list[float] = [v for sample in repeats if (v := getattr(sample, metric)) is not None]
    if not values:
        return None
    return median_low(values) if metric in ALL_COUNTS else median(values)


def points(by_size: dict[int, list[Sample]], metric: str) -> list[tuple[int, float]]:
    values = ((size, typical(repeats, metric)) for size, repeats in by_size.items())
    return [(size, value) for size, value in values if value is not None]


def times_of(samples: Iterable[Sample]) -> Times:
    times = sorted(sample.seconds for sample in samples)
    p95, p99 = (times[math.ceil(per_cent * len(times) / 100) - 1] for per_cent in (95, 99))
    return Times(fmean(times), median(times), p95, p99, times[0], times[-1])


def split_of(samples: Iterable[Sample]) -> Split | None:
    pairs = [
        (max(sample.seconds - sample.server_seconds, 0), sample.server_seconds)
        for sample in samples
        if sample.server_seconds is not None
    ]
    return Split(*map(median, zip(*pairs, strict=True))) if pairs else None


def call_statistics(samples: Iterable[Sample]) -> list[CallStatistics]:
    """In the order in which each was first measured."""
    groups = group_by(samples, lambda sample: (sample.operation, sample.size, sample.concurrency))
    return [_statistics(*key, group) for key, group in groups.items()]


def _statistics(
    operation: str, size: int, concurrency: int, samples: Sequence[Sample]
) -> CallStatistics:
    good = [sample for sample in samples if sample.outcome == "ok"]
    return CallStatistics(
        operation,
        size,
        concurrency,
        calls=len(samples),
        failures=len(samples) - len(good),
        times=times_of(good) if good else None,
        split=split_of(good),
        cpu_seconds=typical(good, "cpu_seconds"),
        counts={count: int(n) for count in COUNTS if (n := typical(good, count)) is not None},
    )


def iterations(result: Result) -> dict[tuple[str, int], list[Sample]]:
    """By workload and concurrency."""
    whole = (sample for sample in result.samples if parts(sample.operation)[1] == ITERATION)
    return group_by(whole, lambda sample: (parts(sample.operation)[0], sample.concurrency))


def throughput(result: Result) -> dict[tuple[str, int], float]:
    """Successful iterations a second, over the rounds that ran to their end."""
    rates = {}
    for key, samples in iterations(result).items():
        rounds = {r.rerun: r.seconds for r in result.rounds if (r.workload, r.concurrency) == key}
        if seconds := sum(rounds.values()):
            rates[key] = sum(s.outcome == "ok" and s.rerun in rounds for s in samples) / seconds
    return rates


def breaches(result: Result) -> Iterator[Breach]:
    """Each workload must meet the SLA at each concurrency, over all its reruns."""
    if (sla := result.sla) is None:
        return
    for (workload, concurrency), samples in iterations(result).items():
        slowest = max(sample.seconds for sample in samples)
        if sla.seconds is not None and slowest > sla.seconds:
            yield Breach(workload, concurrency, "seconds", slowest)
        failed = 100 * sum(sample.outcome != "ok" for sample in samples) / len(samples)
        if failed > sla.failures_per_cent:
            yield Breach(workload, concurrency, "failures_per_cent", failed)
