"""The statement of an eager relationship is dear, and need not be."""

from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts import declarations
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.reads import from_same_line
from neutron_perf.explaining.facts.scans import scans_of
from neutron_perf.explaining.facts.single_work import single_statements
from neutron_perf.explaining.facts.slices import Activity
from neutron_perf.explaining.facts.stalls import database_us
from neutron_perf.traces import tags as tag
from neutron_perf.traces.examined import UNITS, unit_of

KIND = Kind("eager-load", "Costly eager load", Level.READ)

MIN_PARENTS = 50
MIN_TIME = ((20_000, 0.1),)  # in the database: a time, and its share of the request
MAX_FOUND = 0.1  # rows for each parent, unless it is a subquery


def find(facts: Facts) -> Iterator[Claim]:
    scans = scans_of(facts)
    loads = (n for n in single_statements(facts) if tag.LOADED_BY in n.span.tags and n not in scans)
    for loader, nodes in group_by(loads, declarations.eager_loader).items():
        time_us = sum(database_us(span) for node in nodes for span in node.spans)
        if loader is None or not facts.reaches(time_us, MIN_TIME):
            continue
        node = max(nodes, key=lambda each: each.time_us)
        query = from_same_line(facts, node)[0]
        parents, rows = query.total(tag.ITEMS) or query.rows, sum(each.rows for each in nodes)
        dear = (node.span.examined or 0) >= UNITS[unit_of(node.spans)].least
        if loader.setting == "subquery" and (dear or parents >= MIN_PARENTS * query.runs):
            does = f"runs the query of {query.name} again as a subquery, to find"
            verdict = declarations.of_loader(loader)
        elif parents >= MIN_PARENTS * query.runs and rows <= MAX_FOUND * parents:
            does = f"looks up the keys of {counted(parents, 'object')}, to find"
            advice = f"Few have a {loader.name}: load it only where it is needed."
            verdict = declarations.Verdict(loader, "select", advice)
        else:
            continue
        yield KIND.claim(
            facts,
            node,
            time_us=time_us,
            covers=nodes,
            spent=Spent(nodes, [Activity.DATABASE]),
            verdict=verdict,
            summary=f"{node.name} {does} {counted(rows, 'row')} of {loader.name}",
            suggestion="",
            evidence={"relationship": loader.name, "parents": parents, "rows": rows},
        )
