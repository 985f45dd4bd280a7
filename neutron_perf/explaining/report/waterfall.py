"""A trace as a short waterfall: equal siblings share a row, and small ones get none."""

from collections.abc import Hashable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.facts.core import call_tree
from neutron_perf.explaining.facts.folding import Node, fold
from neutron_perf.explaining.requests import depth_first, split_requests
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Process, Span, Trace
from neutron_perf.traces.tags import Layer

MAX_ROWS = 60
LEAST_SHARE = 0.005
MAX_FOLLOWERS = 20  # further rows that are marked for one line

# The colour key: a class in the style sheet, its words, and its layers. The rest are grey.
_KEY = (
    ("c0", "request, handler or task", (Layer.API, Layer.RPC_HANDLER, Layer.TASK)),
    ("c1", "plugin method", (Layer.PLUGIN,)),
    ("c3", "driver, callback or extender", (Layer.DRIVER, Layer.CALLBACK, Layer.EXTENDER)),
    ("c6", "policy check", (Layer.POLICY,)),
    ("c2", "SQL or commit", (Layer.SQL, Layer.COMMIT)),
    (
        "c5",
        "OVSDB or port event",
        (
            *(Layer.OVSDB, Layer.OVSDB_COMMAND, Layer.OVSDB_CLIENT, Layer.OVSDB_SCAN),
            *(Layer.OVSDB_EVENT, Layer.PORT),
        ),
    ),
    ("c4", "RPC, HTTP or command", (Layer.RPC_CLIENT, Layer.HTTP_CLIENT, Layer.COMMAND)),
    ("c7", "queue, lock or retry", (Layer.RPC_QUEUE, Layer.WAIT, Layer.RETRY)),
)
_COLOURS = {layer: colour for colour, _, layers in _KEY for layer in layers}


class Mark(NamedTuple):
    """A call that the page links to, or another such call from the same line."""

    span_id: str
    alike: int  # how many such calls its request recorded, from any line
    line: Frame | None = None  # None if it is not known which of them share a line
    from_line: int = 0
    follows: str = ""  # the id of the span that is linked to, if this one is not


class Waterfall(NamedTuple):
    whole: Node  # spans the whole trace; its children are the trace's roots
    marks: dict[Node, list[Mark]]
    left_out: int  # rows

    @property
    def key(self) -> list[tuple[str, str]]:
        """The colours in use, with their words."""
        used = {self.colour(row) for row in self.whole.walk()[1:]}
        entries = (*_KEY, ("", "transaction, thread or other", ()))
        return [(colour, words) for colour, words, _ in entries if colour in used]

    def colour(self, row: Node) -> str:
        return _COLOURS.get(row.layer, "")


def waterfall(trace: Trace, links: Mapping[str, Frame | None] | None = None) -> Waterfall:
    """`links` has spans by id, each with the line that the page names for it.

    The call of each gets a row of its own, which counts as a finding does.
    """
    children = group_by(sorted(trace.spans, key=attrgetter("start_us")), attrgetter("parent_id"))
    start_us = min(span.start_us for span in trace.spans)
    length_us = max(span.end_us for span in trace.spans) - start_us
    cover = Span("", None, "", start_us, length_us, {}, Process(""))
    calls = dict(_calls(trace, links or {}))
    identities = _identities(trace, calls)
    spans = depth_first(trace.roots, children)
    whole, *rows = fold(cover, spans, lambda span: identities.get(span.span_id, span.name)).walk()

    row_of = {span.span_id: row for row in rows for span in (*row.spans, *row.within)}
    marks = group_by(
        (mark for mark in calls if mark.span_id in row_of), lambda m: row_of[m.span_id]
    )
    kept = _heaviest(whole, rows).union(*((row, *row.ancestors()) for row in marks)) - {whole}
    # Beneath folded calls, this row is what says that the counts of the others are short.
    kept |= {row for row in rows if is_stand_in(row) and row.parent in kept}
    for row in (whole, *kept):
        row.children = {name: child for name, child in row.children.items() if child in kept}
    return Waterfall(whole, marks, len(rows) - len(kept))


def count_note(mark: Mark, row: Node) -> str:
    """How a marked row stands among the calls of its kind."""
    if mark.alike <= row.runs:
        return ""
    if mark.line is None:
        return f"This row has {row.runs:,} of the {mark.alike:,} such calls in its request."
    share = "all" if mark.from_line == mark.alike else f"{mark.from_line:,}"
    return (
        f"{mark.line.file}:{mark.line.line} makes {share} of the {mark.alike:,} such calls in this "
        f"request, and this row has {row.runs:,}."
    )


def is_stand_in(row: Node) -> bool:
    """It stands for the statements of calls that the recorder folded."""
    return bool(row.span.tags.get(tag.FOLDED))


def fold_note(row: Node) -> str:
    """What a reader must know of a count that the recorder's folding has touched."""
    if is_stand_in(row):
        return "each is also counted in its statement's row"
    if row.is_sql:
        return f"{row.runs - row.calls:,} in folded calls" if row.runs > row.calls else ""
    for caller in row.ancestors():
        stand_ins = (child for child in caller.children.values() if is_stand_in(child))
        if folded := {span.parent_id for child in stand_ins for span in child.spans}:
            seen = sum(span.calls for span in caller.spans if span.span_id not in folded)
            if not seen:
                return "at least: later calls were folded"
            return f"in {seen:,} of {caller.calls:,} calls"
    return ""


def _calls(trace: Trace, links: Mapping[str, Frame | None]) -> Iterator[tuple[Mark, Node]]:
    """The call that holds each span, as the detectors saw it."""
    for request in split_requests([trace]) if links else ():
        if not any(span.span_id in links for span in request.spans):
            continue
        nodes = call_tree(request)
        alike = group_by(nodes, attrgetter("name", "statement"))
        for node in nodes:
            for span in node.spans:
                if span.span_id in links:
                    namesakes = alike[node.name, node.statement]
                    yield from _marks(span.span_id, links[span.span_id], node, namesakes)
            for span in node.within:  # such as a transaction, which shares its row by name
                if span.span_id in links:
                    yield Mark(span.span_id, span.calls), node


def _marks(
    span_id: str, line: Frame | None, node: Node, namesakes: list[Node]
) -> Iterator[tuple[Mark, Node]]:
    """One line makes the same call in several rows if it is reached in several ways."""
    alike = sum(each.runs for each in namesakes)
    if line not in node.stack or not all(each.stack for each in namesakes):
        yield Mark(span_id, alike), node
        return
    others = [each for each in namesakes if line in each.stack and each is not node]
    mark = Mark(span_id, alike, line, sum(each.runs for each in (node, *others)))
    yield mark, node
    for other in sorted(others, key=lambda each: -each.time_us)[:MAX_FOLLOWERS]:
        yield mark._replace(span_id=other.span.span_id, follows=span_id), other


def _identities(trace: Trace, calls: dict[Mark, Node]) -> dict[str, Hashable]:
    """By span id. They keep the marked calls and their callers apart from others of their names."""
    spans = {span.span_id: span for span in trace.spans}
    identities: dict[str, Hashable] = {}
    for node in {each for call in calls.values() for each in (call, *call.ancestors())}:
        identities |= {span.span_id: node for span in node.spans}
        # A call that ran in several kinds of transaction would get a row under each.
        brackets = {span.span_id for span in node.parent.within} if node.parent else set()
        ways = [_brackets_above(span, spans, brackets) for span in node.spans]
        if len({tuple(bracket.name for bracket in way) for way in ways}) > 1:
            identities |= {bracket.span_id: None for way in ways for bracket in way}
    # One line's further calls under one parent share a row.
    callers = {each for call in calls.values() for each in call.ancestors()}
    apart = callers | {node for mark, node in calls.items() if not mark.follows}
    for mark, node in calls.items():
        if node not in apart:
            identities |= {span.span_id: (mark.follows,) for span in node.spans}
    return identities


def _brackets_above(span: Span, spans: dict[str, Span], brackets: set[str]) -> list[Span]:
    above = []
    while span.parent_id and span.parent_id in brackets:
        span = spans[span.parent_id]
        above.append(span)
    return above


def _heaviest(whole: Node, rows: list[Node]) -> set[Node]:
    # A row weighs as much as its children if that is more: a brief cast can start long work.
    weights: dict[Node, int] = {}
    for row in reversed(rows):
        inner = sum(weights[child] for child in row.children.values() if not is_stand_in(child))
        weights[row] = max(row.time_us, inner)
    least = LEAST_SHARE * sum(map(weights.__getitem__, whole.children.values()))
    heaviest = sorted(rows, key=lambda row: -weights[row])[:MAX_ROWS]
    return {row for row in heaviest if weights[row] >= least}
