"""Counts the rows of the IDL that code looks through: by their number, never one by one.

There are two ways to many rows: a loop over a table, and a column that lists rows, such as a
switch's ports. The IDL builds and sorts that list anew each time that the column is read.
"""

import functools
import sys
from collections.abc import Iterator
from time import perf_counter_ns
from types import FrameType
from typing import Any

from neutron_perf.counters.model import IDL_ROWS
from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.callers import frame_of
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Tags
from neutron_perf.traces.tags import Layer

# In a brief ledger, a shorter scan is only counted.
SHOWN_FROM_ROWS = 20
# This module looks a row up by a value, and scans the table if that column has no index.
LOOKUPS = "ovsdbapp.backend.ovs_idl.idlutils"
_PASSING_ON = ("neutron_perf.probes", "collections", "ovs.", "ovsdbapp.backend.ovs_idl.rowview")

# By the name of each table that this process has seen: its columns that list rows.
TABLES: dict[str, frozenset[str]] = {}


@functools.lru_cache(maxsize=1024)
def _label(table: str, column: str, lookup: Frame | None) -> SpanLabel:
    name = f"{table}.{column}" if column else table
    tags: Tags = {tag.OVSDB_TABLE: table}
    if lookup:
        tags |= zip((tag.CODE_FILE, tag.CODE_LINE, tag.CODE_FUNCTION), lookup, strict=True)
    return SpanLabel(f"idl scan {name}", Layer.OVSDB_SCAN, tags, summed=True)


def _reader() -> FrameType:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_PASSING_ON):
        frame = frame.f_back
    return frame


def _span(ledger: Ledger, table: str, column: str, reader: FrameType) -> Node | None:
    """It takes no time, since the caller's loop may open spans of its own."""
    lookup = None
    if not column and reader.f_globals.get("__name__") == LOOKUPS:
        name = getattr(reader.f_code, "co_qualname", reader.f_code.co_name)
        lookup = frame_of(reader)._replace(function=name.partition(".")[0])
    if node := ledger.open(_label(table, column, lookup), ledger.stack(reader)):
        ledger.close(node)
        node.add(tag.SCAN_US, 0)
    return node


def _short_list(ledger: Ledger, table: str, column: str) -> Node | None:
    """A loop over a table may read one in each row, so a line's stack is walked only once."""
    reader, known = _reader(), vars(ledger).setdefault("short_lists", {})
    key = table, column, id(reader.f_code), reader.f_lasti, ledger.current
    node: Node | None = known.get(key)
    if node is None:
        node = known[key] = _span(ledger, table, column, reader)
    else:
        node.calls += 1
    return node


def _note(ledger: Ledger, table: str, column: str, rows: int) -> Node | None:
    if ledger.is_helper and not ledger.in_command:
        return None  # The connection is applying updates, which may be anybody's.
    node = None
    if rows >= SHOWN_FROM_ROWS or (ledger.detailed and not column):
        node = _span(ledger, table, column, _reader())
    elif ledger.detailed:
        node = _short_list(ledger, table, column)
    ledger.count_in(node, tag.IDL_ROWS, IDL_ROWS, rows)
    return node


def _add_time(node: Node, started: int) -> None:
    node.add(tag.SCAN_US, (perf_counter_ns() - started) // 1000)


def _timed(probe: Probe, node: Node, keys: Iterator[Any]) -> Iterator[Any]:
    started = perf_counter_ns()
    try:
        yield from keys
    finally:
        probe.safely(_add_time, node, started)


class _ListOfRows:
    """Stands on Row under a column's name, so that reading any other column costs nothing."""

    def __init__(self, probe: Probe, column: str) -> None:
        self._probe, self._column = probe, column

    def __get__(self, row: Any, owner: type | None = None) -> Any:
        if row is None:
            raise AttributeError(self._column)
        started = perf_counter_ns()
        value = row.__getattr__(self._column)
        if value and (ledger := current()) is not None:
            self._probe.safely(self._read, ledger, row, value, started)
        return value

    def _read(self, ledger: Ledger, row: Any, value: Any, started: int) -> None:
        table, column = row._table.name, self._column
        if column in TABLES.get(table, ()) and (node := _note(ledger, table, column, len(value))):
            _add_time(node, started)


def watch_tables(probe: Probe, idl: Any) -> None:
    from ovs.db.idl import Row

    for name, table in idl.tables.items():
        lists = {key for key, column in table.columns.items() if _lists_rows(column.type)}
        TABLES[name] = TABLES.get(name, frozenset()) | lists
        for column in lists - vars(Row).keys():
            setattr(Row, column, _ListOfRows(probe, column))
    Ledger.counts_ovsdb = True


def _lists_rows(kind: Any) -> bool:
    return bool(kind.n_max > 1 and (kind.value or kind.key).ref_table_name)


def install(probe: Probe) -> None:
    def scanned(ledger: Ledger, rows: Any) -> Node | None:
        return _note(ledger, rows.table.name, "", len(rows.data))

    def iterating(original: Function) -> Function:
        @functools.wraps(original)
        def iterate(rows: Any) -> Any:
            keys, ledger = original(rows), current()
            node = None if ledger is None else probe.safely(scanned, ledger, rows)
            return keys if node is None else _timed(probe, node, keys)

        return iterate

    probe.patch("ovs.db.custom_index:IndexedRows.__iter__", iterating)
