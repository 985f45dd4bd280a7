"""Finds the stretches in which a figure stood above its usual level."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from neutron_perf.counters.model import Window

# A low quantile, so that a fault which fills most of the time is still not taken as usual.
USUAL_QUANTILE = 0.25
# An incident makes a few large jumps, at its edges. They are not noise.
LEAST_JUMPS, JUMPS_SHARE = 4, 0.02
LONGEST_LULL_SECONDS = 300
FAINT_EDGE = 0.1  # of a run's mean score


class Point(NamedTuple):
    """A step's evidence: how far it is above what can be allowed. Negative if it is below."""

    window: Window
    score: float


def quantile(weighted: Iterable[tuple[float, float]], share: float = USUAL_QUANTILE) -> float:
    """Of values with their weights. 0 if there are none."""
    ordered = sorted(weighted)
    left = share * sum(weight for _, weight in ordered)
    for value, weight in ordered:
        left -= weight
        if left < 0:
            return value
    return 0.0


def noise(means: Sequence[tuple[float, float]]) -> float:
    """The standard deviation of one call, from how the mean of so many moves from step to step."""
    jumps = sorted((a - b) ** 2 / (1 / m + 1 / n) for (a, m), (b, n) in pairwise(means))
    usual = jumps[: -max(LEAST_JUMPS, int(JUMPS_SHARE * len(jumps)))]
    return math.sqrt(sum(usual) / len(usual)) if usual else 0.0


def runs(points: Iterable[Point], least: float) -> Iterator[Point]:
    """Stretches whose scores add up to `least`, each with that sum.

    Evidence adds up over steps, so a small, long fault is found as well as a large, short one.
    """
    run: list[Point] = []
    level = peak = 0.0
    length = 0  # up to the peak
    for point in (*points, Point(Window(math.inf, math.inf), 0)):
        if run and (
            level <= max(peak - 3 * least, 0)
            or point.window.since - run[length - 1].window.until > LONGEST_LULL_SECONDS
        ):
            if peak >= least:
                firm = [p.window for p in run[:length] if p.score >= FAINT_EDGE * peak / length]
                yield Point(Window(firm[0].since, firm[-1].until), peak)
            run, level, peak = [], 0.0, 0.0
        if run or point.score > 0:
            run.append(point)
            level += point.score
            if level > peak:
                peak, length = level, len(run)


def overlap(one: Window, another: Window) -> float:
    """In seconds. Negative for a gap."""
    return min(one.until, another.until) - max(one.since, another.since)


def joined(windows: Iterable[Window]) -> list[Window]:
    found: list[Window] = []
    for window in sorted(windows):
        if found and window.since <= found[-1].until:
            found[-1] = Window(found[-1].since, max(found[-1].until, window.until))
        else:
            found.append(window)
    return found
