"""The objects that the ORM builds from each statement, and whether a lazy load asked."""

import functools
from collections.abc import Iterator
from itertools import chain
from time import perf_counter_ns
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database.statements import LINK
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Statement
from neutron_perf.traces import tags as tag


def _leave(ledger: Ledger, statement: Statement, started: int) -> None:
    now = perf_counter_ns()
    ledger.note_time(now)
    elapsed = now - ledger.sql_ns - ledger.load_ns - started
    ledger.load_ns += elapsed
    statement.load_ns += elapsed
    for work in statement.shares:
        work.load_ns += elapsed


def _as_loading(probe: Probe, statement: Statement, work: Function, first: Any, second: Any) -> Any:
    """Credit `work` to a statement, less the statements that eager loaders run inside it."""
    ledger = current()
    if ledger is None:
        return work(first, second)
    outer, ledger.loading = ledger.loading, statement
    started = perf_counter_ns() - ledger.sql_ns - ledger.load_ns
    try:
        return work(first, second)
    finally:
        try:
            _leave(ledger, statement, started)
        except Exception:
            probe.fail()
        ledger.loading = outer


def _timed_chunks(
    probe: Probe, statement: Statement, chunks: Function, size: int | None
) -> Iterator[Any]:
    remaining = iter(chunks(size))
    while (rows := _as_loading(probe, statement, next, remaining, None)) is not None:
        if rows:
            (statement.shares or (statement,))[0].items += len(set(map(id, rows)))
        yield rows
        if not size:  # That was all.
            return


def _watch(probe: Probe, statement: Statement, context: Any, result: Any) -> None:
    if context.load_options._lazy_loaded_from is not None and len(statement.shares) < 2:
        statement.node.set(tag.LAZY_LOAD, True)
        if path := context.compile_state.current_path.path:
            statement.node.set(tag.RELATIONSHIP, str(path[-1]))
    # The ORM builds objects later, when the caller first draws on this iterator.
    result.chunks = functools.partial(_timed_chunks, probe, statement, result.chunks)
    result.iterator = chain.from_iterable(result.chunks(context.yield_per or None))


def _loaded(ledger: Ledger, statement: Statement, state: Any) -> None:
    """Of a statement that has its details, or that shares a span."""
    ledger.objects += 1
    for work in statement.shares:
        work.objects += 1
    node = statement.shares[0] if statement.shares else statement
    entities = node.entities = node.entities or {}
    entities[state.class_] = entities.get(state.class_, 0) + 1


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.orm import Mapper

    def watching(original: Function) -> Function:
        @functools.wraps(original)
        def instances(cursor: Any, context: Any) -> Any:
            statement = getattr(getattr(cursor, "context", None), LINK, None)
            if statement is None or not probe.on:
                return original(cursor, context)
            result = _as_loading(probe, statement, original, cursor, context)
            try:
                _watch(probe, statement, context, result)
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
            return
        statement.objects += 1
        if statement.stack is not None or statement.shares:
            try:
                _loaded(ledger, statement, state)
            except Exception:
                probe.fail()

    probe.patch("sqlalchemy.orm.loading:instances", watching)
    probe.plan(lambda: event.listen(Mapper, "load", loaded, raw=True))
