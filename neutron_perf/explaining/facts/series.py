"""An operation's counts at several sizes."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.finding import Growth
from neutron_perf.traces import tags as tag

MEASURES = ("statements", "objects", "rows")

Key = tuple[str, Hashable]


class SizeCounts(NamedTuple):
    size: int
    items: int
    answer_bytes: int
    counts: dict[Key, dict[str, int]]  # by statement and stack, then by measure
    is_largest: bool = False

    def total(self, nodes: Iterable[Node], measure: str) -> int:
        """What these statements of the largest request came to at this size.

        In a brief trace, a run without a stack may be from any line. That must not pass for growth.
        """
        keys = set(map(statement_key, nodes))
        if not self.is_largest:
            unplaced = {name for name, stack in keys if stack is None}
            keys |= {(name, None) for name, _ in keys}
            keys |= {key for key in (self.counts if unplaced else ()) if key[0] in unplaced}
        return sum(self.counts[key][measure] for key in keys if key in self.counts)


class Series(NamedTuple):
    sizes: Sequence[SizeCounts]  # smallest first
    # A size that is read from the costs themselves can describe growth, but cannot prove it.
    is_proof: bool
    of_cloud: bool  # the sizes are those of other projects, not of the request
    size_of: str  # the call whose results the sizes count, if the request has none

    def growth(self, nodes: Sequence[Node], measure: str) -> Growth:
        """It names no span yet."""
        points = tuple((each.size, each.total(nodes, measure)) for each in self.sizes)
        return Growth(measure, "", points, self.size_of)


def statement_key(node: Node) -> Key:
    """What a statement has in common with itself at another size."""
    return node.name, node.span.tags.get(tag.STACK)
