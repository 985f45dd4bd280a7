"""Picks the table that can answer a question, and groups its rows."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Final, NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import (
    MAXIMA,
    OTHER,
    SCALARS,
    TABLES,
    Key,
    Source,
    Table,
    Usage,
    Where,
    Window,
)
from neutron_perf.counters.tally import narrowed, summed, total

# The values of --by, and what tells their rows apart.
GROUPS: Final = {
    "operation": ("operation", "filters"),
    "project": ("project",),
    "client": ("client",),
    "statement": ("statement",),
}


class Selection(NamedTuple):
    rows: dict[Key, Usage]
    # Light series that lost the names which the filters ask about. They may or may not belong.
    undecided: Usage


def table_with(columns: Iterable[str]) -> str | None:
    wanted = set(columns)
    return next((name for name, key in TABLES.items() if wanted <= set(key)), None)


def table_for(columns: Sequence[str], where: Iterable[str]) -> str:
    table = table_with([*columns, *where])
    if table is None:
        raise UserError(
            "statements are counted by operation, not by project or client; "
            "find the operation first, then use --by statement --operation NAME"
        )
    return table


def patterns_of(typed: Mapping[str, str]) -> dict[str, str]:
    """Names are taken as the table shows them: "(none)", or with filter names after a "?"."""
    shown = {"(none)": "", f"({OTHER})": OTHER}
    given = {column: shown.get(name.strip(), name.strip()) for column, name in typed.items()}
    operation, _, filters = given.get("operation", "").partition("?")
    if filters:
        given |= {"operation": operation, "filters": filters}
    if "filters" in given:
        names = given["filters"].replace("&", ",").split(",")
        given["filters"] = ",".join(sorted({name.partition("=")[0].strip() for name in names}))
    return given


def resolve(source: Source, patterns: Mapping[str, str], windows: Sequence[Window]) -> Where:
    """The names that each filter's shell pattern stands for."""
    where = {}
    for column, pattern in patterns.items():
        names = where[column] = {pattern}
        if not set(pattern).isdisjoint("*?["):
            table = table_for([column], ())
            index = TABLES[table].index(column)
            for window in windows:
                keys = source.read(table, window, {}).rows
                names.update(key[index] for key in keys if fnmatchcase(key[index], pattern))
            names.discard(OTHER)
    return where


def select(source: Source, columns: Sequence[str], window: Window, where: Where) -> Selection:
    table = table_for(columns, where)
    reading = source.read(table, window, {name: {*where[name], OTHER} for name in where})
    sure = narrowed(table, reading.rows, where)
    folded = [row for key, row in reading.rows.items() if key not in sure]
    rows = grouped(table, sure, columns)
    undecided = Usage.from_row(total(folded))
    # A narrower table still knows the true total of what the filters select.
    narrower = table_with(where)
    if folded and narrower and narrower != table:
        whole = Usage.from_row(total([*source.read(narrower, window, where).rows.values()]))
        whole = _as_statements(whole) if table == "statements" else whole
        other = (OTHER,) * len(columns)
        rows.pop(other, None)
        rest = _minus(whole, combined(rows.values()))
        rows |= {other: rest} if rest.calls else {}
        undecided = Usage()
    return Selection(rows, undecided)


def grouped(table: str, rows: Table, columns: Sequence[str]) -> dict[Key, Usage]:
    indexes = [TABLES[table].index(column) for column in columns]
    groups = summed((tuple(key[i] for i in indexes), row) for key, row in rows.items())
    return {key: Usage.from_row(row) for key, row in groups.items()}


def combined(usages: Iterable[Usage]) -> Usage:
    return Usage.from_row(total([usage.to_row() for usage in usages]))


def _as_statements(usage: Usage) -> Usage:
    return Usage(
        calls=usage.statements,
        time_us=usage.db_us,
        db_us=usage.db_us,
        statements=usage.statements,
        rows=usage.rows,
        objects=usage.objects,
    )


def _minus(whole: Usage, part: Usage) -> Usage:
    """The maxima of what is left cannot be known."""
    mine = whole.to_row()
    its = part.to_row() + [0] * (len(mine) - SCALARS)
    rest = [max(a - b, 0) for a, b in zip(mine, its, strict=False)]
    return Usage.from_row([0] * MAXIMA + rest[MAXIMA:])
