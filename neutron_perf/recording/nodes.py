"""The plain records that a running request appends to its ledger.

Every request makes them, so a field takes no time until it is set: its default is the class's.
"""

from collections.abc import Callable, Hashable
from typing import Any

from neutron_perf.recording.callers import Stack
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags, TagValue

# Tags whose text is made at export: each key, the function that makes it, and its argument.
Deferred = tuple[tuple[str, Callable[[Any], str | None], Hashable], ...]


class SpanLabel:
    """What all spans of one function or statement share. Made once, compared by identity.

    Calls that are `summed` are too many for a span each, and most requests leave them out.
    A call's time off the CPU is booked under the name `wait`, if it has one.
    """

    __slots__ = ("fingerprint", "layer", "name", "summed", "tags", "wait")

    def __init__(
        self,
        name: str,
        layer: str,
        tags: Tags | None = None,
        *,
        summed: bool = False,
        wait: str = "",
    ) -> None:
        self.name = self.fingerprint = name  # Counters know a statement by the second.
        self.layer = layer
        self.tags: Tags = {tag.LAYER: layer, **(tags or {})}
        self.summed = summed
        self.wait = wait


class Work:
    """What statements cost, in nanoseconds. Rows and objects arrive after a statement has run."""

    statements = rows = objects = items = duplicates = examined = 0
    duration = cpu = load_ns = 0
    entities: dict[type, int] | None = None


class Node(Work):
    """One span. Its counts are its own: they are summed up the tree only at export.

    A node that is entered again lays its calls end to end. `shift` maps real time onto
    that line, so children stay inside their parent.
    """

    label: SpanLabel
    parent: "Node | None"
    start: int
    index = shift = entered = cpu_entered = statements_entered = 0
    calls = 1
    stack: Stack | None = None
    tags: Tags | None = None
    deferred: Deferred = ()
    folded_work: Work | None = None

    def get(self, key: str, default: TagValue) -> TagValue:
        return self.tags.get(key, default) if self.tags else default

    def set(self, key: str, value: TagValue) -> None:
        if self.tags is None:
            self.tags = {key: value}
        else:
            self.tags[key] = value

    def add(self, key: str, amount: int) -> None:
        self.set(key, int(self.get(key, 0)) + amount)

    def defer(self, key: str, describe: Callable[[Any], str | None], subject: Hashable) -> None:
        """The first one given for a key stays."""
        if not (self.deferred and self.subject_of(key) is not None):
            self.deferred += ((key, describe, subject),)

    def subject_of(self, key: str) -> Any:
        return next((subject for name, _, subject in self.deferred if name == key), None)

    def fail(self, error_type: str) -> None:
        self.set(tag.ERROR, True)
        self.set(tag.ERROR_TYPE, error_type)


def new_node(label: SpanLabel, parent: Node | None, start: int) -> Node:
    """Node has no __init__, so that the hot path can do this without a call."""
    node = Node()
    node.label, node.parent, node.start = label, parent, start
    return node


class Statement(Node):
    """One run of a statement. It is its own span, until the ledger is so large that it folds."""

    statements = 1
    # Once folded: the span that stands for it, and then the totals for its text and stack.
    shares: tuple[Any, ...] = ()
    first: Node | None = None  # the span with that text and stack, if its own has none

    @property
    def node(self) -> Node:
        return self.shares[0] if self.shares else self

    @property
    def named_node(self) -> Node:
        return self.first or self.node

    @property
    def works(self) -> tuple[Work, ...]:
        """All that a count of this run is added to."""
        return (self, *self.shares)
