"""Reads and writes OVN's northbound database as one table of cells, which a fill can copy.

A cell is one column of one row, or one key of a map, or one reference of a set. So a port's
place in its switch and in its groups belongs to the port's part, as it does in SQL.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from neutron_perf.lab.backends.ovsdb import Operation, Ovsdb, on_row, select
from neutron_perf.lab.data.tables import Row, Shape

CELLS = "northbound cells"  # in the place of a table's name
SHAPE = Shape(["table", "uuid", "column", "member", "value"], [0, 1, 2, 3], {})
OVNS_OWN = ("NB_Global", "Connection", "SSL")
REFERENCE = "@"  # before a member that is a row's UUID. Any other is the key of a map.

# A group's name holds its id with underscores. A cell has it with dashes, after a NUL.
_ID = r"([0-9a-f]{8})%s([0-9a-f]{4})%s([0-9a-f]{4})%s([0-9a-f]{4})%s([0-9a-f]{12})"
_UNDERSCORED, _DASHED = re.compile(_ID % (("_",) * 4)), re.compile(_ID % (("-",) * 4))
_MARKED = re.compile(f"\0{_DASHED.pattern}")

Columns = dict[str, dict[str, str]]  # each one's values, by member


def read(north: Ovsdb) -> list[Row]:
    tables = [table for table in north.tables() if table not in OVNS_OWN]
    answers = north.transact(list(map(select, tables)))
    return [
        (table, row["_uuid"][1], *cell)
        for table, answer in zip(tables, answers, strict=True)
        for row in answer["rows"]
        for cell in _cells(row)
    ]


def in_steady_order(cells: list[Row]) -> list[Row]:
    """The server's order follows the rows' random ids."""
    return sorted(cells, key=lambda cell: _DASHED.sub("", " ".join(cell)))


def make_equal(north: Ovsdb, wanted: Iterable[Row], *, keep_others: bool = False) -> None:
    """In one transaction, since the server drops a row that nothing refers to."""
    cells = read(north)
    present, rows = _by_row(cells), _by_row([*cells, *wanted] if keep_others else wanted)
    operations = [on_row("delete", *key) for key in present if key not in rows]
    for key, columns in rows.items():
        if columns != present.get(key):
            operations.append(_write(*key, columns, present.get(key)))
    north.transact(operations)


def _cells(row: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for column, datum in row.items():
        if column.startswith("_"):
            continue
        kind, content = datum if isinstance(datum, list) else ("", [])
        members = [datum] if kind == "uuid" else content if kind == "set" else None
        if kind == "map":
            yield from ((column, _text(key), _text(value)) for key, value in content)
        elif members is not None and all(isinstance(each, list) for each in members):
            yield from ((column, f"{REFERENCE}{uuid}", "") for _, uuid in members)
        else:
            yield column, "", _text(datum)
    yield "", "", ""  # so that a row with no values exists too


def _text(value: object) -> str:
    text = json.dumps(value)
    return _UNDERSCORED.sub("\0\\1-\\2-\\3-\\4-\\5", text) if "_" in text else text


def _value(text: str) -> Any:
    return json.loads(_MARKED.sub(r"\1_\2_\3_\4_\5", text) if "\0" in text else text)


def _by_row(cells: Iterable[Row]) -> dict[tuple[str, str], Columns]:
    rows: dict[tuple[str, str], Columns] = defaultdict(dict)
    for table, uuid, column, member, value in cells:
        columns = rows[table, uuid]
        if column:
            columns.setdefault(column, {})[member] = str(value)
    return dict(rows)


def _write(table: str, uuid: str, columns: Columns, old: Columns | None) -> Operation:
    if old is None:
        row = {column: _datum(members) for column, members in columns.items()}
        return {"op": "insert", "table": table, "uuid": uuid, "row": row}
    row = {name: _emptied(members) for name, members in old.items() if name not in columns}
    row |= {name: _datum(members) for name, members in columns.items() if members != old.get(name)}
    return on_row("update", table, uuid, row=row)


def _emptied(members: dict[str, str]) -> Any:
    return ["set" if "" in members else _datum(members)[0], []]


def _datum(members: dict[str, str]) -> Any:
    if "" in members:
        return _value(members[""])
    if next(iter(members)).startswith(REFERENCE):
        return ["set", [["uuid", member[1:]] for member in members]]
    return ["map", [[_value(key), _value(value)] for key, value in members.items()]]
