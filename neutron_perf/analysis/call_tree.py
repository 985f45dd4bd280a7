"""Merges a request's spans by call path, so that repeats meet however they interleave."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from neutron_perf.analysis.blame import frames_of
from neutron_perf.analysis.breakdown import BRACKETS
from neutron_perf.analysis.requests import Request
from neutron_perf.analysis.tables import work_of
from neutron_perf.model import tags as tag
from neutron_perf.model.frames import Frame
from neutron_perf.model.tags import Layer
from neutron_perf.model.trace import Span

# Deeper spans count as children of their ancestor at this depth. Neutron's reach about 20.
MAX_DEPTH = 200


@dataclass(slots=True, eq=False)
class Node:
    """All calls of one thing along one path. Costs include descendants in the same thread."""

    span: Span  # the first
    layer: str
    parent: "Node | None"
    depth: int = 0
    children: "dict[object, Node]" = field(default_factory=dict)
    statements_by_stack: "dict[object, list[Node]]" = field(default_factory=dict)
    # A statement that is neither a BEGIN or ping, nor an eager load that follows another.
    is_own_statement: bool = False
    calls: int = 0  # those that have a span here
    credited: int = 0  # further runs of a statement, in folded calls above it
    time_us: int = 0  # for a statement, with the loading of its rows
    statements: int = 0
    rows: int = 0
    objects: int = 0
    duplicates: int = 0
    own_us: int = 0  # outside its children, like the next
    own_cpu_us: int = 0

    @property
    def name(self) -> str:
        return self.span.name

    @property
    def runs(self) -> int:
        return self.calls + self.credited

    @property
    def is_sql(self) -> bool:
        return self.layer == Layer.SQL

    @property
    def is_read(self) -> bool:
        return self.is_sql and self.name.startswith("SELECT")

    @property
    def stack(self) -> tuple[Frame, ...]:
        return stack_of(self.span)

    @property
    def statement(self) -> str | None:
        return str(self.span.tags.get(tag.DB_STATEMENT, "")) or None

    def with_followers(self) -> "list[Node]":
        """A statement and those that come with it: they have its stack and are not their own."""
        stack = self.span.tags.get(tag.STACK)
        siblings = self.parent.statements_by_stack[stack] if self.parent and self.is_sql else ()
        return [
            self,
            *(node for node in siblings if node is not self and not node.is_own_statement),
        ]

    def ancestors(self) -> "Iterator[Node]":
        """Nearest first."""
        node = self.parent
        while node:
            yield node
            node = node.parent

    def walk(self) -> "Iterator[Node]":
        """Itself and its descendants, in the order of their first calls."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children.values()))


def stack_of(span: Span) -> tuple[Frame, ...]:
    return frames_of(str(span.tags.get(tag.STACK, "")))


def code_of(span: Span) -> Frame | None:
    """Where the function that the span covers is defined."""
    if tag.CODE_FILE not in span.tags:
        return None
    function = str(span.tags.get(tag.CODE_FUNCTION, span.name)).rpartition(".")[2]
    return Frame(str(span.tags[tag.CODE_FILE]), span.count(tag.CODE_LINE), function)


def call_tree(request: Request) -> Node:
    root = Node(request.root, request.root.layer, None)
    nodes: dict[str | None, Node] = {}
    for span in request.spans:
        tags = span.tags
        if tags.get(tag.FOLDED) and span is not request.root:
            continue
        layer = span.layer
        if span is request.root:
            node = root
        elif (parent := nodes.get(span.parent_id)) is None:
            continue
        elif layer in BRACKETS:
            nodes[span.span_id] = parent
            _add_own(parent, span, request)
            continue
        else:
            key = (span.name, tags.get(tag.STACK), tags.get(tag.DB_STATEMENT))
            node = parent.children.get(key) or _add_child(parent, key, span)
        nodes[span.span_id] = node.parent if node.parent and node.depth > MAX_DEPTH else node
        node.calls += span.calls
        if layer == Layer.SQL:
            _add_statement(node, span)
        else:
            node.time_us += span.duration_us
            node.statements += span.count(tag.STATEMENTS)
            node.rows += span.count(tag.ROWS)
            node.objects += span.count(tag.OBJECTS)
            _add_own(node, span, request)
    return root


def _add_child(parent: Node, key: object, span: Span) -> Node:
    node = parent.children[key] = Node(span, span.layer, parent, parent.depth + 1)
    if node.is_sql:
        earlier = parent.statements_by_stack.setdefault(span.tags.get(tag.STACK), [])
        node.is_own_statement = tag.DB_TABLE in span.tags and (
            bool(span.tags.get(tag.LAZY_LOAD))
            or not _is_eager_load(node)
            or not any(each.is_own_statement and each.is_read for each in earlier)
        )
        earlier.append(node)
    return node


def _is_eager_load(node: Node) -> bool:
    """Whether it has the form of one: by a list of keys, or by the first query as a subquery."""
    text = node.statement or ""
    return node.is_read and (" IN (" in text or "FROM (SELECT" in text)


def _add_statement(node: Node, span: Span) -> None:
    node.credited += span.count(tag.FOLDED_CALLS)
    node.duplicates += span.count(tag.DUPLICATES)
    for work in work_of(span):
        node.statements += work.calls
        node.time_us += work.time_us + work.load_us
        node.rows += work.rows
        node.objects += work.objects


def _add_own(node: Node, span: Span, request: Request) -> None:
    inline = request.inline(span)
    # A folded call has lost the calls within it, so what it did itself is not known.
    if any(child.tags.get(tag.FOLDED) for child in inline):
        return
    own_us = request.own_us(span)
    node.own_us += own_us
    own_cpu_us = span.count(tag.CPU_US) - sum(child.count(tag.CPU_US) for child in inline)
    node.own_cpu_us += max(min(own_cpu_us, own_us), 0)
