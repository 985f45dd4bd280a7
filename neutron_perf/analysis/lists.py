"""Finds the code that built the list that a loop runs over, by the list's length."""

from collections.abc import Container
from typing import NamedTuple

from neutron_perf.analysis.blame import function_of, stack_of
from neutron_perf.analysis.case import Case
from neutron_perf.analysis.folding import Node
from neutron_perf.analysis.reads import first_read, past_getters
from neutron_perf.model import tags as tag
from neutron_perf.model.frames import Frame
from neutron_perf.model.tags import Layer

SHORTEST = 5
MOST_CALLS_PER_ITEM = 3
LEAST_KEPT = 0.8  # by a loop that skips some of its items


class Source(NamedTuple):
    length: int
    lines: list[Frame]  # the one that built the list; then the one that asked for it to pass it on
    node: Node | None = None  # the read or call that gave it


def source_of(case: Case, repeated: Node, repeats: int, body: Container[Node]) -> Source | None:
    """`repeats` is for one pass of the loop. None if the list is the API's own input or answer."""
    request = case.request
    if _fit(request.root.count(tag.ITEMS_IN), repeats):
        sender = request.sender and case.helpers.sender(stack_of(request.sender))
        return Source(request.root.count(tag.ITEMS_IN), [sender]) if sender else None
    if request.root.layer == Layer.API and _fit(request.items, repeats):
        return None
    outer = set(repeated.ancestors())
    found = [
        (fit, node.span.end_us, index)
        for index, node in enumerate(case.nodes)
        if node.span.start_us < repeated.span.start_us
        and (fit := _fit(_length(node), repeats))
        and node.stack
        and not (node in body or node in outer)
    ]
    if not found:
        return None
    node = case.nodes[max(found)[2]]
    stack = [frame for frame in node.stack if not case.helpers.is_plumbing(frame)] or node.stack
    builder = stack[0]
    if node.is_sql:
        builder = past_getters(case, first_read(case, node)) or builder
    on_the_way = set(map(function_of, repeated.stack))
    passer = next((frame for frame in stack if function_of(frame) in on_the_way), builder)
    if function_of(builder) in on_the_way:
        passer = builder
    return Source(_length(node), list(dict.fromkeys((builder, passer))), node)


def _length(node: Node) -> int:
    span = node.span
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
