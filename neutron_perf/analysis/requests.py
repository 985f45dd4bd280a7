"""Cuts traces into requests: the units that are explained one by one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from neutron_perf.model import tags as tag
from neutron_perf.model.tags import Layer
from neutron_perf.model.trace import Costs, Span, Trace

_OWN_REQUEST = frozenset({Layer.API, Layer.RPC_HANDLER, Layer.TASK})


@dataclass(slots=True)
class Request:
    """An API request, RPC handler, task or block, with the threads that it started."""

    trace_id: str
    spans: list[Span]  # the root first; every parent before its children
    children: dict[str, list[Span]]  # by span id, in the whole trace
    costs: Costs
    time_us: int  # of the root and of each thread
    items: int  # how many resources it returned or was given

    @property
    def root(self) -> Span:
        return self.spans[0]

    @property
    def operation(self) -> str:
        return self.root.name

    @property
    def queue_us(self) -> int:
        return self.root.count(tag.QUEUE_WAIT_US)

    def inline(self, span: Span) -> list[Span]:
        """The children that ran in the span's own thread, and so within its time."""
        return [child for child in self.children.get(span.span_id, ()) if _is_inline(child)]

    def own_us(self, span: Span) -> int:
        """The span's time outside its children and the loading of their rows."""
        inner = sum(child.duration_us + child.count(tag.LOAD_US) for child in self.inline(span))
        return max(span.duration_us - inner, 0)


def split_requests(traces: Iterable[Trace]) -> list[Request]:
    return [request for trace in traces for request in _requests_of(trace)]


def _is_inline(span: Span) -> bool:
    layer = span.tags.get(tag.LAYER)
    return layer not in (None, Layer.RPC_QUEUE) and not span.tags.get(tag.ENTRY)


def _requests_of(trace: Trace) -> list[Request]:
    ours = {span.span_id for span in trace.spans if tag.LAYER in span.tags}
    children: dict[str, list[Span]] = defaultdict(list)
    roots = []
    for span in sorted(trace.spans, key=lambda span: span.start_us):
        if span.parent_id is not None:
            children[span.parent_id].append(span)
        layer = span.tags.get(tag.LAYER)
        # Other services' spans are left out, and a queue's wait belongs to its handler.
        if layer not in (None, Layer.RPC_QUEUE) and (
            span.parent_id not in ours or _starts_request(span)
        ):
            roots.append(span)
    return [_request(trace.trace_id, root, children) for root in roots]


def _starts_request(span: Span) -> bool:
    layer = span.tags.get(tag.LAYER)
    return layer in _OWN_REQUEST or (layer == Layer.BLOCK and bool(span.tags.get(tag.ENTRY)))


def _request(trace_id: str, root: Span, children: dict[str, list[Span]]) -> Request:
    spans = []
    threads = [root]
    pending = [root]
    while pending:
        span = pending.pop()
        spans.append(span)
        for child in reversed(children.get(span.span_id, ())):
            if child.tags.get(tag.LAYER) in (None, Layer.RPC_QUEUE) or _starts_request(child):
                continue
            pending.append(child)
            if child.tags.get(tag.ENTRY):
                threads.append(child)
    costs = Costs(*map(sum, zip(*(thread.costs for thread in threads), strict=True)))
    time_us = sum(span.duration_us for span in threads)
    return Request(trace_id, spans, children, costs, time_us, _items(root, children))


def _items(root: Span, children: dict[str, list[Span]]) -> int:
    """Where the root did not count its answer, the plugin call that made the answer did."""
    counters = [root] if tag.ITEMS in root.tags else children.get(root.span_id, [])
    answered = (span.count(tag.ITEMS) for span in counters if span.layer != Layer.SQL)
    return max(1, root.count(tag.ITEMS_IN), *answered)
