"""What a request waits for: row locks, other programs, sleeps, and calls that do not end."""

import re
from typing import NamedTuple

from neutron_perf.explaining.facts import limits
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.holders import Held, takes_locks
from neutron_perf.explaining.facts.stalls import database_us
from neutron_perf.explaining.requests import OUTSIDE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

# Each pair is a time, and the share of the request that must go with it.
LOCK_LIMITS = ((100_000, 0.3), (500_000, 0.1))
US_PER_ROW = 10_000  # No database works so long on a row.
IDLE_CPU_SHARE = 0.02  # below what a busy machine leaves a thread that wants to run
STUCK_SHARE = 0.5  # of its thread's time

# Not parsed: the ORM spells this one way, and a text that was cut short would not parse.
_BY_KEY = re.compile(r"\bWHERE \S+\.id = ")
_REMOTE = (Layer.RPC_CLIENT, Layer.HTTP_CLIENT)


class LockWait(NamedTuple):
    time_us: int  # of all the runs that waited
    longest: Span
    held: Held | None  # who kept that run waiting, if the traces show it


def hung_threads(facts: Facts) -> list[Span]:
    """Those of which samples tell most. Once a traced one has finished, its spans tell more."""
    request = facts.request
    sampled = (thread for thread in request.threads if tag.STACK_SAMPLES in thread.tags)
    return [each for each in sampled if each.tags.get(tag.PARTIAL) or request.has_only_counts]


@fact
def stuck_nodes(facts: Facts) -> set[Node]:
    """The calls and statements that hung threads are in."""
    return {
        node
        for thread in hung_threads(facts)
        for node in facts.nodes
        if (node.duration_us if node.is_sql else facts.own(node)[0])
        >= STUCK_SHARE * thread.duration_us
    }


@fact
def lock_waits_of(facts: Facts) -> dict[Node, LockWait]:
    least_us, found = limits.least_us(LOCK_LIMITS), {}
    for node in facts.long_statements(least_us):
        if node in stuck_nodes(facts) or not takes_locks(node.span):
            continue
        waits = []
        for span in node.spans:
            if database_us(span) >= least_us * span.calls:
                held = facts.holders.of(facts.request.trace_id, span) if span.calls == 1 else None
                if _did_little(span) or (held and held.in_step):
                    waits.append(LockWait(database_us(span), span, held))
        if facts.reaches(time_us := sum(wait.time_us for wait in waits), LOCK_LIMITS):
            found[node] = max(waits, key=lambda wait: wait.time_us)._replace(time_us=time_us)
    return found


def waited_us(facts: Facts, node: Node) -> int:
    """Its own time, if it waits for something outside the thread or uses next to no CPU."""
    request = facts.request
    if node.is_sql:
        # A BEGIN whose holder is known is a lock wait, which says more.
        is_waiting = node.name.startswith("BEGIN") and node not in lock_waits_of(facts)
        return node.time_us if is_waiting else 0
    if node.layer in (Layer.RETRY, Layer.BLOCK):
        return 0
    if node.layer in _REMOTE and node.span.span_id in request.children:
        return 0  # the receiver is in the trace, and is explained by itself
    time_us, cpu_us = facts.own(node)
    is_idle = request.knows_cpu and cpu_us < IDLE_CPU_SHARE * time_us
    return time_us if node.layer in OUTSIDE or is_idle else 0


def _did_little(span: Span) -> bool:
    """Whether the statement cannot have needed its time, so that it waited."""
    if span.tags.get(tag.DB_SYSTEM) == "sqlite":
        return False  # It has no row locks.
    if span.failed:
        return True
    if span.name.startswith("INSERT"):
        return False  # It examines nothing, however many rows it writes.
    if span.examined is None:
        return bool(_BY_KEY.search(span.text(tag.DB_STATEMENT)))
    return database_us(span) >= US_PER_ROW * span.examined
