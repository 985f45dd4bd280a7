"""Finds, among all the traces, the transaction that held the lock that a statement waited for.

Traces hold no values, so rows cannot be compared. Tables and times can.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from neutron_perf.basics.words import singular
from neutron_perf.explaining.facts.queues import Call, Queues, call_of
from neutron_perf.explaining.requests import Request, split_requests
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span, Trace
from neutron_perf.traces.statement_text import WRITES
from neutron_perf.traces.tags import Layer

SHORTEST_US = 20_000  # of the transactions that are kept
LEAST_OVERLAP = 0.2  # of the wait
SLACK_US = 50_000  # for two hosts' clocks, and for a thread that is slow to wake
NEVER = 2**63

_ENDING = attrgetter("ending_us")
_LOCKING = re.compile(r"\b(FOR UPDATE|FOR SHARE|IN SHARE MODE|BEGIN IMMEDIATE|BEGIN EXCLUSIVE)\b")


class Lock(NamedTuple):
    name: str  # of the statement that took it
    table: str  # empty for SQLite's lock on the whole database
    text: str
    stack: str
    since_us: int


class Holder(NamedTuple):
    """A transaction that took locks."""

    operation: str
    trace_id: str
    span_id: str
    thread: object
    stack: str  # that opened it
    ending_us: int  # it let go between the start of its COMMIT and its end
    ended_us: int
    duration_us: int
    locks: list[Lock]  # the first for each verb and table


class Held(NamedTuple):
    holder: Holder
    lock: Lock
    in_step: bool  # the statement ended as some holder let go


def takes_locks(statement: Span) -> bool:
    text = statement.text(tag.DB_STATEMENT)
    return statement.name.startswith(WRITES) or bool(_LOCKING.search(text))


class Holders:
    """The traces are read only once a statement or a request has waited."""

    def __init__(self, traces: Iterable[Trace] = ()) -> None:
        self._traces = traces

    @cached_property
    def _all(self) -> list[Holder]:
        """In the order in which they let go."""
        return sorted(self._read[0], key=_ENDING)

    @cached_property
    def queues(self) -> Queues:
        return Queues(self._read[1])

    @cached_property
    def _read(self) -> tuple[list[Holder], list[Call]]:
        """The traces may come only once."""
        holders: list[Holder] = []
        calls = []
        for request in split_requests(self._traces):
            holders += _holders(request)
            calls.append(call_of(request))
        return holders, calls

    @cached_property
    def _longest_commit_us(self) -> int:
        return max((h.ended_us - h.ending_us for h in self._all), default=0)

    def of(self, trace_id: str, waiter: Span) -> Held | None:
        """The one that had the table, or else a related table, for most of the wait."""
        start, end = waiter.start_us, waiter.end_us
        gave_up = waiter.failed or bool(waiter.tags.get(tag.PARTIAL))
        wanted = _lock(waiter)
        best, in_step = None, gave_up
        first = bisect_left(self._all, start - self._longest_commit_us, key=_ENDING)
        # A statement cannot succeed before its lock is free.
        last = bisect_right(self._all, NEVER if gave_up else end + SLACK_US, key=_ENDING)
        for holder in self._all[first:last]:
            if holder.trace_id == trace_id and holder.thread == waiter.tags.get(tag.THREAD_ID):
                continue
            for lock in holder.locks:
                overlap = min(holder.ended_us, end) - max(lock.since_us, start)
                if overlap <= 0 or not (fit := _fit(lock, wanted)):
                    continue
                in_step |= end - holder.ended_us <= max(SLACK_US, LEAST_OVERLAP * (end - start))
                if overlap >= LEAST_OVERLAP * (end - start):
                    rank = fit, overlap, holder.ended_us
                    best = (rank, holder, lock) if best is None or rank > best[0] else best
        return best and Held(best[1], best[2], in_step)


def _fit(lock: Lock, wanted: Lock) -> int:
    if lock.table == wanted.table:
        # A new row seldom stands in the way of anything but its twin.
        return 2 if lock.name.startswith("INSERT") and lock.name != wanted.name else 3
    return _refers(wanted, lock) or _refers(lock, wanted)


def _refers(child: Lock, parent: Lock) -> bool:
    """A write that names a foreign key locks the parent row too."""
    if not child.name.startswith("INSERT") or not parent.table or parent.name.startswith("INSERT"):
        return False
    return f"{singular(parent.table)}_id".replace("_", "") in child.text.replace("_", "")


def _lock(statement: Span) -> Lock:
    table, text, stack = map(statement.text, (tag.DB_TABLE, tag.DB_STATEMENT, tag.STACK))
    since_us = statement.start_us + statement.duration_us // statement.calls
    return Lock(statement.name, table, text, stack, since_us)


def _holders(request: Request) -> Iterator[Holder]:
    for span in request.spans:
        # A span for several calls has no place in time.
        if span.duration_us < SHORTEST_US or span.layer != Layer.TRANSACTION or span.calls > 1:
            continue
        inside = request.inline(span)
        ending_us = max(
            (s.start_us for s in inside if s.layer == Layer.COMMIT), default=span.end_us
        )
        locks: dict[str, Lock] = {}
        for inner in inside:
            if inner.layer != Layer.TRANSACTION:  # which has a connection of its own
                inside += request.inline(inner)
        for inner in sorted(inside, key=lambda each: each.start_us):
            if inner.layer == Layer.SQL and inner.name not in locks and takes_locks(inner):
                locks[inner.name] = _lock(inner)
        if locks:
            yield Holder(
                request.operation,
                request.trace_id,
                span.span_id,
                span.tags.get(tag.THREAD_ID),
                span.text(tag.STACK),
                *((NEVER, NEVER) if span.tags.get(tag.PARTIAL) else (ending_us, span.end_us)),
                span.duration_us,
                list(locks.values()),
            )
