"""A load run's tables, for the terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

from neutron_perf.model.result import Result
from neutron_perf.reports.findings import plain
from neutron_perf.reports.load_tables import (
    CLIENT_HEADINGS,
    SERVER_HEADINGS,
    CallRow,
    sla_lines,
    workload_tables,
)
from neutron_perf.reports.result_tables import setting_lines

# From this width on, the server's columns fit beside the client's.
WIDE = 130
CALL_WIDTH = 22


def print_load(console: Console, result: Result) -> None:
    for line in setting_lines(result):
        console.print(plain(line, "dim"))
    for tables in workload_tables(result):
        for title, rows in tables.levels:
            console.print()
            console.print(plain(tables.workload, "bold") + plain(f"  {title}"))
            client = [(row, row.client) for row in rows]
            server = [(row, row.server) for row in rows if row.server]
            if server and console.width >= WIDE:
                both = [(row, row.client + row.server) for row in rows]
                console.print(_table(CLIENT_HEADINGS + SERVER_HEADINGS, both))
                continue
            console.print(_table(CLIENT_HEADINGS, client))
            if server:
                console.print(_table(SERVER_HEADINGS, server))


def print_sla(console: Console, result: Result) -> None:
    met, lines = sla_lines(result)
    for line in lines:
        console.print(plain(line, "bold green" if met else "bold red"), soft_wrap=True)


def _table(headings: Sequence[str], rows: Iterable[tuple[CallRow, list[str]]]) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 1), header_style="dim")
    table.add_column("", min_width=CALL_WIDTH)
    for heading in headings:
        table.add_column(heading, justify="right", min_width=7)
    for row, cells in rows:
        table.add_row(plain(row.call), *cells, style="red" if row.failed else "")
    return table
