"""Builds traces by hand, with the totals that a recorder would give them."""

import itertools

from neutron_perf.explaining.explanation import explain
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process, Span, Trace

PROCESS = Process("neutron-api", {tag.FORMAT: 1, tag.PID: 1})
COSTS = (tag.STATEMENTS, tag.ROWS, tag.OBJECTS, tag.CPU_US)
_numbers = itertools.count(1)


def call(name, *children, layer="plugin", us=100, cpu=None, stack=(), **tags):
    """`us` and `cpu` are its own. A frame that ends in @LINE is inside the loop on that line."""
    tags = {getattr(tag, key.upper()): value for key, value in tags.items()}
    tags |= {tag.LAYER: layer, tag.CPU_US: us if cpu is None else cpu}
    frames = [frame.partition("@") for frame in stack]
    if frames:
        tags[tag.STACK] = "\n".join(frame for frame, _, _ in frames)
        tags[tag.LOOPS] = ",".join(f"{i}:{line}" for i, (_, _, line) in enumerate(frames) if line)
    return name, us, tags, children


def sql(name, stack, where="id = ?", **tags):
    verb, table = name.split()
    text = f"{verb} * FROM {table} WHERE {where}"
    tags = {"statements": 1, "db_table": table, "db_statement": text, "cpu": 0, **tags}
    return call(name, layer="sql", stack=stack, **tags)


def request(*children, name="GET /v2.0/things", layer="api", **tags):
    number = next(_numbers)
    spans = []
    _place(call(name, *children, layer=layer, entry=True, **tags), None, number * 10**9, spans)
    return Trace(f"{number:032x}", spans)


def findings(*traces, steps=None):
    return explain(traces, steps).findings


def _place(node, parent_id, start_us, spans):
    name, own_us, tags, children = node
    tags = dict.fromkeys(COSTS, 0) | tags
    span = Span(f"{next(_numbers):016x}", parent_id, name, start_us, 0, tags, PROCESS)
    spans.append(span)
    for child in children:
        inner = _place(child, span.span_id, span.end_us, spans)
        if not inner.tags.get(tag.ENTRY):
            span.duration_us += inner.duration_us + inner.count(tag.LOAD_US)
            for cost in COSTS:
                tags[cost] += inner.tags[cost]
    span.duration_us += own_us
    return span
