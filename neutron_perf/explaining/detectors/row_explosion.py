"""A join multiplies the rows of a statement."""

import re
from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.explaining.declarations import declare, multipliers, of_multiplied, parts_of
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level
from neutron_perf.explaining.facts.reads import entities_of
from neutron_perf.traces import tags as tag

KIND = Kind("row-explosion", "Join multiplies rows", Level.STATEMENTS)

MIN_ROWS = 50
MIN_MULTIPLE = 3

_JOINED = re.compile(r"\bJOIN\s+[`\"]?(\w+)")


def find(case: Case) -> Iterator[Claim]:
    """In a join that multiplies nothing, each row brings a new object of some one class."""
    for node in case.statements:
        if (rows := node.span.count(tag.ROWS)) < MIN_ROWS * node.span.calls:
            continue
        tables = list(dict.fromkeys(_JOINED.findall(node.statement or "")))
        entities = entities_of([node.span] if case.request.knows("objects") else [])
        # Objects that the session already had are not built again, but the rows show them.
        measured = [n * node.span.calls for p in parts_of(node) for n in (p.parents, p.objects)]
        if not tables or not (most := max(entities.values() or measured, default=0)):
            continue
        if rows < MIN_MULTIPLE * max(most, case.request.items):
            continue
        strong = multipliers(node)
        factors = ", ".join(f"{each.name} by {round(each.factor, 1):,g}" for each in strong)
        joins = len(_JOINED.findall(node.statement or ""))
        claim = case.claim(
            KIND,
            node,
            time_us=node.time_us,
            covers=[node],
            summary=f"{node.name} fetches {rows:,} rows for "
            f"{counted(entities.total() or most, 'object')}, "
            f"when {counted(most, 'row')} would hold them"
            + (f", in {node.span.calls:,} of its {node.runs:,} runs" if node.runs > 1 else "")
            + (
                f". Of its {counted(joins, 'join')}, these multiply them: {factors}"
                if factors
                else ""
            ),
            suggestion="Load the joined collections by separate statements (selectin), or "
            f"filter with EXISTS instead of a join. It joins {', '.join(tables)}.",
            evidence={"rows": node.rows, "objects": node.objects, "joins": ", ".join(tables)},
        )
        claim.measures = ["rows"]
        if factors:
            claim.finding.evidence["multipliers"] = ", ".join(each.name for each in strong)
        yield declare(claim, of_multiplied(node))
