"""Counts, figures and times in words."""

import math


def counted(number: float, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{round(number):,} {noun}{'' if round(number) == 1 else 's'}"


def singular(noun: str) -> str:
    """Of a table's name."""
    if noun.endswith("ies"):
        return f"{noun[:-3]}y"
    return noun[:-2] if noun.endswith("sses") else noun.removesuffix("s")


def duration(time_us: float) -> str:
    if time_us >= 1_000_000:
        return f"{time_us / 1e6:,.1f} s"
    return f"{time_us / 1e3:.{0 if time_us >= 10_000 else 1}f} ms"


def three_digits(value: float) -> str:
    """0.0123, 1.23, 123 or 12,345."""
    if abs(value) >= 100 or not value:
        return f"{value:,.0f}"
    places = 2 - math.floor(math.log10(abs(value)))
    return f"{value:.{places}f}".rstrip("0").rstrip(".")
