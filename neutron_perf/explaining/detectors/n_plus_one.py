"""A loop runs a statement, call or command once for each item."""

from collections.abc import Iterator

from neutron_perf.explaining.declarations import declare, of_repeats
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.loops import Loop, claim_loop, loops_of, of_duplicates
from neutron_perf.explaining.facts.reads import answer_carries
from neutron_perf.explaining.facts.stackless_loops import claim_rounds
from neutron_perf.explaining.finding import Finding
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Layer

KIND = Kind("n-plus-one", "Repeated per item", Level.STATEMENTS)


def find(case: Case) -> Iterator[Claim]:
    yield from claim_rounds(case, KIND)
    named = {claim.node for claim in case.claims if claim.kind.level == Level.OPERATIONS}
    for loop in case.once(loops_of):
        if (node := loop.node) in named:
            continue
        remark, advice = of_duplicates(case, node.spans) if node.is_sql else ("", "")
        if node.is_read and not node.rows and case.request.knows("rows"):
            remark = ", all empty"
        claim = claim_loop(case, KIND, loop, remark, _suggestion(loop, advice))
        declare(claim, of_repeats(node, loop.repeated))
        marked = (each.span.tags.get(tag.LEFT_OUT) for each in node.ancestors())
        if left_out := next(filter(None, marked), None):
            claim.finding.evidence["left_out"] = left_out
            claim.finding.suggestion += f" It only fills {left_out}, which `fields` left out."
        elif line := _ignoring_fields(case, node):
            _move(claim.finding, line)
            claim.list_from = (
                None  # That read is for nothing too, so this line is the cause of both.
            )
        yield claim


def _ignoring_fields(case: Case, node: Node) -> Frame | None:
    """The line of the request's plugin call, if that has `fields`, and they cannot need so much."""
    request = case.request
    calls = [call for call in node.ancestors() if call.layer == Layer.PLUGIN and call.stack]
    if not (calls and tag.FIELDS in calls[-1].span.tags and request.answer_bytes):
        return None
    needed = answer_carries(request.items, request.answer_bytes)
    if calls[-1].calls > 1 or not node.is_sql or node.runs <= needed:
        return None
    within = reversed(node.stack[: -len(calls[-1].stack)])
    return next((frame for frame in within if not case.helpers.is_plumbing(frame)), None)


def _move(finding: Finding, line: Frame) -> None:
    """To load it in fewer statements would still be to load it for nothing."""
    finding.formerly = finding.identities
    finding.also = tuple(at for at in dict.fromkeys((finding.where, *finding.also)) if at != line)
    finding.where, finding.declaration = line, None
    finding.suggestion = (
        "The answer looks too short to need this. Load only what `fields` asks for."
    )


def _suggestion(loop: Loop, for_duplicates: str) -> str:
    node = loop.node
    if node.span.tags.get(tag.LAZY_LOAD):
        attribute = node.span.tags.get(tag.RELATIONSHIP, "the attribute")
        return f"Load {attribute} with the query that fetches the items (selectinload)."
    if node.layer == Layer.COMMAND:
        return "Give one command all the items, or use a library that keeps its connection open."
    if loop.writes:
        return "Write all the items in one statement."
    if for_duplicates:
        return for_duplicates
    if node.statements:
        return "Load this for all the items in one statement before the loop, then look it up."
    return "Send all the items in one call."
