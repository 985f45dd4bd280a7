"""Gives the joined spans of another tracer the totals that our recorder would have given them."""

from collections import defaultdict
from dataclasses import replace
from operator import attrgetter

from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats.foreign_spans import READ_KEY
from neutron_perf.traces.model import Span
from neutron_perf.traces.statement_text import WRITES
from neutron_perf.traces.tags import Layer


def completed(spans: list[Span]) -> list[Span]:
    """The given spans stay as they are. Beside spans of ours, they keep only name and time."""
    if any(tag.SOURCE not in span.process.tags for span in spans):
        return [replace(s, tags={}) if tag.SOURCE in s.process.tags else s for s in spans]
    by_id = {s.span_id: replace(s, tags=dict(s.tags)) for s in spans}
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in sorted(by_id.values(), key=attrgetter("start_us")):
        children[span.parent_id if span.parent_id in by_id else None].append(span)
    if not children[None]:  # Its parents form a ring.
        return completed([replace(s, parent_id=None, tags=s.tags | {tag.CUT: True}) for s in spans])

    ordered: list[Span] = []
    pending: list[tuple[Span, set[object]]] = [(root, set()) for root in children[None][::-1]]
    while pending:
        span, reads = pending.pop()
        ordered.append(span)
        parent = by_id.get(span.parent_id or "")
        _mark_entry(span, parent, is_alone=len(children[None]) == 1)
        reads = set() if span.tags.get(tag.ENTRY) else reads
        _mark_duplicate(span, reads)
        # When both SQLAlchemy and its driver are instrumented, a statement has itself as a child.
        if span.layer != Layer.SQL or tag.DB_STATEMENT not in span.tags:
            pending += [(child, reads) for child in children[span.span_id][::-1]]
    for span in reversed(ordered):
        inline = (child for child in children[span.span_id] if not child.tags.get(tag.ENTRY))
        inner = sum(child.count(tag.STATEMENTS) for child in inline)
        span.tags[tag.STATEMENTS] = inner or int(span.layer == Layer.SQL)
    return ordered


def _mark_entry(span: Span, parent: Span | None, *, is_alone: bool) -> None:
    """Work begins at the top of the trace, and wherever it passes to another process."""
    if span.layer != Layer.PLUGIN:
        if span.parent_id is None:
            span.tags[tag.ENTRY] = True
    elif parent and parent.process != span.process:
        span.tags |= {tag.LAYER: Layer.RPC_HANDLER, tag.ENTRY: True}
    elif not parent and (span.parent_id is None or is_alone):
        span.tags |= {tag.LAYER: Layer.TASK, tag.ENTRY: True}


def _mark_duplicate(span: Span, reads: set[object]) -> None:
    key, operation = span.tags.pop(READ_KEY, None), span.tags.get(tag.DB_OPERATION)
    if operation in WRITES:
        reads.clear()
    elif operation == "SELECT" and key is not None and tag.DB_TABLE in span.tags:
        if key in reads:
            span.tags[tag.DUPLICATES] = 1
        reads.add(key)
