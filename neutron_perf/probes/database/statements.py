"""Every SQL statement, and the rows fetched from it."""

import functools
import sys
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database import examined, executemany, filters, galera
from neutron_perf.probes.database.examined import QUICKEST_NS
from neutron_perf.recording.callers import Stack, stack_tags
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import SpanLabel, Statement
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.statement_names import fingerprint
from neutron_perf.traces.statement_text import shape_of
from neutron_perf.traces.tags import Layer

MAX_KNOWN_STATEMENTS = 2000
# Each length of an IN list spells a statement anew.
MAX_KNOWN_SPELLINGS = 20_000
# Even in a brief ledger, a statement has its stack and details if it is this slow or this large.
SLOW_NS, MANY_ROWS = 20_000_000, 50
LINK = "_neutron_perf"  # the attribute of SQLAlchemy's execution context that holds our statement
DIALECT = "sqlalchemy.engine.default:DefaultDialect"
WRITES = frozenset({"INSERT", "UPDATE", "DELETE", "REPLACE"})
FETCH_STRATEGIES = (
    "CursorFetchStrategy",
    "BufferedRowCursorFetchStrategy",
    "FullyBufferedCursorFetchStrategy",
)

# For other probes. These see each fetch of a statement with a stack, its context and rows...
FetchWatcher = Callable[[Ledger, Statement, Any, Sequence[Any]], None]
_fetch_watchers: list[tuple[Probe, FetchWatcher]] = []
# ...and these may know the stack that made the change which a statement flushes.
ON_FLUSHED_WRITE: list[Callable[[Ledger, str, Any], Stack | None]] = []


class StatementLabel(SpanLabel):
    __slots__ = ("has_table", "reads", "writes")

    def __init__(self, text: str, operation: str, table: str | None, dialect: str) -> None:
        tags: Tags = {
            tag.SPAN_KIND: "client",
            tag.DB_SYSTEM: dialect,
            tag.DB_STATEMENT: text,
            tag.DB_OPERATION: operation,
            tag.LAZY_LOAD: False,
        }
        if table:
            tags[tag.DB_TABLE] = table
        super().__init__(f"{operation} {table}".strip(), Layer.SQL, tags)
        self.fingerprint = fingerprint(self.name, text)
        self.has_table = bool(table)
        self.reads = self.has_table and operation == "SELECT"
        self.writes = operation in WRITES


# By the hash of the raw statement, which may hold values and be very long.
_labels: dict[int, StatementLabel] = {}
_labels_by_text: dict[str, StatementLabel] = {}


def watch_fetches(probe: Probe, watcher: FetchWatcher) -> None:
    probe.plan(lambda: _fetch_watchers.append((probe, watcher)))


def _stack_text(stack: Stack) -> str:
    return str(stack_tags(stack).get(tag.STACK, ""))


def _loops_text(stack: Stack) -> str:
    return str(stack_tags(stack).get(tag.LOOPS, ""))


def _new_label(text: str, dialect: str) -> StatementLabel:
    if len(_labels) >= MAX_KNOWN_SPELLINGS or len(_labels_by_text) >= MAX_KNOWN_STATEMENTS:
        _labels.clear()
        _labels_by_text.clear()
    shape = shape_of(text, dialect)
    label = _labels_by_text.setdefault(dialect + shape[0], StatementLabel(*shape, dialect))
    _labels[hash(text)] = label
    return label


def _begin(
    ledger: Ledger, label: StatementLabel, text: str, parameters: Any, context: Any
) -> Statement:
    """Of a statement that repeats, or whose ledger is sampled or detailed."""
    counter, stack = -1, None
    if context is not None and (ledger.detailed or ledger.group.sampled):
        counter = examined.before_statement(ledger, context.root_connection, label, text)
    # BEGIN and the pool's ping repeat in every request.
    if (label.has_table or ledger.detailed) and ledger.wants_stack_at(ledger.runs.get(label, 0)):
        stack = ledger.stack(sys._getframe(2))
    origin = stack
    if ledger.detailed:
        if ledger.flushing and label.writes and context is not None:
            for origin_of in ON_FLUSHED_WRITE:
                origin = origin_of(ledger, str(label.tags[tag.DB_OPERATION]), context) or origin
        ledger.note_time(perf_counter_ns())
    read_key = _read_key(text, parameters) if label.reads else None
    statement = ledger.begin_statement(label, origin)
    if read_key is not None:
        ledger.note_read(statement, read_key)
    if origin and stack and (origin.code is not stack.code or origin.caller is not stack.caller):
        statement.named_node.defer(tag.FLUSH_STACK, _stack_text, stack)
        statement.named_node.defer(tag.FLUSH_LOOPS, _loops_text, stack)
    if counter >= 0:
        examined.Open(ledger, statement, context, counter)
    return statement


def _read_key(text: str, parameters: Any) -> int | None:
    values = parameters.values() if isinstance(parameters, dict) else parameters or ()
    try:
        return hash((text, *values))
    except TypeError:
        return None


def _add_stack(ledger: Ledger, statement: Statement) -> None:
    """It has turned out slow or large. An eager load comes from the line of what it loads for."""
    stack, ledger.has_details = ledger.stack(), True
    for each in filter(None, (statement, ledger.loading)):
        each.stack = each.stack or stack
        each.named_node.stack = each.named_node.stack or stack


def _ended_late(ledger: Ledger, statement: Statement, context: Any) -> None:
    if statement.stack is None and (statement.duration >= SLOW_NS or ledger.detailed):
        _add_stack(ledger, statement)
    if context is not None and (ledger.detailed or ledger.group.sampled):
        examined.open_if_slow(ledger, statement, context)


def _failed(ledger: Ledger, statement: Statement, context: Any, error: BaseException) -> None:
    ledger.end_statement(statement)
    statement.node.fail(type(error).__name__)
    if statement.stack is None:
        _add_stack(ledger, statement)
    if context is not None:
        examined.failed(context.root_connection)


def _fetched(ledger: Ledger, statement: Statement, context: Any, rows: Sequence[Any]) -> None:
    if statement.duration >= QUICKEST_NS and statement is ledger.last_statement:
        _ended_late(ledger, statement, context)
    if statement.stack is None and statement.rows >= MANY_ROWS:
        _add_stack(ledger, statement)
    if statement.stack is not None:
        for probe, watcher in _fetch_watchers:
            probe.safely(watcher, ledger, statement, context, rows)


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.engine import Engine

    # These run for every statement, so they spell out what probe.safely does, and save its call.
    def executing(original: Function) -> Function:
        @functools.wraps(original)
        def execute(
            dialect: Any, cursor: Any, text: str, parameters: Any, context: Any = None
        ) -> Any:
            if (ledger := current()) is None or not probe.on:
                return original(dialect, cursor, text, parameters, context)
            try:
                label = _labels.get(hash(text)) or _new_label(text, dialect.name)
                runs = ledger.runs[label] = ledger.runs.get(label, 0) + 1
                if label.writes:
                    ledger.reads.clear()
                if runs < ledger.plain_runs:
                    statement = ledger.begin_statement(label)
                else:
                    statement = _begin(ledger, label, text, parameters, context)
                if context is not None:
                    context._neutron_perf = statement
            except examined.Interrupted as ours:
                raise ours.error from None
            except Exception:
                probe.fail()
                statement = None
            if statement is None:
                return original(dialect, cursor, text, parameters, context)
            try:
                result = original(dialect, cursor, text, parameters, context)
            except BaseException as error:
                probe.safely(_failed, ledger, statement, context, error)
                raise
            try:
                ledger.end_statement(statement)
                if statement.duration >= QUICKEST_NS:
                    _ended_late(ledger, statement, context)
            except Exception:
                probe.fail()
            return result

        return execute

    def without_parameters(original: Function) -> Function:
        execute = executing(lambda *given: original(*given[:3], given[4]))
        return lambda dialect, cursor, text, context=None: execute(
            dialect, cursor, text, None, context
        )

    def committing(connection: Any) -> None:
        try:
            if probe.on and examined.HAS_READ in vars(connection):
                examined.before_commit(connection)
        except examined.Interrupted as ours:
            probe.safely(galera.note_failed_commit, ours.error)
            connection._handle_dbapi_exception(ours.error, None, None, None, None)
        except Exception:
            probe.fail()

    def rolling_back(connection: Any) -> None:
        # An aborted transaction is no news, and a lost connection fails the rollback too.
        if probe.on and examined.HAS_READ in vars(connection):
            probe.safely(examined.before_rollback, connection)

    def counting(original: Function, single: bool) -> Function:
        @functools.wraps(original)
        def fetch(strategy: Any, result: Any, /, *args: Any, **kwargs: Any) -> Any:
            started = perf_counter_ns()
            fetched = original(strategy, result, *args, **kwargs)
            # Most of Neutron's queries find nothing, and such a fetch takes no time.
            if (ledger := current()) is None or not (
                fetched or ledger.has_details or perf_counter_ns() - started >= QUICKEST_NS
            ):
                return fetched
            try:
                if probe.on and (statement := getattr(result.context, LINK, None)):
                    rows = () if fetched is None else (fetched,) if single else fetched
                    ledger.add_fetch(statement, started, len(rows))
                    is_small = statement.rows < MANY_ROWS and statement.duration < QUICKEST_NS
                    if not is_small or statement.stack is not None:
                        _fetched(ledger, statement, result.context, rows)
            except Exception:
                probe.fail()
            return fetched

        return fetch

    # cursor.rowcount is -1 for a SELECT on SQLite, so count where SQLAlchemy fetches.
    for strategy in FETCH_STRATEGIES:
        for method in ("fetchone", "fetchmany", "fetchall"):
            wrap = functools.partial(counting, single=method == "fetchone")
            probe.patch(f"sqlalchemy.engine.cursor:{strategy}.{method}", wrap)
    probe.patch(f"{DIALECT}.do_execute", executing)
    probe.patch(f"{DIALECT}.do_execute_no_params", without_parameters)
    probe.patch(f"{DIALECT}.do_executemany", lambda f: executing(executemany.by_rows(probe, f)))
    probe.patch(
        f"{executemany.MYSQL}.do_executemany",
        lambda original: executing(executemany.by_executes(probe, original)),
    )
    probe.plan(lambda: event.listen(Engine, "commit", committing))
    probe.plan(lambda: event.listen(Engine, "rollback", rolling_back))
    filters.install(probe)
