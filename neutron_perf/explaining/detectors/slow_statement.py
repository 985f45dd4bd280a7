"""One statement takes long in the database."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import of_statement
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.limits import least_us, share_needed
from neutron_perf.explaining.facts.reads import explosions_of
from neutron_perf.explaining.facts.scans import read_plan, scans_of
from neutron_perf.explaining.facts.single_work import in_loops
from neutron_perf.explaining.facts.slices import Activity
from neutron_perf.explaining.facts.stalls import database_us
from neutron_perf.explaining.facts.waits import lock_waits_of, stuck_nodes
from neutron_perf.explaining.requests import Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span

KIND = Kind("slow-statement", "Slow statement", Level.READ, has_own_cure=True)

# Each pair is a time, and the share of the request that must go with it.
LIMITS = ((100_000, 0.5), (500_000, 0.1))
LEAST_US = least_us(LIMITS)

# By whether it reads.
_ADVICE = {
    True: "Look in its plan for a full scan or a sort; add an index or a filter.",
    False: "Look for a transaction that locks the same rows, and for a missing index.",
}


def find(facts: Facts) -> Iterator[Claim]:
    request = facts.request
    for node in facts.long_statements(LEAST_US):
        long = [span for span in node.spans if span.duration_us >= LEAST_US * span.calls]
        if not long or tag.DB_TABLE not in node.span.tags:
            continue
        if node in lock_waits_of(facts) or node in stuck_nodes(facts):
            continue
        times = {span.span_id: _database_us(request, span) for span in node.spans}
        slow = max(long, key=lambda span: times[span.span_id] // span.calls)
        each_us = times[slow.span_id] // slow.calls
        time_us = sum(times.values()) + node.total(tag.FOLDED_US)
        # Many runs add up to a finding only if one of them is slow.
        is_slow = each_us >= LIMITS[0][0] or facts.share(time_us) >= share_needed(each_us, LIMITS)
        if is_slow and facts.reaches(time_us, LIMITS):
            yield _claim(facts, node, slow, each_us, time_us)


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


def _claim(facts: Facts, node: Node, slow: Span, each_us: int, time_us: int) -> Claim:
    rows = slow.count(tag.ROWS) // slow.calls
    has_rows = tag.ROWS in slow.tags and facts.request.knows("rows")
    # A loop is not to blame for one slow run. A join or a scan may be.
    has_reason = node in explosions_of(facts) or node in scans_of(facts)
    holds_up_loop = 2 * each_us > time_us and node in in_loops(facts) and not has_reason
    advice, scanning = _ADVICE[node.is_read], ""
    if slow.examined is None:  # With that count, a scan is a finding of its own.
        _, table, is_whole, _, reasons = read_plan(node, slow)
        if is_whole and reasons:
            advice, scanning = reasons[0].cure, f". The plan scans {table}: {reasons[0].words}"
    return (KIND._replace(level=Level.WAIT) if holds_up_loop else KIND).claim(
        facts,
        node,
        time_us=time_us,
        covers=[] if holds_up_loop else [node],
        spent=Spent([node], [Activity.DATABASE]),
        verdict=of_statement(node),
        span_id=slow.span_id,
        plan=str((node.span.tags | slow.tags).get(tag.DB_PLAN, "")) or None,
        summary=f"{node.name} takes {duration(each_us)} in the database"
        + (f" for {counted(rows, 'row')}" if node.is_read and has_rows else "")
        + (f", on average over {slow.calls:,} runs" if slow.calls > 1 else "")
        + (f". All {node.runs:,} runs take {duration(time_us)}" if node.runs > slow.calls else "")
        + scanning,
        suggestion=advice,
        evidence={"slowest_us": each_us, "calls": node.runs, "rows": rows},
    )
