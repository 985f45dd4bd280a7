"""A loop makes an OVSDB command, or a whole transaction, for each item."""

from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.blame import code_of
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.ovsdb import (
    Within,
    caller_of,
    commands_of,
    loops_round,
    maker,
    ovsdb_growth,
    transaction_of,
)
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

KIND = Kind("ovsdb-per-item", "OVSDB work per item", Level.STATEMENTS, has_own_cure=True)

# For each call of the loop's function. A transaction is a round trip and a commit, and two can
# always be one. A few commands in one transaction are how OVSDB is meant to be used.
MIN_TRANSACTIONS, MIN_COMMANDS = 2, 10
SCANNING_ROWS = 10  # for each command

_OF_A_TRANSACTION = (Layer.OVSDB, Layer.OVSDB_CLIENT, Layer.WAIT)


def find(facts: Facts) -> Iterator[Claim]:
    repeated = (node for node in commands_of(facts) if node.stack)
    loops = {node: loop for node in repeated if (loop := next(loops_round(facts, node), None))}
    # In a brief trace, one line's commands may lie beneath several nodes of transactions.
    for (_, caller), nodes in group_by(loops, lambda n: (loops[n].header, caller_of(n))).items():
        nodes.sort(key=lambda node: -node.time_us)
        by_line = group_by(nodes, lambda node: (node.name, node.stack)).values()
        transactions = max(sum(span.calls for span in _transactions(each)) for each in by_line)
        commands = max(map(_made, by_line))
        is_split = min(transactions, commands) >= MIN_TRANSACTIONS * caller.calls
        if is_split or commands >= MIN_COMMANDS * caller.calls:
            yield _claim(facts, nodes, loops[nodes[0]], is_split=is_split)


def _transactions(commands: list[Node]) -> list[Span]:
    ids = {span.parent_id for node in commands for span in node.spans}
    parents = filter(None, dict.fromkeys(map(transaction_of, commands)))
    return [span for parent in parents for span in parent.spans if span.span_id in ids]


def _made(commands: list[Node]) -> int:
    """Without the runs that were retries of a transaction."""
    tries = {s.span_id: 1 + s.count(tag.OVSDB_RETRIES) / s.calls for s in _transactions(commands)}
    spans = (span for node in commands for span in node.spans)
    return round(sum(span.calls / tries.get(span.parent_id or "", 1) for span in spans))


def _claim(facts: Facts, nodes: list[Node], loop: Within, *, is_split: bool) -> Claim:
    node, spans = nodes[0], _transactions(nodes)
    same = [each for each in nodes if each.name == node.name]
    made, transactions = _made(same), sum(span.calls for span in spans)
    rows = sum(each.total(tag.IDL_ROWS) for each in nodes)
    cpu_us = sum(each.total(tag.CPU_US) for each in nodes)
    covers = [inner for each in nodes for inner in each.walk() if not inner.is_sql]
    time_us = sum(each.time_us for each in nodes)
    summary = f"{node.name}, {made:,} times"
    summary += f" for {facts.request.items:,} items" if facts.request.items > 1 else ""
    if is_split:
        time_us = sum(span.duration_us for span in spans)
        wholes = filter(None, dict.fromkeys(map(transaction_of, nodes)))
        covers += [n for whole in wholes for n in whole.walk() if n.layer in _OF_A_TRANSACTION]
        summary += f"; the loop commits {transactions:,} transactions, and waits for each"
        suggestion = "Open one transaction before the loop, and add every command to it."
    elif transactions:
        summary += f", in {counted(transactions, 'transaction')}"
        suggestion = (
            "Leave out the commands that change nothing, or give one command all the items."
        )
    else:
        suggestion = "Read it once before the loop, and look the items up in the result."
    summary += f". The commands use {duration(cpu_us)} of CPU in Python"
    if rows >= SCANNING_ROWS * made:
        summary += f", and look through {counted(rows, 'IDL row')}"
        suggestion += " One pass over those rows can serve them all."
    others = (*(maker(each.stack) for each in nodes), code_of(node.span))
    return KIND.claim(
        facts,
        node,
        where=loop.line,
        time_us=time_us,
        covers=covers,
        spent=Spent(covers),
        summary=summary,
        suggestion=suggestion,
        loop=loop.header,
        also=[line for line in others if line and line != loop.line],
        evidence={
            "repeats": made,
            "ovsdb_commands": sum(each.calls for each in nodes),
            "transactions": transactions,
            "idl_rows": rows,
            "cpu_us": cpu_us,
        },
        growth=ovsdb_growth(facts, nodes, "ovsdb_commands"),
    )
