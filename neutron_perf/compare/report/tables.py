"""The figures of one operation in two runs, as tables and charts."""

from collections.abc import Iterator, Sequence

from neutron_perf.basics.words import counted, duration
from neutron_perf.compare.comparison import Comparison, Load, Operation, Row
from neutron_perf.compare.noise import Time
from neutron_perf.render.sections import Cell, Chart, Series, Table, Text, Tone
from neutron_perf.results.calls import UNTIL_ACTIVE, times_of
from neutron_perf.results.model import ALL_COUNTS, COUNTS, noun_of
from neutron_perf.results.report.provisioning import WORDS
from neutron_perf.results.report.tables import TIME_HEADINGS, seconds

TONES: dict[int, Tone] = {1: "bad", -1: "good", 0: ""}  # by direction
MOST_ROWS = 8
# Percentiles of fewer samples than this would only repeat the maximum.
SAMPLES_FOR_PERCENTILES = 20


def tables(operation: Operation, comparison: Comparison) -> Iterator[Table]:
    rows = _worth_showing(operation.rows, comparison.after.result.chosen_sizes)
    if comparison.of_traces:
        rows = _busiest(operation)
    if rows:
        yield _overview(rows, comparison)
    for row in rows:
        if comparison.is_load:
            yield _distribution(row, counted(row.load.concurrency, "client"))
        elif min(len(row.before), len(row.after)) >= SAMPLES_FOR_PERCENTILES:
            yield _distribution(row, f"N = {load_name(row.load)}")
    if comparison.is_load and operation.name.endswith(UNTIL_ACTIVE):
        yield from _provisioning(comparison)


def charts(operation: Operation) -> Iterator[Chart]:
    """Time, and each count that changed, if the operation changed and has several sizes.

    With one size at several concurrencies, the time at each.
    """
    rows, sizes = operation.rows, {row.load.size for row in operation.rows}
    if len({row.load.concurrency for row in rows}) > 1 and len(sizes) == 1:
        times = [(r.load.concurrency, r.time.before.centre, r.time.after.centre) for r in rows]
        yield Chart("median time", _series(times), "s", "clients")
    elif operation.verdict != "same" and 1 < len(sizes) == len(rows):
        times = [(row.load.size, row.time.before.centre, row.time.after.centre) for row in rows]
        yield Chart("time", _series(times), "s")
        for count in ALL_COUNTS:
            changes = [(row.load.size, *row.counts[count]) for row in rows if count in row.counts]
            if any(direction for *_, direction in changes):
                yield Chart(noun_of(count), _series(changes))


def load_name(load: Load) -> str:
    clients = f", {load.concurrency:,} clients" if load.concurrency > 1 else ""
    answer = f" ({load.answer_bytes / 1000:,.1f} kB)" if load.answer_bytes else ""
    return f"{load.size:,}{clients}{answer}"


def time_of(seconds: float) -> str:
    return duration(seconds * 1e6)


def from_to(old: str, new: str) -> str:
    return old if old == new else f"{old} -> {new}"


def _series(points: Sequence[Sequence[float]]) -> list[Series]:
    return [
        Series(side, [(p[0], p[n]) for p in points]) for n, side in ((1, "before"), (2, "after"))
    ]


def _worth_showing(rows: list[Row], chosen: Sequence[int]) -> list[Row]:
    if len(rows) <= MOST_ROWS or not chosen:
        return rows
    worst = [row.load for row in rows if 1 in row.directions][-1:]
    return [r for r in rows if r.load.size in chosen or r.load in (*worst, rows[-1].load)]


def _busiest(operation: Operation) -> list[Row]:
    """The row whose statements are shown, those that changed, then those with most requests."""

    def interest(row: Row) -> tuple[bool, bool, int]:
        requests = min(len(row.before), len(row.after))
        return row.load == operation.statements_at, any(row.directions), requests

    return sorted(sorted(operation.rows, key=interest)[-MOST_ROWS:], key=lambda row: row.load)


def _overview(rows: Sequence[Row], comparison: Comparison) -> Table:
    """A load run has one size, and the calls that it does not trace have no counts."""
    is_load = comparison.is_load
    counts = [c for c in ALL_COUNTS if c in COUNTS or any(c in row.counts for row in rows)]
    if is_load and not any(row.counts for row in rows):
        counts = []
    lines = [
        [
            f"{row.load.concurrency:,}" if is_load else load_name(row.load),
            *map(_with_spread, (row.time.before, row.time.after)),
            _time_change(row),
            *(_count_change(row, count) for count in counts),
        ]
        for row in rows
    ]
    headings = ["clients" if is_load else "N", "time before", "time after", "change"]
    headings += map(noun_of, counts)
    if comparison.of_traces:
        headings.append("requests")
        for line, row in zip(lines, rows, strict=True):
            line.append(f"{len(row.before):,} and {len(row.after):,}")
    return Table(headings, lines, words=(), split_at=4 if counts else 0)


def _with_spread(time: Time) -> Cell:
    spread = f" ± {100 * time.spread / time.centre:.0f} %" if time.spread and time.centre else ""
    return time_of(time.centre) + spread


def _time_change(row: Row) -> Cell:
    time = row.time
    change = _per_cent(time.after.centre - time.before.centre, time.before.centre)
    if time.noise is not None and time.before.centre:
        change += f" (noise {100 * time.noise / time.before.centre:,.0f} %)"
    return Text(change, TONES[time.direction])


def _count_change(row: Row, count: str) -> Cell:
    if count not in row.counts:
        return "-"
    old, new, direction = row.counts[count]
    return Text(from_to(f"{old:,}", f"{new:,}"), TONES[direction])


def _distribution(row: Row, title: str) -> Table:
    """The table of the published studies."""
    old, new = list(times_of(row.before)), list(times_of(row.after))
    headings = [title, *TIME_HEADINGS]
    if splits := row.splits:
        headings.append("queued")
        old.append(splits[0].queued)
        new.append(splits[1].queued)
    gains = [_per_cent(was - now, was) for was, now in zip(old, new, strict=True)]
    lines = (
        ["before", *map(seconds, old), f"{row.failures[0]:,}"],
        ["after", *map(seconds, new), f"{row.failures[1]:,}"],
        ["improvement", *gains, ""],
    )
    return Table([*headings, "failed"], lines, split_at=5)


def _provisioning(comparison: Comparison) -> Iterator[Table]:
    """Where a boot's time went on each side."""
    earlier = {level.concurrency: level for level in comparison.before.result.provisioning}
    for later in comparison.after.result.provisioning:
        if later.concurrency not in earlier:
            continue
        sides = earlier[later.concurrency].stages, later.stages
        rows = [
            [name, *(seconds(side[stage]) if stage in side else "-" for side in sides)]
            for stage, (name, _) in WORDS.items()
            if any(stage in side for side in sides)
        ]
        if rows:
            title = f"mean by stage, {counted(later.concurrency, 'client')}"
            yield Table([title, "before", "after"], rows)


def _per_cent(part: float, whole: float) -> str:
    return f"{round(100 * part / whole):+,} %" if whole else "-"
