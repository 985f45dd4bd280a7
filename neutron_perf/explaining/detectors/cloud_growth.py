"""A line costs more when other projects own more, though the answer stays the same."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from neutron_perf.explaining.declarations import declare, of_excess, of_repeats
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level, Point
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.finding import Growth
from neutron_perf.explaining.sizes import statement_key
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame

KIND = Kind("cloud-growth", "Grows with the cloud", Level.SIZE)

# The least increase between the two largest clouds. The first count that reaches it is reported.
MIN_INCREASE = {"statements": 10, "objects": 20, "rows": 20, "examined": 100}
MIN_SQLITE_STEPS = 1000  # in the place of rows examined
# A count must also grow by this factor, times the factor by which the answer grew.
MIN_FACTOR = 1.5

_WORDS = {
    "statements": ("runs {} statements", "Do not loop over what other projects own."),
    "objects": ("loads {} objects", "Filter or count in SQL."),
    "rows": ("fetches {} rows", "Filter or count in SQL."),
    "examined": ("has the database examine {} rows", "Filter in a way that an index can serve."),
}


def find(case: Case) -> Iterator[Claim]:
    """In the order of the counts in MIN_INCREASE, and then the line that grew most first."""
    if not case.cloud_grew:
        return
    # A finding about one statement knows best which line wrote it, and what is wrong with it.
    reasons = {
        node: claim.finding
        for claim in case.claims
        if claim.kind.name == "scan"
        for node in (claim.node, *claim.covers)
    }
    lines: dict[Frame, list[Node]] = defaultdict(list)
    for node in case.statements:
        if tag.DB_TABLE in node.span.tags:
            lines[reasons[node].where if node in reasons else case.place(node)].append(node)
    on_sqlite = any(tag.SQLITE_STEPS in node.span.tags for node in case.statements)
    limits = MIN_INCREASE | ({"examined": MIN_SQLITE_STEPS} if on_sqlite else {})
    claims = []
    for where, nodes in lines.items():
        if not (found := _growth(case.series, nodes, limits)):
            continue
        growth, node = found
        (small, low), (large, high) = growth.points[0], growth.points[-1]
        does, suggestion = _WORDS[growth.measure]
        if growth.measure == "examined" and on_sqlite:
            does = "takes {} SQLite steps"
        claim = case.claim(
            KIND,
            node,
            where=where,
            time_us=sum(each.time_us for each in nodes),
            summary=f"This line {does.format(f'{low:,}')} among {small:,} ports of other "
            f"projects, and {high:,} among {large:,}, through {node.name}",
            suggestion=reasons[node].suggestion if node in reasons else suggestion,
            evidence={growth.measure: high, "items": case.series[-1].items},
            growth=growth,
            plan=None,  # the scan finding has it, and it would fill the screen here
        )
        if node in reasons:
            claim.finding.declare(reasons[node].declaration)
        elif growth.measure != "examined":
            declare(claim, of_repeats(node) if growth.measure == "statements" else of_excess(nodes))
        claims.append((list(limits).index(growth.measure), low - high, claim))
    yield from (claim for *_, claim in sorted(claims, key=lambda each: each[:2]))


def _growth(
    series: Sequence[Point], nodes: list[Node], limits: dict[str, int]
) -> tuple[Growth, Node] | None:
    """With the statement that grew most."""
    small, large = series[-2:]
    answer = max(large.items / max(small.items, 1), large.answer_bytes / max(small.answer_bytes, 1))
    for measure, least in limits.items():
        counts = {
            key: [point.counts.get(key, {}).get(measure, 0) for point in series]
            for key in map(statement_key, nodes)
        }
        totals = [sum(column) for column in zip(*counts.values(), strict=True)]
        low, high = totals[-2:]
        if high - low >= least and high >= low * MIN_FACTOR * max(answer, 1):
            increases = {key: each[-1] - each[-2] for key, each in counts.items()}
            node = max(nodes, key=lambda each: increases[statement_key(each)])
            points = tuple(zip((point.size for point in series), totals, strict=True))
            return Growth(measure, node.name, points), node
    return None
