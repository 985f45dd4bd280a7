"""A loop makes an OVSDB command for each item."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.command_loops import CommandLoop, command_loops_of
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.ovsdb import ovsdb_growth

KIND = Kind("ovsdb-per-item", "An OVSDB command per item", Level.STATEMENTS)

MIN_TURNS = 10  # A few commands in one transaction are how OVSDB is meant to be used.
SCANNING_ROWS = 10  # for each command


def find(facts: Facts) -> Iterator[Claim]:
    return (_claim(facts, loop) for loop in command_loops_of(facts) if loop.turns >= MIN_TURNS)


def _claim(facts: Facts, loop: CommandLoop) -> Claim:
    node, figures, items = loop.commands[0], loop.figures, facts.request.items
    summary = f"{node.name}, {loop.repeats:,} times" + f" for {items:,} items" * (items > 1)
    suggestion = "Read it once before the loop, and look the items up in the result."
    if figures["transactions"]:
        summary += f", in {counted(figures['transactions'], 'transaction')}"
        suggestion = "Leave out the commands that change nothing, or give one all the items."
    summary += f". The loop's commands use {duration(figures['cpu_us'])} of CPU in Python"
    if figures["idl_rows"] >= SCANNING_ROWS * loop.repeats:
        summary += f", and look through {counted(figures['idl_rows'], 'IDL row')}"
        suggestion += " One pass over those rows can serve them all."
    return KIND.claim(
        facts,
        node,
        where=loop.at.line,
        time_us=sum(each.time_us for each in loop.commands),
        covers=loop.work,
        spent=Spent(loop.work),
        summary=summary,
        suggestion=suggestion,
        loop=loop.at.header,
        also=loop.other_lines,
        evidence=figures,
        growth=ovsdb_growth(facts, loop.commands, "ovsdb_commands"),
    )
