"""The contents of OVN's northbound database, without its random row ids."""

import time
from typing import Any

from neutron_perf.lab import Lab
from neutron_perf.lab.backends.compute import BOOTED, PLUG_SECONDS, POLL_SECONDS
from neutron_perf.lab.backends.ovn_host import OvnHost
from neutron_perf.lab.backends.ovsdb import Ovsdb, select
from neutron_perf.lab.data.northbound import OVNS_OWN
from neutron_perf.lab.services import database
from neutron_perf.trial.tables import Rows, changed_rows

NONE = ["set", []]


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

    def wait_until_unplugged(self) -> None:
        """The lab waits for the simulated Nova to plug a port, but not to unplug it."""
        deadline = time.monotonic() + PLUG_SECONDS
        while time.monotonic() < deadline:
            with database.reader(self._lab.database_url) as read:
                booted = set(read(BOOTED))
            ports = _north(self._lab).select("Logical_Switch_Port", "name", "type", "up", "tag")
            plugged = (p for p in ports if (p["up"], p["type"], p["tag"]) == (True, "", NONE))
            if all(port["name"] in booted for port in plugged):
                return
            time.sleep(POLL_SECONDS)
        raise TimeoutError(f"a port was still plugged {PLUG_SECONDS} s after it was unbound")

    def changes(self) -> dict[str, dict[str, object]]:
        before = self._rows
        self._rows = {
            name: {_key(row): row for row in rows} for name, rows in northbound(self._lab).items()
        }
        found = {name: changed_rows(before.get(name, {}), r) for name, r in self._rows.items()}
        return {name: changed for name, changed in found.items() if changed}
