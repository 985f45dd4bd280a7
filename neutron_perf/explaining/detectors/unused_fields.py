"""A call is asked for a few fields, and does the work for all of them."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.explaining.blame import code_of
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts import declarations
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.single_work import in_loops
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Layer

KIND = Kind("unused-fields", "Works for fields that were left out", Level.READ)

MIN_STEPS = 300  # extender calls and objects, all for nothing
STEPS_PER_STATEMENT = 20
MIN_SHARE = 0.25  # of all the request's steps
NAMED_FIELDS = 5


def find(facts: Facts) -> Iterator[Claim]:
    for call in facts.nodes:
        if tag.FIELDS not in call.span.tags or call in in_loops(facts):
            continue
        marked = (node for node in call.children.values() if tag.LEFT_OUT in node.span.tags)
        needless = [node for node in marked if node not in in_loops(facts)]
        extenders = [node for node in needless if not node.is_sql]
        loads = [node for node in needless if node.is_sql]
        steps = sum(_steps(facts, node) for node in needless)
        if steps >= max(MIN_STEPS * call.calls, MIN_SHARE * _steps(facts, facts.nodes[0])):
            yield _claim(facts, call, extenders, loads, steps)


def _steps(facts: Facts, node: Node) -> int:
    """A measure of work that repeats, as time does not."""
    inner = node.walk() if node is facts.nodes[0] else _outside_loops(facts, node)
    return sum(
        STEPS_PER_STATEMENT * each.runs + each.objects if each.is_sql else each.calls
        for each in inner
        if each.is_sql or each.layer == Layer.EXTENDER
    )


def _outside_loops(facts: Facts, node: Node) -> list[Node]:
    return [each for each in node.walk() if each not in in_loops(facts)]


def _claim(facts: Facts, call: Node, extenders: list[Node], loads: list[Node], steps: int) -> Claim:
    extenders.sort(key=lambda node: -_steps(facts, node))
    keys = [key for node in extenders for key in str(node.span.tags[tag.LEFT_OUT]).split(",")]
    keys = list(dict.fromkeys(keys))
    more = f" and {len(keys) - NAMED_FIELDS} more" if len(keys) > NAMED_FIELDS else ""
    calls, objects = sum(node.calls for node in extenders), sum(node.objects for node in loads)
    works = []
    if extenders:
        names = ", ".join(keys[:NAMED_FIELDS])
        works.append(f"makes {counted(calls, 'extender call')} to fill {names}{more}")
    if loads:
        works.append(f"runs {counted(len(loads), 'eager load')} for {counted(objects, 'object')}")
    lines = [line for node in extenders[:3] if (line := code_of(node.span))]
    one = bool(lines) and 2 * _steps(facts, extenders[0]) >= steps
    heavy = (node for node in loads if not one and 2 * _steps(facts, node) >= steps)
    loader = next(map(declarations.eager_loader, heavy), None)
    return KIND.claim(
        facts,
        extenders[0] if one else call,
        where=lines.pop(0) if one else _own_line(facts, call),
        time_us=sum(node.time_us for node in (*extenders, *loads)),
        covers=[each for node in (*extenders, *loads) for each in _outside_loops(facts, node)],
        summary=f"{call.name} is asked for {counted(call.span.count(tag.FIELDS), 'field')}, "
        f"yet {', and '.join(works)}",
        suggestion="Skip the extenders and eager loads whose fields were not asked for.",
        evidence={"extender_calls": calls, "objects": objects, "left_out": ", ".join(keys)},
        also=lines,
        verdict=loader and declarations.Verdict(loader, "", ""),
    )


def _own_line(facts: Facts, call: Node) -> Frame:
    """Where the call runs its query, which is where it also builds its answer."""
    reads = (node for node in call.children.values() if node.is_read and node.rows)
    query = next(reads, None)
    return facts.place(query) if query else code_of(call.span) or facts.place(call)
