"""The database's own count of its work, and the filters that a statement was built from."""

from collections.abc import Iterable
from typing import NamedTuple

from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, format_stack, parse_stack
from neutron_perf.traces.model import Span


class Unit(NamedTuple):
    noun: str
    words: str  # after a number
    # A statement is wasteful from this much, in all and for each row or value.
    least: int
    least_per_row: int


# By tag. SQLite takes 3 to 30 steps to reject a row, and one for each column that it returns.
UNITS = {
    tag.ROWS_EXAMINED: Unit("row", "rows examined", 1000, 20),
    tag.SQLITE_STEPS: Unit("SQLite step", "SQLite steps", 10_000, 500),
}


def unit_of(spans: Iterable[Span]) -> str:
    in_steps = any(tag.SQLITE_STEPS in span.tags for span in spans)
    return tag.SQLITE_STEPS if in_steps else tag.ROWS_EXAMINED


def is_wasteful(examined: int, rows: int, unit: str, values: int = 0) -> bool:
    """A statement that looks up 500 values has reason to read, even if it finds no row."""
    return examined >= max(UNITS[unit].least, UNITS[unit].least_per_row * max(rows, values))


class Filter(NamedTuple):
    is_or: bool
    columns: tuple[str, ...]  # as "ports.mac_address"
    stack: tuple[Frame, ...]  # of the line that built it, innermost first


def format_filters(filters: Iterable[Filter]) -> str:
    return "\n\n".join(
        f"{'OR' if each.is_or else 'ON'} {' '.join(each.columns)}\n{format_stack(each.stack)}"
        for each in filters
    )


def parse_filters(text: str) -> list[Filter]:
    blocks = (block.partition("\n") for block in text.split("\n\n") if block)
    return [
        Filter(head.startswith("OR "), tuple(head.split()[1:]), tuple(parse_stack(frames)))
        for head, _, frames in blocks
    ]
