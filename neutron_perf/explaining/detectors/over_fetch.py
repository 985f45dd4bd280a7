"""A request loads far more than it returns."""

from collections.abc import Iterator
from functools import partial

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts import reads
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import of_excess
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.single_work import single_statements

KIND = Kind("over-fetch", "Loads more than it returns", Level.VOLUME)

MIN_FETCHED = 50
MIN_SHARE_OF_OBJECTS = 0.2


def find(facts: Facts) -> Iterator[Claim]:
    request = facts.request
    enough = max(MIN_FETCHED, reads.answer_carries(request.items, request.answer_bytes))
    if max(request.costs.objects, request.costs.rows) < enough:
        return
    reading = [node for node in single_statements(facts) if node.rows]
    if not any(_is_wide(facts, node) for node in reading):
        return
    items = 0 if request.is_empty_list else request.items
    sites = reads.fetch_sites(facts, reading)
    for nodes in group_by(reading, lambda node: sites[node].line).values():
        # Statements without a stack may be from any lines, so each is a read by itself.
        by_call = group_by(nodes, lambda n: sites[n].call or (n.parent, n.stack or n))
        # Many small reads are another fault, so the widest alone must be too wide.
        read = max(by_call.values(), key=partial(_fetched_at_once, facts))
        widest = max(read, key=lambda node: (node.objects or node.rows) / node.runs)
        fetched, rows = _fetched_at_once(facts, read), widest.rows / widest.runs
        if (
            fetched >= enough
            and _is_wide(facts, widest)
            and not reads.answer_lists(rows, fetched, request.answer_bytes)
            and _fetched(facts, nodes) >= MIN_SHARE_OF_OBJECTS * request.costs.objects
        ):
            time_us = sum(each.time_us for each in {sites[node].call or node for node in nodes})
            yield KIND.claim(
                facts,
                subject := sites[widest].call or widest,
                where=sites[widest].line,
                time_us=time_us,
                covers=nodes,
                verdict=of_excess(read),
                also=[line for node in nodes for line in sites[node].passed_over],
                summary=f"This line loads {_loaded(nodes)} through {subject.name}, in a request "
                f"for {counted(items, 'item')}",
                suggestion="Select only the columns that this line uses, and filter or count in "
                "SQL.",
                evidence={
                    "objects": sum(node.objects for node in nodes),
                    "rows": sum(node.rows for node in nodes),
                    "items": items,
                },
            )


def _is_wide(facts: Facts, node: Node) -> bool:
    return node.rows > 2 * facts.request.items * node.runs


def _fetched(facts: Facts, nodes: list[Node]) -> int:
    """Rows count where they are not turned into objects."""
    return sum(
        node.objects or (node.rows if reads.is_own_statement(facts, node) else 0) for node in nodes
    )


def _fetched_at_once(facts: Facts, read: list[Node]) -> float:
    return _fetched(facts, read) / min(node.runs for node in read)


def _loaded(nodes: list[Node]) -> str:
    objects = sum(node.objects for node in nodes)
    rows = sum(node.rows for node in nodes)
    commonest = reads.entities_of(span for node in nodes for span in node.spans).most_common(3)
    classes = ", ".join(f"{count:,} {name}" for name, count in commonest)
    if classes and (others := objects - sum(count for _, count in commonest)) > 0:
        classes += f", {counted(others, 'other')}"
    return f"{counted(objects, 'object')} ({classes})" if classes else counted(rows, "row")
