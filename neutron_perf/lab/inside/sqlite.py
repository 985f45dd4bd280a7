"""Makes SQLite fit for Neutron: the schema, and writers that take turns."""

import contextlib
import importlib.metadata
import logging
import runpy
import threading
from pathlib import Path
from typing import Any

import fasteners
import sqlalchemy
from neutron.common.ovn import constants as ovn_constants
from neutron.db.migration.models import head
from oslo_config import cfg
from oslo_db import exception, options
from oslo_db.sqlalchemy import enginefacade, engines, exc_filters
from sqlalchemy import event, orm

LOG = logging.getLogger(__name__)

RULE_TEMPLATES = (
    "alembic_migrations/versions/2023.2/expand/c33da356b165_security_group_default_rules.py"
)
TURN_SECONDS = 60
YEAR_SECONDS = 365 * 86_400
WRITES, HAS_TURN = "lab_writes", "lab_has_turn"


def prepare_if_used() -> None:
    cfg.CONF.register_opts(options.database_opts, "database")
    if not _is_used():
        return
    _import_other_plugins()
    engine = sqlalchemy.create_engine(cfg.CONF.database.connection)
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        if "ports" in _create_missing_tables(connection):
            _add_rule_templates(connection, head.get_metadata().tables)
    engine.dispose()
    _keep_connections()
    _make_writers_take_turns()
    exc_filters.filters("sqlite", sqlalchemy.exc.OperationalError, ".*locked")(_retry_if_overtaken)
    _stop_hash_ring_heartbeat()


def add_late_tables() -> None:
    """Those of models that a driver or an extension imported while Neutron loaded."""
    if _is_used():
        engine = sqlalchemy.create_engine(cfg.CONF.database.connection)
        with engine.begin() as connection:
            _create_missing_tables(connection)
        engine.dispose()


def _is_used() -> bool:
    return bool(cfg.CONF.database.connection.startswith("sqlite"))


def _import_other_plugins() -> None:
    """Their models join Neutron's. Some read their tables as soon as they are built."""
    aliases = importlib.metadata.entry_points(group="neutron.service_plugins")
    for name in cfg.CONF.service_plugins:
        module = aliases[name].module if name in aliases.names else name.rpartition(".")[0]
        if module.partition(".")[0] not in ("", "neutron", "neutron_perf"):
            with contextlib.suppress(ImportError):  # Neutron is about to report it
                importlib.import_module(module)


def _create_missing_tables(connection: Any) -> dict[str, Any]:
    metadata, there = head.get_metadata(), set(sqlalchemy.inspect(connection).get_table_names())
    missing = {name: table for name, table in metadata.tables.items() if name not in there}
    metadata.create_all(connection, list(missing.values()), checkfirst=False)
    _index_foreign_keys(connection, missing)
    return missing


def _index_foreign_keys(connection: Any, tables: Any) -> None:
    """MariaDB does so by itself. SQLite would scan where no deployment does."""
    for name, table in tables.items():
        unique = (c for c in table.constraints if isinstance(c, sqlalchemy.UniqueConstraint))
        indexed = [each.columns.keys() for each in (table.primary_key, *table.indexes, *unique)]
        for columns in sorted(key.columns.keys() for key in table.foreign_key_constraints):
            if not any(each[: len(columns)] == columns for each in indexed):
                index, listed = "_".join(["fk", name, *columns]), "`, `".join(columns)
                connection.exec_driver_sql(f"CREATE INDEX `{index}` ON `{name}` (`{listed}`)")
                indexed.append(columns)


def _add_rule_templates(connection: Any, tables: Any) -> None:
    """Neutron's migrations do not run on SQLite, and one of them adds rows."""
    migration = runpy.run_path(str(Path(head.__file__).parents[1] / RULE_TEMPLATES))
    table = migration["table_name"]
    for rule in migration["default_template_rules"]:
        attributes = {"resource_type": table, "description": rule.pop("description")}
        added = connection.execute(tables["standardattributes"].insert(), attributes)
        rule["standard_attr_id"] = added.inserted_primary_key[0]
        connection.execute(tables[table].insert(), rule)


def _keep_connections() -> None:
    """oslo.db opens the file anew for each transaction, and SQLite then rereads the schema."""
    create_engine = engines._create_engine
    pooling = {"poolclass": sqlalchemy.QueuePool, "pool_size": 0, "pool_use_lifo": True}
    engines._create_engine = lambda url, **arguments: create_engine(url, **arguments | pooling)


def _retry_if_overtaken(error: Any, *details: object) -> None:
    """A writer that has read cannot write once a second, opened inside it, has committed.

    neutron-fwaas makes a project's default group so. Neutron retries a deadlock.
    """
    if getattr(error.orig, "sqlite_errorname", "") == "SQLITE_BUSY_SNAPSHOT":
        raise exception.DBDeadlock(error)


def _stop_hash_ring_heartbeat() -> None:
    """OVN's thread writes it while holding a lock that the writer whose turn it is may need.

    The ring shares OVN's events among workers, and here there is only one.
    """
    ovn_constants.HASH_RING_TOUCH_INTERVAL = ovn_constants.HASH_RING_NODES_TIMEOUT = YEAR_SECONDS


class _Turn:
    """Among this process's threads, and then among the lab's processes."""

    def __init__(self) -> None:
        self._threads = threading.RLock()
        self._processes = fasteners.InterProcessLock("sqlite.turn")
        self._depth = 0

    def acquire(self) -> bool:
        if self._threads.acquire(timeout=TURN_SECONDS):
            if self._depth or self._processes.acquire(timeout=TURN_SECONDS):
                self._depth += 1
                return True
            self._threads.release()
        LOG.warning("Another writer has held SQLite for %d s; writing out of turn", TURN_SECONDS)
        return False

    def release(self) -> None:
        self._depth -= 1
        if not self._depth:
            self._processes.release()
        self._threads.release()


def _make_writers_take_turns() -> None:
    """SQLite fails a transaction that reads, then writes after another has committed.

    A lock here, unlike BEGIN IMMEDIATE, lets readers and other green threads go on.
    """
    turn = _Turn()
    create_session = enginefacade._TransactionFactory._create_session

    def create_marked_session(factory: object, mode: object, bind: object = None) -> Any:
        session = create_session(factory, mode, bind)
        session.info[WRITES] = mode is enginefacade._WRITER
        return session

    def wait_for_turn(session: Any, transaction: object, connection: object) -> None:
        if session.info.get(WRITES) and not session.info.get(HAS_TURN):
            session.info[HAS_TURN] = turn.acquire()

    def end_turn(session: Any, transaction: Any) -> None:
        if transaction.parent is None and session.info.pop(HAS_TURN, False):
            turn.release()

    enginefacade._TransactionFactory._create_session = create_marked_session
    event.listen(orm.Session, "after_begin", wait_for_turn)
    event.listen(orm.Session, "after_transaction_end", end_turn)
