"""Fits growth to measurements, and claims no more than they show.

A term enters the fit only if it is both significant (Student's t) and large enough to matter.
"""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median, median_low
from typing import NamedTuple

from neutron_perf.basics.growth import Fit, Shape
from neutron_perf.results.model import ALL_COUNTS, METRICS, Curve, Sample

Measurement = tuple[int, float]  # a size, and the value at it

# A time that changes by less than this share is constant.
TIME_CHANGE = 0.3
# A count must change by this much per item, which a statement per 500 rows does not.
COUNT_SLOPE = 0.05
# A count that stays within this share of its median, without a trend, is constant.
COUNT_JITTER = 0.1
# The square's least share of the value at the largest size.
SQUARE_SHARE = 0.2
# A machine's speed can differ by this factor from one size to the next, in all their repeats.
DRIFT = 1.5
# The chance that noise alone lets a term in.
FALSE_TERM = 0.01
# Times have longer tails than Student's t assumes, so further points do not lower it.
MOST_FREEDOM = 20


class _Polynomial(NamedTuple):
    coefficients: tuple[float, float, float]
    margin: float  # of the highest coefficient; infinite if no point is left to check it


def fit_growth(points: Iterable[Measurement], *, exact: bool = False) -> Fit:
    """Fits (size, value) pairs, in which a size may repeat. Counts are `exact`; times are not."""
    measured = sorted(points)
    if not measured:
        return Fit("unknown", (0.0, 0.0, 0.0), 0, 0)
    steady = _without_spikes(measured)
    by_size = itertools.groupby(steady, key=lambda point: point[0])
    medians = {size: median(value for _, value in group) for size, group in by_size}
    sizes, values = list(medians), list(medians.values())
    level = float(median(values))

    def fit(shape: Shape, coefficients: tuple[float, float, float] = (level, 0.0, 0.0)) -> Fit:
        return Fit(shape, coefficients, len(sizes), sizes[-1])

    if len(sizes) == 1:
        return fit("unknown")

    if exact and (plateau := _plateau(medians)) is not None:
        return fit("constant", (plateau, 0.0, 0.0))

    if len(sizes) >= 4:
        curve = _least_squares(steady, degree=2)
        square = curve.coefficients[2]
        least = SQUARE_SHARE * values[-1] / sizes[-1] ** 2
        bent = fit("quadratic", curve.coefficients)
        is_steep = values[-1] > values[0] and (exact or _outgrows_drift(bent))
        if square > max(curve.margin, least) and is_steep:
            return bent

    line = _least_squares(steady, degree=1)
    slope = line.coefficients[1]
    doubling = min(values) / (sizes[-1] - sizes[0])  # the slope that doubles the cost
    least = COUNT_SLOPE if exact else (DRIFT - 1) * doubling
    if abs(slope) > least:
        significant = abs(slope) > line.margin
        if significant and slope < 0:
            return fit("falling", line.coefficients)
        if significant and len(sizes) >= 3 and _is_straight(medians, line):
            return fit("linear", line.coefficients)
        # Counts carry no noise, so rising at every size is proof enough.
        if significant or (exact and all(a < b for a, b in itertools.pairwise(values))):
            return fit("growing", line.coefficients)
    if exact:
        flat = abs(slope) <= least or max(values) - min(values) <= COUNT_JITTER * level
    else:
        flat = abs(slope) + line.margin <= TIME_CHANGE * doubling
    return fit("constant" if flat else "unknown")


def fit_curves(samples: Iterable[Sample]) -> list[Curve]:
    """One fit for each operation and metric, from the samples that succeeded."""
    points: dict[tuple[str, str], list[Measurement]] = defaultdict(list)
    for sample in samples:
        for metric in METRICS:
            value = getattr(sample, metric)
            if sample.outcome == "ok" and value is not None:
                points[sample.operation, metric].append((sample.size, value))
    return [
        Curve(operation, metric, fit_growth(measured, exact=metric in ALL_COUNTS))
        for (operation, metric), measured in points.items()
    ]


def summed(step: Fit, every: int = 1, *, exact: bool = False) -> Fit:
    """The growth of a total up to N, from the growth of a step that adds `every` items.

    Running totals hide their noise, so fitting them directly would claim too much.
    """
    a, b, c = step.coefficients
    b += c * step.largest * 2 / 3  # A cube has no term here; this keeps the last total right.
    shapes: dict[Shape, Shape] = {"constant": "linear", "linear": "quadratic"}
    shape = shapes.get(step.shape, "growing" if step.sizes > 1 and step.at(every) else "unknown")
    total = Fit(shape, (0.0, a / every + b / 2, b / (2 * every)), step.sizes, step.largest)
    if shape == "quadratic" and not (exact or _outgrows_drift(total)):
        return dataclasses.replace(total, shape="growing")
    return total


def critical_t(freedom: int, tail: float) -> float:
    """The value that Student's t exceeds with this probability."""
    from scipy.special import stdtrit  # slow to import, and many commands never need it

    return -float(stdtrit(freedom, tail))


def _without_spikes(points: Sequence[Measurement]) -> list[Measurement]:
    """Drops lone slow points, such as a request that met a full garbage collection."""
    repeats: dict[int, list[float]] = defaultdict(list)
    for size, value in points:
        repeats[size].append(value)
    usual = {size: median(values) for size, values in repeats.items() if len(values) >= 3}
    kept = []
    for index, (size, value) in enumerate(points):
        nearby = [other for _, other in points[max(index - 2, 0) : index + 3]]
        # The last points have no larger sizes to be judged by.
        expected = usual.get(size, median(nearby) if index + 2 < len(points) else value)
        if value <= 1.5 * expected or value <= expected:
            kept.append((size, value))
    return kept


def _plateau(medians: dict[int, float]) -> float | None:
    """The count, if the last doubling of the size leaves it level. A first item often differs."""
    largest = max(medians)
    start = max((size for size in medians if size * 2 <= largest), default=min(medians))
    upper = [value for size, value in medians.items() if size >= start]
    level = max(upper) - min(upper) <= COUNT_SLOPE * (largest - start)
    return float(median_low(upper)) if level else None


def _outgrows_drift(time: Fit) -> bool:
    """On a line, the time for each item never rises. It must rise by more than drift can do."""
    full, quarter = (time.at(size) / size for size in (time.largest, time.largest / 4))
    return full > DRIFT * quarter


def _is_straight(medians: dict[int, float], line: _Polynomial) -> bool:
    """False if a few sizes bend away from the line. Among many, that is only scatter."""
    a, b, _ = line.coefficients
    misses = [abs(value - a - b * size) for size, value in medians.items()]
    return median(misses) <= 0.08 * b * (max(medians) - min(medians)) or len(medians) >= 10


def _least_squares(points: Sequence[Measurement], degree: int) -> _Polynomial:
    import numpy  # slow to import, and `explain` often has only one size

    sizes, values = numpy.array(points, dtype=float).T
    basis, triangle = numpy.linalg.qr(numpy.vander(sizes, degree + 1, increasing=True))
    weights = basis.T @ values
    a, b, c = [*numpy.linalg.solve(triangle, weights).tolist(), 0.0][:3]

    freedom = len(points) - degree - 1
    margin = math.inf
    if freedom > 0:
        scatter = numpy.linalg.norm(values - basis @ weights) / math.sqrt(freedom)
        error = float(scatter / abs(triangle[-1, -1]))  # of the highest coefficient
        margin = critical_t(min(freedom, MOST_FREEDOM), FALSE_TERM) * error
    # Rounding keeps 1e-15 from being shown as a term.
    return _Polynomial((round(a, 9), round(b, 10), round(c, 13)), margin)
