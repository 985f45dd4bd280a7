"""The spans of a ledger, as a list in which each follows its parent."""

from neutron_perf.recording.callers import Stack
from neutron_perf.recording.clocks import Clocks
from neutron_perf.recording.group import Group, new_id
from neutron_perf.recording.nodes import Node, SpanLabel, Work


class Tree(Clocks):
    group: Group
    # Nodes that a partial export has sent in their final form, once there was one.
    sent: set[int] | None = None

    def __init__(self, label: SpanLabel) -> None:
        super().__init__(label)
        self.current = self.root
        self.nodes = [self.root]
        self.first_id = new_id(63)
        # Counted, but on no span: a block's statements, and new ones once the tree is full.
        self.without_span: dict[SpanLabel, Work] = {}

    def span_id(self, node: Node) -> str:
        return f"{self.first_id + node.index:016x}"

    def append(self, node: Node, stack: Stack | None) -> None:
        if stack is not None:
            node.stack = stack
        if shift := self.current.shift:
            node.shift = shift
            node.start -= shift
        node.index = len(self.nodes)
        self.nodes.append(node)
        self.group.spans += 1
