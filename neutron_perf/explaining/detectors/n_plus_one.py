"""A loop runs a statement, call or command once for each item."""

from collections.abc import Iterator, Sequence

from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.declarations import of_repeats
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.loops import Loop, loops_of
from neutron_perf.explaining.facts.reads import answer_carries, has_one_set_of_parameters
from neutron_perf.explaining.facts.stackless_loops import StacklessLoop, stackless_loops_of
from neutron_perf.explaining.loop_claims import claim_loop
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

KIND = Kind("n-plus-one", "Repeated per item", Level.STATEMENTS, has_own_cure=True)

_READ_AT_ONCE = "Load this for all the items in one statement before the loop, then look it up."
_WRITE_AT_ONCE = "Write all the items in one statement."
_READ_LESS = "The answer looks too short to need this. Load only what `fields` asks for."


def find(facts: Facts) -> Iterator[Claim]:
    yield from (_claim_stackless(facts, loop) for loop in stackless_loops_of(facts))
    yield from (_claim(facts, loop) for loop in loops_of(facts) if not loop.repeats_an_operation)


def _claim(facts: Facts, loop: Loop) -> Claim:
    node = loop.node
    remark, advice = _of_duplicates(facts, node.spans) if node.is_sql else ("", "")
    if node.is_read and not node.rows and facts.request.knows("rows"):
        remark = ", all empty"
    verdict = of_repeats(node, loop.repeated)
    marked = (each.span.tags.get(tag.LEFT_OUT) for each in node.ancestors())
    left_out = next(filter(None, marked), None)
    if not left_out and (line := _ignoring_fields(facts, node)):
        # To load it in fewer statements would still be to load it for nothing.
        declared = [each.place for each in (verdict.culprit, *verdict.others)] if verdict else []
        loop = loop._replace(lines=list(dict.fromkeys((line, *loop.lines, *declared))))
        claim = claim_loop(facts, KIND, loop, remark, suggestion=_READ_LESS)
        claim.link = None  # The read of its list is for nothing too: this line causes both.
        return claim
    suggestion = _suggestion(loop, advice)
    claim = claim_loop(facts, KIND, loop, remark, suggestion=suggestion, verdict=verdict)
    if left_out:
        claim.finding.evidence["left_out"] = left_out
        claim.finding.suggestion += f" It only fills {left_out}, which `fields` left out."
    return claim


def _claim_stackless(facts: Facts, loop: StacklessLoop) -> Claim:
    node, repeats, statements = loop.node, len(loop.openers), len(loop.spans)
    remark, advice = _of_duplicates(facts, loop.openers)
    summary = f"{node.name}, {repeats:,} times{remark}"
    if node.parent and node.parent.parent:
        summary += f", in {node.parent.name}"
    if statements > repeats:
        total = facts.request.costs.statements
        summary += f"; the loop runs {statements:,} of {total:,} statements"
    return KIND.claim(
        facts,
        node,
        time_us=sum(span.duration_us for span in loop.spans),
        covers=loop.covers,
        summary=summary,
        suggestion=advice or (_READ_AT_ONCE if node.is_read else _WRITE_AT_ONCE),
        evidence={
            "repeats": repeats,
            "statements": statements,
            "statements_per_repeat": round(statements / repeats, 1),
        },
    )


def _of_duplicates(facts: Facts, runs: Sequence[Span]) -> tuple[str, str]:
    """A remark and advice, if the runs of a read nearly all repeat earlier ones."""
    again = sum(span.count(tag.DUPLICATES) for span in runs)
    count = sum(span.calls + span.count(tag.FOLDED_CALLS) for span in runs)
    if again < count - 1:
        return "", ""
    if has_one_set_of_parameters(facts, runs):
        return ", all with the same parameters", "Read it once, before the loop."
    remark = f", {'all' if again >= count else f'{again:,}'} of which repeat an earlier read"
    return remark, "Keep what the earlier reads returned, and pass it on."


def _ignoring_fields(facts: Facts, node: Node) -> Frame | None:
    """The line of the request's plugin call, if that has `fields`, and they cannot need so much."""
    request = facts.request
    calls = [call for call in node.ancestors() if call.layer == Layer.PLUGIN and call.stack]
    if not (calls and tag.FIELDS in calls[-1].span.tags and request.answer_bytes):
        return None
    needed = answer_carries(request.items, request.answer_bytes)
    if calls[-1].calls > 1 or not node.is_sql or node.runs <= needed:
        return None
    within = reversed(node.stack[: -len(calls[-1].stack)])
    return next((frame for frame in within if not facts.helpers.is_plumbing(frame)), None)


def _suggestion(loop: Loop, for_duplicates: str) -> str:
    node = loop.node
    if node.span.tags.get(tag.LAZY_LOAD):
        attribute = node.span.tags.get(tag.RELATIONSHIP, "the attribute")
        return f"Load {attribute} with the query that fetches the items (selectinload)."
    if node.layer == Layer.COMMAND:
        return "Give one command all the items, or use a library that keeps its connection open."
    if loop.writes:
        return _WRITE_AT_ONCE
    if node.statements:
        return for_duplicates or _READ_AT_ONCE
    return "Send all the items in one call."
