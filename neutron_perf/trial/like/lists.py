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
WITHOUT_STANDARD_ATTRIBUTES = ("address-scopes", "rbac-policies")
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
    collection, wanted = LISTS[demand.operation], wanted_items(demand)
    known = TABLES[collection][1]
    if collection not in WITHOUT_STANDARD_ATTRIBUTES:
        known = known | {"tags": TAG, "tags-any": TAG}
    filters = set(demand.filters.split(",")) - {""}
    others = {*OWNERS, *CONSTANTS, "id", "limit", "marker", "shared"}
    if unknown := sorted(filters - known.keys() - others):
        raise Cannot(f"no value is known for the filter {unknown[0]}")
    if demand.items > MAX_ITEMS:
        filters.add("limit")
    columns = {key: column for key, column in known.items() if key in filters}
    if "id" in filters and columns and wanted > 1:
        raise Cannot("it asks for several ids and filters them too")

    for role in ("admin", "member"):
        its, by_owner = f"{name}{role}", role == "member" or not filters.isdisjoint(OWNERS)
        sql = _lookup(collection, filters, [*columns.values()], wanted, by_owner=by_owner)
        query = _query(its, filters, columns, wanted)
        path = collection + f"?{query}" * bool(query)
        yield (
            Request(role, LOOKUP, sql, keeps=its),
            Request(f"{role}:${its}_0", "GET", path, operation=demand.name, may_fail=True),
        )


def _query(name: str, filters: set[str], columns: dict[str, Column], wanted: int) -> str:
    query = {key: f"{each.prefix}${name}_{n}" for n, (key, each) in enumerate(columns.items(), 2)}
    others = {
        **dict.fromkeys(("id", "marker"), f"${name}_1"),
        **dict.fromkeys(OWNERS, f"${name}_0"),
        "limit": str(max(wanted, 1)),
        "shared": str(filters.isdisjoint(OWNERS)),
        **CONSTANTS,
    }
    query |= {key: value for key, value in others.items() if key in filters}
    if not wanted:  # The cloud's callers mostly find nothing.
        query |= dict.fromkeys([key for key in query if key.endswith(("id", "name"))][:1], ABSENT)
    return "&".join(f"{key}={value}" for key, value in query.items())


def _lookup(
    collection: str, filters: set[str], columns: list[Column], wanted: int, *, by_owner: bool
) -> str:
    """Selects a project, one id or several, and a value for each column."""
    owner, joins = "t.project_id", [column.join for column in columns]
    if collection == "segments":
        owner, joins = (
            "networks.project_id",
            [*joins, "JOIN networks ON networks.id = t.network_id"],
        )
    values = [column.sql for column in columns]
    tables = f"FROM {TABLES[collection][0]} t {' '.join(dict.fromkeys(joins))}"
    filled = "WHERE " + " AND ".join(f"LENGTH({each}) > 0" for each in (owner, *values))
    # A fill has other ids on another release, but the same order.
    age = "t.id" if collection in WITHOUT_STANDARD_ATTRIBUTES else "t.standard_attr_id"
    size = max(wanted, 1)

    if "id" in filters and not columns:
        largest = f"SELECT {owner} AS id {tables} {filled} GROUP BY 1 ORDER BY COUNT(*) DESC, 1"
        return (
            f"SELECT largest.id, t.id {tables} JOIN ({largest} LIMIT 1) AS largest {filled} "
            + f"AND {owner} = largest.id " * by_owner
            + f"ORDER BY {age} LIMIT {min(size, MAX_IDS)}"
        )
    picked = ", ".join(f"MIN({each})" for each in (owner, "t.id", *values))
    groups = ", ".join([owner] * by_owner + values) or "NULL"
    is_short = filters & {"id", "limit", "router:external", "shared"} or (columns and not wanted)
    most = "" if is_short else f"HAVING COUNT(*) <= {TOO_LONG * (wanted + 5)}"
    size *= 2 if "marker" in filters else 1  # A later page is a part of a longer list.
    nearest = f"ORDER BY ABS(COUNT(*) - {size}), MIN({age}) LIMIT 1"
    return f"SELECT {picked} {tables} {filled} GROUP BY {groups} {most} {nearest}"
