"""Folds spans into a tree of calls, so that repeats meet however they interleave.

The detectors, the waterfall and the trimming of a run's traces differ only in which spans
they call equal.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator

from neutron_perf.explaining.blame import stack_of
from neutron_perf.explaining.facts.stalls import statement_us
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

# Deeper spans count as children of their ancestor at this depth. Neutron's reach about 20.
MAX_DEPTH = 200


class Node:
    """Equal spans under one parent. Counts include descendants in the same thread."""

    def __init__(self, span: Span, parent: "Node | None" = None) -> None:
        self.span = span  # the first
        self.spans = [span]
        self.within: list[Span] = []  # the spans that got no node of their own
        self.parent = parent
        self.children: dict[Hashable, Node] = {}
        self.depth: int = parent.depth + 1 if parent else 0
        self.name = span.name
        self.layer = span.layer
        self.is_sql = self.layer == Layer.SQL
        self.calls = span.calls
        # The first span of the thread that it ran in.
        self.thread: Span = span if parent is None or tag.ENTRY in span.tags else parent.thread

    @property
    def stack(self) -> tuple[Frame, ...]:
        return stack_of(self.span)

    @property
    def statement(self) -> str | None:
        return self.span.text(tag.DB_STATEMENT) or None

    @property
    def is_read(self) -> bool:
        return self.is_sql and self.name.startswith("SELECT")

    @property
    def asked(self) -> int:
        """How often its line asked for it. One executemany can make many calls."""
        return self.calls - self.total(tag.EXTRA_STATEMENTS) if self.is_sql else self.calls

    @property
    def inferred(self) -> int:
        """How many of its calls only borrowed their stack from a neighbour."""
        return sum(span.calls for span in self.spans if tag.STACK_INFERRED in span.tags)

    @property
    def duration_us(self) -> int:
        return sum(span.duration_us for span in self.spans)

    def total(self, *keys: str) -> int:
        total = 0
        for span in self.spans:
            for key in keys:
                if key in span.tags:
                    total += span.count(key)
        return total

    # For a statement, these include its further runs in calls that the recorder folded.

    @property
    def runs(self) -> int:
        return self.calls + self.total(tag.FOLDED_CALLS)

    @property
    def time_us(self) -> int:
        """For a statement, with the loading of its rows, and without its stalls."""
        if not self.is_sql:
            return self.duration_us
        return sum(map(statement_us, self.spans)) + self.total(tag.FOLDED_US, tag.FOLDED_LOAD_US)

    @property
    def statements(self) -> int:
        return self.runs if self.is_sql else self.total(tag.STATEMENTS)

    @property
    def rows(self) -> int:
        return self.total(tag.ROWS, tag.FOLDED_ROWS)

    @property
    def objects(self) -> int:
        return self.total(tag.OBJECTS, tag.FOLDED_OBJECTS)

    def absorb(self, earlier: "Node") -> None:
        """Takes over an equal node, with all beneath it."""
        self.spans[:0] = earlier.spans
        self.within[:0] = earlier.within
        self.calls += earlier.calls
        for key, child in earlier.children.items():
            if key in self.children:
                self.children[key].absorb(child)
            else:
                self.children[key], child.parent = child, self

    def ancestors(self) -> "Iterator[Node]":
        """Nearest first."""
        node = self.parent
        while node:
            yield node
            node = node.parent

    def walk(self) -> "list[Node]":
        """Itself and its descendants, in the order of their first calls."""
        nodes, pending = [], [self]
        while pending:
            node = pending.pop()
            nodes.append(node)
            if node.children:
                pending += reversed(node.children.values())
        return nodes


def fold(root: Span, spans: Iterable[Span], identity: Callable[[Span], Hashable]) -> Node:
    """`spans` come after their parents. One whose identity is None is part of its parent."""
    top = Node(root)
    nodes: dict[str | None, Node] = {}
    for span in spans:
        parent = nodes.get(span.parent_id, top)
        if (key := identity(span)) is None:
            node = parent
            node.within.append(span)
        elif equal := parent.children.get(key):
            node = equal
            node.spans.append(span)
            node.calls += span.calls
        else:
            node = parent.children[key] = Node(span, parent)
        nodes[span.span_id] = parent if node.depth > MAX_DEPTH else node
    return top
