"""One statement takes long in the database."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.declarations import declare, of_statement
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level, Order, Use
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.stalls import database_us
from neutron_perf.explaining.requests import Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span

KIND = Kind("slow-statement", "Slow statement", Level.READ)

LEAST_US = 100_000
# Each pair is a time, and the share of the request that must go with it.
LIMITS = ((LEAST_US, 0.5), (500_000, 0.1))


def find(case: Case) -> Iterator[Claim]:
    request = case.request
    for node in case.long_statements(LEAST_US):
        long = [span for span in node.spans if span.duration_us >= LEAST_US * span.calls]
        if not long or tag.DB_TABLE not in node.span.tags:
            continue
        if node in case.explained and case.explained[node].kind.level <= Level.BLOCKED:
            continue
        times = {span.span_id: _database_us(request, span) for span in node.spans}
        slow = max(long, key=lambda span: times[span.span_id] // span.calls)
        each_us = times[slow.span_id] // slow.calls
        time_us = sum(times.values()) + node.total(tag.FOLDED_US)
        if each_us >= LEAST_US and case.reaches(time_us, LIMITS):
            yield declare(_claim(case, node, slow, each_us, time_us), of_statement(node))


def _database_us(request: Request, span: Span) -> int:
    time_us = database_us(span)
    if span.duration_us < LEAST_US or not request.loose_gc_share:
        return time_us
    if any(tag.OWN_GC_US in each.tags or tag.LOAD_GC_US in each.tags for each in request.spans):
        return time_us
    # An older trace does not say where its collections fell. All that can have fallen here goes.
    gc_us = sum(thread.count(tag.GC_US) for thread in request.threads)
    on_cpu_us = span.duration_us - min(gc_us, span.count(tag.CPU_US))
    return max(min(time_us, on_cpu_us, request.time_us - gc_us), 0)


def _claim(case: Case, node: Node, slow: Span, each_us: int, time_us: int) -> Claim:
    rows = slow.count(tag.ROWS) // slow.calls
    has_rows = tag.ROWS in slow.tags and case.request.knows("rows")
    claim = case.claim(
        KIND,
        node,
        time_us=time_us,
        covers=[node],
        summary=f"{node.name} takes {duration(each_us)} in the database"
        + (f" for {counted(rows, 'row')}" if node.is_read and has_rows else "")
        + (f", on average over {slow.calls:,} runs" if slow.calls > 1 else "")
        + (f". All {node.runs:,} runs take {duration(time_us)}" if node.runs > slow.calls else ""),
        suggestion="Look in its plan for a full scan or a sort; add an index or a filter."
        if node.is_read
        else "Look for a transaction that locks the same rows, and for a missing index.",
        evidence={"slowest_us": each_us, "calls": node.runs, "rows": rows},
    )
    claim.uses = (Use.DATABASE,)
    claim.finding.span_id = slow.span_id
    claim.finding.plan = str(slow.tags.get(tag.DB_PLAN, "")) or claim.finding.plan
    # A loop is not to blame for one slow run. A join or a scan may be.
    others = (each for each in case.claims if each.node is node or node in each.covers)
    if 2 * each_us > time_us and all("repeats" in each.finding.evidence for each in others):
        claim.order = Order.BLOCKS
    return claim
