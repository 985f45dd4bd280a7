"""What the kinds that are about a loop say alike."""

from typing import Any

from neutron_perf.basics.words import counted
from neutron_perf.explaining.blame import function_of
from neutron_perf.explaining.claims import Claim, Kind, ListFrom
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.lists import source_of
from neutron_perf.explaining.facts.loops import Loop, dearest_lines
from neutron_perf.explaining.facts.reads import is_own_statement
from neutron_perf.explaining.facts.receivers import choice_of, is_notice
from neutron_perf.traces import tags as tag

_FEWER_RECEIVERS = "Tell only the agents that need to know, and only when what they use changes."


def claim_loop(facts: Facts, kind: Kind, loop: Loop, remark: str = "", **details: Any) -> Claim:
    """Its summary says how often the loop repeats what, and then the remark."""
    node, request = loop.node, facts.request
    lookup = None
    if is_notice(node):
        lines, is_for_each_receiver, lookup = choice_of(facts, node)
        covers = [*loop.covers, *(lookup.walk() if lookup else ())]
        loop = loop._replace(lines=list(dict.fromkeys((*lines, *loop.lines))), covers=covers)
        if is_for_each_receiver:
            remark += ", once for each receiver. This line " + (
                "looks them up" if lookup else "has them all told"
            )
            details["suggestion"] = _FEWER_RECEIVERS
    statements = sum(each.statements for each in loop.repeated)
    summary = f"{node.name}, {node.runs:,} times"
    summary += f" for {counted(request.items, 'item')}" if request.items > 1 else ""
    if not node.is_sql and node.statements:
        about = "about " if node.statements % node.runs else ""
        summary += f", {about}{counted(node.statements / node.runs, 'statement')} each"
    summary += remark
    if statements > node.statements:
        summary += f"; the loop runs {statements:,} of {request.costs.statements:,} statements"
    evidence: dict[str, int | float | str] = {
        "repeats": node.runs,
        "items": request.items,
        "statements": statements,
        "statements_per_repeat": round(statements / node.runs, 1),
        "rows": sum(each.rows for each in loop.repeated),
        "objects": sum(each.objects for each in loop.repeated),
    }
    if request.is_brief and node.inferred:
        evidence["inferred"] = node.inferred
        summary += f". For {node.inferred:,} of those times, the line is inferred from the others"
    if relationship := node.span.tags.get(tag.RELATIONSHIP):
        evidence["relationship"] = str(relationship)
    builders = []
    if source := source_of(facts, node, loop.turns, set(loop.covers)):
        named = {function_of(line) for line in (loop.lines[0], loop.header) if line}
        if builders := [line for line in source.lines if function_of(line) not in named]:
            summary += (
                f". Its list may come from {builders[0].function}, "
                f"to judge by its {source.length:,} items"
            )
            evidence["list_from"] = str(builders[0])
    others = (n for n in loop.repeated if not n.is_sql or is_own_statement(facts, n))
    return kind.claim(
        facts,
        node,
        where=loop.lines[0],
        time_us=loop.time_us + (lookup.time_us if lookup else 0),
        covers=loop.covers,
        link=ListFrom(source.node) if source and source.node else None,
        summary=summary,
        evidence=evidence,
        loop=loop.header,
        inside=dearest_lines(facts, loop),
        also=(*builders, *loop.lines[1:], *loop.passed_over),
        faults=[str(n.span.tags.get(tag.RELATIONSHIP, n.name)) for n in others if n is not node],
        **details,
    )
