"""Keeps a joined trace small enough to open, as the server does for each request."""

from collections.abc import Iterable

from neutron_perf.explaining.facts.folding import fold
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process, Span, Tags, Trace
from neutron_perf.traces.tags import Layer
from neutron_perf.traces.trace_reader import join

# Booting with 1,024 subports sets off about 50 equal RPC calls of 5,000 spans each.
DETAILED_SPANS = 5000
LEAST_FOLDED_SPANS = 50


def join_trimmed(trace_id: str, parts: Iterable[Trace]) -> Trace:
    """Past DETAILED_SPANS, a repeated request keeps only its entry span and its exact totals."""
    spans: list[Span] = []
    names: set[str] = set()
    begun: set[str] = set()
    stand_ins: dict[str | None, str] = {}  # for each span left out, its request's entry span
    for part in parts:
        entries = [span for span in part.spans if span.tags.get(tag.ENTRY)]
        kept = part.spans
        if len(entries) == 1 and len(spans) > DETAILED_SPANS and len(kept) > LEAST_FOLDED_SPANS:
            [entry] = entries
            whole = entry.span_id not in begun and not entry.tags.get(tag.PARTIAL)
            if whole and entry.name in names:
                kept = [s for s in part.spans if s is entry or s.layer == Layer.RPC_QUEUE]
                stand_ins.update((span.span_id, entry.span_id) for span in part.spans)
                for span in kept:
                    del stand_ins[span.span_id]
                kept.append(_folded_statements(entry, part.spans))
        names.update(entry.name for entry in entries)
        begun.update(entry.span_id for entry in entries)
        spans += kept

    processes: dict[object, Process] = {}
    for span in spans:
        span.parent_id = stand_ins.get(span.parent_id, span.parent_id)
        identity = (span.process.service, *span.process.tags.items())
        span.process = processes.setdefault(identity, span.process)
    joined = Trace(trace_id, spans)
    return next(iter(join([joined])), joined)


def _folded_statements(entry: Span, spans: list[Span]) -> Span:
    """One child for all of a request's SQL. It borrows the id of a span that is left out."""
    span_id = next(s.span_id for s in spans if s is not entry and s.layer != Layer.RPC_QUEUE)
    tags: Tags = {tag.LAYER: Layer.SQL, tag.FOLDED: True, tag.CALLS: entry.count(tag.STATEMENTS)}
    child = Span(span_id, entry.span_id, "SQL (folded)", entry.start_us, 0, tags, entry.process)
    [sql] = fold(entry, [child, *spans], lambda s: s.layer == Layer.SQL or None).children.values()
    child.duration_us = sql.duration_us
    tags |= {key: sql.total(key) for key in (tag.CPU_US, tag.LOAD_US)}
    tags |= {k: entry.count(k) for k in (tag.STATEMENTS, tag.ROWS, tag.OBJECTS, tag.THREAD_ID)}
    return child
