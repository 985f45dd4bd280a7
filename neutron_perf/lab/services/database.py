"""The lab's own database: made for one run, put back on request, dropped at the end.

SQLAlchemy is imported where it is used, because a run on SQLite may never need it here.
"""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.config import value_of
from neutron_perf.lab.settings import LabSettings

EXAMPLE = "mysql+pymysql://USER:PASSWORD@HOST:3306/"
# Neutron writes to these as well, and they cannot be looked into from here.
OVSDB_OPTIONS = ("ovn.ovn_nb_connection", "ovn.ovn_sb_connection", "ovs.ovsdb_connection")

Snapshot = dict[str, list[tuple[Any, ...]]]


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
    import sqlalchemy

    try:
        parsed = sqlalchemy.make_url(url)
        if parsed.get_backend_name() == "sqlite":
            file = parsed.database or ""
            if not os.path.isabs(file):
                raise UserError("database.connection needs a whole path, as in sqlite:////tmp/db")
            return os.path.exists(file) and os.path.getsize(file) > 0
        with _transaction(parsed) as connection:
            if not connection.dialect.default_schema_name:
                raise UserError("database.connection names no database; use --database instead")
            return bool(sqlalchemy.inspect(connection).get_table_names())
    except sqlalchemy.exc.DBAPIError as error:
        raise UserError(f"database.connection cannot be used: {error.orig}") from None
    except (sqlalchemy.exc.ArgumentError, ValueError, TypeError, ImportError):
        raise UserError(f"database.connection must look like {EXAMPLE}NAME") from None


def private_url(server_url: str) -> str:
    """The URL of a new database on that server, whichever database the URL named."""
    import sqlalchemy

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
    import sqlalchemy

    parsed = sqlalchemy.make_url(url)
    try:
        with _transaction(parsed.set(database="")) as connection:
            connection.exec_driver_sql(statement.format(parsed.database))
    except sqlalchemy.exc.DBAPIError as error:
        raise UserError(
            f"the database server at {parsed.host} cannot be used: {error.orig}"
        ) from None


def snapshot(url: str) -> Snapshot:
    import sqlalchemy

    with _transaction(url) as connection:
        return {
            table: list(map(tuple, connection.exec_driver_sql(f"SELECT * FROM `{table}`")))
            for table in sqlalchemy.inspect(connection).get_table_names()
        }


def restore(url: str, tables: Snapshot) -> None:
    with _transaction(url) as connection:
        placeholder = "?"  # SQLite checks no foreign keys unless it is told to
        if connection.dialect.name != "sqlite":
            placeholder = "%s"
            connection.exec_driver_sql("SET foreign_key_checks = 0")
        for table, rows in tables.items():
            connection.exec_driver_sql(f"DELETE FROM `{table}`")
            if rows:
                values = ", ".join([placeholder] * len(rows[0]))
                connection.exec_driver_sql(f"INSERT INTO `{table}` VALUES ({values})", rows)


@contextlib.contextmanager
def reader(url: str) -> Iterator[Callable[[str], list[Any]]]:
    """Yields a function from a query to its first column, as committed at that moment."""
    import sqlalchemy

    engine = sqlalchemy.create_engine(
        url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
    )
    with engine.connect() as connection:
        yield lambda query: list(connection.exec_driver_sql(query).scalars())


@contextlib.contextmanager
def _transaction(url: Any) -> Iterator[Any]:
    import sqlalchemy

    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        yield connection
