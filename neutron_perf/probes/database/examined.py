"""How much the database read to answer a statement, and the plan of a slow or wasteful one.

Nothing is asked right after a statement: that would discard streamed rows, and replace its
warnings, FOUND_ROWS() and ROW_COUNT(). The statement stays open until the connection moves on
to another or ends its transaction. On MariaDB, one reading then serves both neighbours.
"""

import re
from collections.abc import Callable
from typing import Any

from neutron_perf.probes.database import filters, questions
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import SpanLabel, Statement
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.examined import is_wasteful

# Attributes of SQLAlchemy's Connection: its open statement, and that its transaction has begun.
OPEN, HAS_READ = "_neutron_perf_open", "_neutron_perf_has_read"
NO_COUNTER = "neutron_perf.no_counter"
SHARES_SESSIONS = "_neutron_perf_shares_sessions"  # of the dialect, and so of the whole engine
QUICKEST_NS = 1_000_000  # that explain_slower_than_ms can ask for
# In a request that has proved slow, a statement this slow has its plan, with no option set.
PLAN_IF_SUSPECT_MS = 100
LONGEST_RERUN_NS = 1_000_000_000
MAX_SLOW_STATEMENTS = 500
MYSQL_DEADLOCK = 1213

_EXPLAINED = ("SELECT", "WITH", "UPDATE", "DELETE")
_WITHOUT_READS = ("SELECT", "SET", "SAVEPOINT", "RELEASE", "ROLLBACK", "BEGIN", "SHOW", "GET")
_ABOUT_THE_LAST = re.compile(r"\b(?:FOUND_ROWS|ROW_COUNT|WARNING_COUNT|ERROR_COUNT)\b", re.I)
# A lock, a variable, a cut-off text, or a call of anything but these.
_MAY_HAVE_EFFECTS = re.compile(
    r"\b(?:FOR|LOCK|INTO)\b|@|\.\.\.$|\b(?!(?:count|min|max|sum|avg|lower|upper|coalesce|concat"
    r"|SELECT|DISTINCT|FROM|JOIN|ON|WHERE|AND|OR|NOT|IN|EXISTS|LIKE|UNION|ALL|BY)\b)\w+`? ?\(",
    re.I,
)

# For other probes: these see each statement that gets a plan, with its execution context.
ON_PLAN: list[Callable[[Ledger, Statement, Any], None]] = []
# Statements whose last run was slow. Their next run is measured, so that none is run again.
_slow: set[SpanLabel] = set()


class Interrupted(Exception):
    """Our question met an error that was meant for Neutron."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Open:
    """A statement that has run, and is not yet measured."""

    def __init__(self, ledger: Ledger, running: Statement, context: Any, before: int) -> None:
        self.ledger, self.running, self.context = ledger, running, context
        self.label = running.label
        self.before = before  # the counter; -1 if it was not read
        self.connection = context.root_connection
        setattr(self.connection, OPEN, self)
        vars(self.connection).setdefault(HAS_READ, False)
        ledger.unsettled[running] = self.settle_quietly

    def drop(self) -> None:
        setattr(self.connection, OPEN, None)
        self.ledger.unsettled.pop(self.running, None)

    def settle(self) -> int | None:
        """Returns the counter, if the next statement can start from that reading."""
        self.drop()
        if self.connection.closed or self.connection.invalidated:
            return None
        slow, after, examined = _is_slow(self.ledger, self.running), -1, 0
        if self.before < 0 and self._may_run_again():
            self.before = _first_reading(self.ledger, self.connection, self.context.statement)
            if self.before >= 0:
                questions.ask(self.connection, self.context.statement, self.context.parameters[0])
        if slow and len(_slow) < MAX_SLOW_STATEMENTS:
            _slow.add(self.label)
        else:
            _slow.discard(self.label)
        unit = questions.UNITS[self.connection.dialect.name]
        if self.before >= 0:
            after = _reading(self.ledger, self.connection, self.context.statement)
        if after >= 0:
            examined = max(0, after - self.before - questions.reading_cost(self.connection))
            self.ledger.add_examined(self.running, unit, examined)
        wasteful = is_wasteful(examined, self.running.rows + self._changed, unit, self._values)
        if (slow or wasteful) and self._explain(wasteful):
            return None
        return after if after >= 0 and unit == tag.ROWS_EXAMINED else None

    def settle_quietly(self) -> None:
        try:
            self.settle()
        except (Interrupted, self.connection.dialect.loaded_dbapi.Error):
            return

    @property
    def _changed(self) -> int:
        writes = self.label.tags[tag.DB_OPERATION] not in ("SELECT", "WITH")
        return max(self.context.rowcount or 0, 0) if writes else 0

    @property
    def _values(self) -> int:
        return sum(map(len, self.context.parameters))

    def _may_run_again(self) -> bool:
        tags = self.label.tags
        return (
            TRACER.rules().explain_slower_than_ms > 0
            and tags[tag.DB_OPERATION] == "SELECT"
            and self.running.duration <= LONGEST_RERUN_NS
            and not _MAY_HAVE_EFFECTS.search(str(tags[tag.DB_STATEMENT]))
        )

    def _explain(self, wasteful: bool) -> bool:
        """True if the database was asked. A statement is explained once in a request."""
        context, node, plans = self.context, self.running.named_node, self.ledger.plans
        if wasteful and (built := filters.describe(context.invoked_statement)):
            node.set(tag.FILTERS, built)
        if self.label.tags[tag.DB_OPERATION] not in _EXPLAINED or context.executemany:
            return False
        for watcher in ON_PLAN:
            watcher(self.ledger, self.running, context)
        if self._changed:
            node.add(tag.CHANGED, self._changed)
        node.set(tag.VALUES, self._values)
        asks = self.label not in plans
        if asks:
            plans[self.label] = ""
            plans[self.label] = questions.plan(
                self.connection, context.statement, context.parameters[0]
            )
        node.set(tag.DB_PLAN, plans[self.label])
        return asks


def before_statement(ledger: Ledger, connection: Any, label: SpanLabel, statement: str) -> int:
    """Settles the last statement. Returns the counter if this one is to be measured, or -1."""
    last = getattr(connection, OPEN, None)
    wanted = ledger.group.examines or label in _slow
    if not (last or wanted) or connection.dialect.name not in questions.UNITS:
        return -1
    operation, text = label.tags[tag.DB_OPERATION], str(label.tags[tag.DB_STATEMENT])
    if operation in _WITHOUT_READS and tag.DB_TABLE not in label.tags:
        return -1
    if last and _ABOUT_THE_LAST.search(text):
        last.drop()
        return -1
    # On SQLite a reading takes a read lock. A write that starts from one cannot wait its turn.
    if connection.dialect.name == "sqlite" and operation != "SELECT":
        wanted = wanted and getattr(connection, HAS_READ, False)
    setattr(connection, HAS_READ, True)
    try:
        reading = last.settle() if last else None
        if not wanted or tag.DB_TABLE not in label.tags:
            return -1
        return _first_reading(ledger, connection, statement) if reading is None else reading
    except connection.dialect.loaded_dbapi.Error as error:
        _pass_on_if_neutrons(connection, error)
        return -1


def open_if_slow(ledger: Ledger, running: Statement, context: Any) -> None:
    """For a statement that was not measured from its start."""
    connection = context.root_connection
    if (
        _is_slow(ledger, running)
        and tag.DB_TABLE in running.label.tags
        and getattr(connection, OPEN, None) is None
        and connection.dialect.name in questions.UNITS
    ):
        Open(ledger, running, context, -1)


def before_rollback(connection: Any) -> None:
    setattr(connection, HAS_READ, False)
    if last := getattr(connection, OPEN, None):
        last.settle_quietly()


def before_commit(connection: Any) -> None:
    setattr(connection, HAS_READ, False)
    try:
        if last := getattr(connection, OPEN, None):
            last.settle()
    except connection.dialect.loaded_dbapi.Error as error:
        _pass_on_if_neutrons(connection, error)


def failed(connection: Any) -> None:
    if last := getattr(connection, OPEN, None):
        last.drop()


def _reading(ledger: Ledger, connection: Any, statement: str) -> int:
    """-1 behind a proxy that shares sessions, where the counter holds other clients' work."""
    if not hasattr(connection.dialect, SHARES_SESSIONS):
        try:
            questions.reading_cost(connection)
            return questions.counter(connection, statement)
        except questions.SharedSessions:
            setattr(connection.dialect, SHARES_SESSIONS, True)
    ledger.examined_unit = ""  # What it has counted so far is in doubt too.
    ledger.root.set(tag.SHARED_SESSIONS, True)
    return -1


def _first_reading(ledger: Ledger, connection: Any, statement: str) -> int:
    """-1 if this database has no such counter."""
    if NO_COUNTER in connection.info:
        return -1
    try:
        return _reading(ledger, connection, statement)
    except connection.dialect.loaded_dbapi.Error as error:
        _pass_on_if_neutrons(connection, error)
        # Any other error, such as a locked SQLite file, may pass.
        if "no such table" in str(error):
            connection.info[NO_COUNTER] = True
        return -1


def _is_slow(ledger: Ledger, running: Statement) -> bool:
    is_suspect = ledger.detailed and not ledger.group.detailed
    least_ms = TRACER.rules().explain_slower_than_ms or PLAN_IF_SUSPECT_MS * is_suspect
    return 0 < least_ms <= running.duration / 1e6


def _pass_on_if_neutrons(connection: Any, error: Exception) -> None:
    """Galera reports an aborted transaction as a deadlock, to whichever statement comes next."""
    if error.args[:1] == (MYSQL_DEADLOCK,) or connection.dialect.is_disconnect(error, None, None):
        raise Interrupted(error)
