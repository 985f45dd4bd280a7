"""How many statements the database receives for one executemany. Part of the sql probe."""

from collections.abc import Sequence
from operator import length_hint
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import current

MYSQL = "sqlalchemy.dialects.mysql.mysqldb:MySQLDialect_mysqldb"  # PyMySQL's inherits from it


def _add(sent: int) -> None:
    """The statement has been counted once already."""
    if sent > 1 and (ledger := current()) and ledger.executing:
        ledger.repeat_statement(ledger.executing, sent - 1)


def by_executes(probe: Probe, original: Function) -> Function:
    """PyMySQL and mysqlclient join the rows of a plain INSERT or REPLACE, up to a length.

    They send all else row by row. Either way they call the cursor's execute.
    """

    def do_executemany(dialect: Any, cursor: Any, /, *args: Any) -> Any:
        attributes = getattr(cursor, "__dict__", None)
        if not probe.on or attributes is None or "execute" in attributes:
            return original(dialect, cursor, *args)
        sent, send = 0, cursor.execute

        def execute(*args: Any, **kwargs: Any) -> Any:
            nonlocal sent
            sent += 1
            return send(*args, **kwargs)

        attributes["execute"] = execute
        try:
            return original(dialect, cursor, *args)
        finally:
            del attributes["execute"]
            probe.safely(_add, sent)

    return do_executemany


def by_rows(probe: Probe, original: Function) -> Function:
    """sqlite3 runs any statement once for each row that it takes, and stops at one that fails."""

    def do_executemany(
        dialect: Any, cursor: Any, text: str, parameters: Sequence[Any], context: Any
    ) -> Any:
        if not probe.on or dialect.name != "sqlite":
            return original(dialect, cursor, text, parameters, context)
        rows = iter(parameters)
        try:
            return original(dialect, cursor, text, rows, context)
        finally:
            probe.safely(_add, length_hint(parameters) - length_hint(rows))

    return do_executemany
