"""Says whether two sets of figures differ by more than they do by chance."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, median, stdev, variance
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.results.fitting import critical_t
from neutron_perf.results.model import Sample
from neutron_perf.traces.examined import UNITS

# The chance of one false alarm in a whole comparison.
FALSE_ALARM = 0.02
# A smaller change is within what a machine drifts between two sets of runs.
LEAST_CHANGE = 0.1
# Unless a run made its counts exact, the garbage collector moves objects by this share,
# and races between the agent and the server move every count of what they do together.
JITTER = 0.1
LEAST_JITTER = 4
# Rows examined follow the planner's statistics, and the order of random ids in an index. So they
# must change by this share, and by enough to make a scan of.
EXAMINED_JITTER = 0.5


class CountChange(NamedTuple):
    before: int
    after: int
    direction: int  # 1 if more and -1 if fewer, beyond what repeats and jitter explain


@dataclass(frozen=True, slots=True)
class Time:
    """In seconds. With reruns, the centre is the mean of their medians."""

    centre: float
    spread: float | None  # the standard deviation of reruns or, without them, of repeats
    reruns: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class TimeChange:
    before: Time
    after: Time
    noise: float | None  # in seconds; None unless both sides have reruns

    @property
    def direction(self) -> int:
        """1 if slower and -1 if faster, beyond the noise. Otherwise 0."""
        difference = self.after.centre - self.before.centre
        if self.noise is None or abs(difference) <= self.noise:
            return 0
        return 1 if difference > 0 else -1


def values_of(count: str, samples: Iterable[Sample]) -> list[int]:
    """Those that were measured, least first."""
    return sorted(value for sample in samples if (value := getattr(sample, count)) is not None)


def slack_of(count: str, least: float, *, is_steady: bool = False, unit: str = "") -> float:
    """How far a count of this size moves by itself. `unit` is that of rows examined."""
    if count == "examined":
        return max(EXAMINED_JITTER * least, UNITS[unit].least)
    return 0 if is_steady else max(JITTER * least, LEAST_JITTER)


def time_change(before: Sequence[Sample], after: Sequence[Sample], among: int) -> TimeChange:
    """`among` is how many times are being compared: more of them need a wider margin."""
    old, new = _time(before), _time(after)
    if min(len(old.reruns), len(new.reruns)) < 2:
        return TimeChange(old, new, None)
    freedom = len(old.reruns) + len(new.reruns) - 2
    pooled = sum(variance(t.reruns) * (len(t.reruns) - 1) for t in (old, new)) / freedom
    error = math.sqrt(pooled * (1 / len(old.reruns) + 1 / len(new.reruns)))
    margin = critical_t(freedom, FALSE_ALARM / among) * error
    return TimeChange(old, new, max(margin, LEAST_CHANGE * old.centre))


def _time(samples: Sequence[Sample]) -> Time:
    by_rerun = group_by(samples, lambda sample: sample.rerun)
    reruns = tuple(median(sample.seconds for sample in rerun) for rerun in by_rerun.values())
    scattered = reruns if len(reruns) > 1 else [sample.seconds for sample in samples]
    return Time(fmean(reruns), stdev(scattered) if len(scattered) > 1 else None, reruns)


def rank_shift(groups: Iterable[tuple[Sequence[float], Sequence[float]]], among: int) -> int:
    """1 if each group's second values rank higher than chance allows, -1 if lower, else 0.

    It is van Elteren's test: Wilcoxon's rank sums, added up over the groups.
    """
    excess = spread = 0.0
    for old, new in groups:
        total = len(old) + len(new)
        ties = Counter([*old, *new])
        ranks, below = {}, 0
        for value in sorted(ties):
            ranks[value] = (below + (ties[value] + 1) / 2) / (total + 1) - 0.5
            below += ties[value]
        excess += sum(ranks[value] for value in new)
        squares = sum(count * ranks[value] ** 2 for value, count in ties.items())
        spread += len(old) * len(new) * squares / (total * (total - 1))
    margin = NormalDist().inv_cdf(1 - FALSE_ALARM / among) * math.sqrt(spread)
    return (excess > margin) - (excess < -margin)
