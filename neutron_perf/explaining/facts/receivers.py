"""The line that chose who gets a message, rather than the code that sends it."""

import re
from itertools import takewhile
from typing import NamedTuple

from neutron_perf.explaining.blame import function_of
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.lists import has_length, source_of
from neutron_perf.explaining.facts.loops import loops_of
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Layer

_SENDING = frozenset({"notify", "send", "cast", "fanout", "push"})
_CALLBACKS = "neutron_lib/callbacks/"
_ENDING = re.compile(r"(s|ed|e)$")


class Choice(NamedTuple):
    lines: list[Frame]  # the likeliest first
    is_for_each_receiver: bool = False  # the sending code has a loop of its own
    lookup: Node | None = None  # the read or call that listed the receivers


def is_notice(node: Node) -> bool:
    """A message that waits for no answer."""
    return node.layer == Layer.RPC_CLIENT and node.name.startswith(("cast ", "fanout "))


def choice_of(facts: Facts, notice: Node) -> Choice:
    """The lookup of the receivers, if the trace shows one. Then the line that chose to send."""
    *messengers, caller = _lines_to_caller(facts, notice) or [facts.place(notice)]
    loop = next((each for each in loops_of(facts) if notice in each.repeated), None)
    if not (loop and loop.header and function_of(loop.header) in map(function_of, messengers)):
        return Choice([caller])
    source = source_of(facts, notice, loop.turns, set(loop.covers))
    if not (source and source.node):
        return Choice([caller], True)
    return Choice([*_lines_of_lookup(facts, source.node, source.length), caller], True, source.node)


def _lines_to_caller(facts: Facts, notice: Node) -> list[Frame]:
    """From the line that sends it, to the one that chose to.

    The innermost file is an RPC client, and a function that is named for sending this message
    only passes it on. A subscriber chooses by itself: the publisher does not know of it.
    """
    stack = takewhile(lambda frame: not frame.file.startswith(_CALLBACKS), notice.stack)
    own = [frame for frame in stack if not facts.helpers.is_plumbing(frame)]
    method = notice.name.partition(" ")[2]
    for index, frame in enumerate(own):
        if frame.file != own[0].file and not _passes_on(frame, method):
            return own[: index + 1]
    return own


def _lines_of_lookup(facts: Facts, lookup: Node, length: int) -> list[Frame]:
    """A query only obeys its input. So the line that gave it an earlier read's result is first."""
    reads = [node for node in lookup.walk() if node.is_read and node.stack and node.rows]
    listing = next((node for node in reads if has_length(node, length)), None)
    if listing is None:
        return [facts.place(lookup)]
    query = facts.place(listing)
    earlier = [node.stack for node in reads[: reads.index(listing)]]
    for depth in range(len(listing.stack) - listing.stack.index(query), len(lookup.stack), -1):
        line, *callers = listing.stack[-depth:]
        if not facts.helpers.is_plumbing(line) and any(
            len(stack) >= depth
            and function_of(stack[-depth]) == function_of(line)
            and stack[-depth] != line
            and list(stack[len(stack) - len(callers) :]) == callers
            for stack in earlier
        ):
            return [line, query]
    return [query]


def _passes_on(frame: Frame, method: str) -> bool:
    name = frame.function.rpartition(".")[2]
    return not _SENDING.isdisjoint(name.split("_")) and _stems(method) <= _stems(name)


def _stems(name: str) -> set[str]:
    return {_ENDING.sub("", word) for word in name.split("_")}
