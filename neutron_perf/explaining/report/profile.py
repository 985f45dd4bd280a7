"""Where the time went, by operation and by statement."""

from collections import Counter
from collections.abc import Iterator, Sequence

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.explanation import Explanation
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.explaining.tables import OperationRow, SamplingRow, Timing
from neutron_perf.render.sections import Block, Cell, Section, Table, Text, TraceLink
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Reason

_TIMING = ("count", "total", "median", "p95", "p99")
_UNITS = {"statement": "stmts", "row": "rows", "object": "objects"}  # with their headings
_WIDE = 110  # columns from which the counts fit beside the times
_BAR = 24
_REASONS = {
    Reason.SAMPLED: "sampled",
    Reason.ASKED: "asked for",
    Reason.SIGNED: "signed for OSProfiler",
    Reason.CALLER: "set off by a traced caller",
    Reason.SLOW: "kept for being slow",
    Reason.AUTO: "traced automatically",
    Reason.OVERDUE: "reported as overdue",
    Reason.MEMORY: "reported for their memory",
    Reason.START_UP: "recorded at start-up",
    "": "with no reason recorded",
}


def profile_section(
    explanation: Explanation, limit: int | None, width: int, *, details: bool
) -> Section:
    """`details` adds each statement's text and line."""
    operations, statements = explanation.operations, explanation.statements
    times = explanation.breakdown
    total = sum(times.values())
    shares: list[list[Cell]] = [
        [label, duration(time_us), f"{share * 100:.0f} %", Text("#" * round(share * _BAR), "warn")]
        for label, time_us in times.items()
        if (share := time_us / total) >= 0.005
    ]
    blocks: list[Block] = [Table(("Part", "time", "share", ""), shares, words=(0, 3))]
    units = [unit for unit in _UNITS if any(f"{unit}s" not in row.unknown for row in operations)]
    if sum(row.timing.count for row in operations) == 1:
        counts = [counted(getattr(operations[0].costs, f"{unit}s"), unit) for unit in units]
        blocks.insert(0, Text("   ".join([operations[0].name, duration(total), *counts])))
    else:
        rows = [
            [r.name, *_timing(r.timing), *(_count(r.counts[f"{unit}s"]) for unit in units)]
            for r in operations
        ]
        blocks += _table(
            ("Operations", *_TIMING, *map(_UNITS.__getitem__, units)), rows, limit, width
        )
    blocks += remote_work_blocks(operations, limit)
    if statements:
        rows = [
            [
                r.name,
                *_timing(r.timing),
                duration(r.database_us),
                _count(r.counts["rows"]),
                r.where.function,
            ]
            for r in statements
        ]
        headings = "Statements", *_TIMING, "in database", "rows", "mostly from"
        blocks += _table(headings, rows, limit, width, 8)
    for each in statements[:limit] if details else ():
        blocks.append(Text(f"{each.name}, from {each.where}", "place"))
        blocks.append(Text(f"  {each.text}", "aside"))
    if note := sampling_note(explanation.sampling):
        blocks += [Text(""), note]
    return Section("operations", "Where the time went", blocks)


def slow_request_sections(explanation: Explanation, limit: int | None) -> list[Section]:
    """For each operation that has a slow request, the slowest one's time in parts."""
    blocks: list[Block] = []
    for slow in explanation.slow_requests[:limit]:
        total = max(slow.time_us, 1)
        rows = [
            [part, duration(time_us), f"{time_us / total * 100:.0f} %", _line(where)]
            for part, time_us, where in slow.rows
        ]
        blocks += [
            Text(f"{slow.operation}   {duration(total)}   trace {slow.trace_id}", "strong"),
            Text(f"Request {slow.which}.", "aside"),
            TraceLink(slow.trace_id, slow.span_id),
            Table(("Part", "time", "share", "line"), rows, words=(0, 3)),
            Text(""),
        ]
    if more := len(explanation.slow_requests) - len(explanation.slow_requests[:limit]):
        blocks += [Text(f"and {counted(more, 'more operation')}", "muted"), Text("")]
    return [Section("slow-requests", "Slow requests", blocks[:-1])] if blocks else []


def _line(where: Frame) -> str:
    return "" if where == NOWHERE else str(where)


def remote_work_blocks(operations: Sequence[OperationRow], limit: int | None) -> list[Block]:
    """What requests cost beyond their own process."""
    senders = [row for row in operations if row.remote_work.counts["statements"] != 0]
    rows = [
        [
            row.name,
            duration(row.timing.total_us),
            duration(row.remote_work.time_us),
            "-"
            if "statements" in row.remote_work.unknown
            else f"{row.remote_work.costs.statements:,}",
            ", ".join(f"{n:,} {name}" for name, n in row.remote_work.handlers.most_common(3))
            + (", ..." if len(row.remote_work.handlers) > 3 else ""),
        ]
        for row in sorted(senders, key=lambda row: -row.remote_work.time_us)[:limit]
    ]
    headings = ("Set off in other processes by", "own time", "their time", "stmts", "handlers")
    return [Text(""), Table(headings, rows, words=(0, 4))] if rows else []


def sampling_note(rows: Sequence[SamplingRow]) -> Text | None:
    """Why these requests were traced, if the server said so. They are not all that it served."""
    counts: Counter[str] = Counter()
    for reason, rate, requests in rows:
        words = _REASONS.get(reason, reason)
        is_rated = reason == Reason.SAMPLED and rate is not None
        counts[f"{words} at a sample_rate of {rate:g}" if is_rated else words] += requests
    if counts.keys() <= {_REASONS[""]}:
        return None
    parts = ", ".join(f"{count:,} {words}" for words, count in counts.most_common())
    return Text(f"These figures cover only the requests in the traces: {parts}.", "muted")


def _count(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def _timing(timing: Timing) -> list[str]:
    return [f"{timing.count:,}", *map(duration, timing[1:])]


def _table(
    headings: tuple[str, ...], rows: list[list[str]], limit: int | None, width: int, *words: int
) -> Iterator[Block]:
    yield Text("")
    last = None if width >= _WIDE else len(_TIMING) + 2
    yield Table(headings[:last], [row[:last] for row in rows[:limit]], words=(0, *words))
    if more := len(rows) - len(rows[:limit]):
        yield Text(f"and {more:,} more", "muted")
