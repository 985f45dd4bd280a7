"""Round figures along an axis."""

import math

from neutron_perf.basics.words import three_digits


def ticks(largest: float, *, whole: bool) -> list[float]:
    """From zero to the largest figure or just past it, in at most five steps."""
    rough = max(largest / 5, 1 if whole else 1e-6)
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    if whole and largest >= 16 and math.log2(largest).is_integer():
        step = largest / 4
    return [step * index for index in range(max(math.ceil(largest / step), 1) + 1)]


def time_ticks(length_us: int) -> list[tuple[float, str]]:
    """Microseconds from the start, with their labels. None lies past the end."""
    scale, unit = (1e6, "s") if length_us >= 2e6 else (1e3, "ms")
    within = (tick for tick in ticks(length_us, whole=False) if tick <= length_us)
    return [(tick, f"{three_digits(tick / scale)} {unit}" if tick else "0") for tick in within]
