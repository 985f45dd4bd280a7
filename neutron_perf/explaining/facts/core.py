"""One request under examination. The other facts are functions of it."""

from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from typing import Any, TypeVar

from neutron_perf.explaining.blame import Helpers, code_of, function_of
from neutron_perf.explaining.facts.folding import Node, fold
from neutron_perf.explaining.facts.holders import Holders
from neutron_perf.explaining.facts.limits import Limits, reaches
from neutron_perf.explaining.facts.sampled import own_samples, samples_of, steady
from neutron_perf.explaining.facts.series import Series
from neutron_perf.explaining.facts.stalls import split_own
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.explaining.requests import BRACKETS, Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

T = TypeVar("T")


class Facts:
    """All that a detector is given. No finding changes it."""

    def __init__(
        self, request: Request, helpers: Helpers, holders: Holders, series: Series | None = None
    ) -> None:
        self.request = request
        self.helpers = helpers
        self.holders = holders
        self.series = series  # if it is the largest of several sizes
        self.nodes = call_tree(request)  # the root first
        self.statements = [node for node in self.nodes if node.is_sql]
        self.worked_out: dict[object, Any] = {}

    def long_statements(self, least_us: int) -> list[Node]:
        """Those of which a span takes so long. Most requests have none."""
        long = [span for span in self.request.spans if span.duration_us >= least_us]
        ids = {span.span_id for span in long if span.layer == Layer.SQL}
        nodes = self.statements if ids else ()
        return [node for node in nodes if any(span.span_id in ids for span in node.spans)]

    def spent_us(self, nodes: Sequence[Node]) -> int:
        """A quick upper bound on the calls' own time."""
        calls = [node for node in nodes if not node.is_sql]
        return sum([self.request.own_us(s) for node in calls for s in node.spans + node.within])

    def own(self, node: Node) -> tuple[int, int]:
        """A call's time and CPU outside its children, without collections and waits for the GIL."""
        time_us = cpu_us = 0.0
        for span in () if node.is_sql else (*node.spans, *node.within):
            inline = self.request.inline(span)
            # A folded call has lost the calls within it, so what it did itself is not known.
            if not any(each.tags.get(tag.FOLDED) for each in (span, *inline)):
                own_us = self.request.own_us(span)
                own_cpu_us = span.count(tag.CPU_US) - sum(c.count(tag.CPU_US) for c in inline)
                work_us, gc_us, _ = split_own(span, own_us)
                # The CPU clock ran for its collections too, and while its statements' rows loaded.
                loads_us = sum(c.count(tag.LOAD_US) - c.count(tag.LOAD_GIL_US) for c in inline)
                # Where the collector's CPU time is known, it need not be shared out by the clock.
                if tag.OWN_GC_CPU_US in span.tags:
                    own_cpu_us, gc_us = own_cpu_us - span.count(tag.OWN_GC_CPU_US), 0
                for child in (each for each in inline if tag.LOAD_GC_CPU_US in each.tags):
                    own_cpu_us -= child.count(tag.LOAD_GC_CPU_US)
                    loads_us -= child.count(tag.LOAD_GC_US)
                busy_us = max(work_us + gc_us + loads_us, work_us, 1)
                time_us += work_us
                cpu_us += max(min(own_cpu_us * work_us / busy_us, work_us), 0)
        kept = 1 - self.request.loose_gc_share
        return round(time_us * kept), round(cpu_us * kept) if self.request.knows("cpu_us") else 0

    def reaches(self, time_us: int, limits: Limits) -> bool:
        """As a share of the request's own time: a wait in the queue does not excuse a fault."""
        return reaches(time_us, self.request.time_us, limits)

    def share(self, time_us: int) -> float:
        """Of all the time that the request took, with its wait in the queue."""
        return time_us / max(self.request.time_us + self.request.queue_us, 1)

    def place(self, node: Node) -> Frame:
        """The line that issued the node; failing that, the nearest function that is known."""
        if node.stack:
            return self.helpers.issuer(node.stack)
        codes = (code_of(each.span) for each in (node, *node.ancestors()))
        return next(filter(None, codes), NOWHERE)

    def line_in(self, node: Node) -> Frame | None:
        """The line of the node's function at which the stack was sampled; else its first."""
        code = code_of(node.span)
        sampled = (line for sample in samples_of(self.request.root) for line in sample.stack)
        return code and next((at for at in sampled if function_of(at) == function_of(code)), code)

    def busy_lines(self, nodes: Sequence[Node], *, on_cpu: bool = False) -> tuple[Frame, ...]:
        """Where calls of one function spend their own time, and then the callers of that line."""
        samples = own_samples(nodes, on_cpu=on_cpu)
        stack = steady(samples).stack
        if not stack and not code_of(nodes[0].span):
            stack = max(((s.times, s.stack) for s in samples if s.stack), default=(0, ()))[1]
        if (line := self.helpers.issuer(stack)) in stack:
            return stack[stack.index(line) :]
        return (self.line_in(nodes[0]) or self.place(nodes[0]),)


def fact(work: Callable[[Facts], T]) -> Callable[[Facts], T]:
    """Has it worked out once for each request, when it is first asked for."""

    @wraps(work)
    def once(facts: Facts) -> T:
        if work not in facts.worked_out:
            facts.worked_out[work] = work(facts)
        found: T = facts.worked_out[work]
        return found

    return once


def call_tree(request: Request) -> list[Node]:
    top = fold(request.root, request.spans[1:], _call_identity)
    if not request.is_brief:
        return top.walk()
    # These get spans only once the request has proved slow. Their earlier work lies beside them.
    for late in [node for node in top.walk() if node.layer in (Layer.EXTENDER, Layer.POLICY)]:
        beside = late.parent.children if late.parent else {}
        for key in [key for key, node in late.children.items() if key in beside and node.stack]:
            late.children[key].absorb(beside.pop(key))
    nodes = top.walk()
    for node in nodes:
        # One whose stack was walked also has its details.
        node.span = next((s for s in node.spans if tag.STACK_INFERRED not in s.tags), node.span)
    return nodes


def _call_identity(span: Span) -> Hashable:
    tags = span.tags
    if tags.get(tag.LAYER) in BRACKETS or tags.get(tag.FOLDED):
        return None
    return span.name, tags.get(tag.STACK), tags.get(tag.DB_STATEMENT)
