"""Finds loops in a request without stacks: the same statements come round in the same way."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.loops import MIN_REPEATS, MIN_STATEMENT_SHARE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span

# A statement with this many values already handles a batch, as an eager load of a long list does.
BATCH_VALUES = 100


class StacklessLoop(NamedTuple):
    node: Node  # the statement that opens each turn
    openers: list[Span]  # its runs
    spans: list[Span]  # those, and all that come round with them
    covers: list[Node]


@fact
def stackless_loops_of(facts: Facts) -> list[StacklessLoop]:
    request = facts.request
    if tag.SOURCE not in request.root.process.tags:
        return []
    nodes = {span.span_id: node for node in facts.statements for span in node.spans}
    return [
        StacklessLoop(
            nodes[openers[0].span_id],
            openers,
            spans,
            list(dict.fromkeys(nodes[s.span_id] for s in spans)),
        )
        for openers, spans in _loops([span for span in request.spans if span.span_id in nodes])
        if len(spans) >= MIN_STATEMENT_SHARE * request.costs.statements
    ]


def _loops(spans: list[Span]) -> Iterator[tuple[list[Span], list[Span]]]:
    """The runs that open each loop's turns, and all of its runs."""
    spans = sorted(spans, key=lambda span: span.start_us)
    texts = [span.text(tag.DB_STATEMENT) for span in spans]
    places = group_by(range(len(spans)), texts.__getitem__)
    taken: set[int] = set()
    # An eager load, which goes by a list of keys, follows the statement that it serves.
    for text in sorted(places, key=lambda text: " IN (" in text):
        starts = [n for n in places[text] if n not in taken and _may_open(spans[n])]
        if len(starts) < MIN_REPEATS:
            continue
        bodies = Counter(frozenset(texts[one:two]) for one, two in pairwise(starts))
        [(body, alike)] = bodies.most_common(1)
        if alike < max(MIN_REPEATS - 1, len(starts) // 2):
            continue
        last = starts[-1] + 1
        longest = max(two - one for one, two in pairwise(starts))
        while last < min(len(texts), starts[-1] + longest) and texts[last] in body:
            last += 1
        members = [n for n in range(starts[0], last) if texts[n] in body and n not in taken]
        taken.update(members)
        yield [spans[n] for n in starts], [spans[n] for n in members]


def _may_open(span: Span) -> bool:
    return tag.DB_TABLE in span.tags and span.count(tag.VALUES) < BATCH_VALUES
