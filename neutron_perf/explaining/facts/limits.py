"""Thresholds of time without a step: the less the time, the larger its share must be."""

import math
from collections.abc import Sequence
from itertools import pairwise

# Each is a time, and the share of the whole that must go with it. The shortest comes first.
Limits = Sequence[tuple[int, float]]


def share_needed(time_us: float, limits: Limits) -> float:
    """A line through the limits, on logarithmic scales. More than 1 cannot be reached.

    Below the first limit, half the time needs four times the share.
    """
    first_us, first_share = limits[0]
    if time_us < first_us:
        return first_share * (first_us / time_us) ** 2 if time_us > 0 else math.inf
    for (low_us, low_share), (high_us, high_share) in pairwise(limits):
        if time_us < high_us:
            along = math.log(time_us / low_us) / math.log(high_us / low_us)
            return low_share * math.pow(high_share / low_share, along)
    return limits[-1][1]


def reaches(time_us: float, whole_us: float, limits: Limits) -> bool:
    return time_us >= share_needed(time_us, limits) * max(whole_us, time_us)


def least_us(limits: Limits) -> int:
    """No shorter time can reach them."""
    time_us, share = limits[0]
    return int(time_us * math.sqrt(share))
