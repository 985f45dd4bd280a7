"""Makes a scene large, by copying its rows in SQL. Through the API that would take hours."""

import itertools
import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from neutron_perf.lab.data.tables import opened
from neutron_perf.lab.services import database
from tests.corpus.scenes import subports


class Growth(NamedTuple):
    size: int  # to start from: how many of these rows there are to be
    table: str = ""
    condition: str = "1"
    change: Callable | None = None  # gives the trigger's new fields, from the rows' ids


def _pull(trigger, ids):
    return {"arguments": trigger.arguments | {"filter_kwargs": {"id": ids}}}


def _ask_for(trigger, ids):
    return {"arguments": {"devices": ids}}


def _add(trigger, ids):
    return {"body": {"sub_ports": subports(ids)}}


def _take(trigger, numbers):
    addresses = [{"ip_address": f"10.0.0.{n + 10}"} for n in numbers]
    return {"body": {"port": trigger.body["port"] | {"fixed_ips": addresses}}}


RULES = "securitygrouprules", "port_range_min"
GROWTHS = {
    "tagged_ports": Growth(250, "ports"),
    "ports_with_address_pairs": Growth(800, "ports"),
    "shared_subnets_with_routes": Growth(450, "subnets"),
    "a_large_default_group": Growth(45, *RULES),
    "subnets_of_a_shared_pool": Growth(280, "subnets"),
    "an_agent_pulls_groups": Growth(800, "securitygroups", "name = 'group'", _pull),
    "networks": Growth(600, "networks"),
    "ports": Growth(1800, "ports"),
    "a_router_on_many_hosts": Growth(80_000, "ml2_distributed_port_bindings"),
    "a_members_ports_among_networks": Growth(2600, "networks"),
    "a_members_subnets": Growth(200, "networks"),
    "many_ports": Growth(1000, "ports"),
    "a_trunks_parent": Growth(220, "ports", "id IN (SELECT port_id FROM subports)"),
    "many_trunks": Growth(12, "networks"),
    "ports_with_a_bandwidth_rule": Growth(300, "ports"),
    "the_firewall_asks": Growth(400, *RULES),
    "add_an_interface": Growth(55, "networks", "id IN (SELECT network_id FROM ports)"),
    "add_subports": Growth(60, "ports", "id NOT IN (SELECT port_id FROM trunks)", _add),
    "an_agent_asks_for_details": Growth(90, "ports", change=_ask_for),
    "an_agent_pulls_ports": Growth(900, "ports", change=_pull),
    "add_rules_to_a_group": Growth(220, *RULES),
    "a_members_groups_among_others": Growth(800, "securitygroups", "name = 'group'"),
    "create_a_subnet_among_many": Growth(4000, "subnets"),
    "the_name_of_a_large_group": Growth(2400, *RULES),
    "the_l3_agent_syncs_among_networks": Growth(
        1800, "networks", "id NOT IN (SELECT network_id FROM subnets)"
    ),
    "the_firewall_asks_for_many_members": Growth(12_000, "allowedaddresspairs"),
    "create_a_port_with_many_addresses": Growth(165, change=_take),
}
# The bugs of the other scenes cannot be made slow by size.
NOT_SLOW = {
    "update_a_subnet": "a fixed cost",
    "delete_a_network": "a fixed cost",
    "one_subnet_of_many": "a fixed cost",
    "a_devices_ports_among_thousands": "SQLite scans millions of ports in a second",
}

# What must differ from row to row.
_FRESH = {
    "mac_address": lambda n: "fa:16:3f:" + n.to_bytes(3, "big").hex(":"),
    "ip_address": lambda n: "11." + ".".join(map(str, n.to_bytes(3, "big"))),
    "cidr": lambda n: f"12.{n >> 8}.{n & 255}.0/24",
    "segmentation_id": int,
    "port_range_min": int,
    "port_range_max": int,
}
_FRESH_IN = {"ml2_distributed_port_bindings": _FRESH | {"host": "copy-{}".format}}
_SERIALS = "standardattributes"


def grown(scene, url, rows, trigger, size):
    """Gives the rows and the trigger at that size, and leaves those rows in the database."""
    growth, ids = GROWTHS[scene], range(size)
    database.restore(url, rows)
    if growth.table:
        with opened(url) as tables:
            ids = _Copier(tables, rows).fill(growth.table, growth.condition, size)
    changes = growth.change(trigger, ids) if growth.change else {}
    return database.snapshot(url), trigger._replace(**changes)


class _Copier:
    def __init__(self, tables, rows):
        self._tables, self._rows = tables, rows
        self._shapes = {table: tables.shape(table) for table in rows if rows[table]}
        self._numbers = defaultdict(lambda: itertools.count(2000))
        self._serials = itertools.count(tables.last_serial(_SERIALS) + 1)
        self._referring = defaultdict(list)
        for table, shape in self._shapes.items():
            for row, (column, target) in itertools.product(rows[table], shape.references.items()):
                self._referring[target, row[column]].append((table, row))

    def fill(self, table, condition, size):
        chosen = self._tables.column(f"SELECT ({condition}) FROM {table} NOT INDEXED")
        originals = list(itertools.compress(self._tables.rows(table), chosen))
        families = [self._family(table, row) for row in originals]
        ids, copies = [self._id(table, row) for row in originals], defaultdict(list)
        for family in itertools.islice(itertools.cycle(families), size - len(originals)):
            new_ids = {
                (name, old): next(self._serials) if name == _SERIALS else str(uuid.uuid4())
                for name, row in family
                if (old := self._id(name, row))
            }
            for name, row in family:
                copies[name].append(self._copy(name, row, new_ids))
            ids.append(self._id(table, copies[table][-1]))
        for name, rows in copies.items():
            self._tables.insert(name, rows)
        return ids

    def _id(self, table, row, column="id"):
        columns = self._shapes[table].columns
        return row[columns.index(column)] if column in columns else None

    def _family(self, table, row):
        """A row, all that refer to it, and their standard attributes."""
        family = [(table, row)]
        for name, member in family:
            serial = self._id(name, member, "standard_attr_id")
            own = [
                (_SERIALS, each)
                for each in self._rows[_SERIALS]
                if self._id(_SERIALS, each) == serial
            ]
            referring = self._referring[name, self._id(name, member) or ()]
            family += [each for each in (*own, *referring) if each not in family]
        return list(dict.fromkeys(family))

    def _copy(self, table, row, new_ids):
        shape, fresh, number = (
            self._shapes[table],
            _FRESH_IN.get(table, _FRESH),
            next(self._numbers[table]),
        )
        return tuple(
            fresh[column](number)
            if column in fresh and value is not None
            else new_ids.get((table if column == "id" else shape.references.get(n), value), value)
            for n, (column, value) in enumerate(zip(shape.columns, row, strict=True))
        )
