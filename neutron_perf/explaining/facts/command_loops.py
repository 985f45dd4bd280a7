"""The loops that make OVSDB commands."""

from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.blame import code_of
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.ovsdb import Within, caller_of, commands_of, loops_round, maker
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer


class CommandLoop(NamedTuple):
    at: Within
    commands: list[Node]  # dearest first
    turns: int  # in one pass
    commits: int  # the most that one of its lines leads to in one pass

    @property
    def transactions(self) -> list[Span]:
        return _transactions(self.commands)

    @property
    def repeats(self) -> int:
        """Of its dearest command."""
        return _made([each for each in self.commands if each.name == self.commands[0].name])

    @property
    def work(self) -> list[Node]:
        return [inner for each in self.commands for inner in each.walk() if not inner.is_sql]

    @property
    def other_lines(self) -> list[Frame]:
        """Those that make its commands, and the dearest one's code."""
        lines = (*(maker(each.stack) for each in self.commands), code_of(self.commands[0].span))
        return [line for line in lines if line and line != self.at.line]

    @property
    def figures(self) -> dict[str, int]:
        return {
            "repeats": self.repeats,
            "transactions": sum(span.calls for span in self.transactions),
            "ovsdb_commands": sum(each.calls for each in self.commands),
            "idl_rows": sum(each.total(tag.IDL_ROWS) for each in self.commands),
            "cpu_us": sum(each.total(tag.CPU_US) for each in self.commands),
        }


@fact
def command_loops_of(facts: Facts) -> list[CommandLoop]:
    loops = {n: loop for n in commands_of(facts) if (loop := next(loops_round(facts, n), None))}
    found = []
    for (_, caller), nodes in group_by(loops, lambda n: (loops[n].header, caller_of(n))).items():
        nodes.sort(key=lambda node: -node.time_us)
        # In a brief trace, one line's commands may lie beneath several nodes of transactions.
        by_line = group_by(nodes, lambda node: (node.name, node.stack)).values()
        turns = max(map(_made, by_line))
        commits = max(sum(span.calls for span in _transactions(each)) for each in by_line)
        per_pass = turns // caller.calls, min(commits, turns) // caller.calls
        found.append(CommandLoop(loops[nodes[0]], nodes, *per_pass))
    return found


def _transactions(commands: list[Node]) -> list[Span]:
    """A read has none: it runs in the request's own thread."""
    ids = {span.parent_id for node in commands for span in node.spans}
    parents = filter(None, dict.fromkeys(node.parent for node in commands))
    spans = (span for each in parents if each.layer == Layer.OVSDB for span in each.spans)
    return [span for span in spans if span.span_id in ids]


def _made(commands: list[Node]) -> int:
    """Without the runs that were retries of a transaction."""
    tries = {s.span_id: 1 + s.count(tag.OVSDB_RETRIES) / s.calls for s in _transactions(commands)}
    spans = (span for node in commands for span in node.spans)
    return round(sum(span.calls / max(tries.get(span.parent_id or "", 1), 1) for span in spans))
