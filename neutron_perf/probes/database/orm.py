"""The objects that the ORM builds from each statement, and whether a lazy load asked."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial, wraps
from itertools import chain
from time import perf_counter_ns
from typing import Any

from neutron_perf.counters.model import OTHER
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database.statements import LINK
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Statement
from neutron_perf.traces import tags as tag

_name_of = lru_cache(maxsize=2048)(str)


def _credit(ledger: Ledger, statement: Statement, started: int, rows: Sequence[Any]) -> None:
    """`started` leaves out the statements that eager loaders have run since."""
    now = perf_counter_ns()
    elapsed = now - ledger.statement_ns - started
    ledger.statement_ns += elapsed
    statement.load_ns += elapsed
    if statement.stack is not None or statement.shares:
        ledger.note_time(now)
        for work in statement.shares:
            work.load_ns += elapsed
    if rows:
        statement.node.items += len(set(map(id, rows)))


def _timed_chunks(
    probe: Probe, statement: Statement, chunks: Function, size: int | None
) -> Iterator[Any]:
    remaining = iter(chunks(size))
    while (ledger := current()) is not None:
        outer, ledger.loading, rows = ledger.loading, statement, None
        started = perf_counter_ns() - ledger.statement_ns
        try:
            rows = next(remaining, None)
        finally:
            try:
                if rows or ledger.has_details:
                    _credit(ledger, statement, started, rows or ())
            except Exception:
                probe.fail()
            ledger.loading = outer
        if rows is not None:
            yield rows
        if rows is None or not size:  # That was all.
            return
    yield from remaining


def _note_lazy_load(statement: Statement, context: Any) -> None:
    if len(statement.shares) < 2:
        statement.node.set(tag.LAZY_LOAD, True)
        if path := context.compile_state.current_path.path:
            statement.node.set(tag.RELATIONSHIP, _name_of(path[-1]))


def _loaded(ledger: Ledger, statement: Statement, state: Any) -> None:
    """Of a statement that has its details, or that shares a span."""
    ledger.objects += 1
    for work in statement.shares:
        work.objects += 1
    node = statement.shares[0] if statement.shares else statement
    entities = node.entities = node.entities or {}
    entities[state.class_] = entities.get(state.class_, 0) + 1


def _merged(ledger: Ledger) -> None:
    ledger.work_without_span(OTHER).objects += 1


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.orm import Mapper

    def watching(original: Function) -> Function:
        @wraps(original)
        def instances(cursor: Any, context: Any) -> Any:
            ledger, statement = current(), getattr(getattr(cursor, "context", None), LINK, None)
            if ledger is None or statement is None or not probe.on:
                return original(cursor, context)
            started = ledger.has_details and perf_counter_ns() - ledger.statement_ns
            result = original(cursor, context)
            try:
                if started:
                    _credit(ledger, statement, started, ())
                if context.load_options._lazy_loaded_from is not None:
                    _note_lazy_load(statement, context)
                # The ORM builds objects later, when the caller first draws on this iterator.
                # MySQL's drivers tell at once that there will be none.
                if cursor.cursor is None or cursor.cursor.rowcount:
                    chunks = result.chunks = partial(_timed_chunks, probe, statement, result.chunks)
                    result.iterator = chain.from_iterable(chunks(context.yield_per or None))
            except Exception:
                probe.fail()
            return result

        return instances

    # This runs for every object.
    def loaded(state: Any, context: Any) -> None:
        if (ledger := current()) is None or not probe.on:
            return
        if (statement := ledger.loading) is None:  # A merge loads an object with no query.
            ledger.current.objects += 1
            probe.safely(_merged, ledger)
            return
        statement.objects += 1
        if ledger.has_details and (statement.stack is not None or statement.shares):
            try:
                _loaded(ledger, statement, state)
            except Exception:
                probe.fail()

    probe.patch("sqlalchemy.orm.loading:instances", watching)
    probe.plan(lambda: event.listen(Mapper, "load", loaded, raw=True))
