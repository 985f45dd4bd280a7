"""How many statements the database receives for one executemany. Part of the sql probe."""

import functools
from collections.abc import Sequence
from operator import length_hint
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.meter import metered
from neutron_perf.recording.recorder import current


def _add(sent: int) -> None:
    """The statement has been counted once already."""
    meter, recording = metered(), current()
    if sent > 1 and meter is not None and meter.executing:
        meter.executing.calls += sent - 1
    if sent > 1 and recording is not None and recording.executing:
        recording.repeat_statement(recording.executing, sent - 1)


def install(probe: Probe) -> None:
    # PyMySQL and mysqlclient join the rows of a plain INSERT or REPLACE, up to a length of their
    # own, and send all else row by row. Either way they call the cursor's execute.
    def by_executes(original: Function) -> Function:
        @functools.wraps(original)
        def do_executemany(dialect: Any, cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
            attributes = getattr(cursor, "__dict__", None)
            if not probe.on or attributes is None or "execute" in attributes:
                return original(dialect, cursor, *args, **kwargs)
            sent, send = 0, cursor.execute

            def execute(*args: Any, **kwargs: Any) -> Any:
                nonlocal sent
                sent += 1
                return send(*args, **kwargs)

            attributes["execute"] = execute
            try:
                return original(dialect, cursor, *args, **kwargs)
            finally:
                del attributes["execute"]
                probe.safely(_add, sent)

        return do_executemany

    # sqlite3 runs any statement once for each row that it takes, and stops at one that fails.
    def by_rows(original: Function) -> Function:
        @functools.wraps(original)
        def do_executemany(
            dialect: Any,
            cursor: Any,
            statement: str,
            parameters: Sequence[Any],
            context: Any = None,
        ) -> Any:
            if not probe.on or dialect.name != "sqlite":
                return original(dialect, cursor, statement, parameters, context)
            rows = iter(parameters)
            try:
                return original(dialect, cursor, statement, rows, context)
            finally:
                probe.safely(_add, length_hint(parameters) - length_hint(rows))

        return do_executemany

    mysql = "sqlalchemy.dialects.mysql.mysqldb:MySQLDialect_mysqldb"  # PyMySQL's inherits from it
    probe.patch(f"{mysql}.do_executemany", by_executes)
    probe.patch("sqlalchemy.engine.default:DefaultDialect.do_executemany", by_rows)
