"""A request loads far more than it returns."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from neutron_perf.basics.words import counted
from neutron_perf.explaining.declarations import declare, of_excess
from neutron_perf.explaining.facts import reads
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame

KIND = Kind("over-fetch", "Loads more than it returns", Level.VOLUME)

MIN_FETCHED = 50
MIN_SHARE_OF_OBJECTS = 0.2


def find(case: Case) -> Iterator[Claim]:
    request = case.request
    enough = max(MIN_FETCHED, reads.answer_carries(request.items, request.answer_bytes))
    if max(request.costs.objects, request.costs.rows) < enough:
        return
    reading = [node for node in case.open_statements() if node.rows]
    if not any(_is_wide(case, node) for node in reading):
        return
    sites: dict[Frame, dict[object, list[Node]]] = defaultdict(lambda: defaultdict(list))
    calls: dict[Node, Node | None] = {}
    for node, (where, call) in reads.fetch_sites(case, reading).items():
        calls[node] = call
        sites[where][calls[node] or (node.parent, node.span.tags.get(tag.STACK))].append(node)
    for where, by_call in sites.items():
        # Many small reads are another fault, so the widest alone must be too wide.
        read = max(by_call.values(), key=partial(_fetched_at_once, case))
        nodes = [node for each in by_call.values() for node in each]
        widest = max(read, key=lambda node: (node.objects or node.rows) / node.runs)
        fetched, rows = _fetched_at_once(case, read), widest.rows / widest.runs
        if (
            fetched >= enough
            and _is_wide(case, widest)
            and not reads.answer_lists(rows, fetched, request.answer_bytes)
            and _fetched(case, nodes) >= MIN_SHARE_OF_OBJECTS * request.costs.objects
        ):
            time_us = sum(each.time_us for each in {calls[node] or node for node in nodes})
            claim = _claim(case, where, calls[widest] or widest, nodes, time_us)
            yield declare(claim, of_excess(read))


def _is_wide(case: Case, node: Node) -> bool:
    return node.rows > 2 * case.request.items * node.runs


def _fetched(case: Case, nodes: list[Node]) -> int:
    """Rows count where they are not turned into objects."""
    return sum(
        node.objects or (node.rows if reads.is_own_statement(case, node) else 0) for node in nodes
    )


def _fetched_at_once(case: Case, read: list[Node]) -> float:
    return _fetched(case, read) / min(node.runs for node in read)


def _claim(case: Case, where: Frame, subject: Node, nodes: list[Node], time_us: int) -> Claim:
    objects = sum(node.objects for node in nodes)
    rows = sum(node.rows for node in nodes)
    commonest = reads.entities_of(span for node in nodes for span in node.spans).most_common(3)
    classes = ", ".join(f"{count:,} {name}" for name, count in commonest)
    if classes and (others := objects - sum(count for _, count in commonest)) > 0:
        classes += f", {counted(others, 'other')}"
    loaded = f"{counted(objects, 'object')} ({classes})" if classes else counted(rows, "row")
    items = 0 if case.request.is_empty_list else case.request.items
    return case.claim(
        KIND,
        subject,
        where=where,
        time_us=time_us,
        covers=nodes,
        summary=f"This line loads {loaded} through {subject.name}, in a request for "
        f"{counted(items, 'item')}",
        suggestion="Select only the columns that this line uses, and filter or count in SQL.",
        evidence={"objects": objects, "rows": rows, "items": items},
    )
