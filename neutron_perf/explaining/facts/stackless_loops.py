"""Finds loops in a request without stacks: the same statements come round in the same way."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.facts.case import Case, Claim, Kind
from neutron_perf.explaining.facts.loops import MIN_REPEATS, MIN_STATEMENT_SHARE, of_duplicates
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span

# A statement with this many values already handles a batch, as an eager load of a long list does.
BATCH_VALUES = 100


class _Rounds(NamedTuple):
    leaders: list[Span]  # the statement that opens each round
    spans: list[Span]  # those, and all that come round with them


def claim_rounds(case: Case, kind: Kind) -> Iterator[Claim]:
    request = case.request
    if tag.SOURCE not in request.root.process.tags:
        return
    node_of = {span.span_id: node for node in case.statements for span in node.spans}
    for leaders, spans in _loops([s for s in request.spans if s.span_id in node_of]):
        if len(spans) < MIN_STATEMENT_SHARE * request.costs.statements:
            continue
        node, repeats = node_of[leaders[0].span_id], len(leaders)
        remark, advice = of_duplicates(case, leaders)
        summary = f"{node.name}, {repeats:,} times{remark}"
        if node.parent and node.parent.parent:
            summary += f", in {node.parent.name}"
        if len(spans) > repeats:
            summary += f"; the loop runs {len(spans):,} of {request.costs.statements:,} statements"
        batch = "Load this for all the items in one statement before the loop, then look it up."
        advice = advice or (batch if node.is_read else "Write all the items at once.")
        yield case.claim(
            kind,
            node,
            time_us=sum(span.duration_us for span in spans),
            covers=list(dict.fromkeys(node_of[span.span_id] for span in spans)),
            summary=summary,
            suggestion=advice,
            evidence={
                "repeats": repeats,
                "statements": len(spans),
                "statements_per_repeat": round(len(spans) / repeats, 1),
            },
        )


def _loops(spans: list[Span]) -> Iterator[_Rounds]:
    spans = sorted(spans, key=lambda span: span.start_us)
    texts = [str(span.tags.get(tag.DB_STATEMENT, "")) for span in spans]
    places = group_by(range(len(spans)), texts.__getitem__)
    taken: set[int] = set()
    # An eager load, which goes by a list of keys, follows the statement that it serves.
    for text in sorted(places, key=lambda text: " IN (" in text):
        starts = [n for n in places[text] if n not in taken and _may_lead(spans[n])]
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
        yield _Rounds([spans[n] for n in starts], [spans[n] for n in members])


def _may_lead(span: Span) -> bool:
    return tag.DB_TABLE in span.tags and span.count(tag.VALUES) < BATCH_VALUES
