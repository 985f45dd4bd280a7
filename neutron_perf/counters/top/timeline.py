"""A ranking's rows step by step through its window, and when a figure moved to a new level."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import correlation
from typing import NamedTuple

from neutron_perf.counters.model import Source, Usage, Window
from neutron_perf.counters.tally import sum_of
from neutron_perf.counters.top.change import SAME_WITHIN
from neutron_perf.counters.top.ranking import Ranking
from neutron_perf.counters.top.selection import combined, grouped, table_for
from neutron_perf.counters.top.windows import Entry

MAX_STEPS = 120
MAX_SERIES = 7
LEAST_STEPS = 3  # on each side of a shift
# The spread between the two levels over that within them, per step: Student's t, squared.
LEAST_CONTRAST = 36
LEAST_EXPLAINED = 0.5  # of the whole spread. Less is a burst, or a wave.


class Step(NamedTuple):
    window: Window
    usages: list[Usage]  # of each entry, and last of all the rest


class Timeline(NamedTuple):
    entries: list[Entry]
    steps: list[Step]


def timeline_of(source: Source, ranking: Ranking, window: Window) -> Timeline:
    columns = ranking.query.columns
    table = table_for(columns, ranking.windows.where)
    readings = source.timeline(table, window, ranking.windows.where)
    entries = ranking.entries[:MAX_SERIES]
    size = max(math.ceil(len(readings) / MAX_STEPS), 1)
    steps = []
    for start in range(0, len(readings), size):
        parts = readings[start : start + size]
        covered = Window(parts[0].covered.since, parts[-1].covered.until)
        usages = grouped(table, sum_of(part.rows for part in parts), columns)
        own = [usages.pop(tuple(entry.names.values()), Usage()) for entry in entries]
        steps.append(Step(covered, [*own, combined(usages.values())]))
    return Timeline(entries, steps)


class LevelShift(NamedTuple):
    between: Window  # from the last step of the old level to the first of the new; often no gap
    before: float
    after: float
    is_gradual: bool  # a slope fits better, so no moment can be named


def level_shift(samples: Sequence[tuple[Window, float]]) -> LevelShift | None:
    """The split into two levels that fits best. None unless it stands clear of the noise."""
    values, count = [value for _, value in samples], len(samples)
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
    between = Window(samples[at - 1][0].until, samples[at][0].since)
    return LevelShift(between, before, after, correlation(range(count), values) ** 2 > share)
