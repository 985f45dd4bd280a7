"""What each step changed in Neutron's tables."""

import json
from collections.abc import Collection
from typing import Any

from neutron_perf.lab.data.tables import Row, Tables, opened
from neutron_perf.trial.canonical import ANY, TIME, TUNNEL_COLUMNS

RULE_TEMPLATES = "securitygroupdefaultrules"
SMALL_TABLE = 50  # rows
Rows = dict[str, dict[str, Any]]  # by key


class TableWatch:
    """In a cloud, a step reads only the new rows of a large table. The older ones are read once."""

    def __init__(self, tables: Tables, *, has_cloud: bool = False) -> None:
        self._tables = tables
        self._shapes = {name: tables.shape(name) for name in tables.names()}
        self._is_new: dict[str, str] = {}  # a condition for each large table
        self._older: dict[str, set[Row]] = {}
        for name in self._shapes if has_cloud else ():
            if len(rows := set(tables.rows(name))) > SMALL_TABLE:
                self._is_new[name], self._older[name] = tables.mark_end(name), rows
        self._rows: dict[str, set[Row]] = {}
        self.catch_up()

    def catch_up(self) -> None:
        self._rows = {name: self._read(name) for name in self._shapes}

    def older_changes(self) -> dict[str, dict[str, object]]:
        """What all steps together did to the rows that `changes` leaves out."""
        found = {}
        for name, before in self._older.items():
            after = set(self._tables.rows(name, f"NOT ({self._is_new[name]})"))
            if changed := self._changed(name, before, after):
                found[name] = changed
        return found

    def changes(self, written: Collection[str]) -> dict[str, dict[str, object]]:
        """By table. Of those that no statement named, only a foreign key can have changed one."""
        found = {}
        for name, shape in self._shapes.items() if written else ():
            if name in written or (shape.references and self._rows[name]):
                before, self._rows[name] = self._rows[name], self._read(name)
                if changed := self._changed(name, before, self._rows[name]):
                    found[name] = changed
        return found

    def _read(self, table: str) -> set[Row]:
        return set(self._tables.rows(table, self._is_new.get(table, "")))

    def _changed(self, table: str, before: set[Row], after: set[Row]) -> dict[str, object]:
        return changed_rows(self._keyed(table, before - after), self._keyed(table, after - before))

    def _keyed(self, table: str, rows: set[Row]) -> Rows:
        shape, keyed = self._shapes[table], {}
        for row in rows:
            values = json.loads(TIME.sub("TIME", json.dumps(row, default=str)))
            named = zip(shape.columns, values, strict=True)
            columns = {name: ANY if name in TUNNEL_COLUMNS else value for name, value in named}
            keyed[" ".join(map(str, shape.key_of(tuple(columns.values()))))] = columns
        return keyed


def changed_rows(before: Rows, after: Rows) -> dict[str, object]:
    """A new row whole, and of another only the columns that changed."""
    found: dict[str, object] = dict.fromkeys(sorted(before.keys() - after.keys()), "deleted")
    for key, row in sorted(after.items()):
        old = before.get(key, {})
        if columns := {name: new for name, new in row.items() if old.get(name, ...) != new}:
            found[key] = columns
    return found


def fix_template_ids(url: str) -> None:
    """These rows get random ids with the schema, and MariaDB returns them in that order."""
    with opened(url) as tables:
        ids = tables.column(f"SELECT id FROM {RULE_TEMPLATES} ORDER BY standard_attr_id")
        for number, id in enumerate(ids, 1):
            tables.set_column(RULE_TEMPLATES, "id", f"{number:08x}-0000-4000-8000-{0:012x}", [id])
