"""Weighs the requests that were run, so that together they do what the cloud's calls did."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from statistics import median
from typing import NamedTuple

from neutron_perf.trial.costs import Pair
from neutron_perf.trial.like import lists
from neutron_perf.trial.like.demand import LISTS, Demand
from neutron_perf.trial.recorded import Step
from neutron_perf.trial.verdict import BREAKS, Outcome

UNLIKE = 3  # times more or less than the cloud's, in items or statements
SLACK = 5  # is added to both first, so that 0 and 3 are alike
STEPS = 20  # in which two requests are blended


class Part(NamedTuple):
    number: int  # among the operation's requests
    share: float


@dataclass(frozen=True)
class Rebuilt:
    demand: Demand
    pairs: Sequence[Pair]
    parts: Sequence[Part]
    speed: float  # the time of the same fixed work on the changed side, over that on stock's

    def mean(self, figure: Callable[[Pair], float]) -> float:
        return sum(share * figure(self.pairs[number]) for number, share in self.parts)

    @property
    def lab_cpu_us(self) -> tuple[float, float]:
        """Of one call, without and with the change."""
        stock, changed = self.mean(lambda p: p.cpu_us[0]), self.mean(lambda p: p.cpu_us[1])
        return stock, changed / self.speed

    @property
    def statements(self) -> tuple[float, float]:
        stock = self.mean(lambda pair: pair.stock.counts["statements"])
        return stock, self.mean(lambda pair: pair.changed.counts["statements"])

    @property
    def ratio(self) -> float:
        return self.lab_cpu_us[1] / self.lab_cpu_us[0]

    @property
    def cpu_us(self) -> float:
        """The cloud's. The lab's stands in if it was not counted."""
        usage = self.demand.usage
        return usage.estimate("cpu_us") or usage.calls * self.lab_cpu_us[0]

    @property
    def saved_us(self) -> float:
        return self.cpu_us * (1 - self.ratio)


class Missed(NamedTuple):
    demand: Demand
    reason: str


@dataclass(frozen=True)
class Mix:
    rebuilt: list[Rebuilt]
    missed: list[Missed]

    @property
    def time_us(self) -> int:
        demands = [each.demand for each in self.rebuilt] + [each.demand for each in self.missed]
        return sum(demand.usage.time_us for demand in demands)

    @property
    def time_share(self) -> float:
        return sum(each.demand.usage.time_us for each in self.rebuilt) / self.time_us

    @property
    def rebuilt_cpu_us(self) -> float:
        return sum(each.cpu_us for each in self.rebuilt)

    @property
    def cpu_us(self) -> float:
        rest = (each.demand.usage.estimate("cpu_us") or 0 for each in self.missed)
        return self.rebuilt_cpu_us + sum(rest)

    @property
    def saved_us(self) -> float:
        return sum(each.saved_us for each in self.rebuilt)

    @property
    def ratio(self) -> float | None:
        """The CPU time of what was rebuilt, with the change over without it."""
        return 1 - self.saved_us / self.rebuilt_cpu_us if self.rebuilt else None

    @property
    def whole_ratio(self) -> float | None:
        """The same for the whole cloud, if all else stays as it is."""
        return 1 - self.saved_us / self.cpu_us if self.rebuilt else None


def weigh(demands: Sequence[Demand], left_out: Mapping[str, str], outcome: Outcome) -> Mix:
    answered = {
        operation.name: [pair for pair in operation.pairs if pair.stock.status < 300]
        for operation in outcome.operations
    }
    timings = [timing for pairs in answered.values() for pair in pairs for timing in pair.timings]
    speed = math.exp(median([timing.slowdown for timing in timings] or [0]))
    mix = Mix([], [])
    unanswered = "the lab has no data for it, or refused it"
    if outcome.failure:
        unanswered = "the changed server failed"
    elif outcome.verdict == BREAKS:
        unanswered = f"the change broke it, or {unanswered}"
    for demand in demands:
        if not (pairs := answered.get(demand.name)):
            mix.missed.append(Missed(demand, left_out.get(demand.name, unanswered)))
            continue
        rebuilt = Rebuilt(demand, pairs, _blend(demand, pairs), speed)
        if reason := _unlikeness(rebuilt):
            mix.missed.append(Missed(demand, reason))
        else:
            mix.rebuilt.append(rebuilt)
    return mix


def _cloud_counts(demand: Demand) -> dict[str, float]:
    """For one call, as far as they are known."""
    means = {name: demand.usage.mean_of(name) for name in ("statements", "objects")}
    known = {name: mean for name, mean in means.items() if mean is not None}
    if demand.operation in LISTS:
        known["items"] = lists.wanted_items(demand)
        cut = min(lists.MAX_ITEMS / max(demand.items, 1), 1)
        known |= {name: known[name] * cut for name in means if name in known}
    return known


def _count(step: Step, name: str) -> int:
    if name == "items":
        return max(len(value) for key, value in step.seen["answer"].items() if "_links" not in key)
    return step.counts[name]


def _distance(lab: float, cloud: float) -> float:
    return abs(math.log((lab + SLACK) / (cloud + SLACK)))


def _blend(demand: Demand, pairs: Sequence[Pair]) -> list[Part]:
    """The mean of two requests that comes nearest to the cloud's counts."""
    cloud = _cloud_counts(demand)
    lab = [{name: _count(pair.stock, name) for name in cloud} for pair in pairs]

    def misfit(parts: list[Part]) -> float:
        means = {name: sum(share * lab[n][name] for n, share in parts) for name in cloud}
        return sum(_distance(means[name], cloud[name]) ** 2 for name in cloud)

    blends = (
        [Part(first, 1 - step / STEPS), Part(second, step / STEPS)]
        for first, second in combinations_with_replacement(range(len(pairs)), 2)
        for step in range(1 if first == second else STEPS)
    )
    return [part for part in min(blends, key=misfit) if part.share]


def _unlikeness(rebuilt: Rebuilt) -> str:
    """A gain depends on the size, so that of a very different request would mislead."""
    cloud = _cloud_counts(rebuilt.demand)
    for name in ("items", "statements"):
        if name in cloud:
            lab = sum(share * _count(rebuilt.pairs[n].stock, name) for n, share in rebuilt.parts)
            if _distance(lab, cloud[name]) > math.log(UNLIKE):
                return f"it has {cloud[name]:,.0f} {name} in the cloud, and {lab:,.0f} in the lab"
    return ""
