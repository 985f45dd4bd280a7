"""The contents of OVN's northbound database, without its random row ids."""

import json
import shutil
import subprocess
from typing import Any

from neutron_perf.lab import Lab
from neutron_perf.lab.process.daemons import search_path
from neutron_perf.trial.tables import Rows, changed_rows

PROGRAM = "ovsdb-client"


def northbound(lab: Lab) -> dict[str, list[dict[str, Any]]]:
    """Every table but the one of counters. A reference becomes the row's name, or the row."""
    program = shutil.which(PROGRAM, path=search_path()) or PROGRAM
    address = f"unix:{lab.switch_folder}/ovnnb_db.sock"
    dump = subprocess.check_output([program, "dump", "--format=json", address], text=True)
    rows: dict[str, Any] = {}
    members: dict[str, list[Any]] = {}
    for table in map(json.loads, dump.splitlines()):
        its = members[table["caption"].split()[0]] = []
        for values in table["data"]:
            row = dict(zip(table["headings"], values, strict=True))
            rows[row.pop("_uuid")[1]] = row
            its.append(row)
    del members["NB_Global"]

    def decode(value: Any) -> Any:
        match value:
            case dict():
                return {column: decode(item) for column, item in value.items()}
            case ["uuid", key]:
                return decode(rows[key].get("name")) or decode(rows[key])
            case ["set", items]:
                return sorted(map(decode, items), key=_key)
            case ["map", pairs]:
                return dict(pairs)
        return value

    return {name: decode(["set", table]) for name, table in members.items()}


def _key(item: Any) -> str:
    return str((isinstance(item, dict) and item.get("name")) or item)


class NorthboundWatch:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._rows: dict[str, Rows] = {}
        self.changes()

    def changes(self) -> dict[str, dict[str, object]]:
        before = self._rows
        self._rows = {
            name: {_key(row): row for row in rows} for name, rows in northbound(self._lab).items()
        }
        found = {name: changed_rows(before.get(name, {}), r) for name, r in self._rows.items()}
        return {name: changed for name, changed in found.items() if changed}
