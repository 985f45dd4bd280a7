"""Asks the database for a statement's plan, and for its own count of the work that it has done.

Each question goes through a cursor of the driver's own: no event fires, so no count changes.
"""

from contextlib import closing
from typing import Any

from neutron_perf.traces import tags as tag

MAX_STEPS = 40
# None of these quotes a value.
MYSQL_COLUMNS = ("table", "type", "possible_keys", "key", "rows", "Extra")
# The tag for each database's count.
UNITS = {"mysql": tag.ROWS_EXAMINED, "mariadb": tag.ROWS_EXAMINED, "sqlite": tag.SQLITE_STEPS}
# It has no rows on any session but the one that greeted us. No variable is named with @, since
# that would make ProxySQL stop sharing the session.
HANDLER_READS = (
    "SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler_read%' AND CONNECTION_ID() = {:d}"
)
SQLITE_STEPS = "SELECT coalesce(sum(nstep), 0) FROM sqlite_stmt WHERE sql = ?"
READING_COST = "neutron_perf.reading_cost"


class SharedSessions(Exception):
    """A proxy has sent our question to a session that also serves others."""


def ask(connection: Any, *statement_and_parameters: Any) -> tuple[list[str], list[Any]]:
    with closing(connection.connection.cursor()) as cursor:
        cursor.execute(*statement_and_parameters)
        return [column[0] for column in cursor.description], cursor.fetchall()


def plan(connection: Any, statement: str, parameters: Any) -> str:
    sqlite = connection.dialect.name == "sqlite"
    # By default, MySQL answers with a tree from 9.5 on.
    prefix = "EXPLAIN QUERY PLAN " if sqlite else "EXPLAIN FORMAT=TRADITIONAL "
    names, rows = ask(connection, prefix + statement, parameters)
    steps = [dict(zip(names, row, strict=True)) for row in rows[:MAX_STEPS]]
    if sqlite:
        return "\n".join(step["detail"] for step in steps)
    return "\n".join(
        " ".join(f"{name}={step[name]}" for name in MYSQL_COLUMNS if step.get(name))
        for step in steps
    )


def counter(connection: Any, statement: str) -> int:
    """MariaDB counts the rows that a session reads. SQLite counts the steps of each statement."""
    if connection.dialect.name == "sqlite":
        return int(ask(connection, SQLITE_STEPS, (statement,))[1][0][0])
    _, rows = ask(connection, HANDLER_READS.format(connection.connection.thread_id()))
    if not rows:
        raise SharedSessions
    return sum(int(value) for _, value in rows)


def reading_cost(connection: Any) -> int:
    """What one reading adds to the counter itself. It differs between servers."""
    if READING_COST not in connection.info:
        first = counter(connection, "")
        connection.info[READING_COST] = counter(connection, "") - first
    return int(connection.info[READING_COST])
