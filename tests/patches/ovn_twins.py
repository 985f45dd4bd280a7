"""Twins on real OVN, whose northbound databases must stay the same too."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy

from neutron_perf.lab.backends.compute import BOOTED, UNFINISHED
from neutron_perf.lab.services import database
from neutron_perf.trial.canonical import TIME
from neutron_perf.trial.northbound import northbound
from neutron_perf.trial.tables import RULE_TEMPLATES
from tests.lab.backends import plugged_ports, tool
from tests.lab.client import Api
from tests.lab.traces import eventually
from tests.patches.twins import Twins, compare

REVISION = "neutron:revision_number"
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TABLES = (
    *("ports", "ml2_port_bindings", "ml2_port_binding_levels", "trunks", "subports"),
    *("standardattributes", "ovn_revision_numbers"),
)


class OvnTwins(Twins):
    """OVN cannot be paused. So each request is compared once all that it set off has ended."""

    # Once a chassis has the ports, OVN may report one up or down more than once.
    exact_revisions = True

    def __enter__(self):
        stock, patched = (lab.database_url for lab in self.labs)
        database.restore(patched, {RULE_TEMPLATES: database.snapshot(stock)[RULE_TEMPLATES]})
        return self

    def __exit__(self, *exception):
        for lab in self.labs:
            (lab.folder / "journal").unlink(missing_ok=True)

    def nbctl(self, *arguments):
        stock, patched = (tool(lab, "ovn-nbctl", *arguments) for lab in self.labs)
        assert stock == patched
        return stock

    def _both(self, action, title):
        with ThreadPoolExecutor() as pool:
            stock, patched = pool.map(lambda lab: self._observe(lab, action), self.labs)
        compare(stock, patched, title)
        return stock["answer"]

    def _observe(self, lab, action):
        journal = lab.folder / "journal"
        journal.write_text("")
        answer = action(lab)
        entries = map(json.loads, journal.read_text().splitlines())
        seen = {
            "answer": answer,
            "journal": [entry for entry in entries if entry[1].startswith(("trunk", "subports"))],
        }
        journal.unlink()
        seen |= settled(lab)
        text = TIME.sub("TIME", json.dumps(seen, default=str).replace(lab.url, "URL"))
        return json.loads(text, object_hook=None if self.exact_revisions else without_revisions)


def without_revisions(item):
    return {key: value for key, value in item.items() if key not in ("revision_number", REVISION)}


def settled(lab):
    with database.reader(lab.database_url) as read:
        eventually(lambda: set(UUID.findall(plugged_ports(lab))) == set(read(BOOTED)))
        # Only for the subports: a parent that migrates stays DOWN.
        eventually(lambda: set(read(UNFINISHED)).isdisjoint(read("SELECT port_id FROM subports")))
    earlier = None
    while True:
        tool(lab, "ovn-nbctl", "--wait=hv", "sync")
        Api(lab).succeed("GET", "trunks?name=none")  # see trunk_witness.OvnEvents
        state = {"northbound": northbound(lab), "database": tables(lab)}
        if state == earlier:
            return state | {"behind": behind(**state)}
        earlier = state


def behind(northbound, database):
    """For each port, by how many revisions OVN is behind, and by how many Neutron thinks it is."""
    current = {row["id"]: row["revision_number"] for row in database["standardattributes"]}
    records = {row["resource_uuid"]: row for row in database["ovn_revision_numbers"]}
    lags = {}
    for port in northbound["Logical_Switch_Port"]:
        if record := records.get(port["name"]):
            numbers = int(port["external_ids"][REVISION]), record["revision_number"]
            lags[port["name"]] = [current[record["standard_attr_id"]] - each for each in numbers]
    return lags


def tables(lab):
    engine = sqlalchemy.create_engine(lab.database_url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        found = {name: connection.exec_driver_sql(f"SELECT * FROM {name}") for name in TABLES}
        return {
            name: sorted(map(dict, rows.mappings()), key=lambda row: str(list(row.values())[:3]))
            for name, rows in found.items()
        }
