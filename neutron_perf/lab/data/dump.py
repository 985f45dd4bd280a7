"""Loads an operator's dump into the lab's own database, and migrates it."""

import ipaddress
import logging
from collections.abc import Iterable
from typing import Any

import sqlalchemy

from neutron_perf.basics.errors import UserError, printable
from neutron_perf.lab.backends import chassis
from neutron_perf.lab.backends.ovn_host import OvnHost
from neutron_perf.lab.data import dump_sql, tables
from neutron_perf.lab.data.dump_file import Dump
from neutron_perf.lab.data.layout import TUNNEL_RANGE
from neutron_perf.lab.inside import TABLES_FILE
from neutron_perf.lab.process.topology import Launcher
from neutron_perf.lab.services.database import rows
from neutron_perf.lab.settings import OVN
from neutron_perf.patching import indexes

LOG = logging.getLogger(__name__)

SESSION = "SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO', time_zone = '+00:00'"
# Each router plugin knows only its own providers, and fails on a router that the other made.
ADOPT_ROUTERS = """
    UPDATE providerresourceassociations JOIN routers ON routers.id = resource_id
    SET provider_name = 'single_node'
    WHERE provider_name NOT IN ('single_node', 'ha', 'dvr', 'dvrha')
"""
OVN_ADOPTS_ROUTERS = """
    UPDATE providerresourceassociations JOIN routers ON routers.id = resource_id
    SET provider_name = 'ovn'
"""
# Each host, and whether it holds a router's gateway.
HOSTS = """
    SELECT host, MAX(device_owner = 'network:router_gateway') FROM ml2_port_bindings
    JOIN ports ON ports.id = port_id WHERE host != '' GROUP BY host ORDER BY host
"""
PHYSICAL_NETWORKS = """
    SELECT DISTINCT physical_network FROM networksegments WHERE physical_network != '' ORDER BY 1
"""
PORTS_COLLATION = """
    SELECT table_collation FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_name = 'ports'
"""
# Those of one column. Neutron has only a few others.
FOREIGN_KEYS = """
    SELECT table_name, MIN(column_name), MIN(referenced_table_name), MIN(referenced_column_name)
    FROM information_schema.key_column_usage
    WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL
    GROUP BY table_name, constraint_name HAVING COUNT(*) = 1
"""
ORPHAN = """
    SELECT 1 FROM `{0}` AS child LEFT JOIN `{2}` AS parent ON child.`{1}` = parent.`{3}`
    WHERE child.`{1}` IS NOT NULL AND parent.`{3}` IS NULL LIMIT 1
"""
LOGIN_ELSEWHERE = {"password", "unix_socket", "read_default_file", "ssl_cert"}
MAX_NAMED = 5


def make_copy(dump: Dump, url: str, launcher: Launcher, neutron_version: str, backend: str) -> int:
    """Leaves the database ready for that Neutron, and returns its number of ports."""
    launcher.start_inside("models", "list-tables")
    load(dump, url)
    indexes.change("adopt", url)  # a dump may have the migration of patch 52
    launcher.supervisor.finish("models")
    try:
        launcher.make_schema()
    except UserError as error:
        raise UserError(
            f"Neutron {neutron_version} cannot migrate {dump.path}; if it is from a "
            f"later Neutron, choose that one with --release or --source ({error})"
        ) from None
    require_whole(dump, url, (launcher.folder / TABLES_FILE).read_text().split())
    if backend == OVN:
        with tables.transaction(url) as connection:
            connection.exec_driver_sql(OVN_ADOPTS_ROUTERS)
            # Or the cloud's workers would be given a share of the lab's events.
            connection.exec_driver_sql("DELETE FROM ovn_hash_ring")
    with tables.opened(url) as database:
        database.analyse(database.names())
        return int(database.column("SELECT COUNT(*) FROM ports")[0])


def give_to_ovn(url: str, ovn: OvnHost, launcher: Launcher) -> None:
    """A dump has no northbound database, so Neutron's own sync builds one from the copy."""
    networks = [name for [name] in rows(url, PHYSICAL_NETWORKS)]
    addresses = map(str, ipaddress.ip_network(TUNNEL_RANGE).hosts())
    hosts = rows(url, HOSTS)
    with ovn.rewriting():
        chassis.add(
            ovn.south,
            (chassis.Chassis(name, next(addresses), networks, bool(gw)) for name, gw in hosts),
        )
        launcher.sync_ovn("repair")
    ovn.forget()


def load(dump: Dump, url: str) -> None:
    with tables.transaction(url) as connection:
        account = connection.engine.url
        if not (account.password or LOGIN_ELSEWHERE & account.query.keys()):
            LOG.warning("The database's account has no password, so others can read the copy there")
        cursor = connection.connection.cursor()  # the driver's own, which takes bytes
        cursor.execute(SESSION)
        cursor.execute("SHOW COLLATION")
        collations = {row[0] for row in cursor.fetchall()}
        charset, left_out, lossy = "", [], []
        for statement in dump.statements():
            if not statement.verb:
                left_out.append(statement.line)
                continue
            place = f"{dump.path}, line {statement.line}"
            try:
                sql = dump_sql.rewritten(statement, collations)
                if statement.charset != charset:
                    charset = statement.charset
                    cursor.execute(f"SET NAMES {charset}")
                cursor.execute(sql)
                if charset in ("latin1", "ascii") and b"?" in statement.rest:
                    lossy.append((printable(place), charset))
            except dump_sql.Refused as reason:
                raise UserError(f"{place}: the statement {reason}") from None
            except connection.dialect.loaded_dbapi.Error as error:
                raise UserError(f"{place}: the database refused it: {error}") from None
        _fit_to_the_lab(connection)
    if lossy:
        LOG.warning(
            "%s: the dump is in %s, where mysqldump writes ? for each character that it lacks; "
            "to keep those, dump with --default-character-set=utf8mb4",
            *lossy[0],
        )
    if left_out:
        LOG.warning(
            "Left out %d lines of %s that hold neither tables nor rows, from line %d on",
            *(len(left_out), printable(str(dump.path)), left_out[0]),
        )


def require_whole(dump: Dump, url: str, needed: Iterable[str]) -> None:
    """For the migrated copy. Neutron would start on a part, and fail or answer wrongly later."""
    with tables.transaction(url) as connection:
        execute = connection.exec_driver_sql
        present = set(sqlalchemy.inspect(connection).get_table_names())
        if missing := set(needed) - present:
            raise UserError(
                f"{dump.path} lacks tables that Neutron needs: {_some(missing)}; it is cut short, "
                "or was made with --ignore-table or a list of tables"
            )
        # A dump's names go into the query, so only plain ones are taken.
        keys = [
            key
            for key in execute(FOREIGN_KEYS).all()
            if key[2] in present and all(map(str.isidentifier, key))
        ]
        short = {key[2] for key in keys if execute(ORPHAN.format(*key)).first()}
        empty = {name for name in short if not execute(f"SELECT 1 FROM `{name}` LIMIT 1").first()}
    if empty:
        raise UserError(
            f"{dump.path} has no rows of {_some(empty)}, though other rows refer to them; "
            "dump again without --ignore-table-data or --where"
        )
    if short:
        LOG.warning(
            "%s lacks rows of %s that others refer to, so Neutron may hide those or fail on them. "
            "The cause can be --where, or a dump of a busy cloud without --single-transaction.",
            *(printable(str(dump.path)), _some(short)),
        )


def _some(names: set[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(sorted(names)[:MAX_NAMED]) + more


def _fit_to_the_lab(connection: Any) -> None:
    execute = connection.exec_driver_sql
    execute("SET NAMES utf8mb4")
    # A table that a migration adds must have the collation of those that it refers to.
    execute(f"ALTER DATABASE COLLATE {execute(PORTS_COLLATION).scalar()}")
    if sqlalchemy.inspect(connection).has_table("providerresourceassociations"):
        execute(ADOPT_ROUTERS)
