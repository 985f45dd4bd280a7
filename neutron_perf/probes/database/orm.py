"""The objects that the ORM builds from each statement, and whether a lazy load asked."""

import functools
from collections.abc import Iterator
from itertools import chain
from time import perf_counter_ns
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.database.statements import TOTALS, linked_statement
from neutron_perf.recording.meter import OTHER_STATEMENTS, metered
from neutron_perf.recording.nodes import Work
from neutron_perf.recording.recorder import Recording, Statement, current
from neutron_perf.traces import tags as tag


def _leave(recording: Recording, statement: Statement, started: int) -> None:
    now = perf_counter_ns()
    recording.note_time(now)
    elapsed = now - recording.sql_ns - recording.load_ns - started
    recording.load_ns += elapsed
    for ledger in statement.ledgers:
        ledger.load_ns += elapsed


def _as_loading(probe: Probe, statement: Statement, work: Function, *args: Any) -> Any:
    """Credit `work` to a statement, less the statements that eager loaders run inside it."""
    recording = current()
    if recording is None:
        return work(*args)
    outer, recording.loading = recording.loading, statement
    started = perf_counter_ns() - recording.sql_ns - recording.load_ns
    try:
        return work(*args)
    finally:
        try:
            _leave(recording, statement, started)
        except Exception:
            probe.fail()
        recording.loading = outer


def _count_items(statement: Statement, rows: list[Any]) -> None:
    statement.ledgers[0].items += len(set(map(id, rows)))


def _timed_chunks(
    probe: Probe, statement: Statement, chunks: Function, size: int | None
) -> Iterator[Any]:
    remaining = iter(chunks(size))
    while (rows := _as_loading(probe, statement, next, remaining, None)) is not None:
        if rows:
            probe.safely(_count_items, statement, rows)
        yield rows
        if not size:  # That was all.
            return


def _watch(probe: Probe, statement: Statement, context: Any, result: Any) -> None:
    if context.load_options._lazy_loaded_from is not None and len(statement.ledgers) == 1:
        statement.node.set(tag.LAZY_LOAD, True)
        path = context.compile_state.current_path.path
        if path:
            statement.node.set(tag.RELATIONSHIP, str(path[-1]))
    # The ORM builds objects later, when the caller first draws on this iterator.
    result.chunks = functools.partial(_timed_chunks, probe, statement, result.chunks)
    result.iterator = chain.from_iterable(result.chunks(context.yield_per or None))


def _link(cursor: Any, context: Any) -> Statement | None:
    """Lets the objects that a query will load find its statement."""
    recording, execution = current(), getattr(cursor, "context", None)
    if totals := getattr(execution, TOTALS, None):
        context.attributes[TOTALS] = totals
    return linked_statement(recording, execution) if recording else None


def _loaded(state: Any, context: Any) -> None:
    meter, recording = metered(), current()
    if meter is not None:
        # A merge loads an object with no query.
        totals = context.attributes.get(TOTALS) if hasattr(context, "attributes") else None
        (totals or meter.totals_of(OTHER_STATEMENTS)).objects += 1
    if recording is None:
        return
    recording.objects += 1
    if recording.loading is None:
        node = recording.current
        node.work = node.work or Work()
        node.work.objects += 1
        return
    for ledger in recording.loading.ledgers:
        ledger.objects += 1
    entities = recording.loading.ledgers[0].entities
    entities[state.class_] = entities.get(state.class_, 0) + 1


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.orm import Mapper

    def watching(original: Function) -> Function:
        @functools.wraps(original)
        def instances(cursor: Any, context: Any) -> Any:
            statement = probe.safely(_link, cursor, context)
            if statement is None:
                return original(cursor, context)
            result = _as_loading(probe, statement, original, cursor, context)
            probe.safely(_watch, probe, statement, context, result)
            return result

        return instances

    def loaded(state: Any, context: Any) -> None:
        try:
            if probe.on:
                _loaded(state, context)
        except Exception:
            probe.fail()

    probe.patch("sqlalchemy.orm.loading:instances", watching)
    probe.plan(lambda: event.listen(Mapper, "load", loaded, raw=True))
