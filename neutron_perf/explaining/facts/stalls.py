"""The time in a span that is not its own doing: garbage collections and waits for the GIL."""

from typing import NamedTuple

from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span


class Split(NamedTuple):
    """A stretch of time, in parts that add up to it."""

    work_us: int
    gc_us: int = 0
    gil_us: int = 0


def is_stalled(span: Span) -> bool:
    tags = span.tags
    return (
        tag.OWN_GC_US in tags
        or tag.OWN_GIL_US in tags
        or tag.LOAD_GC_US in tags
        or tag.LOAD_GIL_US in tags
    )


def split_own(span: Span, own_us: int) -> Split:
    # Another thread carries out an OVSDB transaction, and holds the GIL to do so.
    gil_us = 0 if span.layer == tag.Layer.OVSDB else span.count(tag.OWN_GIL_US)
    return _split(own_us, span.count(tag.OWN_GC_US), gil_us)


def split_load(statement: Span) -> Split:
    return _split(*map(statement.count, (tag.LOAD_US, tag.LOAD_GC_US, tag.LOAD_GIL_US)))


def statement_us(statement: Span) -> int:
    """Running it and loading its rows."""
    if not is_stalled(statement):
        return statement.duration_us + statement.count(tag.LOAD_US)
    return split_own(statement, statement.duration_us).work_us + split_load(statement).work_us


def database_us(statement: Span) -> int:
    """Without the driver's reading of the rows. SQLite works on the thread's own CPU."""
    work_us, gc_us = statement.duration_us, 0
    if tag.OWN_GC_US in statement.tags or tag.OWN_GIL_US in statement.tags:
        work_us, gc_us, _ = split_own(statement, work_us)
    if statement.tags.get(tag.DB_SYSTEM) == "sqlite":
        return work_us
    if tag.OWN_GC_CPU_US in statement.tags:
        gc_us = min(gc_us, statement.count(tag.OWN_GC_CPU_US))
    return max(work_us - max(statement.count(tag.CPU_US) - gc_us, 0), 0)


def _split(time_us: int, gc_us: int, gil_us: int) -> Split:
    gc_us = max(min(gc_us, time_us), 0)
    gil_us = max(min(gil_us, time_us - gc_us), 0)
    return Split(time_us - gc_us - gil_us, gc_us, gil_us)
