"""Sums counters, and keeps their tables bounded without changing a total."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from operator import add

from neutron_perf.counters.model import (
    BUCKETS_US,
    CODE_SAMPLES,
    CODE_WEIGHT,
    CPU,
    FIELDS,
    FIRST_WAIT,
    FIRST_WITHOUT,
    MAXIMA,
    OTHER,
    QUEUE_WAIT,
    REST,
    SAMPLED_KINDS,
    SCALARS,
    SLOW,
    SLOW_DROPPED,
    TABLES,
    UNKNOWN_IN,
    WAITS,
    Counted,
    Example,
    Key,
    Row,
    Slow,
    Table,
    Usage,
    Where,
    bounded,
)

MAX_EXAMPLES = 500
MAX_SLOW, ALWAYS_SLOWEST = 100, 30
MAX_ID_LENGTH = 64
# Shares of a full table: for series that are heavy just now, and for partly folded ones.
NEWCOMERS, PARTLY_FOLDED = 0.1, 0.1

_TIME, _GROWTH, _CPU = map(Usage._fields.index, ("time_us", "largest_growth_bytes", "cpu_us"))
_PLACES = {name: index for index, name in enumerate(FIELDS)}
_WAIT_PLACES = {name: index for index, name in enumerate(WAITS)}
_NO_WAITS = [0] * (SCALARS - FIRST_WAIT)
_HISTOGRAMS = [[0] * bucket + [1] for bucket in range(len(BUCKETS_US) + 1)]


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
    return {key: total(rows) if len(rows) > 1 else rows[0] for key, rows in groups.items()}


def sum_of(tables: Iterable[Table]) -> Table:
    return summed(chain.from_iterable(table.items() for table in tables))


def narrowed(name: str, table: Table, where: Where) -> Table:
    for column, values in where.items():
        index = TABLES[name].index(column)
        table = {key: row for key, row in table.items() if key[index] in values}
    return table


def with_bounded_names(name: str, table: Table) -> Table:
    """Earlier releases stored names of any length."""
    columns = zip(TABLES[name], zip(*table, strict=True), strict=False)
    if all(bounded(column, each) == each for column, names in columns for each in set(names)):
        return table
    return summed((tuple(map(bounded, TABLES[name], key)), row) for key, row in table.items())


def add_to(table: Table, more: Table) -> None:
    for key, row in more.items():
        table[key] = total((table[key], row)) if key in table else row


def weight(row: Row) -> int:
    """A megabyte's jump in memory is as worth keeping as a second of time, or of a thread's CPU."""
    return max([row[_TIME], *row[_CPU : _CPU + 1]]) + row[_GROWTH]


def heaviest(table: Table, count: float) -> list[Key]:
    weights = dict(zip(table, map(weight, table.values()), strict=True))
    return sorted(weights, key=weights.__getitem__, reverse=True)[: max(int(count), 0)]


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


def thinned(slow: Iterable[Slow]) -> list[Slow]:
    """The very slowest stay, then each operation's slowest, then those that were kept."""
    falling = sorted(slow, key=lambda each: each.time_us, reverse=True)
    if len(falling) <= MAX_SLOW:
        return falling
    firsts = set({(each.operation, not each.trace_id): each for each in falling[::-1]}.values())
    rest = sorted(falling[ALWAYS_SLOWEST:], key=lambda s: (s not in firsts, not s.trace_id))
    return thinned(falling[:ALWAYS_SLOWEST] + rest[: MAX_SLOW - ALWAYS_SLOWEST])


def exemplars(slow: Iterable[Slow]) -> list[Slow]:
    """For each bucket of each operation, the slowest of the last minute that had one."""

    def recency(each: Slow) -> tuple[float, bool, int]:
        return (each.at + each.time_us / 1e6) // 60, bool(each.trace_id), each.time_us

    latest = {
        (each.operation, each.filters, bisect_left(BUCKETS_US, each.time_us)): each
        for each in sorted(slow, key=recency)
    }
    return sorted(latest.values(), key=recency)[-MAX_EXAMPLES:]


@dataclass(slots=True)
class Tally:
    """Every table for one stretch of time."""

    tables: dict[str, Table] = field(default_factory=lambda: {name: {} for name in TABLES})
    examples: dict[Key, Example] = field(default_factory=dict)
    # How often a worker has reported each probe as off. One reports about every 5 seconds.
    probes_off: Counter[str] = field(default_factory=Counter)
    slow: list[Slow] = field(default_factory=list)

    @classmethod
    def of(cls, requests: Sequence[Counted], at: int) -> "Tally":
        """This runs for every request of a server, so names are handled once for each series."""
        tally = cls()
        rows: dict[Key, list[Row]] = defaultdict(list)
        by_operation: dict[Key, list[Counted]] = defaultdict(list)
        for request in requests:
            if request.is_call or request.cpu_us:
                rows[request[:4]].append(_row_of(request))
            by_operation[request[:2]].append(request)
            if request.trace_id:
                key = _names(request[:4])
                example = Example(request.trace_id, request.time_us, request.memory_bytes, at)
                tally.examples[key] = better(tally.examples.get(key), example)
        tables = tally.tables
        joint = tables["requests"] = summed((_names(key), total(rows[key])) for key in rows)
        tables["operations"] = summed((key[:2], row) for key, row in joint.items())
        tables["projects"] = summed((key[2:3], row) for key, row in joint.items())
        tables["clients"] = summed((key[3:], row) for key, row in joint.items())
        for names, alike in by_operation.items():
            operation, filters = _names(names)
            add_to(tables["statements"], _statements(alike, operation, filters))
            add_to(tables["code"], _code(alike, operation))
            add_to(tables["events"], _events(alike, operation))
        tally.slow = thinned(slow_of(request, at) for request in requests if request.slow)
        tally.probes_off.update({probe for request in requests for probe in request.probes_off})
        return tally

    def fits(self, limits: Mapping[str, int]) -> bool:
        tables = all(len(table) <= limits[name] for name, table in self.tables.items())
        return tables and len(self.examples) <= MAX_EXAMPLES

    def add(self, parts: Sequence["Tally"], limits: Mapping[str, int]) -> None:
        for name, table in self.tables.items():
            tables = [part.tables[name] for part in parts]
            recent = tables[0] if len(tables) == 1 else sum_of(tables)
            add_to(table, recent)
            self.tables[name] = fold(table, limits[name], recent)
        for key, example in chain.from_iterable(part.examples.items() for part in parts):
            self.examples[key] = better(self.examples.get(key), example)
        for part in parts:
            self.probes_off.update(part.probes_off)
        self.slow = thinned(chain(self.slow, *(part.slow for part in parts)))
        if len(self.examples) > MAX_EXAMPLES:
            self._thin_examples()

    def _thin_examples(self) -> None:
        """Each operation keeps its costliest before any keeps a second."""
        rising = sorted(self.examples, key=lambda key: _cost(self.examples[key]))
        firsts = set({key[0]: key for key in rising}.values())
        rising.sort(key=firsts.__contains__)
        self.examples = {key: self.examples[key] for key in rising[-MAX_EXAMPLES:]}


def _names(names: Key) -> Key:
    """Of a series of "requests", or its first few."""
    return tuple(map(bounded, TABLES["requests"], names))


def _statements(requests: Sequence[Counted], operation: str, filters: str) -> Table:
    sums: dict[str, Row] = {}
    without_objects: Counter[str] = Counter()
    for request in requests:
        if "statements" in request.unknown:
            continue
        lacks_objects = "objects" in request.unknown
        for name, calls, db_us, rows, objects in request.sql:
            if lacks_objects:
                without_objects[name] += calls
                objects = 0
            if (its := sums.get(name)) is None:
                sums[name] = [calls, db_us, rows, objects]
            else:
                its[0] += calls
                its[1] += db_us
                its[2] += rows
                its[3] += objects
    table: Table = {}
    for name, (calls, db_us, rows, objects) in sums.items():
        row = [0, 0, calls, db_us, db_us, calls, rows, objects]
        if name in without_objects:
            row += [0] * (_PLACES["calls_without_objects"] - len(row)) + [without_objects[name]]
        key = bounded("statement", name), operation, filters
        table[key] = total((table[key], row)) if key in table else row
    return table


def _code(requests: Sequence[Counted], operation: str) -> Table:
    """A function's own CPU time is its row's time, and its most in one request the slowest."""
    sums: dict[Key, Row] = defaultdict(lambda: [0, 0, 0, 0])
    for request in requests:
        for function, kind, calls, cpu_us in request.code:
            if weight := request.code_weight if kind in SAMPLED_KINDS else 1:
                row = sums[function, kind]
                row[0] = max(row[0], cpu_us)
                row[2] += calls * weight
                row[3] += cpu_us * weight
    return summed(
        ((bounded("code", function), bounded("code_kind", kind), operation), row)
        for (function, kind), row in sums.items()
    )


def _events(requests: Sequence[Counted], operation: str) -> Table:
    counts: dict[str, int] = defaultdict(int)
    for request in requests:
        for name, count in request.events.items():
            counts[name] += count
        if request.slow:
            counts[SLOW] += 1
            counts[SLOW_DROPPED] += request.dropped
        if request.code_weight:
            counts[CODE_WEIGHT] += request.code_weight
            counts[CODE_SAMPLES] += 1
    return {(bounded("event", name), operation): [0, 0, n, 0] for name, n in counts.items() if n}


def slow_of(request: Counted, now: float) -> Slow:
    usage = Usage.from_row(_row_of(request._replace(reported_cpu_us=0)))
    parts = {name: us or 0 for name, us in usage.waits_us.items()} | {CPU: usage.cpu_us}
    del parts[QUEUE_WAIT]
    main = max(parts, key=parts.__getitem__) if usage.calls_with_wait(REST) else ""
    began = round(request.started_us / 1e6 or now - request.time_us / 1e6, 3)
    operation, filters, project, client = _names(request[:4])
    return Slow(
        max(began, 0),
        request.time_us,
        operation,
        filters,
        project,
        client,
        request.request_id[:MAX_ID_LENGTH],
        request.trace_id,
        main,
        parts.get(main, 0),
        usage.waits_us[QUEUE_WAIT],
    )


def _row_of(request: Counted) -> Row:
    """In the order of FIELDS."""
    if not request.is_call:
        return [*[0] * _CPU, request.cpu_us]
    time_us, grew, waits = request.time_us, request.memory_bytes, request.waits_us
    row = [time_us, grew, 1, time_us, request.db_us, request.statements, request.rows]
    cpu_us = max(request.cpu_us - request.reported_cpu_us, 0)
    row += request.objects, cpu_us, request.items, request.errors, request.client_errors
    row += grew, 0, 0, 0, int(waits is not None)
    row += _NO_WAITS
    row += _HISTOGRAMS[bisect_left(BUCKETS_US, time_us)]
    if waits is not None:
        for name, us in waits.items():
            if us > 0 and name in _WAIT_PLACES:
                row[FIRST_WAIT + _WAIT_PLACES[name]] = us
        row[FIRST_WITHOUT] = int(QUEUE_WAIT not in waits)
    # A part of a call's count would pull the mean down, like a speed-up.
    for count in request.unknown:
        if count in UNKNOWN_IN:
            row[_PLACES[count]], row[_PLACES[UNKNOWN_IN[count]]] = 0, 1
        elif waits is not None and (place := _WAIT_PLACES.get(count)) is not None:
            row[FIRST_WAIT + place], row[FIRST_WITHOUT + place] = 0, 1
    return row
