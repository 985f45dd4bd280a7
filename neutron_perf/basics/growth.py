"""How a cost depends on a size, as plain data. results/fitting.py does the fitting."""

import math
from dataclasses import dataclass
from typing import Literal

from neutron_perf.basics.words import three_digits

# "growing" rises, but the sizes don't show how. "unknown" is one size, or too much noise.
Shape = Literal["constant", "linear", "quadratic", "growing", "falling", "unknown"]


@dataclass(frozen=True, slots=True)
class Fit:
    """a + b N + c N², fitted to `sizes` distinct sizes up to `largest`."""

    shape: Shape
    coefficients: tuple[float, float, float]
    sizes: int
    largest: int

    @property
    def grows(self) -> bool:
        return self.shape in ("linear", "quadratic", "growing")

    @property
    def slope(self) -> float:
        """The cost of one more item at the largest size measured."""
        _, b, c = self.coefficients
        return b + 2 * c * self.largest

    def at(self, size: float) -> float:
        a, b, c = self.coefficients
        return a + b * size + c * size * size

    def size_at(self, value: float) -> float | None:
        """The size at which a growing cost reaches the value."""
        a, b, c = self.coefficients
        if not self.grows:
            return None
        if value <= a:
            return 0.0
        # This form of the quadratic formula also holds for c = 0.
        return 2 * (value - a) / (b + math.sqrt(b * b + 4 * c * (value - a)))

    def formula(self, scale: float = 1) -> str:
        """Such as "36 + 9 N". A scale of 1000 turns seconds into milliseconds."""
        terms = [
            f"{'-' if factor < 0 else '+'} {three_digits(abs(factor) * scale)}{power}"
            for factor, power in zip(self.coefficients, ("", " N", " N²"), strict=True)
            if factor
        ]
        text = " ".join(terms).removeprefix("+ ") or "0"
        return f"-{text[2:]}" if text.startswith("- ") else text
