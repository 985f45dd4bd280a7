"""A loop runs a statement, call or command once for each item."""

from collections.abc import Iterator

from neutron_perf.analysis.case import Case, Claim, Kind, Level
from neutron_perf.analysis.declarations import declare, of_repeats
from neutron_perf.analysis.loops import Loop, claim_loop, loops_of
from neutron_perf.analysis.rounds import claim_rounds
from neutron_perf.model import tags as tag
from neutron_perf.model.tags import Layer

KIND = Kind("n-plus-one", "Repeated per item", Level.STATEMENTS)


def find(case: Case) -> Iterator[Claim]:
    yield from claim_rounds(case, KIND)
    named = {claim.node for claim in case.claims if claim.kind.level == Level.OPERATIONS}
    for loop in case.once(loops_of):
        if (node := loop.node) in named:
            continue
        is_same = node.is_sql and node.total(tag.DUPLICATES) >= node.runs - 1
        remark = ", all with the same parameters" if is_same else ""
        if node.is_read and not node.rows:
            remark = ", all empty"
        claim = claim_loop(case, KIND, loop, remark, _suggestion(loop, is_same))
        declare(claim, of_repeats(node, loop.repeated))
        marked = (each.span.tags.get(tag.LEFT_OUT) for each in node.ancestors())
        if left_out := next(filter(None, marked), None):
            claim.finding.evidence["left_out"] = left_out
            claim.finding.suggestion += f" It only fills {left_out}, which `fields` left out."
        yield claim


def _suggestion(loop: Loop, is_same: bool) -> str:
    node = loop.node
    if node.span.tags.get(tag.LAZY_LOAD):
        attribute = node.span.tags.get(tag.RELATIONSHIP, "the attribute")
        return f"Load {attribute} with the query that fetches the items (selectinload)."
    if node.layer == Layer.COMMAND:
        return "Give one command all the items, or use a library that keeps its connection open."
    if loop.writes:
        return "Write all the items in one statement."
    if is_same:
        return "Read it once, before the loop."
    if node.statements:
        return "Load this for all the items in one statement before the loop, then look it up."
    return "Send all the items in one call."
