"""Sums counters, and keeps their tables bounded without changing a total."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from operator import add

from neutron_perf.counters.model import (
    BUCKETS_US,
    MAXIMA,
    OTHER,
    SCALARS,
    TABLES,
    UNKNOWN_IN,
    Counted,
    Example,
    Key,
    Row,
    Table,
    Usage,
    Where,
    bounded,
)

MAX_EXAMPLES = 500
# Shares of a full table: for series that are heavy just now, and for partly folded ones.
NEWCOMERS, PARTLY_FOLDED = 0.1, 0.1

_TIME, _GROWTH = map(Usage._fields.index, ("time_us", "largest_growth_bytes"))


def total(rows: Sequence[Row]) -> Row:
    """Rows are never changed in place, so the result may be one of them."""
    if len(rows) == 1:
        return rows[0]
    if len(rows) == 2:  # as most are; this way is quicker
        one, two = rows
        both = [*map(add, one, two), *one[len(two) :], *two[len(one) :]]
        both[:MAXIMA] = map(max, one[:MAXIMA], two)
        return both
    columns = list(zip_longest(*rows, fillvalue=0))
    return [*map(max, columns[:MAXIMA]), *map(sum, columns[MAXIMA:])] or [0] * SCALARS


def summed(pairs: Iterable[tuple[Key, Row]]) -> Table:
    groups: dict[Key, list[Row]] = defaultdict(list)
    for key, row in pairs:
        groups[key].append(row)
    return {key: total(rows) for key, rows in groups.items()}


def sum_of(tables: Iterable[Table]) -> Table:
    return summed(chain.from_iterable(table.items() for table in tables))


def narrowed(name: str, table: Table, where: Where) -> Table:
    for column, values in where.items():
        index = TABLES[name].index(column)
        table = {key: row for key, row in table.items() if key[index] in values}
    return table


def with_bounded_names(name: str, table: Table) -> Table:
    """Earlier releases stored names of any length."""
    return summed((tuple(map(bounded, TABLES[name], key)), row) for key, row in table.items())


def add_to(table: Table, more: Table) -> None:
    for key, row in more.items():
        table[key] = total((table[key], row)) if key in table else row


def weight(row: Row) -> int:
    """A megabyte's jump in memory is as worth keeping as a second of time."""
    return row[_TIME] + row[_GROWTH]


def heaviest(table: Table, count: float) -> list[Key]:
    return heapq.nlargest(int(count), table, key=lambda key: weight(table[key]))


def fold(table: Table, limit: int, recent: Table) -> Table:
    """At most `limit` series with the same total.

    The heaviest of `recent` stay too, or nothing could ever overtake an old series.
    """
    if len(table) <= limit:
        return table
    stay = heaviest(table, limit * (1 - NEWCOMERS - PARTLY_FOLDED) - 1)
    stay += heaviest(recent, limit * NEWCOMERS)
    kept = {key: table[key] for key in stay if key in table}
    # A light series first loses all but its first name, so that totals by that name stay exact.
    rest = summed((_blank(key, 1), row) for key, row in table.items() if key not in kept)
    named = set(heaviest(rest, limit - len(kept) - 1))
    add_to(kept, summed((key if key in named else _blank(key, 0), rest[key]) for key in rest))
    return kept


def _blank(key: Key, start: int) -> Key:
    return key[:start] + (OTHER,) * (len(key) - start)


def better(one: Example | None, another: Example) -> Example:
    """Old traces expire, so the later wins unless the earlier cost twice as much."""
    if one is None:
        return another
    earlier, later = sorted((one, another), key=lambda example: example.at)
    return earlier if _cost(earlier) > 2 * _cost(later) else later


def _cost(example: Example) -> int:
    return example.time_us + example.memory_bytes


@dataclass(slots=True)
class Tally:
    """Every table for one stretch of time."""

    tables: dict[str, Table] = field(default_factory=lambda: {name: {} for name in TABLES})
    examples: dict[Key, Example] = field(default_factory=dict)
    # How often a worker has reported each probe as off. One reports about every 5 seconds.
    probes_off: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, requests: Sequence[Counted], at: int) -> "Tally":
        named = [(tuple(map(bounded, TABLES["requests"], each[:4])), each) for each in requests]
        joint = summed((key, _row_of(request)) for key, request in named)
        statements = summed(
            ((name, *key[:2]), row) for key, request in named for name, row in _statements(request)
        )
        examples: dict[Key, Example] = {}
        for key, request in named:
            if request.trace_id:
                example = Example(request.trace_id, request.time_us, request.memory_bytes, at)
                examples[key] = better(examples.get(key), example)
        tables = {
            "operations": summed((key[:2], row) for key, row in joint.items()),
            "projects": summed((key[2:3], row) for key, row in joint.items()),
            "clients": summed((key[3:], row) for key, row in joint.items()),
            "requests": joint,
            "statements": statements,
        }
        probes_off = {probe for request in requests for probe in request.probes_off}
        return cls(tables, examples, Counter(probes_off))

    def add(self, parts: Sequence["Tally"], limits: Mapping[str, int]) -> None:
        for name, table in self.tables.items():
            tables = [part.tables[name] for part in parts]
            recent = tables[0] if len(tables) == 1 else sum_of(tables)
            add_to(table, recent)
            self.tables[name] = fold(table, limits[name], recent)
        for key, example in chain.from_iterable(part.examples.items() for part in parts):
            self.examples[key] = better(self.examples.get(key), example)
        for part in parts:
            self.probes_off += part.probes_off
        if len(self.examples) > MAX_EXAMPLES:
            self._thin_examples()

    def _thin_examples(self) -> None:
        """Each operation keeps its costliest before any keeps a second."""
        rising = sorted(self.examples, key=lambda key: _cost(self.examples[key]))
        firsts = set({key[0]: key for key in rising}.values())
        rising.sort(key=firsts.__contains__)
        self.examples = {key: self.examples[key] for key in rising[-MAX_EXAMPLES:]}


def _statements(request: Counted) -> Iterator[tuple[str, Row]]:
    if "statements" in request.unknown:
        return
    for name, calls, db_us, rows, objects in request.sql:
        row = [0, 0, calls, db_us, db_us, calls, rows, objects]
        if "objects" in request.unknown:
            row = Usage(*row)._replace(objects=0, calls_without_objects=calls).to_row()  # type: ignore[arg-type]
        yield bounded("statement", name), row


def _row_of(request: Counted) -> Row:
    usage = Usage(
        slowest_us=request.time_us,
        largest_growth_bytes=request.memory_bytes,
        calls=1,
        time_us=request.time_us,
        db_us=request.db_us,
        statements=request.statements,
        rows=request.rows,
        objects=request.objects,
        cpu_us=request.cpu_us,
        items=request.items,
        errors=request.errors,
        client_errors=request.client_errors,
        memory_bytes=request.memory_bytes,
        histogram=(0,) * bisect_left(BUCKETS_US, request.time_us) + (1,),
    )
    # A part of a call's count would pull the mean down, like a speed-up.
    for count in request.unknown:
        if count in UNKNOWN_IN:
            usage = usage._replace(**{count: 0, UNKNOWN_IN[count]: 1})  # type: ignore[arg-type]
    return usage.to_row()
