"""Guesses which code built the list that a loop runs over, by the list's length."""

from collections.abc import Container
from itertools import takewhile
from typing import NamedTuple

from neutron_perf.explaining.blame import function_of, stack_of
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.reads import entities_of, first_read, past_getters
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Layer

SHORTEST = 5
MOST_CALLS_PER_ITEM = 3
LEAST_KEPT = 0.8  # by a loop that skips some of its items


class Source(NamedTuple):
    length: int
    lines: list[Frame]  # the one that built the list; then the one that asked for it to pass it on
    node: Node | None = None  # the read or call that gave it


def source_of(facts: Facts, repeated: Node, repeats: int, body: Container[Node]) -> Source | None:
    """`repeats` is for one pass of the loop. None if the list is the API's own input or answer."""
    request = facts.request
    if _fit(request.root.count(tag.ITEMS_IN), repeats):
        sender = request.sender and facts.helpers.sender(stack_of(request.sender))
        return Source(request.root.count(tag.ITEMS_IN), [sender]) if sender else None
    if request.root.layer == Layer.API and _fit(request.items, repeats):
        return None
    outer = set(repeated.ancestors())
    # A lazy load runs for objects of one class.
    owner = repeated.span.text(tag.RELATIONSHIP).partition(".")[0]
    found = [
        (fit, node.span.end_us, index)
        for index, node in enumerate(facts.nodes)
        if node.span.start_us < repeated.span.start_us
        and (fit := _fit(_length(node, owner), repeats))
        and node.stack
        and not (node in body or node in outer)
        and _gets_out(node, outer, repeats)
    ]
    if not found:
        return None
    node = facts.nodes[max(found)[2]]
    stack = [frame for frame in node.stack if not facts.helpers.is_plumbing(frame)] or node.stack
    builder = stack[0]
    if node.is_sql:
        builder = past_getters(facts, first_read(facts, node)) or builder
    on_the_way = set(map(function_of, repeated.stack))
    passer = next((frame for frame in stack if function_of(frame) in on_the_way), builder)
    if function_of(builder) in on_the_way:
        passer = builder
    return Source(_length(node, owner), list(dict.fromkeys((builder, passer))), node)


def has_length(node: Node, length: int) -> bool:
    """Whether a read or call gave about so many results."""
    return bool(_fit(_length(node), length))


def _gets_out(node: Node, outer: Container[Node], repeats: int) -> bool:
    """Whether each call between the list and the loop returns such a list."""
    between = takewhile(lambda call: call not in outer, node.ancestors())
    return all(
        _fit(_length(call), repeats) or _fit(call.span.count(tag.LONGEST_LIST), repeats)
        for call in between
    )


def _length(node: Node, of_class: str = "") -> int:
    span = node.span
    if of_class and node.is_sql:
        return entities_of([span])[of_class] // span.calls
    return (span.count(tag.ITEMS) or (span.count(tag.ROWS) if node.is_sql else 0)) // span.calls


def _fit(length: int, repeats: int) -> int:
    """How surely a list of this length gives so many repeats. 0 is not at all."""
    if length < SHORTEST:
        return 0
    if length == repeats:
        return 3
    if repeats % length == 0 and repeats <= MOST_CALLS_PER_ITEM * length:
        return 2
    return int(LEAST_KEPT * length <= repeats < length)
