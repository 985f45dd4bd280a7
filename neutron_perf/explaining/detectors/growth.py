"""A line's counts grow with size, faster than the answer does."""

from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import of_excess, of_repeats
from neutron_perf.explaining.facts.growth import growth_of
from neutron_perf.explaining.facts.loops import repeating_line
from neutron_perf.explaining.facts.reads import Site, fetch_sites, is_own_statement
from neutron_perf.explaining.facts.series import MEASURES
from neutron_perf.explaining.facts.single_work import single_statements
from neutron_perf.traces import tags as tag

KIND = Kind("growth", "Grows faster than its answer", Level.SIZE)


def find(facts: Facts) -> Iterator[Claim]:
    series = facts.series
    if not series or series.of_cloud or not series.is_proof:
        return
    sites = fetch_sites(facts, single_statements(facts))
    statements = [node for node in sites if tag.DB_TABLE in node.span.tags]
    for node in statements:
        if node.runs > series.sizes[-2].total([node], "statements") > 0:
            sites[node] = Site(*repeating_line(facts, node))
    small, large = series.sizes[0], series.sizes[-1]
    answer = f"stays at {counted(large.items, 'item')}"
    if large.items != small.items:
        answer = f"goes from {small.items:,} to {large.items:,} items"
    for where, nodes in group_by(statements, lambda node: sites[node].line).items():
        growth = growth_of(series, nodes, MEASURES)
        # What only the largest request does may be a cache that had just expired.
        if not (growth and growth.points[-2][1]):
            continue
        if repeats := growth.measure == "statements":
            main = max(nodes, key=lambda node: (is_own_statement(facts, node), node.runs))
        else:
            main = max(nodes, key=lambda node: node.rows)
        subject, count = sites[main].call or main, growth.points[-1][1]
        yield KIND.claim(
            facts,
            subject,
            where=where,
            time_us=sum(node.time_us for node in nodes),
            covers=nodes,
            verdict=of_repeats(subject) if repeats else of_excess(nodes),
            also=[line for node in nodes for line in sites[node].passed_over],
            summary=f"This line costs {count:,} {growth.measure} at size {large.size:,}, "
            f"through {subject.name}, while the request {answer}",
            suggestion="Handle all the items in one statement."
            if repeats
            else "Filter or count in SQL, and do not load collections that this line leaves "
            "unused.",
            evidence={growth.measure: count, "items": large.items},
            growth=growth._replace(span=subject.name),
        )
