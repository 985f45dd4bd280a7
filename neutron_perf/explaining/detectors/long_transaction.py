"""A write transaction holds its locks for long."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.blame import function_of
from neutron_perf.explaining.claims import Claim, HeldUpBy, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.loops import loops_of
from neutron_perf.explaining.facts.single_work import in_loops
from neutron_perf.explaining.facts.waits import lock_waits_of
from neutron_perf.explaining.requests import OUTSIDE, depth_first
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

KIND = Kind("long-transaction", "Long transaction", Level.EFFECT)

MIN_US = 2_000_000
MIN_STATEMENTS = 500


def find(facts: Facts) -> Iterator[Claim]:
    """The longest write transaction, unless it is only long in statements that a loop repeats."""
    writes = (
        span
        for span in facts.request.spans
        if "write" in span.name and span.layer == Layer.TRANSACTION
    )
    span = max(writes, key=lambda each: each.duration_us // each.calls, default=None)
    if span is None:
        return
    statements = span.count(tag.STATEMENTS) // span.calls
    if span.duration_us < MIN_US or (_occupied_us(facts, span) < MIN_US * span.calls):
        repeated = (node.statements for node in in_loops(facts) if node.is_sql)
        if statements < MIN_STATEMENTS or 2 * sum(repeated) >= statements:
            return
    parents = {each.span_id: each for each in facts.request.spans}
    call = parents.get(span.parent_id or "", span)
    node = Node(span, Node(call, facts.nodes[0]))
    inside = {each.span_id for each in depth_first([span], facts.request.children)}
    nodes = [n for n in facts.nodes if any(s.span_id in inside for s in (*n.spans, *n.within))]
    loops = (loop for loop in loops_of(facts) if loop.node in nodes)
    cause = next((loop for loop in loops if 2 * loop.node.statements >= statements), None)
    yield KIND.claim(
        facts,
        node,
        time_us=span.duration_us,
        spent=Spent(nodes),
        link=cause and HeldUpBy(facts.request.operation, function_of(cause.lines[0])),
        summary=f"A write transaction in {call.name} stays open for "
        f"{duration(span.duration_us / span.calls)} and "
        + facts.request.counted(statements, "statement")
        + (f", on average over {span.calls:,} calls" if span.calls > 1 else ""),
        suggestion="It holds each lock that it takes until it ends. Move reads and remote calls "
        "out of it, or commit in batches.",
        evidence={"duration_us": span.duration_us, "statements": statements},
    )


def _occupied_us(facts: Facts, span: Span) -> int:
    """Its CPU and its waits for others, but not for their locks, for the GIL or for a core."""
    victims = {each.span_id for node in lock_waits_of(facts) for each in node.spans}
    total, pending = span.count(tag.CPU_US), facts.request.inline(span)
    while pending:
        inner = pending.pop()
        if inner.layer not in OUTSIDE:
            pending += facts.request.inline(inner)
        elif inner.span_id not in victims:
            total += inner.duration_us - inner.count(tag.CPU_US) - inner.count(tag.OWN_GIL_US)
    return total
