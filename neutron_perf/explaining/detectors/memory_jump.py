"""The worker's memory jumped during a request. The server decides from what size it says so."""

from collections.abc import Iterator

from neutron_perf.explaining.blame import frames_of
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.traces import tags as tag

KIND = Kind("memory-jump", "Memory jump", Level.EFFECT, needs_spans=False, follows_faults=True)


def find(facts: Facts) -> Iterator[Claim]:
    root, costs = facts.request.root, facts.request.costs
    if (grown := root.count(tag.MEMORY_GROWTH)) <= 0:
        return
    span_id = root.tags.get(tag.MEMORY_SPAN)
    holders = (node for node in facts.nodes for span in node.spans if span.span_id == span_id)
    node = next(holders, facts.nodes[0])
    stack = frames_of(root.text(tag.MEMORY_STACK))
    yield KIND.claim(
        facts,
        node,
        where=facts.helpers.issuer(stack) if stack else None,
        stack=stack,
        time_us=node.time_us,
        summary=f"The worker's memory grows by {grown / 2**20:,.0f} MB"
        + (f" in {node.name}" if node.parent else "")
        + f", in a request that loads {facts.request.counted(costs.rows, 'row')} and "
        + facts.request.counted(costs.objects, "object")
        + (". It grew most at this line, or in the loop that starts there" if stack else ""),
        suggestion="Load or build less at once: paginate, select only the columns in use, or "
        "work in batches. Python seldom gives such memory back."
        if stack or node.parent
        else "No sample shows where it grew. Trace this operation, or look at what ran beside it.",
        evidence={"bytes": grown, "rows": costs.rows, "objects": costs.objects},
        plan=None,  # The memory is in Python, whatever the database did.
    )
