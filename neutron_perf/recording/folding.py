"""Keeps a ledger small and its totals exact, by letting one span stand for many calls."""

from collections import Counter
from typing import Any

from neutron_perf.recording.callers import Stack
from neutron_perf.recording.nodes import Node, SpanLabel, Statement, Work, new_node
from neutron_perf.recording.tree import Tree
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

# As shares of max_spans. Past the group's unfolded_spans, repeats merge, but up to OUTLINED a
# heavy call keeps a span of its own. Beyond FULL, nothing new is named.
OUTLINED, FULL = 1.1, 1.4
HEAVY_STATEMENTS = 15

FOLDED = SpanLabel("SQL (folded)", Layer.SQL, {tag.FOLDED: True})


class Folding:
    """Made when a ledger first needs it, which most never do."""

    def __init__(self) -> None:
        self.merged: dict[tuple[int, SpanLabel, Stack | None], Node] = {}
        self.first_statements: dict[tuple[SpanLabel, Stack | None], Node] = {}
        self._indexed = 0
        self._heavy: set[SpanLabel] | None = None
        self._outline: Node | None = None

    def node_for_call(
        self, tree: Tree, label: SpanLabel, stack: Stack | None, now: int
    ) -> Node | None:
        if self._outline is not None:
            return None
        if label.summed or not self._deserves_outline(tree, label):
            return self.merge(tree, label, stack, now)
        self._outline = new_node(label, tree.current, now)
        tree.append(self._outline, stack)
        return self._outline

    def closed(self, node: Node, statements: int) -> None:
        if statements >= HEAVY_STATEMENTS and self._heavy is not None:
            self._heavy.add(node.label)
        if node is self._outline:
            self._outline = None

    def merge(self, tree: Tree, label: SpanLabel, stack: Stack | None, now: int) -> Node | None:
        """The span for one more such call beneath the current one. None if there is no room."""
        key = (tree.current.index, label, stack)
        if (node := self.merged.get(key)) is not None:
            node.shift = now - node.start - node.duration
            node.calls += 1
        elif label is FOLDED or tree.group.spans < tree.group.max_spans * FULL:
            node = self.merged[key] = new_node(label, tree.current, now)
            tree.append(node, stack)
        return node

    def fold_statement(self, tree: Tree, statement: Statement, stack: Stack | None) -> None:
        label, now = statement.label, statement.start
        first = self._first_statement(tree, label, stack) if self._outline else None
        if first is None and (node := self.merge(tree, label, stack, now)):
            statement.shares = (node,)
        else:
            if first := first or self._first_statement(tree, label, stack):
                by_text = first.folded_work = first.folded_work or Work()
            else:
                by_text = tree.work_without_span(label.fingerprint)
            statement.first, tree.has_folded = first, True
            folded: Any = self.merge(tree, FOLDED, None, now)  # It always has room.
            statement.shares = (folded, by_text)
        statement.stack = stack
        for work in statement.shares:
            work.statements += 1

    def _deserves_outline(self, tree: Tree, label: SpanLabel) -> bool:
        if self._heavy is None:
            self._heavy = _heavy_so_far(tree.nodes)
        return (
            label.layer == Layer.PLUGIN
            and label in self._heavy
            and not tree.current.shift
            and tree.group.spans < tree.group.max_spans * OUTLINED
        )

    def _first_statement(self, tree: Tree, label: SpanLabel, stack: Stack | None) -> Node | None:
        for node in tree.nodes[self._indexed :]:
            if node.label.layer == Layer.SQL and node.index not in (tree.sent or ()):
                self.first_statements.setdefault((node.label, node.stack), node)
        self._indexed = len(tree.nodes)
        return self.first_statements.get((label, stack))


def _heavy_so_far(nodes: list[Node]) -> set[SpanLabel]:
    beneath: Counter[Node | None] = Counter()
    for node in reversed(nodes):
        beneath[node.parent] += beneath[node] + node.statements
    return {node.label for node in nodes if not node.entered and beneath[node] >= HEAVY_STATEMENTS}
