"""Where the time went, by operation and by statement, for the terminal."""

from collections import Counter

from rich.console import Console
from rich.table import Table
from rich.text import Text

from neutron_perf.analysis.case import counted, duration
from neutron_perf.analysis.explain import Explanation
from neutron_perf.analysis.tables import Timing
from neutron_perf.reports.findings import plain, short_statement

_TIMING = ("count", "total", "median", "p95", "p99")
_COSTS = ("stmts", "rows", "objects")
_WIDE = 110  # columns from which the counts fit beside the times
_BAR = 24


def print_profile(
    console: Console, explanation: Explanation, limit: int | None = 10, *, details: bool = False
) -> None:
    """`details` adds each statement's text and line."""
    _print_breakdown(console, explanation)
    operations = explanation.operations
    wide = console.width >= _WIDE
    if sum(row.timing.count for row in operations) > 1:
        table = _table("Operations", *_TIMING, *(_COSTS if wide else _COSTS[:1]))
        for row in operations[:limit]:
            costs = (f"{count:,}" for count in row.costs[: 3 if wide else 1])
            table.add_row(plain(row.name), *_timing_cells(row.timing), *costs)
        _print_table(console, table, len(operations))
    statements = explanation.statements
    if statements:
        table = _table("Statements", *_TIMING, "rows", *(["mostly from"] if wide else []))
        for each in statements[:limit]:
            source = [plain(each.where.function)] if wide else []
            table.add_row(plain(each.name), *_timing_cells(each.timing), f"{each.rows:,}", *source)
        _print_table(console, table, len(statements))
    for each in statements[:limit] if details else ():
        console.print(plain(f"{each.name}, from {each.where}", "cyan"), soft_wrap=True)
        console.print(plain(f"  {short_statement(each.text)}", "dim"), soft_wrap=True)


def _print_breakdown(console: Console, explanation: Explanation) -> None:
    times: Counter[str] = Counter()
    for row in explanation.operations:
        times.update(row.breakdown)
    total = times.total()
    console.print(Text("\nWhere the time went", "bold"))
    if len(explanation.operations) == 1 and (row := explanation.operations[0]).timing.count == 1:
        counts = map(counted, row.costs, ("statement", "row", "object"))
        console.print(plain("   ".join(["", row.name, duration(total), *counts])[1:]))
    grid = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for justify in ("left", "right", "right", "left"):
        grid.add_column(justify=justify)
    for label, time_us in times.most_common():
        if (share := time_us / total) >= 0.005:
            bar = Text("#" * round(share * _BAR), "yellow")
            grid.add_row(plain(label), duration(time_us), f"{share * 100:.0f} %", bar)
    console.print(grid)


def _table(name: str, *headings: str) -> Table:
    table = Table(box=None, padding=(0, 1, 0, 0), header_style="bold")
    table.add_column(name, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="left" if " " in heading else "right", no_wrap=True)
    return table


def _timing_cells(timing: Timing) -> list[str]:
    return [f"{timing.count:,}", *map(duration, timing[1:])]


def _print_table(console: Console, table: Table, rows: int) -> None:
    console.print()
    console.print(table)
    if rows > table.row_count:
        console.print(Text(f"and {rows - table.row_count:,} more", "dim"))
