"""Prints sections in the terminal."""

from collections.abc import Iterable, Sequence

import rich.table
import rich.text
from rich.console import Console
from rich.padding import Padding

from neutron_perf.basics.errors import printable
from neutron_perf.render.sections import Block, Card, Cell, Ready, Section, Table, Text

PROSE_WIDTH = 100
STYLES = {
    "": "",
    "strong": "bold",
    "muted": "dim",
    "good": "green",
    "warn": "yellow",
    "bad": "red",
    "place": "cyan",
    "aside": "dim",
}
_GAP = 2


def new_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def plain(text: object, style: str = "") -> rich.text.Text:
    """Text from a trace: neither rich's markup nor the terminal's escapes take effect."""
    return rich.text.Text(printable(text), style)


def print_sections(console: Console, sections: Iterable[Section]) -> None:
    for section in sections:
        console.print()
        console.print(plain(section.title, "bold underline"))
        print_blocks(console, section.blocks)


def print_blocks(console: Console, blocks: Iterable[Block], indent: int = 0) -> None:
    margin = " " * indent
    for block in blocks:
        match block:
            case Text(text, "place" | "aside") | Text("" as text):
                console.print(plain(margin + text, STYLES[block.tone]), soft_wrap=True)
            case Text(text, tone):
                width = max(min(console.width, PROSE_WIDTH) - indent, 20)
                for line in plain(text).wrap(console, width):
                    console.print(margin + line.plain.rstrip(), style=STYLES[tone], soft_wrap=True)
            case Card():
                note = plain(f"  {block.note}" if block.note else "", "not bold dim")
                console.print()
                console.print(plain(margin + block.title, "bold") + note, soft_wrap=True)
                print_blocks(console, block.blocks, indent + _GAP)
            case Table():
                _print_table(console, block, indent)
            case Ready(terminal=text) if text:
                console.print(plain(text))


def _print_table(console: Console, table: Table, indent: int) -> None:
    rows = [[_cell(cell) for cell in row] for row in table.rows]
    # A column with no heading and no text holds links or bars, which only a page has.
    columns = [
        index
        for index, heading in enumerate(table.headings)
        if heading or any(row[index] for row in rows)
    ]
    parts = [columns]
    if table.split_at:
        widths = (max([len(table.headings[i]), *(len(row[i]) for row in rows)]) for i in columns)
        if indent + sum(width + _GAP for width in widths) > console.width:
            parts = [columns[: table.split_at], [0, *columns[table.split_at :]]]
    for part in parts:
        console.print(Padding.indent(_grid(table, rows, part), indent))


def _grid(
    table: Table, rows: Sequence[Sequence[rich.text.Text]], columns: Sequence[int]
) -> rich.table.Table:
    grid = rich.table.Table(box=None, padding=(0, 0, 0, _GAP), pad_edge=False, header_style="dim")
    for index in columns:
        if index in table.words:
            grid.add_column(plain(table.headings[index]), overflow="fold")
        else:
            grid.add_column(plain(table.headings[index]), justify="right", no_wrap=True)
    for row in rows:
        if len(columns) == 1 or any(row[index] for index in columns[1:]):
            grid.add_row(*(row[index] for index in columns))
    return grid


def _cell(cell: Cell) -> rich.text.Text:
    match cell:
        case str():
            return plain(cell)
        case Text(text, tone):
            return plain(text, STYLES[tone])
        case Ready(terminal=text):
            return plain(text)
    return plain("")
