"""A request's OVSDB commands, its scans of the IDL, and the lines behind them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.finding import Growth
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.tags import Layer

# The files that define commands, and those that wrap them in methods.
_BACKEND = re.compile(r"(^|/)(impl_idl\w*|commands)\.py$")
_MARK = re.compile(r"(\d{1,4}):(\d{1,9})")
# Between the two largest sizes, a count must grow by this factor, and by so much.
MIN_FACTOR, MIN_INCREASE = 1.5, {"ovsdb_commands": 3, "idl_rows": 20}


class Within(NamedTuple):
    """A loop, and its line that leads to a command or scan."""

    header: Frame
    line: Frame


def maker(stack: Sequence[Frame]) -> Frame:
    """The line that asked for a command. `stack` is not empty."""
    return next((frame for frame in stack if not _BACKEND.search(frame.file)), stack[0])


@fact
def commands_of(facts: Facts) -> list[Node]:
    return [node for node in facts.nodes if node.layer == Layer.OVSDB_COMMAND]


@fact
def idl_scans_of(facts: Facts) -> list[Node]:
    return [node for node in facts.nodes if node.layer == Layer.OVSDB_SCAN]


def caller_of(node: Node) -> Node:
    """The nearest call of Neutron's whose calls all came from one line, or the thread's first."""
    calls = (n for n in node.ancestors() if n.layer not in (Layer.OVSDB, Layer.OVSDB_COMMAND))
    return next((n for n in calls if n.stack or tag.ENTRY in n.span.tags or not n.parent), node)


def loops_round(facts: Facts, node: Node) -> Iterator[Within]:
    """Innermost first, as far out as its caller. A scan's own loop over the rows is not one."""
    stack, outer = node.stack, caller_of(node).stack
    depth = len(stack) - len(outer) if outer and stack[-len(outer) :] == outer else len(stack)
    loops = {int(index): int(line) for index, line in _MARK.findall(node.span.text(tag.LOOPS))}
    for index, frame in enumerate(stack[:depth]):
        is_the_scan = node.layer == Layer.OVSDB_SCAN and not index and loops.get(0) == frame.line
        if index in loops and not (is_the_scan or facts.helpers.is_plumbing(frame)):
            yield Within(frame._replace(line=loops[index]), frame)


def ovsdb_growth(facts: Facts, nodes: Sequence[Node], measure: str) -> Growth | None:
    """Of commands or scans, with the request's size or the cloud's."""
    if not facts.series:
        return None
    growth = facts.series.growth(nodes, measure)
    counts = [count for _, count in growth.points]
    low, high = counts[-2:]
    is_large = high - low >= MIN_INCREASE[measure] and high >= MIN_FACTOR * low > 0
    return growth._replace(span=nodes[0].name) if is_large and counts == sorted(counts) else None
