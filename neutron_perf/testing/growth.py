"""Limits on how an operation's cost grows with the size of what it works on."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

from neutron_perf.basics.words import three_digits
from neutron_perf.compare.fingerprints import changes
from neutron_perf.testing.budgets import checked_limits
from neutron_perf.testing.failure import failure, listing, worst_first
from neutron_perf.testing.measurement import CannotCount, Measurement
from neutron_perf.testing.measuring import measure

Built = TypeVar("Built")


def assert_growth(
    build: Callable[[int], Built],
    operation: Callable[[Built], object],
    *,
    sizes: Sequence[int] = (2, 4, 8),
    statements: float | None = 0,
    rows: float | None = 0,
    objects: float | None = 0,
    examined: float | None = None,
    ovsdb_commands: float | None = None,
    idl_rows: float | None = None,
) -> dict[int, Measurement]:
    """Raise AssertionError if `operation(build(n))` costs more per item than the limits.

    0 requires a constant count, and None leaves it unchecked. The smallest size runs once more
    beforehand, to warm caches. Returns the measurements by size.
    """
    __tracebackhide__ = True
    limits = checked_limits(statements, rows, objects, examined, ovsdb_commands, idl_rows)
    measured = measure_sizes(build, operation, sizes)
    judge_growth(measured, limits)
    return measured


def measure_sizes(
    build: Callable[[int], Built], operation: Callable[[Built], object], sizes: Sequence[int]
) -> dict[int, Measurement]:
    rising = sorted(set(sizes))
    if len(rising) < 2 or rising[0] < 0:
        raise ValueError(f"sizes needs two or more different numbers from 0 up, not {sizes!r}")
    operation(build(rising[0]))
    measured = {}
    for size in rising:
        built = build(size)
        with measure(f"size {size}") as measured[size]:
            operation(built)
    return measured


def judge_growth(measured: dict[int, Measurement], limits: dict[str, float]) -> None:
    __tracebackhide__ = True
    if not any(any(measurement.counts) for measurement in measured.values()):
        raise CannotCount("The operation ran no statement at any size, so it shows no growth.")
    # The largest step shows a fault most clearly.
    for small, large in reversed(list(pairwise(measured))):
        if error := _verdict(measured, small, large, limits):
            raise error


def _verdict(
    measured: dict[int, Measurement], small: int, large: int, limits: dict[str, float]
) -> AssertionError | None:
    verdict, over = [], []
    for name, limit in limits.items():
        counts = {size: getattr(measurement, name) for size, measurement in measured.items()}
        per_item = (counts[large] - counts[small]) / (large - small)
        if per_item > limit:
            allowed = f"the limit is {limit:g}" if limit else "should be constant"
            series = ", ".join(f"{count:,} at N = {size:,}" for size, count in counts.items())
            noun = measured[large].noun(name)
            verdict.append(
                f"{noun[0].upper()}{noun[1:]} grow by {three_digits(per_item)} per item, "
                f"and {allowed}: {series}."
            )
            over.append(name)
    if not over:
        return None
    found = changes(measured[small].uses, measured[large].uses, examined="examined" in limits)
    grown = listing(worst_first(found, over))
    return failure([*verdict, f"From N = {small:,} to {large:,}:"], grown, measured[large])
