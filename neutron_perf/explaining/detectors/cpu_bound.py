"""A function's own Python takes much of the request's CPU."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.blame import code_of, function_of
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.limits import least_us, reaches
from neutron_perf.explaining.facts.reads import explosions_of
from neutron_perf.explaining.facts.sampled import caveat, loop_round, own_samples, steady
from neutron_perf.explaining.facts.single_work import in_loops, single_work_by_name
from neutron_perf.explaining.facts.slices import Activity
from neutron_perf.traces.frames import Frame

KIND = Kind("cpu-bound", "CPU-bound", Level.TIME, may_fill_caches=True)

# Each pair is CPU time, and the share of the request's that must go with it.
LIMITS = ((100_000, 0.4), (1_000_000, 0.2))
MIN_CPU_US = least_us(LIMITS)
# The most that it takes to build a statement, and to compile it for the first time.
BUILDING_US, COMPILING_US = 5_000, 30_000
# A function that is called so often, and is so quick, is not to blame for the sum.
MANY_CALLS_PER_ITEM, QUICK_US = 5, 1000


def find(facts: Facts) -> Iterator[Claim]:
    request = facts.request
    if request.costs.cpu_us < MIN_CPU_US or not request.knows("cpu_us"):
        return
    for nodes in single_work_by_name(facts):
        if facts.spent_us(nodes) < MIN_CPU_US:
            continue
        own = {node: facts.own(node) for node in nodes}
        cpu_us = sum(cpu_us for _, cpu_us in own.values())
        # A short time must be much of the request by the clock too.
        whole_us = request.costs.cpu_us if cpu_us >= LIMITS[0][0] else request.time_us
        if not reaches(cpu_us, whole_us, LIMITS):
            continue
        statements = [child for node in nodes for child in node.children.values() if child.is_sql]
        holds_up_loop = any(node in in_loops(facts) for node in nodes)  # by one stall
        repeats = sum(each.runs for each in in_loops(facts).intersection(statements))
        is_explained = cpu_us < COMPILING_US * repeats or explosions_of(facts).keys() & statements
        if is_explained and not holds_up_loop:
            continue
        each_us = BUILDING_US if request.is_warm else COMPILING_US
        if cpu_us < each_us * len(statements) and not _is_seen_elsewhere(nodes, statements):
            continue
        nodes = sorted(nodes, key=lambda each: -own[each][1])
        node, lines = nodes[0], facts.busy_lines(nodes, on_cpu=True)
        calls = sum(each.calls for each in nodes)
        suggestion = (
            "Record it with `neutron-perf flame` to see which lines. If they repeat the same work "
            "for each item, do it once."
        )
        also: tuple[Frame, ...] = ()
        is_many = MANY_CALLS_PER_ITEM * request.items <= calls and cpu_us <= QUICK_US * calls
        if is_many and (callers := _callers(facts, nodes, lines)):
            lines, also = callers, (*(at for at in callers[1:2] if at != callers[0]), lines[0])
            suggestion = (
                f"Each call is quick, but there are {calls // request.items:,} for each "
                "item. Work out once what is the same for all of them."
            )
        yield (KIND._replace(level=Level.WAIT) if holds_up_loop else KIND).claim(
            facts,
            node,
            where=lines[0],
            time_us=sum(time_us for time_us, _ in own.values()),
            summary=f"{node.name} spends {duration(cpu_us)} of CPU in its own Python"
            + (f", over {calls:,} calls" if calls > 1 else "")
            + caveat(nodes, lines[0], on_cpu=True),
            suggestion=suggestion,
            also=also,
            covers=[] if holds_up_loop or repeats else statements or nodes,
            spent=Spent(nodes, [Activity.PYTHON]),
            evidence={"cpu_us": cpu_us, "calls": calls, "layer": node.layer},
            stack=lines if len(lines) > 1 else (),
        )


def _is_seen_elsewhere(nodes: list[Node], statements: list[Node]) -> bool:
    """Whether the samples keep to a line that leads to no statement."""
    stack = steady(own_samples(nodes, on_cpu=True)).stack
    issuing = {line for node in statements for line in node.stack}
    return bool(stack) and all(node.stack for node in statements) and stack[0] not in issuing


def _callers(facts: Facts, nodes: list[Node], lines: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """The sampled lines that lead to the nodes' function, innermost first."""
    code, functions = code_of(nodes[0].span), [function_of(line) for line in lines]
    if not code or function_of(code) not in functions:
        return ()
    outer = lines[functions.index(function_of(code)) + 1 :] or loop_round(nodes)
    return tuple(line for line in outer if not facts.helpers.is_plumbing(line))
