"""A join multiplies the rows of a statement."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import multipliers, of_multiplied
from neutron_perf.explaining.facts.reads import explosions_of

KIND = Kind(
    "row-explosion", "Join multiplies rows", Level.STATEMENTS, has_own_cure=True, measures=["rows"]
)


def find(facts: Facts) -> Iterator[Claim]:
    for node, explosion in explosions_of(facts).items():
        tables = ", ".join(dict.fromkeys(explosion.tables))
        evidence = {"rows": node.rows, "objects": node.objects, "joins": tables}
        summary = (
            f"{node.name} fetches {explosion.rows:,} rows for "
            f"{counted(explosion.objects, 'object')}, "
            f"when {counted(explosion.enough_rows, 'row')} would hold them"
        )
        if node.runs > 1:
            summary += f", in {node.span.calls:,} of its {node.runs:,} runs"
        if strong := multipliers(node):
            joins = counted(len(explosion.tables), "join")
            factors = ", ".join(f"{each.name} by {round(each.factor, 1):,g}" for each in strong)
            summary += f". Of its {joins}, these multiply them: {factors}"
            evidence["multipliers"] = ", ".join(each.name for each in strong)
        yield KIND.claim(
            facts,
            node,
            time_us=node.time_us,
            covers=[node],
            verdict=of_multiplied(node),
            summary=summary,
            suggestion="Load the joined collections by separate statements (selectin), or "
            f"filter with EXISTS instead of a join. It joins {tables}.",
            evidence=evidence,
        )
