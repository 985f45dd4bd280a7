"""Turns a ledger into spans. This runs off the request's thread."""

from collections import defaultdict
from functools import lru_cache
from time import perf_counter_ns

from neutron_perf.recording.callers import Stack, stack_tags
from neutron_perf.recording.code import logging_ns
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import Deferred, Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.compact import NOTHING, Common, CompactSpan, expanded
from neutron_perf.traces.model import Process, Span, Tags, Trace
from neutron_perf.traces.tags import Layer

MAX_PLACES = 4096
LENT_FROM_RUNS = 4  # of a call or statement. Fewer may well come from different lines.
# By count, or by the probe that measures them.
_TAGS_OF = {
    "statements": (tag.STATEMENTS,),
    "rows": (tag.ROWS,),
    "objects": (tag.OBJECTS,),
    "db_us": (tag.SQL_US,),
    "examined": (tag.ROWS_EXAMINED, tag.SQLITE_STEPS),
    "logging": (tag.LOGGING_CPU_US,),
    "runtime": (tag.GC_US, tag.GC_CPU_US),
}


def to_trace(ledgers: list[Ledger], process: Process) -> Trace:
    """Finished ledgers of one trace, whole even after a partial export."""
    trace = to_compact_trace(ledgers, process)
    return Trace(trace.trace_id, list(map(expanded, trace.spans)))


def to_compact_trace(ledgers: list[Ledger], process: Process) -> Trace:
    """The same, for exporters only: see CompactSpan."""
    spans = []
    for ledger in ledgers:
        own = _spans(ledger, ledger.nodes, process)
        spans += own + _queue_span(ledger, own[0])
    return Trace(ledgers[0].group.trace_id, spans)


def to_partial_trace(ledger: Ledger, process: Process) -> Trace:
    """What a running ledger has so far. Spans that may yet change are marked partial."""
    nodes = list(ledger.nodes)
    changing = {node.index for node in nodes if node.entered}
    if folding := ledger.folding:
        shared = [*list(folding.merged.values()), *list(folding.first_statements.values())]
        changing.update(node.index for node in shared)
    # The newest node may be half made, and a statement gets its rows after it ends.
    changing.add(len(nodes) - 1)
    changing.update(s.node.index for s in (ledger.executing, ledger.loading) if s)
    changing.update(s.node.index for s in list(ledger.unsettled))
    spans = list(map(expanded, _spans(ledger, nodes, process)))
    for index, span in enumerate(spans):
        if index in changing:
            span.tags[tag.PARTIAL] = True
    spans[0].tags[tag.CPU_US] = max(spans[0].count(tag.CPU_US), ledger.cpu_ns // 1000)
    ledger.sent = set(range(len(nodes))) - changing
    return Trace(ledger.group.trace_id, spans + _queue_span(ledger, spans[0]))


def _spans(ledger: Ledger, nodes: list[Node], process: Process) -> list[Span]:
    first_id, epoch, thread_id = ledger.first_id, ledger.epoch_ns, ledger.thread_id
    executing, now = ledger.executing, perf_counter_ns()
    ids = [f"{number:016x}" for number in range(first_id, first_id + len(nodes))]
    statements, rows, objects, examined, child_cpu = ([0] * len(nodes) for _ in range(5))
    unit, lenders = ledger.examined_unit, _lenders(ledger, nodes)
    spans: list[Span] = []
    # Children come after their parents, so one pass backwards completes every total.
    for node in reversed(nodes):
        index, label, start, duration = node.index, node.label, node.start, node.duration
        if entered := node.entered:
            duration += max(0, now - entered)
        elif executing is not None and node is executing.node:
            duration += now - executing.start - executing.shift
        statements[index] += node.statements
        rows[index] += node.rows
        objects[index] += node.objects
        examined[index] += node.examined
        cpu = node.cpu if node.cpu > child_cpu[index] else child_cpu[index]
        tags: Tags = {
            tag.STATEMENTS: statements[index],
            tag.ROWS: rows[index],
            tag.OBJECTS: objects[index],
            tag.CPU_US: cpu // 1000,
            tag.THREAD_ID: thread_id,
        }
        if unit and (examined[index] or node.statements or not index):
            tags[unit] = examined[index]
        if node.statements:
            _add_work(tags, node)
        if node.items:
            tags[tag.ITEMS] = node.items
        if node.calls > 1:
            tags[tag.CALLS] = node.calls
        if node.tags:
            tags.update(node.tags)
        if (source := lenders.get(node, node)) is not node:
            tags[tag.STACK_INFERRED] = True
        # A root's label is made anew for each request.
        common = _common(label, source.stack, source.deferred) if index else Common(label.tags)
        if not index or (node.tags and not common.tags.keys().isdisjoint(node.tags)):
            common, tags = NOTHING, common.tags | tags
        if node.parent is None:
            parent_id = ledger.parent_id
            tags[tag.ENTRY] = True
            if ledger.brief_ns != 0:
                tags[tag.BRIEF_US] = (ledger.brief_ns or duration) // 1000
            tags[tag.LOGGING_CPU_US] = logging_ns(ledger) // 1000
            tags[tag.GC_US] = ledger.gc_ns // 1000
            tags[tag.GC_CPU_US] = ledger.gc_cpu_ns // 1000
        else:
            parent = node.parent.index
            parent_id = ids[parent]
            statements[parent] += statements[index]
            rows[parent] += rows[index]
            objects[parent] += objects[index]
            examined[parent] += examined[index]
            child_cpu[parent] += cpu
        start_us = (epoch + start) // 1000
        duration_us = (epoch + start + duration) // 1000 - start_us
        spans.append(
            CompactSpan(
                ids[index], parent_id, label.name, start_us, duration_us, tags, process, common
            )
        )
    spans.reverse()
    if ledger.counts_ovsdb:
        _total_ovsdb(nodes, spans)
    _drop_unknown_zeros(spans)
    return spans


def _total_ovsdb(nodes: list[Node], spans: list[Span]) -> None:
    for key in tag.OVSDB_COUNTS.values():
        spans[0].tags.setdefault(key, 0)
        for node, span in zip(reversed(nodes), reversed(spans), strict=True):
            if key in span.tags and node.parent is not None:
                parent = spans[node.parent.index]
                parent.tags[key] = parent.count(key) + span.count(key)


def _lenders(ledger: Ledger, nodes: list[Node]) -> dict[Node, Node]:
    """For repeats that have no stack: the nearest that has one, beneath the same calls."""
    repeated = {label for label, runs in ledger.runs.copy().items() if runs >= LENT_FROM_RUNS}
    if ledger.brief_ns == 0 or not repeated:
        return {}
    paths: dict[Node | None, int] = {None: 0}
    numbers: dict[tuple[int, SpanLabel], int] = {}
    alike: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        path = paths.get(node.parent, 0)
        if not node.label.summed:  # Those have spans only for a part of the time.
            path = numbers.setdefault((path, node.label), len(numbers) + 1)
        paths[node] = path
        if node.label in repeated:
            alike[path].append(node)
    lenders = {}
    for runs in alike.values():
        lender = next((run for run in runs if run.stack is not None), None)
        for run in runs if lender else ():
            if run.stack is not None:
                lender = run
            elif lender:
                lenders[run] = lender
    return lenders


def _drop_unknown_zeros(spans: list[Span]) -> None:
    """Of one thread of control, first span first. A viewer would show such a 0 as a fact."""
    if tag.PROBES_OFF in spans[0].tags:
        counts = spans[0].unknown_counts | spans[0].probes_off
        keys = [key for count in counts for key in _TAGS_OF.get(count, ())]
        for span in spans:
            for key in keys:
                if span.tags.get(key) == 0:
                    del span.tags[key]


@lru_cache(maxsize=MAX_PLACES)
def _common(label: SpanLabel, stack: Stack | None, deferred: Deferred) -> Common:
    tags = label.tags if stack is None else label.tags | stack_tags(stack)
    texts = {key: text for key, describe, subject in deferred if (text := describe(subject))}
    return Common({**tags, **texts} if texts else tags)


def _add_work(tags: Tags, work: Node) -> None:
    if work.load_ns:
        tags[tag.LOAD_US] = work.load_ns // 1000
        tags[tag.ITEMS] = work.items
    if work.duplicates:
        tags[tag.DUPLICATES] = work.duplicates
    if work.entities:
        counts = list(work.entities.items())
        tags[tag.ENTITIES] = ",".join([f"{cls.__name__}={count}" for cls, count in counts])
    if (folded := work.folded_work) is not None:
        tags[tag.FOLDED_CALLS] = folded.statements
        tags[tag.FOLDED_US] = folded.duration // 1000
        tags[tag.FOLDED_LOAD_US] = folded.load_ns // 1000
        tags[tag.FOLDED_ROWS] = folded.rows
        tags[tag.FOLDED_OBJECTS] = folded.objects
        if folded.examined:
            tags[tag.FOLDED_EXAMINED] = folded.examined


def _queue_span(ledger: Ledger, handler: Span) -> list[Span]:
    """The time between a message's sending and its handler, as the handler's sibling."""
    wait_us = ledger.queue_wait_us
    if wait_us is None:
        return []
    handler.tags[tag.QUEUE_WAIT_US] = wait_us
    tags: Tags = dict.fromkeys((tag.STATEMENTS, tag.ROWS, tag.OBJECTS, tag.CPU_US), 0)
    tags |= {tag.LAYER: Layer.RPC_QUEUE, tag.THREAD_ID: ledger.thread_id}
    name = f"queue {handler.tags.get(tag.RPC_METHOD)}"
    span_id = f"{ledger.first_id - 1:016x}"
    start_us = handler.start_us - wait_us
    return [Span(span_id, handler.parent_id, name, start_us, wait_us, tags, handler.process)]
