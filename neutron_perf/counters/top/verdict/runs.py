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
LEAST_IN_A_QUARTER = 20  # steps
# Between two signs of one fault: with healthy steps between them, and with no calls at all.
LONGEST_LULL_SECONDS, LONGEST_SILENCE_SECONDS = 300, 1800
# A fault has ended once a lull as long as the last one would be this unlikely while it lasts.
LULL_CHANCE = 0.02
FEW_SIGNS, LEAST_MISSES = 5, 0.1  # a longer run may miss this share of steps, whatever it did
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


def calm_noise(means: Sequence[tuple[float, float]]) -> float:
    """The noise, but at most twice that of the calmest quarter of the time."""
    size = len(means) // 4
    quarters = range(0, 4 * size, size) if size >= LEAST_IN_A_QUARTER else ()
    return min([noise(means), *(2 * noise(means[start : start + size]) for start in quarters)])


def runs(points: Iterable[Point], least: float, end: float) -> Iterator[Point]:
    """Stretches whose scores add up to `least`, each with that sum.

    Evidence adds up over steps, so a small, long fault is found as well as a large, short one.
    A stretch that is not seen to be over lasts until `end`.
    """
    run: list[Point] = []
    level = peak = 0.0
    length = 0  # up to the peak
    for point in (*points, Point(Window(math.inf, math.inf), 0)):
        lull = LONGEST_SILENCE_SECONDS if length == len(run) else LONGEST_LULL_SECONDS
        if run and (
            level <= max(peak - 3 * least, 0)
            or point.window.since - run[length - 1].window.until > lull
        ):
            if peak >= least:
                firm = [p.window for p in run[:length] if p.score >= FAINT_EDGE * peak / length]
                is_open = point.window.since > end - 2 * firm[-1].seconds and _may_go_on(
                    firm, run, end
                )
                yield Point(Window(firm[0].since, end if is_open else firm[-1].until), peak)
            run, level, peak = [], 0.0, 0.0
        if run or point.score > 0:
            run.append(point)
            level += point.score
            if level > peak:
                peak, length = level, len(run)


def _may_go_on(signs: Sequence[Window], run: Sequence[Point], end: float) -> bool:
    """Few calls meet a fault such as a slow Keystone, so a step without one proves little."""
    first, last = signs[0], signs[-1]
    inside = sum(first.since <= point.window.since <= last.since for point in run)
    after = sum(point.window.since > last.since for point in run)
    # By the clock, and by the steps that had calls
    lulls = (
        (
            sum(w.seconds for w in signs) / (last.until - first.since),
            (end - last.until) / last.seconds,
        ),
        (len(signs) / inside, after),
    )
    least = LEAST_MISSES * (len(signs) > FEW_SIGNS)
    return end > last.until and all(
        max(1 - share, least) ** steps > LULL_CHANCE for share, steps in lulls
    )


def widened(window: Window, points: Sequence[Point], dip: float) -> Window:
    """Takes in the steps on each side for as long as their scores add up."""

    def edge(outwards: Iterable[Point]) -> Window:
        best, level, peak = window, 0.0, 0.0
        for point in outwards:
            if level < peak - dip or overlap(best, point.window) < -LONGEST_LULL_SECONDS:
                break
            if (level := level + point.score) > peak:
                best, peak = point.window, level
        return best

    first = edge(point for point in points[::-1] if point.window.until <= window.since)
    last = edge(point for point in points if point.window.since >= window.until)
    return Window(first.since, last.until)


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
