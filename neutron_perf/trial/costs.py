"""Compares what each operation cost on the two sides: first the counts, then the CPU time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.compare import fingerprints
from neutron_perf.compare.noise import slack_of
from neutron_perf.results.fitting import critical_t
from neutron_perf.traces import tags as tag
from neutron_perf.trial.recorded import Step

# One of each, in statements. These settle only a request whose counts moved both ways.
WORK = {
    "statements": 1,
    "messages": 1,
    "ovsdb_commands": 0.5,
    "rows": 0.05,
    "objects": 0.05,
    "idl_rows": 0.002,
}
EXAMINED_WORK = {tag.ROWS_EXAMINED: 0.002, tag.SQLITE_STEPS: 0.0002}

# The least ratios by which CPU time decides, however quiet the machine was.
LEAST_IN_ALL, LEAST_IN_ONE = 1.25, 1.5
LEAST_US = 3000
LEAST_SAMPLES = 3
# Each of an operation's N samples must be off by this many deviations, over the root of N.
DEVIATIONS = 7
# The run is cut into parts, and their scatter is the noise of the total.
PARTS, FALSE_ALARM = 8, 0.001


class Pair(NamedTuple):
    """One request that was measured on both sides."""

    stock: Step
    changed: Step
    unit: str  # of the rows examined

    @property
    def work(self) -> float:
        return sum(self.stock.counts[name] * weight for name, weight in WORK.items())

    @property
    def added(self) -> dict[str, int]:
        """By count. Rows examined move a little by themselves, which is left out."""
        old, new = self.stock.counts, self.changed.counts
        added = {name: new[name] - old[name] for name in old}
        least = min(old["examined"], new["examined"])
        if not self.unit or abs(added["examined"]) <= slack_of("examined", least, unit=self.unit):
            added["examined"] = 0
        return added

    @property
    def added_work(self) -> float:
        weights = WORK | {"examined": EXAMINED_WORK.get(self.unit, 0), "slept_ms": 1}
        return sum(more * weights[name] for name, more in self.added.items())

    @property
    def timings(self) -> list["Timing"]:
        """The traced round counts only if there is no other."""
        rounds = list(zip(self.stock.cpu, self.changed.cpu, strict=False))
        return [
            Timing(max(old, 1), max(new, 1), math.log(max(late, 1) / max(early, 1)))
            for (old, early), (new, late) in rounds[1:] or rounds
        ]

    @property
    def cpu_us(self) -> tuple[float, float]:
        timings = self.timings
        return median(each.stock_us for each in timings), median(t.changed_us for t in timings)


class Timing(NamedTuple):
    stock_us: int
    changed_us: int
    slowdown: float  # the logarithm of the ratio for the fixed work that followed

    @property
    def rise(self) -> float:
        return math.log(self.changed_us / self.stock_us)


class Cpu(NamedTuple):
    """Of all measured requests, by their weights."""

    stock_us: float
    changed_us: float
    noise: float | None  # a ratio that the two must exceed. None if there were too few.

    @property
    def direction(self) -> int:
        if self.noise is None:
            return 0
        rise = self.changed_us / self.stock_us
        return (rise > self.noise) - (1 / rise > self.noise)


@dataclass
class Operation:
    name: str
    pairs: list[Pair]
    cpu_direction: int  # 1 if dearer and -1 if cheaper, beyond the noise

    @property
    def directions(self) -> set[int]:
        signs = {(pair.added_work > 0) - (pair.added_work < 0) for pair in self.pairs}
        return (signs | {self.cpu_direction}) - {0}

    @property
    def added_work(self) -> float:
        return sum(pair.added_work * pair.stock.request.weight for pair in self.pairs)

    @property
    def telling(self) -> Pair:
        """The request that lost most or, if none lost, gained most."""

        def size(pair: Pair) -> tuple[bool, float, float]:
            old, new = pair.cpu_us
            return pair.added_work > 0, abs(pair.added_work), (new - old) * self.cpu_direction

        return max(self.pairs, key=size)

    def statements(self) -> list[fingerprints.Change]:
        """Those of the telling request that changed, the largest increase first."""
        found = fingerprints.changes(self.telling.stock.uses, self.telling.changed.uses)
        moved = (each for each in fingerprints.merge_rewrites(found) if each.kind != "rewritten")
        return sorted(moved, key=lambda change: -change.increase())


def operations(pairs: Sequence[Pair]) -> list[Operation]:
    rises = [timing.rise for pair in pairs for timing in pair.timings]
    drift = median(rises or [0])
    deviation = 1.4826 * median([abs(rise - drift) for rise in rises] or [0])
    found = []
    for name, its in group_by(pairs, lambda pair: pair.stock.request.operation).items():
        groups = [its, *group_by(its, lambda pair: pair.stock.shape).values()]
        directions = {_cpu_direction(group, drift, deviation) for group in groups} - {0}
        found.append(Operation(name, its, max(directions, default=0)))
    return found


def _cpu_direction(pairs: Sequence[Pair], drift: float, deviation: float) -> int:
    """Each sample must agree, also after allowing for the whole run and for the machine's speed."""
    timings = [timing for pair in pairs for timing in pair.timings]
    if len(timings) < LEAST_SAMPLES:
        return 0
    least = max(math.log(LEAST_IN_ONE), DEVIATIONS * deviation / math.sqrt(len(timings)))
    for sign in (1, -1):
        if all(
            sign * (each.changed_us - each.stock_us) > LEAST_US
            and min(sign * (each.rise - less) for less in (0, drift, each.slowdown)) > least
            for each in timings
        ):
            return sign
    return 0


def total_cpu(pairs: Sequence[Pair]) -> Cpu:
    def totals(some: Sequence[Pair]) -> list[float]:
        return [sum(p.cpu_us[side] * p.stock.request.weight for p in some) for side in (0, 1)]

    stock, changed = totals(pairs)
    if len(pairs) < PARTS * LEAST_SAMPLES:
        return Cpu(stock, changed, None)
    parts = (pairs[n * len(pairs) // PARTS : (n + 1) * len(pairs) // PARTS] for n in range(PARTS))
    rises = [math.log(new / old) for old, new in map(totals, parts)]
    scatter = critical_t(PARTS - 1, FALSE_ALARM) * stdev(rises) / math.sqrt(PARTS)
    slowdown = abs(fmean(timing.slowdown for pair in pairs for timing in pair.timings))
    return Cpu(stock, changed, math.exp(max(scatter, math.log(LEAST_IN_ALL)) + slowdown))
