"""A run's result, for the terminal."""

from collections.abc import Callable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from neutron_perf.model.result import COUNTS, Result
from neutron_perf.reports.findings import PROSE_WIDTH, plain
from neutron_perf.reports.result_tables import (
    HEADINGS,
    OperationTable,
    formula,
    operation_tables,
    setting_lines,
    shape,
    warnings,
)
from neutron_perf.reports.trunk_effects import Effect

# Widths that fit 80 columns and keep the operations' tables in line with each other.
COLUMNS = {"seconds": 9, **dict.fromkeys(COUNTS, 11), "gc_seconds": 10, "memory_mb": 9}
SHAPE_STYLES = {"linear": "yellow", "growing": "yellow", "quadratic": "bold red"}


def print_result(console: Console, result: Result) -> None:
    for line in setting_lines(result):
        console.print(plain(line, "dim"))
    for table in operation_tables(result):
        console.print()
        _print_operation(console, table)


def print_effects(console: Console, effects: Sequence[Effect]) -> None:
    width = min(console.width, PROSE_WIDTH)
    for number, effect in enumerate(effects, 1):
        console.print(Text("\n") + plain(f"{number}. {effect.title}", "bold"), width=width)
        prose = plain(" ".join(effect.sentences))
        console.print(Padding.indent(prose, 3), width=width)
        if effect.cause and effect.cause.where.file:
            console.print(plain(f"   {effect.cause.where}", "cyan"), soft_wrap=True)


def print_warnings(console: Console, result: Result) -> None:
    for warning in warnings(result):
        console.print(Text(f"\n{warning}", "yellow"), width=min(console.width, PROSE_WIDTH))


def print_trace_links(console: Console, result: Result, link: Callable[[str], str]) -> None:
    """One line per trace, named after the request that started it."""
    console.print(Text("\nTraces in Jaeger", "bold"))
    for table in operation_tables(result):
        for size, trace_id in table.trace_ids.items():
            first = next(sample for sample in result.samples if sample.trace_id == trace_id)
            if first.operation == table.operation:
                line = f"{link(trace_id)}  {table.operation}, N = {size:,}"
                console.print(Text(line), soft_wrap=True)


def _print_operation(console: Console, table: OperationTable) -> None:
    request = table.request if table.request != table.operation else ""
    console.print(Text.assemble(plain(table.operation, "bold"), plain(f"  {request}", "dim")))
    grid = Table(box=None, padding=(0, 0, 0, 1), header_style="dim")
    grid.add_column("N", justify="right", min_width=7)
    for metric, width in COLUMNS.items():
        grid.add_column(HEADINGS[metric], justify="right", min_width=width)
    for size, cells in table.rows.items():
        grid.add_row(f"{size:,}", *(cells[metric] for metric in COLUMNS))
    fits = {metric: table.fits[metric] for metric in COLUMNS if metric in table.fits}
    if fits:
        shapes = {m: Text(shape(fit), SHAPE_STYLES.get(fit.shape, "")) for m, fit in fits.items()}
        grid.add_row(Text("growth", "dim"), *(shapes.get(metric, "") for metric in COLUMNS))
        console.print(grid)
    formulas = [f"{HEADINGS[m]} = {text}" for m, fit in fits.items() if (text := formula(fit, m))]
    if formulas:
        console.print(Text(f"  {';  '.join(formulas)}", "dim"), soft_wrap=True)
    for failure in table.failures:
        console.print(Text(f"  {failure}", "red"))
