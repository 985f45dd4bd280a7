"""A function's own Python takes much of the request's CPU."""

from collections.abc import Iterator

from neutron_perf.analysis.case import Case, Claim, Kind, Level, Use
from neutron_perf.model.words import duration

KIND = Kind("cpu-bound", "CPU-bound", Level.TIME)

MIN_CPU_US = 100_000
# Each pair is CPU time, and the share of the request's that must go with it.
LIMITS = ((MIN_CPU_US, 0.4), (1_000_000, 0.2))
CPU_US_PER_STATEMENT = 30_000  # building and compiling a statement for the first time


def find(case: Case) -> Iterator[Claim]:
    request = case.request
    if request.costs.cpu_us < MIN_CPU_US:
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
        node, lines = nodes[0], case.busy_lines(nodes)
        calls = sum(each.calls for each in nodes)
        claim = case.claim(
            KIND,
            node,
            where=lines[0],
            time_us=sum(time_us for time_us, _ in own.values()),
            summary=f"{node.name} spends {duration(cpu_us)} of CPU in its own Python"
            + (f", over {calls:,} calls" if calls > 1 else ""),
            suggestion="Record it with `neutron-perf flame` to see which lines, then do that "
            "work once instead of for each item.",
            evidence={"cpu_us": cpu_us, "calls": calls, "layer": node.layer},
        )
        claim.spent_in, claim.uses = nodes, (Use.PYTHON,)
        claim.finding.was_at(case.line_in(node) or case.place(node))
        if len(lines) > 1:
            claim.finding.stack = lines
        claim.may_fill_caches = not request.is_slow
        yield claim
