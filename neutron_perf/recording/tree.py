"""The spans of a ledger, as a list in which each follows its parent."""

from neutron_perf.counters.model import OTHER
from neutron_perf.recording.callers import Stack
from neutron_perf.recording.clocks import Clocks
from neutron_perf.recording.group import Drawn, Group, new_id
from neutron_perf.recording.nodes import Node, SpanLabel, Work

MAX_WITHOUT_SPAN = 500


class Tree(Clocks):
    __slots__ = ("current", "group", "nodes")

    group: Group
    first_id = Drawn(lambda: new_id(63))
    has_folded = False  # a statement
    # Nodes that a partial export has sent in their final form, once there was one.
    sent: set[int] | None = None

    def __init__(self, label: SpanLabel) -> None:
        super().__init__(label)
        self.current = self.root
        self.nodes = [self.root]
        # By fingerprint: a block's statements, new ones once the tree is full, and merged objects.
        self.without_span: dict[str, Work] = {}

    def span_id(self, node: Node) -> str:
        return f"{self.first_id + node.index:016x}"

    def work_without_span(self, fingerprint: str) -> Work:
        known = self.without_span
        has_room = fingerprint in known or len(known) < MAX_WITHOUT_SPAN
        return known.setdefault(fingerprint if has_room else OTHER, Work())

    def append(self, node: Node, stack: Stack | None) -> None:
        if stack is not None:
            node.stack = stack
        if shift := self.current.shift:
            node.shift = shift
            node.start -= shift
        node.index = len(self.nodes)
        self.nodes.append(node)
        self.group.spans += 1
