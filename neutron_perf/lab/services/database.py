"""The lab's own database: made for one run, put back on request, dropped at the end."""

import contextlib
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any

import sqlalchemy

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.backends.ovsdb import Ovsdb
from neutron_perf.lab.config import value_of
from neutron_perf.lab.data import northbound
from neutron_perf.lab.data.tables import Row, Tables, opened, transaction
from neutron_perf.lab.settings import LabSettings

EXAMPLE = "mysql+pymysql://USER:PASSWORD@HOST:3306/"
# Neutron writes to these as well, and they cannot be looked into from here.
OVSDB_OPTIONS = ("ovn.ovn_nb_connection", "ovn.ovn_sb_connection", "ovs.ovsdb_connection")

# The running workers' heartbeats. Putting old ones back would take the workers off the ring.
LIVE_TABLES = ("ovn_hash_ring",)

Snapshot = dict[str, list[Row]]


def require_permission(settings: LabSettings) -> None:
    """Refuses configuration that would change someone's data, unless the settings allow it."""
    if settings.allow_database_changes:
        return
    advice = "leave it out, or add --allow-database-changes"
    for option in OVSDB_OPTIONS:
        if value_of(settings.config, *option.split(".")):
            raise UserError(f"the lab would write to the database that {option} names; {advice}")
    if (url := value_of(settings.config, "database", "connection")) and _has_tables(url):
        raise UserError(
            "database.connection names a database that has tables, "
            f"and the lab would migrate it and write to it; {advice}"
        )


def _has_tables(url: str) -> bool:
    try:
        parsed = sqlalchemy.make_url(url)
        if parsed.get_backend_name() == "sqlite":
            file = parsed.database or ""
            if not os.path.isabs(file):
                raise UserError("database.connection needs a whole path, as in sqlite:////tmp/db")
            return os.path.exists(file) and os.path.getsize(file) > 0
        with transaction(parsed) as connection:
            if not connection.dialect.default_schema_name:
                raise UserError("database.connection names no database; use --database instead")
            return bool(sqlalchemy.inspect(connection).get_table_names())
    except sqlalchemy.exc.DBAPIError as error:
        raise UserError(f"database.connection cannot be used: {error.orig}") from None
    except (sqlalchemy.exc.ArgumentError, ValueError, TypeError, ImportError):
        raise UserError(f"database.connection must look like {EXAMPLE}NAME") from None


def private_url(server_url: str) -> str:
    """The URL of a new database on that server, whichever database the URL named."""
    try:
        url = sqlalchemy.make_url(server_url)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise UserError(f"the database URL must look like {EXAMPLE}") from None
    if url.get_backend_name() not in ("mysql", "mariadb"):
        raise UserError(f"the database must be MariaDB or MySQL, as in {EXAMPLE}")
    url = url.difference_update_query(["database", "db"])  # either would replace ours
    url = url.set(drivername="mysql+pymysql", database=f"neutron_perf_{uuid.uuid4().hex[:12]}")
    return str(url.render_as_string(hide_password=False))


def create(url: str) -> None:
    _administer(url, "CREATE DATABASE `{}` CHARACTER SET utf8")


def drop(url: str) -> None:
    _administer(url, "DROP DATABASE IF EXISTS `{}`")


def _administer(url: str, statement: str) -> None:
    parsed = sqlalchemy.make_url(url)
    try:
        with transaction(parsed.set(database="")) as connection:
            connection.exec_driver_sql(statement.format(parsed.database))
    except sqlalchemy.exc.DBAPIError as error:
        raise UserError(
            f"the database server at {parsed.host} cannot be used: {error.orig}"
        ) from None


def _kept(database: Tables) -> list[str]:
    return [table for table in database.names() if table not in LIVE_TABLES]


def rows(url: str, query: str) -> list[Row]:
    with transaction(url) as connection:
        return list(map(tuple, connection.exec_driver_sql(query)))


def snapshot(url: str, north: Ovsdb | None = None) -> Snapshot:
    with opened(url) as database:
        tables = {table: list(database.rows(table)) for table in _kept(database)}
    if north:
        tables[northbound.CELLS] = northbound.in_steady_order(northbound.read(north))
    return tables


def restore(url: str, tables: Mapping[str, Iterable[Row]], north: Ovsdb | None = None) -> None:
    """Each of these tables is left with just these rows."""
    with opened(url) as database:
        for table, rows in tables.items():
            if table != northbound.CELLS:
                database.make_equal(table, rows)
    if north:
        northbound.make_equal(north, tables[northbound.CELLS])


class SavedRows:
    """A snapshot that waits in a file, since a dump's can be large."""

    def __init__(self, url: str, file: IO[bytes], north: Ovsdb | None = None) -> None:
        self._url, self._file, self._north = url, file, north
        self._offsets = {}
        with opened(url) as database:
            for table in _kept(database):
                self._offsets[table] = file.tell()
                pickle.dump(list(database.rows(table)), file)
        if north:
            self._offsets[northbound.CELLS] = file.tell()
            pickle.dump(northbound.read(north), file)

    def restore(self) -> None:
        restore(self._url, {table: self._rows(table) for table in self._offsets}, self._north)

    def _rows(self, table: str) -> Iterator[Row]:
        self._file.seek(self._offsets[table])
        yield from pickle.load(self._file)


@contextlib.contextmanager
def reader(url: str) -> Iterator[Callable[[str], list[Any]]]:
    """Yields a function from a query to its first column, as committed at that moment."""
    with transaction(url, isolation_level="AUTOCOMMIT") as connection:
        yield lambda query: list(connection.exec_driver_sql(query).scalars())
