"""A request waits for a queue, a lock, another program or a sleep."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.command_loops import command_loops_of
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.limits import least_us, reaches
from neutron_perf.explaining.facts.sampled import caveat
from neutron_perf.explaining.facts.services import advice_for, service_of
from neutron_perf.explaining.facts.single_work import single_work_by_name
from neutron_perf.explaining.facts.slices import WORK
from neutron_perf.explaining.facts.waits import waited_us
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.explaining.queue_claims import claim_queue, is_long_in_queue
from neutron_perf.traces.tags import Layer

KIND = Kind("wait", "Waiting", Level.WAIT)

# Each pair is a time, and the share of the request that must go with it.
LIMITS = ((250_000, 0.5), (1_000_000, 0.2))
QUICK_COMMIT_US = 50_000


def find(facts: Facts) -> Iterator[Claim]:
    request = facts.request
    if is_long_in_queue(request, LIMITS):
        yield claim_queue(facts, KIND)
    if request.time_us < least_us(LIMITS):
        return
    core_us = request.which.core_wait_us
    if request.is_slow and reaches(core_us, request.time_us + request.queue_us, LIMITS[:1]):
        yield _claim_core(facts, core_us)
    for nodes in single_work_by_name(facts):
        if facts.spent_us(nodes) < least_us(LIMITS) and not nodes[0].name.startswith("BEGIN"):
            continue
        wait_us = sum(waited_us(facts, node) for node in nodes)
        if facts.reaches(wait_us, LIMITS) and not _is_sum_of_commits(facts, nodes, wait_us):
            yield _claim(facts, sorted(nodes, key=lambda each: -waited_us(facts, each)), wait_us)


def _is_sum_of_commits(facts: Facts, nodes: list[Node], wait_us: int) -> bool:
    """The database is not slow if a loop gets many quick answers from it."""
    if nodes[0].layer != Layer.OVSDB:
        return False
    calls = sum(node.calls for node in nodes)
    loops = (loop for loop in command_loops_of(facts) if loop.commits > 1)
    looped = sum(span.calls for loop in loops for span in loop.transactions)
    return 2 * looped > calls and wait_us < QUICK_COMMIT_US * calls


def _claim(facts: Facts, nodes: list[Node], wait_us: int) -> Claim:
    node, calls = nodes[0], sum(each.calls for each in nodes)
    advice, service = advice_for(node), service_of(node)
    # A transaction's queue has the transaction's line.
    caller = node.parent if node.parent and node.parent.layer == Layer.OVSDB else node
    where = facts.place(caller) if advice else facts.busy_lines(nodes)[0]
    return KIND.claim(
        facts,
        node,
        where=where,
        time_us=wait_us,
        spent=Spent(nodes, WORK),
        summary=(
            f"It waits {duration(wait_us)} for {service} ({node.name})"
            if service
            else f"{node.name} waits {duration(wait_us)}"
        )
        + (f" over {calls:,} calls" if calls > 1 else "")
        + ("" if advice else ", with next to no CPU and outside any recorded statement")
        + caveat(nodes, where),
        suggestion=advice or "Look for a sleep, a lock or network I/O in this function.",
        evidence={"wait_us": wait_us, "calls": calls, **({"service": service} if service else {})},
    )


def _claim_core(facts: Facts, wait_us: int) -> Claim:
    return KIND.claim(
        facts,
        facts.nodes[0],
        where=NOWHERE,
        time_us=wait_us,
        spent=Spent(facts.nodes),
        summary=f"It waits {duration(wait_us)} for a free CPU core, and runs for "
        f"{duration(facts.request.costs.cpu_us)}",
        suggestion="Look at what else runs on the host, and at CPU limits. More workers will not "
        "help.",
        evidence={"wait_us": wait_us, "queue": "core"},
    )
