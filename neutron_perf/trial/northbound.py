"""The contents of OVN's northbound database, without its random row ids."""

from typing import Any

from neutron_perf.lab import Lab
from neutron_perf.lab.backends.ovn_host import OvnHost
from neutron_perf.lab.backends.ovsdb import Ovsdb, select
from neutron_perf.lab.data.northbound import OVNS_OWN
from neutron_perf.trial.tables import Rows, changed_rows


def _north(lab: Lab) -> Ovsdb:
    assert isinstance(lab.agent, OvnHost)
    return lab.agent.north


def northbound(lab: Lab) -> dict[str, list[dict[str, Any]]]:
    """Every table that Neutron fills. A reference becomes the row's name, or the row."""
    names = [name for name in _north(lab).tables() if name not in OVNS_OWN]
    answers = _north(lab).transact([select(name) for name in names])
    members = {name: answer["rows"] for name, answer in zip(names, answers, strict=True)}
    rows = {row["_uuid"][1]: row for table in members.values() for row in table}

    def decode(value: Any) -> Any:
        match value:
            case dict():
                return {
                    column: decode(item)
                    for column, item in sorted(value.items())
                    if column[0] != "_"
                }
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
