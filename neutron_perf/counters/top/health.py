"""What a window holds beside its rows: events, slow requests, and requests that hang."""

from collections import Counter
from collections.abc import Iterable

from neutron_perf.counters.model import Slow, Source, Unfinished, Usage, Where, Window


def events_in(source: Source, window: Window, where: Where) -> Counter[str]:
    """They are counted only by operation, so any other filter leaves none."""
    counts: Counter[str] = Counter()
    if where.keys() <= {"operation"}:
        for (name, _), row in source.read("events", window, where).rows.items():
            counts[name] += Usage.from_row(row).calls
    return counts


def matching(requests: Iterable[Slow], where: Where) -> list[Slow]:
    tests = [(column, names) for column, names in where.items() if column in Slow._fields]
    return [each for each in requests if all(getattr(each, c) in names for c, names in tests)]


def unfinished_in(source: Source, window: Window, where: Where) -> list[Unfinished]:
    """Those that run now come first, and then the longest."""
    found = (
        each
        for each in source.unfinished()
        if each.request.at < window.until
        and (each.is_running or each.seen >= window.since)
        and matching([each.request], where)
    )
    return sorted(found, key=lambda each: (each.is_running, each.request.time_us), reverse=True)
