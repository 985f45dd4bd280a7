"""A statement waits for a lock that another transaction holds."""

import re
from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.blame import frames_of, function_of
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level, Order, Use
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.holders import Held, takes_locks
from neutron_perf.explaining.facts.stalls import database_us
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span

KIND = Kind("lock-wait", "Waits for a row lock", Level.BLOCKED, Order.BLOCKS)

# Each pair is a time, and the share of the request that must go with it.
LIMITS = ((100_000, 0.3), (500_000, 0.1))
US_PER_ROW = 10_000  # No database works so long on a row.

_BY_KEY = re.compile(r"\bWHERE \S+\.id = ")


def find(case: Case) -> Iterator[Claim]:
    least_us = LIMITS[0][0]
    for node in case.long_statements(least_us):
        waits: list[tuple[Span, Held | None]] = []
        for span in node.spans:
            if span.duration_us >= least_us and database_us(span) >= least_us * span.calls:
                if node in case.explained or not takes_locks(span):
                    break
                held = case.holders.of(case.request.trace_id, span) if span.calls == 1 else None
                if _did_little(span) or (held and held.in_step):
                    waits.append((span, held))
        wait_us = sum(database_us(span) for span, _ in waits)
        if case.reaches(wait_us, LIMITS):
            span, held = max(waits, key=lambda wait: database_us(wait[0]))
            yield _claim(case, node, span, held, wait_us)


def _did_little(span: Span) -> bool:
    """Whether the statement cannot have needed its time, so that it waited."""
    if span.tags.get(tag.DB_SYSTEM) == "sqlite":
        return False  # It has no row locks.
    if span.failed:
        return True
    if span.name.startswith("INSERT"):
        return False  # It examines nothing, however many rows it writes.
    if span.examined is None:
        return bool(_BY_KEY.search(str(span.tags.get(tag.DB_STATEMENT, ""))))
    return database_us(span) >= US_PER_ROW * span.examined


def _claim(case: Case, node: Node, span: Span, held: Held | None, wait_us: int) -> Claim:
    each_us = database_us(span) // span.calls
    claim = case.claim(
        KIND,
        node,
        time_us=wait_us,
        covers=[node],
        summary=f"{node.name} waits {duration(each_us)}" + (" and fails" if span.failed else ""),
        suggestion="This line seems only to have waited. Trace the other writers of these rows, "
        "or ask the database who holds the lock while it happens: SHOW ENGINE INNODB STATUS.",
        evidence={"wait_us": wait_us, "slowest_us": each_us},
    )
    claim.uses = (Use.DATABASE,)
    finding = claim.finding
    finding.span_id = span.span_id
    if held:
        _name_holder(case, claim, held)
    else:
        finding.summary += ", most likely for a row lock. No transaction in these traces fits"
    return claim


def _name_holder(case: Case, claim: Claim, held: Held) -> None:
    holder, lock, _ = held
    took, opened = (case.helpers.issuer(frames_of(stack)) for stack in (lock.stack, holder.stack))
    finding = claim.finding
    finding.summary += (
        f", most likely for a lock on {lock.table or 'the database'}. Going by tables and times, "
        f"a transaction of {holder.operation} "
        f"took it by {lock.name}{f' at {took}' if took != NOWHERE else ''}, and stayed open for "
        f"{duration(holder.duration_us)} (trace {holder.trace_id})"
    )
    finding.suggestion = (
        "Leave this line. Shorten the holder's transaction, or have it take the lock last."
    )
    finding.also = tuple(line for line in dict.fromkeys((took, opened)) if line != NOWHERE)
    finding.evidence |= {
        "holder_operation": holder.operation,
        "holder_trace_id": holder.trace_id,
        "holder_span_id": holder.span_id,
        "holder_statement": lock.name,
        "holder_line": str(took),
        "holder_us": holder.duration_us,
    }
    claim.caused_by = holder.operation, function_of(opened)
