"""A loop commits an OVSDB transaction in each turn."""

from collections.abc import Iterator

from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.command_loops import CommandLoop, command_loops_of
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.ovsdb import ovsdb_growth
from neutron_perf.traces.tags import Layer

KIND = Kind(
    "ovsdb-transactions", "An OVSDB transaction per item", Level.OPERATIONS, has_own_cure=True
)

MIN_COMMITS = 2  # Each is a round trip, a commit in the cluster, and an update for every client.


def find(facts: Facts) -> Iterator[Claim]:
    return (_claim(facts, loop) for loop in command_loops_of(facts) if loop.commits >= MIN_COMMITS)


def _claim(facts: Facts, loop: CommandLoop) -> Claim:
    node, figures = loop.commands[0], loop.figures
    parents = filter(None, dict.fromkeys(each.parent for each in loop.commands))
    work = [inner for each in parents if each.layer == Layer.OVSDB for inner in each.walk()]
    return KIND.claim(
        facts,
        node,
        where=loop.at.line,
        time_us=sum(span.duration_us for span in loop.transactions),
        covers=[each for each in work if not each.is_sql],
        spent=Spent(work),
        summary=f"The loop commits {figures['transactions']:,} OVSDB transactions, and waits for "
        f"each. They run {node.name} {loop.repeats:,} times",
        suggestion="Open one transaction before the loop, and add every command to it.",
        loop=loop.at.header,
        also=loop.other_lines,
        evidence=figures,
        growth=ovsdb_growth(facts, loop.commands, "ovsdb_commands"),
    )
