"""Finds when a row's figure moved from one level to another."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import correlation
from typing import NamedTuple

from neutron_perf.counters.model import Window
from neutron_perf.counters.top.change import SAME_WITHIN

LEAST_STEPS = 3  # on each side
# The spread between the two levels over that within them, per step: Student's t, squared.
LEAST_CONTRAST = 36
LEAST_EXPLAINED = 0.5  # of the whole spread. Less is a burst, or a wave.


class Sample(NamedTuple):
    window: Window
    value: float


class Onset(NamedTuple):
    between: Window  # from the last step of the old level to the first of the new; often no gap
    before: float
    after: float
    is_gradual: bool  # a slope fits better, so no moment can be named


def onset_of(samples: Sequence[Sample]) -> Onset | None:
    """The split into two levels that fits best. None unless it stands clear of the noise."""
    values, count = [sample.value for sample in samples], len(samples)
    if count < 2 * LEAST_STEPS or min(values) == max(values):
        return None
    sums = [0.0, *accumulate(values)]
    spread = sum((value - sums[-1] / count) ** 2 for value in values)

    def levels(at: int) -> tuple[float, float]:
        return sums[at] / at, (sums[-1] - sums[at]) / (count - at)

    def explained(at: int) -> float:
        before, after = levels(at)
        return (after - before) ** 2 * at * (count - at) / count / spread

    at = max(range(1, count), key=explained)
    (before, after), share = levels(at), explained(at)
    if (
        min(at, count - at) < LEAST_STEPS
        or share < LEAST_EXPLAINED
        or share * (count - 2) < LEAST_CONTRAST * (1 - share)
        or abs(after - before) <= SAME_WITHIN * before
    ):
        return None
    between = Window(samples[at - 1].window.until, samples[at].window.since)
    return Onset(between, before, after, correlation(range(count), values) ** 2 > share)
