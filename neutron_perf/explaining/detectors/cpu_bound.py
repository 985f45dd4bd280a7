"""A function's own Python takes much of the request's CPU."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.blame import code_of, function_of
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level, Use
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.sampled import caveat, loop_round
from neutron_perf.traces.frames import Frame

KIND = Kind("cpu-bound", "CPU-bound", Level.TIME)

MIN_CPU_US = 100_000
# Each pair is CPU time, and the share of the request's that must go with it.
LIMITS = ((MIN_CPU_US, 0.4), (1_000_000, 0.2))
CPU_US_PER_STATEMENT = 30_000  # building and compiling a statement for the first time
# A function that is called so often, and is so quick, is not to blame for the sum.
MANY_CALLS_PER_ITEM, QUICK_US = 5, 1000


def find(case: Case) -> Iterator[Claim]:
    request = case.request
    if request.costs.cpu_us < MIN_CPU_US or not request.knows("cpu_us"):
        return
    for nodes in case.open_by_name():
        if case.spent_us(nodes) < MIN_CPU_US:
            continue
        own = {node: case.own(node) for node in nodes}
        cpu_us = sum(cpu_us for _, cpu_us in own.values())
        if all(cpu_us < max(least, share * request.costs.cpu_us) for least, share in LIMITS):
            continue
        statements = [child for node in nodes for child in node.children.values() if child.is_sql]
        if any(statement in case.explained for statement in statements):
            continue
        if cpu_us < CPU_US_PER_STATEMENT * len(statements):
            continue
        nodes.sort(key=lambda each: -own[each][1])
        node, lines = nodes[0], case.busy_lines(nodes, on_cpu=True)
        calls = sum(each.calls for each in nodes)
        named = case.line_in(node) or case.place(node), lines[0]
        suggestion = (
            "Record it with `neutron-perf flame` to see which lines. If they repeat the same work "
            "for each item, do it once."
        )
        also: tuple[Frame, ...] = ()
        is_many = MANY_CALLS_PER_ITEM * request.items <= calls and cpu_us <= QUICK_US * calls
        if is_many and (callers := _callers(case, nodes, lines)):
            lines, also = callers, (*(at for at in callers[1:2] if at != callers[0]), lines[0])
            suggestion = (
                f"Each call is quick, but there are {calls // request.items:,} for each "
                "item. Work out once what is the same for all of them."
            )
        claim = case.claim(
            KIND,
            node,
            where=lines[0],
            time_us=sum(time_us for time_us, _ in own.values()),
            summary=f"{node.name} spends {duration(cpu_us)} of CPU in its own Python"
            + (f", over {calls:,} calls" if calls > 1 else "")
            + caveat(nodes, lines[0], on_cpu=True),
            suggestion=suggestion,
            also=also,
            evidence={"cpu_us": cpu_us, "calls": calls, "layer": node.layer},
        )
        claim.spent_in, claim.uses = nodes, (Use.PYTHON,)
        for line in named:
            claim.finding.was_at(line)
        if len(lines) > 1:
            claim.finding.stack = lines
        claim.may_fill_caches = not request.is_slow
        yield claim


def _callers(case: Case, nodes: list[Node], lines: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """The sampled lines that lead to the nodes' function, innermost first."""
    code, functions = code_of(nodes[0].span), [function_of(line) for line in lines]
    if not code or function_of(code) not in functions:
        return ()
    outer = lines[functions.index(function_of(code)) + 1 :] or loop_round(nodes)
    return tuple(line for line in outer if not case.helpers.is_plumbing(line))
