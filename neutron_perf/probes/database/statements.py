"""Every SQL statement, and the rows fetched from it."""

import functools
import sys
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database import examined, executemany, filters
from neutron_perf.recording.callers import Stack, stack_of, stack_tags
from neutron_perf.recording.meter import metered
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.recorder import Recording, Statement, current
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.statement_text import shape_of
from neutron_perf.traces.tags import Layer

MAX_KNOWN_STATEMENTS = 2000
# Each length of an IN list spells a statement anew.
MAX_KNOWN_SPELLINGS = 20_000
# The attributes of SQLAlchemy's execution context that lead back to our statement and its counts.
LINK, TOTALS = "_neutron_perf", "_neutron_perf_use"
WRITES = frozenset({"INSERT", "UPDATE", "DELETE", "REPLACE"})
FETCH_STRATEGIES = (
    "CursorFetchStrategy",
    "BufferedRowCursorFetchStrategy",
    "FullyBufferedCursorFetchStrategy",
)

# For other probes. These see each traced fetch, with its execution context and rows...
FetchWatcher = Callable[[Recording, Statement, Any, Sequence[Any]], None]
_fetch_watchers: list[tuple[Probe, FetchWatcher]] = []
# ...and these may know the stack that made the change which a statement flushes.
ON_FLUSHED_WRITE: list[Callable[[Recording, str, Any], Stack | None]] = []

# By the hash of the raw statement, which may hold values and be very long.
_labels: dict[int, SpanLabel] = {}
_labels_by_text: dict[str, SpanLabel] = {}


def linked_statement(recording: Recording, context: object) -> Statement | None:
    owner, statement = getattr(context, LINK, (None, None))
    return statement if owner == recording.first_id else None


def watch_fetches(probe: Probe, watcher: FetchWatcher) -> None:
    probe.plan(lambda: _fetch_watchers.append((probe, watcher)))


def _stack_text(stack: Stack) -> str:
    return str(stack_tags(stack).get(tag.STACK, ""))


def _loops_text(stack: Stack) -> str:
    return str(stack_tags(stack).get(tag.LOOPS, ""))


def _new_label(statement: str, dialect: str) -> SpanLabel:
    if len(_labels) >= MAX_KNOWN_SPELLINGS or len(_labels_by_text) >= MAX_KNOWN_STATEMENTS:
        _labels.clear()
        _labels_by_text.clear()
    text, operation, table = shape_of(statement, dialect)
    tags: Tags = {
        tag.SPAN_KIND: "client",
        tag.DB_SYSTEM: dialect,
        tag.DB_STATEMENT: text,
        tag.DB_OPERATION: operation,
        tag.LAZY_LOAD: False,
    }
    if table:
        tags[tag.DB_TABLE] = table
    label = SpanLabel(f"{operation} {table}".strip(), Layer.SQL, tags)
    label = _labels[hash(statement)] = _labels_by_text.setdefault(dialect + text, label)
    return label


def _begin(connection: Any, statement: str, parameters: Any, context: Any) -> None:
    meter, recording = metered(), current()
    if meter is None and recording is None:
        return
    key = hash(statement)
    label = _labels.get(key) or _new_label(statement, connection.dialect.name)
    if recording is not None:
        counter = examined.before_statement(recording, connection, label, statement)
        running = _record(recording, label, key, parameters, context)
        if counter >= 0 and context is not None:
            examined.Open(recording, running, context, counter)
    if meter is not None:
        totals = meter.sql.get(label) or meter.totals_of(label)
        totals.calls += 1
        if context is not None:
            setattr(context, TOTALS, totals)
        totals.started = perf_counter_ns()
        meter.executing = totals


def _record(
    recording: Recording, label: SpanLabel, key: int, parameters: Any, context: Any
) -> Statement:
    operation, read_key = label.tags[tag.DB_OPERATION], None
    if operation in WRITES:
        recording.reads.clear()
    elif operation == "SELECT" and tag.DB_TABLE in label.tags:
        values = parameters.values() if isinstance(parameters, dict) else parameters or ()
        try:
            read_key = hash((key, *values))
        except TypeError:
            read_key = None
    # Past our own frames, and two that are always SQLAlchemy's.
    stack = stack_of(sys._getframe(5), recording.anchor)
    origin = stack
    if recording.flushing and operation in WRITES and context is not None:
        for origin_of in ON_FLUSHED_WRITE:
            origin = origin_of(recording, str(operation), context) or origin
    recording.executing = running = recording.begin_statement(label, origin, read_key)
    if origin.code is not stack.code or origin.caller is not stack.caller:
        running.named_node.defer(tag.FLUSH_STACK, _stack_text, stack)
        running.named_node.defer(tag.FLUSH_LOOPS, _loops_text, stack)
    if context is not None:
        setattr(context, LINK, (recording.first_id, running))
    return running


def _end(context: Any, failure: Any = None) -> None:
    meter, recording = metered(), current()
    if meter is not None and (totals := meter.executing):
        totals.ns += perf_counter_ns() - totals.started
        meter.executing = None
    if recording is not None and (running := recording.executing):
        recording.charge_database_time(running, running.started)
        recording.executing = None
        if failure is not None:
            running.node.fail(type(failure.original_exception).__name__)
            examined.failed(failure.connection)
        elif running.ns >= examined.QUICKEST_NS and context is not None:
            examined.open_if_slow(recording, running, context)


def _fetched(result: Any, fetched: Any, single: bool, started: int) -> None:
    rows = int(fetched is not None) if single else len(fetched or ())
    context, recording = result.context, current()
    if totals := getattr(context, TOTALS, None):
        totals.ns += perf_counter_ns() - started
        totals.rows += rows
    if recording and (statement := linked_statement(recording, context)):
        recording.charge_database_time(statement, started)
        recording.rows += rows
        statement.rows += rows
        for ledger in statement.ledgers:
            ledger.rows += rows
        batch = (fetched,) * rows if single else fetched or ()
        for probe, watcher in _fetch_watchers:
            probe.safely(watcher, recording, statement, context, batch)
        if statement.ns >= examined.QUICKEST_NS and statement is recording.last_statement:
            examined.open_if_slow(recording, statement, context)


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.engine import Engine

    # These run for every statement, so they spell out what probe.safely does, and save its call.
    def before(
        connection: Any, cursor: Any, statement: str, parameters: Any, context: Any, many: bool
    ) -> tuple[str, Any]:
        try:
            if probe.on:
                _begin(connection, statement, parameters, context)
        except examined.Interrupted as ours:
            connection._handle_dbapi_exception(
                ours.__cause__, statement, parameters, cursor, context
            )
        except Exception:
            probe.fail()
        return statement, parameters

    def after(
        connection: Any, cursor: Any, statement: str, parameters: Any, context: Any, many: bool
    ) -> None:
        try:
            if probe.on:
                _end(context)
        except Exception:
            probe.fail()

    def failed(failure: Any) -> None:
        probe.safely(_end, None, failure)

    def committing(connection: Any) -> None:
        try:
            if probe.on and current() is not None:
                examined.before_commit(connection)
        except examined.Interrupted as ours:
            connection._handle_dbapi_exception(ours.__cause__, None, None, None, None)
        except Exception:
            probe.fail()

    def rolling_back(connection: Any) -> None:
        # An aborted transaction is no news, and a lost connection fails the rollback too.
        if probe.on and current() is not None:
            probe.safely(examined.before_rollback, connection)

    def counting(original: Function, single: bool) -> Function:
        @functools.wraps(original)
        def fetch(strategy: Any, result: Any, /, *args: Any, **kwargs: Any) -> Any:
            started = perf_counter_ns()
            rows = original(strategy, result, *args, **kwargs)
            try:
                if probe.on:
                    _fetched(result, rows, single, started)
            except Exception:
                probe.fail()
            return rows

        return fetch

    # cursor.rowcount is -1 for a SELECT on SQLite, so count where SQLAlchemy fetches.
    for strategy in FETCH_STRATEGIES:
        for method in ("fetchone", "fetchmany", "fetchall"):
            wrap = functools.partial(counting, single=method == "fetchone")
            probe.patch(f"sqlalchemy.engine.cursor:{strategy}.{method}", wrap)
    probe.plan(lambda: event.listen(Engine, "before_cursor_execute", before, retval=True))
    probe.plan(lambda: event.listen(Engine, "after_cursor_execute", after))
    probe.plan(lambda: event.listen(Engine, "handle_error", failed))
    probe.plan(lambda: event.listen(Engine, "commit", committing))
    probe.plan(lambda: event.listen(Engine, "rollback", rolling_back))
    executemany.install(probe)
    filters.install(probe)
