"""The work of a request that no loop repeats, and that is judged by its size or its time."""

from operator import attrgetter

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.loops import loops_of
from neutron_perf.explaining.facts.reads import explosions_of
from neutron_perf.explaining.facts.stackless_loops import stackless_loops_of
from neutron_perf.explaining.facts.stalls import split_own
from neutron_perf.explaining.facts.waits import stuck_nodes

STALL_US = 500_000


@fact
def in_loops(facts: Facts) -> set[Node]:
    covers = [loop.covers for loop in loops_of(facts)]
    return set().union(*covers, *(loop.covers for loop in stackless_loops_of(facts)))


@fact
def single_statements(facts: Facts) -> list[Node]:
    """Without those that a join explodes, whose rows say nothing of what was asked for."""
    others = in_loops(facts) | explosions_of(facts).keys() | stuck_nodes(facts)
    return [node for node in facts.statements if node not in others]


@fact
def single_work_by_name(facts: Facts) -> list[list[Node]]:
    """Calls and statements. A loop is not to blame for one call that stalls."""
    others = {node for node in in_loops(facts) if not stalls_once(facts, node)} | stuck_nodes(facts)
    nodes = (node for node in facts.nodes if node not in others)
    return list(group_by(nodes, attrgetter("name")).values())


def stalls_once(facts: Facts, node: Node) -> bool:
    """Whether one call has most of the time that the node's calls spend by themselves."""
    if node.is_sql or facts.spent_us([node]) < STALL_US:
        return False
    single = (span for span in (*node.spans, *node.within) if span.calls == 1)
    longest_us = max((split_own(s, facts.request.own_us(s)).work_us for s in single), default=0)
    return longest_us >= STALL_US and 2 * longest_us > facts.spent_us([node])
