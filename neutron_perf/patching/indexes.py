"""Adds indexes for common filters to Neutron's database, and takes them out again.

They stay out of Neutron's models and migrations, and have names that Neutron will not use.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy
from oslo_config import cfg

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.messages import warn

COLUMNS = (
    ("floatingips", "fixed_ip_address"),
    ("floatingips", "floating_ip_address"),
    ("ipamsubnets", "neutron_subnet_id"),
    ("ml2_port_bindings", "host"),
    ("networks", "name"),
    ("networksegments", "segmentation_id"),
    ("ports", "device_owner"),
    ("ports", "mac_address"),
    ("ports", "name"),
    ("ports", "status"),
    ("qos_policies", "name"),
    ("routers", "name"),
    ("securitygroups", "name"),
    ("standardattributes", "description"),
    ("subnets", "cidr"),
    ("subnets", "name"),
    ("tags", "tag"),
    ("trunks", "name"),
)
# The Alembic revision that patch 52 of release 0.1.0 added, and Neutron's own before it.
PATCH_REVISION, STOCK_REVISION = "3f6d1c9b7a42", "c7f8d9e0f1a2"
# While a change waits for its table's lock, Neutron's statements queue behind it.
LOCK_WAIT_SECONDS = 10


class _Schema:
    def __init__(self, connection: Any) -> None:
        self._inspector = sqlalchemy.inspect(connection)
        self.on_sqlite = connection.dialect.name == "sqlite"
        tables = self._inspector.get_table_names()
        self.columns = [(table, column) for table, column in COLUMNS if table in tables]
        self.revisions = []
        if "alembic_version" in tables:
            found = connection.exec_driver_sql("SELECT version_num FROM alembic_version")
            self.revisions = list(found.scalars())

    def starting_with(self, table: str, column: str) -> dict[str, list[str]]:
        """The columns of each index that can find rows by this column."""
        indexes = {
            each["name"]: each["column_names"] for each in self._inspector.get_indexes(table)
        }
        indexes["PRIMARY"] = self._inspector.get_pk_constraint(table)["constrained_columns"]
        return {name: columns for name, columns in indexes.items() if columns[:1] == [column]}

    def is_foreign_key(self, table: str, column: str) -> bool:
        keys = self._inspector.get_foreign_keys(table)
        return any(key["constrained_columns"] == [column] for key in keys)

    def require_stock_neutron(self) -> None:
        if ("ports", "name") not in self.columns:
            raise UserError("this is not Neutron's database: it has no table of ports")
        if PATCH_REVISION in self.revisions:
            raise UserError("this database has the migration of patch 52: run `adopt` first")


def _name(table: str, column: str) -> str:
    return f"neutron_perf_{table}_{column}"


def _creating(schema: _Schema) -> Iterator[str]:
    schema.require_stock_neutron()
    # The server then refuses, rather than lock the table for the whole build.
    online = "" if schema.on_sqlite else " LOCK=NONE"
    for table, column in schema.columns:
        if not schema.starting_with(table, column):
            yield f"CREATE INDEX {_name(table, column)} ON {table} ({column}){online}"


def _dropping(schema: _Schema) -> Iterator[str]:
    schema.require_stock_neutron()
    for table, column in schema.columns:
        name, indexes = _name(table, column), schema.starting_with(table, column)
        if indexes.get(name) != [column]:
            continue
        if len(indexes) == 1 and schema.is_foreign_key(table, column):
            warn(f"{name} stays, because a foreign key needs it")
        else:
            yield f"DROP INDEX {name}" + ("" if schema.on_sqlite else f" ON {table}")


def _adopting(schema: _Schema) -> Iterator[str]:
    """The revision goes last, because only it shows that these indexes are ours."""
    if PATCH_REVISION not in schema.revisions:
        return
    for table, column in schema.columns:
        if schema.starting_with(table, column).get(old := f"ix_{table}_{column}") == [column]:
            yield f"ALTER TABLE {table} RENAME INDEX {old} TO {_name(table, column)}"
    yield (
        f"UPDATE alembic_version SET version_num = '{STOCK_REVISION}' "
        f"WHERE version_num = '{PATCH_REVISION}'"
    )


ACTIONS: dict[str, Callable[[_Schema], Iterator[str]]] = {
    "create": _creating,
    "drop": _dropping,
    "adopt": _adopting,
}


def change(action: str, url: str) -> list[str]:
    """Returns the statements that it ran."""
    return list(steps(action, url))


def steps(action: str, url: str, *, run: bool = True) -> Iterator[str]:
    with _connected(url) as connection:
        for statement in list(ACTIONS[action](_Schema(connection))):
            if run:
                connection.exec_driver_sql(statement)
            yield statement


@contextlib.contextmanager
def _connected(url: str) -> Iterator[Any]:
    try:
        engine = sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
        )
    except (sqlalchemy.exc.ArgumentError, ValueError, ImportError):
        engine = None
    if not engine or not engine.url.database or engine.name not in ("mysql", "mariadb", "sqlite"):
        raise UserError("the database must look like mysql+pymysql://USER:PASSWORD@HOST/NAME")
    try:
        with engine.connect() as connection:
            if engine.name != "sqlite":
                connection.exec_driver_sql(f"SET SESSION lock_wait_timeout = {LOCK_WAIT_SECONDS}")
            yield connection
    except sqlalchemy.exc.DBAPIError as error:
        failed = f" {error.statement}" if error.statement else ""
        raise UserError(f"the database refused{failed}: {error.orig}") from None


def configured_url(files: Sequence[str]) -> str:
    options = cfg.ConfigOpts()
    options.register_opt(cfg.StrOpt("connection"), "database")
    try:
        options([f"--config-file={file}" for file in files], default_config_dirs=[], use_env=False)
        url = options.database.connection
    except (cfg.Error, OSError, UnicodeError) as error:
        raise UserError(f"cannot read the configuration: {error}") from None
    if not url:
        raise UserError(f"there is no [database] connection in {', '.join(files)}")
    return str(url)
