"""The objects that the ORM builds from each statement, and whether a lazy load asked."""

import functools
from collections.abc import Iterator
from itertools import chain
from time import perf_counter_ns
from typing import Any

from neutron_perf.model import tags as tag
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.sql import linked_statement
from neutron_perf.recording.nodes import Work
from neutron_perf.recording.recorder import Recording, Statement, current


def _as_loading(recording: Recording, statement: Statement, work: Function, *args: Any) -> Any:
    """Credit `work` to a statement, less the statements that eager loaders run inside it."""
    outer, recording.loading = recording.loading, statement
    started = perf_counter_ns() - recording.sql_ns - recording.load_ns
    try:
        return work(*args)
    finally:
        elapsed = perf_counter_ns() - recording.sql_ns - recording.load_ns - started
        recording.loading = outer
        recording.load_ns += elapsed
        for ledger in statement.ledgers:
            ledger.load_ns += elapsed


def _timed_chunks(statement: Statement, chunks: Function, size: int | None) -> Iterator[Any]:
    remaining = iter(chunks(size))
    while True:
        recording = current()
        if recording is None:
            rows = next(remaining, None)
        else:
            rows = _as_loading(recording, statement, next, remaining, None)
        if rows is None:
            return
        statement.ledgers[0].items += len(set(map(id, rows)))
        yield rows


def _watch(statement: Statement, context: Any, result: Any) -> None:
    if context.load_options._lazy_loaded_from is not None and len(statement.ledgers) == 1:
        statement.node.set(tag.LAZY_LOAD, True)
        path = context.compile_state.current_path.path
        if path:
            statement.node.set(tag.RELATIONSHIP, str(path[-1]))
    # The ORM builds objects later, when the caller first draws on this iterator.
    result.chunks = functools.partial(_timed_chunks, statement, result.chunks)
    result.iterator = chain.from_iterable(result.chunks(context.yield_per or None))


def install(probe: Probe) -> None:
    from sqlalchemy import event
    from sqlalchemy.orm import Mapper

    def watching(original: Function) -> Function:
        @functools.wraps(original)
        def instances(cursor: Any, context: Any) -> Any:
            recording = current()
            if recording is None or not probe.on:
                return original(cursor, context)
            statement = linked_statement(recording, getattr(cursor, "context", None))
            if statement is None:
                return original(cursor, context)
            result = _as_loading(recording, statement, original, cursor, context)
            probe.safely(_watch, statement, context, result)
            return result

        return instances

    def loaded(state: Any, context: Any) -> None:
        recording = current()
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

    probe.patch("sqlalchemy.orm.loading:instances", watching)
    probe.plan(lambda: event.listen(Mapper, "load", loaded, raw=True))
