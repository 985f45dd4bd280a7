"""Whether the counts of some statements grow with size, faster than the answer does."""

from collections.abc import Iterable, Sequence

from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.reads import answer_carries, answer_lists
from neutron_perf.explaining.facts.series import Series, SizeCounts
from neutron_perf.explaining.finding import Growth

# The least increase between the two largest sizes: in all, and for each item added.
MIN_INCREASE = {"statements": (3, 0.25), "objects": (8, 0.5), "rows": (8, 0.5)}


def growth_of(series: Series, nodes: Sequence[Node], measures: Iterable[str]) -> Growth | None:
    """In the first measure that shows it."""
    if not series.is_proof:  # A request that never came this way may differ in more than its size.
        series = series._replace(sizes=[s for s in series.sizes if s.total(nodes, "statements")])
    for measure in measures if len(series.sizes) > 1 else ():
        growth = series.growth(nodes, measure)
        counts = [count for _, count in growth.points]
        if counts == sorted(counts) and _outgrows_answer(growth, *series.sizes[-2:]):
            return growth
    return None


def _outgrows_answer(growth: Growth, small: SizeCounts, large: SizeCounts) -> bool:
    (before, low), (after, high) = growth.points[-2:]
    in_all, per_item = MIN_INCREASE[growth.measure]
    if high - low < in_all or growth.per_item < per_item:
        return False
    if growth.measure == "statements":
        return True  # an answer of any length can be read in a fixed number of them
    if large.items > small.items > 1 and high / large.items >= 2 * max(low / small.items, 2):
        return True
    more_bytes = large.answer_bytes - small.answer_bytes
    if answer_lists(after - before, high - low, more_bytes):
        return False
    return high - low > answer_carries(large.items - small.items, more_bytes)
