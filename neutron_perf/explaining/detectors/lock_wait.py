"""A statement waits for a lock that another transaction holds."""

from collections.abc import Iterator
from functools import partial

from neutron_perf.basics.words import duration
from neutron_perf.explaining.blame import frames_of, function_of
from neutron_perf.explaining.claims import Claim, HeldUpBy, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.slices import Activity
from neutron_perf.explaining.facts.stalls import database_us
from neutron_perf.explaining.facts.waits import LockWait, lock_waits_of
from neutron_perf.explaining.finding import NOWHERE

KIND = Kind("lock-wait", "Waits for a row lock", Level.WAIT)


def find(facts: Facts) -> Iterator[Claim]:
    return (_claim(facts, node, wait) for node, wait in lock_waits_of(facts).items())


def _claim(facts: Facts, node: Node, wait: LockWait) -> Claim:
    span = wait.longest
    each_us = database_us(span) // span.calls
    summary = f"{node.name} waits {duration(each_us)}" + (" and fails" if span.failed else "")
    evidence: dict[str, int | str] = {"wait_us": wait.time_us, "slowest_us": each_us}
    claim = partial(
        KIND.claim,
        facts,
        node,
        time_us=wait.time_us,
        covers=[node],
        spent=Spent([node], [Activity.DATABASE]),
        span_id=span.span_id,
    )
    if not wait.held:
        return claim(
            summary=f"{summary}, most likely for a row lock. No transaction in these traces fits",
            suggestion="This line seems only to have waited. Trace the other writers of these "
            "rows, or ask the database who holds the lock while it happens: "
            "SHOW ENGINE INNODB STATUS.",
            evidence=evidence,
        )
    holder, lock, _ = wait.held
    took, opened = (facts.helpers.issuer(frames_of(stack)) for stack in (lock.stack, holder.stack))
    evidence |= {
        "holder_operation": holder.operation,
        "holder_trace_id": holder.trace_id,
        "holder_span_id": holder.span_id,
        "holder_statement": lock.name,
        "holder_line": str(opened if took == NOWHERE else took),
        "holder_us": holder.duration_us,
    }
    return claim(
        link=HeldUpBy(holder.operation, function_of(opened)),
        summary=f"{summary}, most likely for a lock on {lock.table or 'the database'}. "
        f"Going by tables and times, a transaction of {holder.operation} "
        f"took it by {lock.name}{f' at {took}' if took != NOWHERE else ''}, and stayed open for "
        f"{duration(holder.duration_us)} (trace {holder.trace_id})",
        suggestion="Leave this line. Shorten the holder's transaction, or have it take the lock "
        "last.",
        also=[line for line in (took, opened) if line != NOWHERE],
        evidence=evidence,
    )
