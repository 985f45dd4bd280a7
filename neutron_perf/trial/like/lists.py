"""Makes a list with a cloud's filters, whose answer is about as long as that cloud's.

Counters hold no values, so SQL finds some in the lab. A filter's name only chooses among the
constants here: no text from the counters is ever sent.
"""

from collections.abc import Iterator
from typing import NamedTuple

from neutron_perf.trial.like.demand import LISTS, Demand
from neutron_perf.trial.requests.model import LOOKUP, Request

MAX_ITEMS = 1000  # A longer list is cut by `limit`.
MAX_IDS = 150  # which fit into a URL
TOO_LONG = 10  # times the cloud's list. Such a list is not even sent.
ABSENT = "00000000-0000-4000-8000-00000000dead"


class Cannot(Exception):
    """It says why a demand is not rebuilt."""


class Column(NamedTuple):
    sql: str
    join: str = ""
    prefix: str = ""  # of the value in the URL


def _own(*names: str) -> dict[str, Column]:
    return {name: Column(f"t.{name}") for name in names}


def _of_port(table: str, column: str, prefix: str = "") -> Column:
    return Column(f"{table}.{column}", f"JOIN {table} ON {table}.port_id = t.id", prefix)


# Each collection's table, and the filters whose values are looked up.
TABLES = {
    "networks": ("networks", _own("name", "status", "mtu")),
    "subnets": ("subnets", _own("name", "network_id", "cidr", "ip_version", "subnetpool_id")),
    "ports": (
        "ports",
        _own("name", "status", "network_id", "device_id", "device_owner", "mac_address")
        | {
            "binding:host_id": _of_port("ml2_port_bindings", "host"),
            "fixed_ips": _of_port("ipallocations", "ip_address", "ip_address%3D"),
            "security_groups": _of_port("securitygroupportbindings", "security_group_id"),
        },
    ),
    "routers": ("routers", _own("name", "status")),
    "floatingips": (
        "floatingips",
        _own("status", "router_id", "floating_network_id")
        | _own("floating_ip_address", "fixed_ip_address")
        | {"port_id": Column("t.fixed_port_id")},
    ),
    "security-groups": ("securitygroups", _own("name")),
    "security-group-rules": (
        "securitygrouprules",
        _own("security_group_id", "remote_group_id", "direction", "ethertype", "protocol"),
    ),
    "qos/policies": ("qos_policies", _own("name")),
    "trunks": ("trunks", _own("name", "status", "port_id")),
    "segments": ("networksegments", _own("network_id", "network_type", "physical_network")),
    "subnetpools": ("subnetpools", _own("name", "ip_version", "address_scope_id")),
    "address-scopes": ("address_scopes", _own("name", "ip_version")),
    "address-groups": ("address_groups", _own("name")),
    "rbac-policies": ("networkrbacs", _own("object_id", "action")),
}
WITHOUT_TAGS = ("address-scopes", "rbac-policies")
TAG = Column("tags.tag", "JOIN tags ON tags.standard_attr_id = t.standard_attr_id")
OWNERS = ("project_id", "tenant_id")
CONSTANTS = {
    "fields": "id&fields=name",
    "sort_key": "id",
    "sort_dir": "asc",
    "page_reverse": "False",
    "verbose": "True",
    "admin_state_up": "True",
    "enable_dhcp": "True",
    "router:external": "True",
    "changed_since": "2000-01-01T00:00:00",
    "not-tags": "absent",
    "not-tags-any": "absent",
}


def wanted_items(demand: Demand) -> int:
    return min(round(demand.items), MAX_ITEMS)


def variants(demand: Demand, name: str) -> Iterator[tuple[Request, Request]]:
    """A lookup and the list that uses it, for each role: counters do not say who is an admin."""
    for role in ("admin", "member"):
        yield _variant(demand, role, f"{name}{role}")


def _variant(demand: Demand, role: str, name: str) -> tuple[Request, Request]:
    collection, wanted = LISTS[demand.operation], wanted_items(demand)
    table, known = TABLES[collection]
    if collection not in WITHOUT_TAGS:
        known = known | {"tags": TAG, "tags-any": TAG}
    filters = set(demand.filters.split(",")) - {""}
    others = {*OWNERS, *CONSTANTS, "id", "limit", "marker", "shared"}
    if unknown := sorted(filters - known.keys() - others):
        raise Cannot(f"no value is known for the filter {unknown[0]}")
    if demand.items > MAX_ITEMS:
        filters.add("limit")

    columns = {key: column for key, column in known.items() if key in filters}
    query = {key: f"{c.prefix}${{{name}_{n}}}" for n, (key, c) in enumerate(columns.items(), 2)}
    query |= {key: f"${{{name}_0}}" for key in OWNERS if key in filters}
    query |= {key: value for key, value in CONSTANTS.items() if key in filters}
    chosen = {
        "id": f"${{{name}_1}}",
        "marker": f"${{{name}_1}}",
        "limit": str(max(wanted, 1)),
        "shared": str(filters.isdisjoint(OWNERS)),
    }
    query |= {key: value for key, value in chosen.items() if key in filters}
    if not wanted:  # The cloud's callers mostly find nothing.
        for key in [key for key in query if key.endswith(("id", "name"))][:1]:
            query[key] = ABSENT

    # A segment belongs to its network's project.
    owner = "networks.project_id" if collection == "segments" else "t.project_id"
    joins = [column.join for column in columns.values()]
    joins += ["JOIN networks ON networks.id = t.network_id"] * (collection == "segments")
    values = [column.sql for column in columns.values()]
    by_owner = role == "member" or not filters.isdisjoint(OWNERS)
    groups = [owner] * by_owner + values
    filled = " AND ".join(f"LENGTH({each}) > 0" for each in (owner, *values))
    rows = f"FROM {table} t {' '.join(dict.fromkeys(joins))} WHERE {filled}"
    is_bounded = not wanted or filters & {"id", "limit", "router:external", "shared"}
    most = "" if is_bounded and filters else f"HAVING COUNT(*) <= {TOO_LONG * (wanted + 5)}"
    # A page is one of many, so its list is longer than the page.
    size = max(wanted, 1) * (2 if "marker" in filters else 1)
    order = f"ORDER BY ABS(COUNT(*) - {size}), MIN(t.id) LIMIT 1"
    picked = ", ".join([f"MIN({owner})", "MIN(t.id)", *(f"MIN({each})" for each in values)])
    grouped = f"GROUP BY {', '.join(groups)}" * bool(groups)
    sql = f"SELECT {picked} {rows} {grouped} {most} {order}"
    if "id" in filters and wanted > 1:
        if values:
            raise Cannot("it asks for several ids and filters them too")
        rich = f"SELECT {owner} AS owner {rows} GROUP BY {owner} ORDER BY COUNT(*) DESC, 1 LIMIT 1"
        its = f"AND {owner} = first.owner" * by_owner
        rows = rows.replace(" WHERE ", f" JOIN ({rich}) AS first WHERE ", 1)
        sql = f"SELECT first.owner, t.id {rows} {its} ORDER BY t.id LIMIT {min(wanted, MAX_IDS)}"

    text = "&".join(f"{key}={value}" for key, value in query.items())
    path = collection + f"?{text}" * bool(text)
    return (
        Request(role, LOOKUP, sql, keeps=name),
        Request(f"{role}:${{{name}_0}}", "GET", path, operation=demand.name, may_fail=True),
    )
