"""Counts and times in words."""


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
