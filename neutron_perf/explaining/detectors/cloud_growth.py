"""A line costs more when other projects own more, though the answer stays the same."""

from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import of_excess, of_repeats
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.scans import scans_of
from neutron_perf.explaining.facts.series import Series
from neutron_perf.explaining.finding import Growth
from neutron_perf.traces import tags as tag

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


def find(facts: Facts) -> Iterator[Claim]:
    """In the order of the counts in MIN_INCREASE, and then the line that grew most first."""
    if not (series := facts.series) or not series.of_cloud:
        return
    # A scan shows best which line wrote the statement, and what is wrong with it.
    scans = scans_of(facts)
    statements = (node for node in facts.statements if tag.DB_TABLE in node.span.tags)
    lines = group_by(statements, lambda n: scans[n].where if n in scans else facts.place(n))
    on_sqlite = any(tag.SQLITE_STEPS in node.span.tags for node in facts.statements)
    limits = MIN_INCREASE | ({"examined": MIN_SQLITE_STEPS} if on_sqlite else {})
    claims = []
    for where, nodes in lines.items():
        if not (growth := _growth(series, nodes, limits)):
            continue
        node = max(nodes, key=lambda each: series.growth([each], growth.measure).per_item)
        (small, low), (large, high) = growth.points[0], growth.points[-1]
        does, suggestion = _WORDS[growth.measure]
        if growth.measure == "examined" and on_sqlite:
            does = "takes {} SQLite steps"
        verdict = None
        if scan := scans.get(node):
            verdict, suggestion = scan.verdict, scan.cure
        elif growth.measure != "examined":
            verdict = of_repeats(node) if growth.measure == "statements" else of_excess(nodes)
        claim = KIND.claim(
            facts,
            node,
            where=where,
            time_us=sum(each.time_us for each in nodes),
            summary=f"This line {does.format(f'{low:,}')} among {small:,} ports of other "
            f"projects, and {high:,} among {large:,}, through {node.name}",
            suggestion=suggestion,
            verdict=verdict,
            evidence={growth.measure: high, "items": series.sizes[-1].items},
            growth=growth._replace(span=node.name),
            plan=None,  # The scan finding has it.
        )
        claims.append((list(limits).index(growth.measure), low - high, claim))
    yield from (claim for *_, claim in sorted(claims, key=lambda each: each[:2]))


def _growth(series: Series, nodes: list[Node], limits: dict[str, int]) -> Growth | None:
    small, large = series.sizes[-2:]
    answer = max(large.items / max(small.items, 1), large.answer_bytes / max(small.answer_bytes, 1))
    for measure, least in limits.items():
        low, high = small.total(nodes, measure), large.total(nodes, measure)
        if high - low >= least and high >= low * MIN_FACTOR * max(answer, 1):
            return series.growth(nodes, measure)
    return None
