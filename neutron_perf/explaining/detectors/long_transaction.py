"""A write transaction holds its locks for long."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level, Order
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.requests import OUTSIDE, depth_first
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

KIND = Kind("long-transaction", "Long transaction", Level.TIME, Order.EFFECT)

MIN_US = 2_000_000
MIN_STATEMENTS = 500


def find(case: Case) -> Iterator[Claim]:
    """The longest write transaction, unless another finding already accounts for most of it."""
    writes = (
        span
        for span in case.request.spans
        if "write" in span.name and span.layer == Layer.TRANSACTION
    )
    span = max(writes, key=lambda each: each.duration_us // each.calls, default=None)
    if span is None:
        return
    statements = span.count(tag.STATEMENTS) // span.calls
    if span.duration_us < MIN_US or (_occupied_us(case, span) < MIN_US * span.calls):
        explained = (node.statements for node in case.explained if node.is_sql)
        if statements < MIN_STATEMENTS or 2 * sum(explained) >= statements:
            return
    parents = {each.span_id: each for each in case.request.spans}
    call = parents.get(span.parent_id or "", span)
    node = Node(span, Node(call, case.nodes[0]))
    claim = case.claim(
        KIND,
        node,
        time_us=span.duration_us,
        summary=f"A write transaction in {call.name} stays open for "
        f"{duration(span.duration_us / span.calls)} and "
        + case.request.counted(statements, "statement")
        + (f", on average over {span.calls:,} calls" if span.calls > 1 else ""),
        suggestion="It holds each lock that it takes until it ends. Move reads and remote calls "
        "out of it, or commit in batches.",
        evidence={"duration_us": span.duration_us, "statements": statements},
    )
    inside = {each.span_id for each in depth_first([span], case.request.children)}
    claim.spent_in = [
        each for each in case.nodes if any(s.span_id in inside for s in (*each.spans, *each.within))
    ]
    yield claim


def _occupied_us(case: Case, span: Span) -> int:
    """Its CPU and its waits for others, but not for their locks, for the GIL or for a core."""
    blocked = (claim.node for claim in case.claims if claim.kind.level == Level.BLOCKED)
    victims = {each.span_id for node in blocked for each in node.spans}
    total, pending = span.count(tag.CPU_US), case.request.inline(span)
    while pending:
        inner = pending.pop()
        if inner.layer not in OUTSIDE:
            pending += case.request.inline(inner)
        elif inner.span_id not in victims:
            total += inner.duration_us - inner.count(tag.CPU_US) - inner.count(tag.OWN_GIL_US)
    return total
