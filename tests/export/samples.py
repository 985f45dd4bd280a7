"""Synthetic traces, shaped like a port update: long statements and stacks that repeat."""

import functools
import random
import time

from neutron_perf.traces import tags as tag
from neutron_perf.traces.compact import Common, CompactSpan
from neutron_perf.traces.model import Process, Span, Trace

PROCESS = Process("neutron-api", {tag.FORMAT: 1, tag.PID: 7, tag.HOST: "controller"})
STATEMENTS = [f"SELECT {'ports.name AS ports_name, ' * (5 + 3 * n)}{n}" for n in range(40)]
STACKS = [f"neutron/db/db_base_plugin_v2.py:{n} in update_port\n" * 12 for n in range(150)]


def sample_trace(spans=3, process=PROCESS):
    start = time.time_ns() // 1000
    ids = [f"{random.getrandbits(64):016x}" for _ in range(spans)]
    made = []
    for n, span_id in enumerate(ids):
        tags = {tag.LAYER: tag.Layer.SQL if n else tag.Layer.API}
        if n:
            tags |= {
                tag.DB_SYSTEM: "mysql",
                tag.DB_STATEMENT: STATEMENTS[n % len(STATEMENTS)],
                tag.DB_OPERATION: "SELECT",
                tag.DB_TABLE: "ports",
                tag.STACK: STACKS[n % len(STACKS)],
            }
        tags |= {
            tag.STATEMENTS: 1,
            tag.ROWS: n % 7,
            tag.OBJECTS: n % 5,
            tag.CPU_US: random.randrange(100, 20_000),
            tag.THREAD_ID: 140_000_000_000_000,
        }
        name = "SELECT ports" if n else "PUT /v2.0/security-groups/{id}"
        parent = ids[0] if n else None
        made.append(Span(span_id, parent, name, start + n, 1000 * (spans - n), tags, process))
    return Trace(f"{random.getrandbits(127) | 1 << 127:032x}", made)


def awkward_trace():
    """Every type of tag, text that needs escaping, an error, and two processes."""
    trace = sample_trace(3)
    root, _, other = trace.spans
    root.name = 'GET "/é%s\\'
    root.tags |= {tag.SPAN_KIND: "server", tag.ERROR: True, tag.ERROR_TYPE: "PortNotFound"}
    root.tags |= {"100%d": 2**40, "negative": -5, "ratio": 0.5, "text": '"\\\n网络%b', "one": 1}
    other.tags |= {"one": True}
    other.process = Process("neutron-rpc-server", {tag.PID: 8})
    return trace


def compacted(trace):
    """As a server makes it. Here, a span shares all but its last five tags."""
    spans = []
    for span in trace.spans:
        items = list(span.tags.items())
        common, own = _common(tuple(items[:-5])), dict(items[-5:])
        times = (span.start_us, span.duration_us)
        spans.append(
            CompactSpan(span.span_id, span.parent_id, span.name, *times, own, span.process, common)
        )
    return Trace(trace.trace_id, spans)


@functools.lru_cache(maxsize=4096, typed=True)
def _common(items):
    return Common(dict(items))


def submit(pipeline, trace, signed=False):
    pipeline.submit(lambda: trace, len(trace.spans), signed)
    return trace


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result
