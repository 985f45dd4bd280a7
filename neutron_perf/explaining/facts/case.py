"""What every detector is given, and what it gives back."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.blame import (
    Function,
    Helpers,
    code_of,
    function_of,
)
from neutron_perf.explaining.facts.folding import Node, fold
from neutron_perf.explaining.facts.holders import Holders
from neutron_perf.explaining.facts.sampled import own_samples, samples_of, steady
from neutron_perf.explaining.facts.stalls import split_own
from neutron_perf.explaining.finding import NOWHERE, Finding
from neutron_perf.explaining.requests import BRACKETS, Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

T = TypeVar("T")
MEASURES = ("statements", "objects", "rows")


class Level(IntEnum):
    """How much a kind explains. Its detector sees what the levels above it account for."""

    CAUGHT = auto()  # what the server saw happen
    BLOCKED = auto()  # a statement waits for another transaction
    OPERATIONS = auto()  # a whole operation runs too often
    STATEMENTS = auto()  # a statement runs too often, or multiplies its rows
    VOLUME = auto()  # a read brings too much
    READ = auto()  # a read is needless or slow
    TIME = auto()  # time that no count accounts for
    REST = auto()  # what is left of a slow request
    SIZE = auto()  # what only several sizes show


class Order(IntEnum):
    """Time that two claims cover counts for the one that comes first here, and then by level."""

    BLOCKS = auto()  # it holds up whatever it is a part of
    WORK = auto()
    REST = auto()
    EFFECT = auto()  # it follows from the work


class Use(IntEnum):
    """What a call's or statement's own time went to."""

    DATABASE = 0
    PYTHON = auto()  # for a statement, reading its rows and building objects
    GC = auto()
    GIL = auto()
    GC_OFF_CPU = auto()  # a collection had begun, and the thread did not run


# These fall on whatever line is running.
STALLS = (Use.GC, Use.GIL, Use.GC_OFF_CPU)

Slice = tuple[Node, Use]


class Kind(NamedTuple):
    name: str
    title: str
    level: Level
    order: Order = Order.WORK


@dataclass(slots=True, eq=False)
class Claim:
    """A finding in one request."""

    kind: Kind
    finding: Finding
    node: Node  # what it is about
    covers: Sequence[Node]  # what it accounts for
    order: Order
    measures: Sequence[str] = MEASURES  # the counts in which its growth would show
    # Where its time went, if not to all that it covers and all that is within its node.
    spent_in: Sequence[Node] = ()
    uses: Sequence[Use] = ()
    restates: "Claim | None" = None  # its time is that claim's
    beyond: bool = False  # its time is no part of the request's own
    causes: frozenset[str] = frozenset()  # the operations that run because of it
    list_from: Node | None = None  # the read or call that gave the list which its loop runs over
    caused_by: tuple[str, Function] | None = None  # a function in another operation
    # It is dropped if only its operation's first request shows it, and a later one does as much.
    may_fill_caches: bool = False

    def extent(self) -> tuple[Sequence[Node], Sequence[Use]]:
        """The slices of the request's time that it is about."""
        # A statement's time leaves its stalls out. A call's has them.
        uses = self.uses or ((Use.DATABASE, Use.PYTHON) if self.node.is_sql else tuple(Use))
        if self.beyond or self.spent_in:
            return self.spent_in, uses
        is_whole = not self.covers or self.finding.time_us >= self.node.time_us
        nodes = dict.fromkeys((*self.covers, *(self.node.walk() if is_whole else ())))
        return [n for n in nodes if n.thread is self.node.thread or not self.node.parent], uses


class Point(NamedTuple):
    """One size of an operation."""

    size: int
    items: int
    answer_bytes: int
    counts: dict[Hashable, dict[str, int]]  # by statement and stack, then by measure


class Case:
    """One request under examination."""

    def __init__(
        self,
        request: Request,
        helpers: Helpers,
        series: Sequence[Point] = (),
        *,
        holders: Holders | None = None,
        sizes_are_known: bool = False,
        cloud_grew: bool = False,
        size_of: str = "",
    ) -> None:
        self.request = request
        self.helpers = helpers
        self.holders = holders or Holders()
        self.series = series  # if it is the largest of several sizes: all, smallest first
        # A size read from the costs themselves can describe growth, but cannot prove it.
        self.sizes_are_known = sizes_are_known
        self.cloud_grew = cloud_grew  # the sizes are those of other projects, not of the request
        self.size_of = size_of  # the call whose results the sizes count, if the request has none
        self.nodes = call_tree(request)  # the root first
        self.statements = [node for node in self.nodes if node.is_sql]
        self.claims: list[Claim] = []  # of the levels above the detector's
        self.explained: dict[Node, Claim] = {}  # which of them accounts for each node
        # For a line that is blamed in the place of an accessor: its other callers, and then it.
        self.moved: dict[Frame, tuple[Frame, ...]] = {}
        self._results: dict[object, Any] = {}

    def once(self, work: "Callable[[Case], T]") -> T:
        """For work that several detectors need. It must not depend on the claims."""
        if work not in self._results:
            self._results[work] = work(self)
        return self._results[work]

    def open_statements(self) -> list[Node]:
        return [node for node in self.statements if node not in self.explained]

    def long_statements(self, least_us: int) -> list[Node]:
        """Those of which a span takes so long. Most requests have none."""
        long = [span for span in self.request.spans if span.duration_us >= least_us]
        ids = {span.span_id for span in long if span.layer == Layer.SQL}
        nodes = self.statements if ids else ()
        return [node for node in nodes if any(span.span_id in ids for span in node.spans)]

    def open_by_name(self) -> list[list[Node]]:
        unexplained = [node for node in self.nodes if node not in self.explained]
        return list(group_by(unexplained, attrgetter("name")).values())

    def spent_us(self, nodes: Sequence[Node]) -> int:
        """A quick upper bound on the calls' own time."""
        return sum([span.duration_us for node in nodes for span in node.spans + node.within])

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

    def reaches(self, time_us: int, limits: Sequence[tuple[int, float]]) -> bool:
        """Each limit is a time, and the share of the request that must go with it."""
        total = self.request.time_us + self.request.queue_us
        return any(time_us >= least and time_us >= share * total for least, share in limits)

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

    def claim(
        self,
        kind: Kind,
        node: Node,
        *,
        time_us: int,
        where: Frame | None = None,
        covers: Sequence[Node] = (),
        **details: Any,
    ) -> Claim:
        """`details` are fields of the finding. Its summary and suggestion are required."""
        where = where or self.place(node)
        stack = next((each.stack for each in (node, *node.ancestors()) if each.stack), ())
        defaults: dict[str, Any] = {
            "stack": stack if where in stack or where == NOWHERE else (where, *stack),
            "share": min(time_us / max(self.request.time_us, 1), 1.0),
            "statement": node.statement,
            "plan": str(node.span.tags.get(tag.DB_PLAN, "")) or None,
        }
        finding = Finding(
            kind=kind.name,
            title=kind.title,
            operation=self.request.operation,
            where=where,
            subject=node.name,
            time_us=time_us,
            trace_id=self.request.trace_id,
            span_id=node.span.span_id,
            **defaults | details,
        )
        if lines := self.moved.get(where):
            finding.also = tuple(dict.fromkeys((*finding.also, *lines)))
            finding.was_at(lines[-1])
        return Claim(kind, finding, node, covers, kind.order)


def call_tree(request: Request) -> list[Node]:
    return fold(request.root, request.spans[1:], _call_identity).walk()


def _call_identity(span: Span) -> Hashable:
    tags = span.tags
    if tags.get(tag.LAYER) in BRACKETS or tags.get(tag.FOLDED):
        return None
    return span.name, tags.get(tag.STACK), tags.get(tag.DB_STATEMENT)
