"""A line's counts grow with size, faster than the answer does."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from neutron_perf.basics.words import counted
from neutron_perf.explaining.declarations import declare, of_excess, of_repeats
from neutron_perf.explaining.facts.case import MEASURES, Case, Claim, Kind, Level, Point
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.loops import repeating_line
from neutron_perf.explaining.facts.reads import (
    answer_carries,
    answer_lists,
    fetch_sites,
    is_own_statement,
)
from neutron_perf.explaining.finding import Growth
from neutron_perf.explaining.sizes import statement_key
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame

KIND = Kind("growth", "Grows faster than its answer", Level.SIZE)

# The least increase between the two largest sizes: in all, and for each item added.
MIN_INCREASE = {"statements": (3, 0.25), "objects": (8, 0.5), "rows": (8, 0.5)}


def find(case: Case) -> Iterator[Claim]:
    """Adds the growth to the other findings of the largest request, and reports what they leave."""
    if not case.series or case.cloud_grew:
        return
    for claim in case.claims:
        if nodes := [
            node for node in claim.covers if node.is_sql and case.explained[node] is claim
        ]:
            growth = _growth(_comparable(case, nodes), nodes, claim.node.name, claim.measures)
            claim.finding.growth = growth and growth._replace(size_of=case.size_of)
    if not case.sizes_are_known:
        return

    sites: dict[Frame, list[tuple[Node, Node]]] = defaultdict(list)
    for node, site in fetch_sites(case, case.open_statements()).items():
        if tag.DB_TABLE in node.span.tags:
            repeats = node.runs > _count(case.series[-2], [statement_key(node)], "statements") > 0
            where, call = repeating_line(case, node) if repeats else site
            sites[where].append((node, call or node))
    for where, pairs in sites.items():
        nodes = [node for node, _ in pairs]
        growth = _growth(case.series, nodes, "", MEASURES)
        # What only the largest request does may be a cache that had just expired.
        if growth and growth.points[-2][1]:
            if growth.measure == "statements":
                _, subject = max(pairs, key=lambda p: (is_own_statement(case, p[0]), p[0].runs))
            else:
                _, subject = max(pairs, key=lambda pair: pair[0].rows)
            claim = _claim(case, growth._replace(span=subject.name), where, subject, nodes)
            repeats = growth.measure == "statements"
            yield declare(claim, of_repeats(subject) if repeats else of_excess(nodes))


def _comparable(case: Case, nodes: list[Node]) -> Sequence[Point]:
    """A request that never came this way may differ in more than its size."""
    keys = set(map(statement_key, nodes))
    return [p for p in case.series if case.sizes_are_known or not keys.isdisjoint(p.counts)]


def _count(point: Point, keys: Iterable[Hashable], measure: str) -> int:
    return sum(point.counts[key][measure] for key in keys if key in point.counts)


def _growth(
    series: Sequence[Point], nodes: list[Node], span: str, measures: Iterable[str]
) -> Growth | None:
    keys = set(map(statement_key, nodes))
    for measure in measures if len(series) > 1 else ():
        counts = [_count(point, keys, measure) for point in series]
        growth = Growth(
            measure, span, tuple((p.size, n) for p, n in zip(series, counts, strict=True))
        )
        if counts == sorted(counts) and _outgrows_answer(growth, *series[-2:]):
            return growth
    return None


def _outgrows_answer(growth: Growth, small: Point, large: Point) -> bool:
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


def _claim(case: Case, growth: Growth, where: Frame, subject: Node, nodes: list[Node]) -> Claim:
    small, large = case.series[0], case.series[-1]
    answer = (
        f"the request goes from {small.items:,} to {large.items:,} items"
        if large.items != small.items
        else f"the request stays at {counted(large.items, 'item')}"
    )
    repeats = growth.measure == "statements"
    return case.claim(
        KIND,
        subject,
        where=where,
        time_us=sum(node.time_us for node in nodes),
        summary=f"This line costs {growth.points[-1][1]:,} {growth.measure} at size "
        f"{large.size:,}, through {subject.name}, while {answer}",
        suggestion="Handle all the items in one statement."
        if repeats
        else "Filter or count in SQL, and do not load collections that this line leaves unused.",
        evidence={growth.measure: growth.points[-1][1], "items": large.items},
        growth=growth,
    )
