"""A large part of a slow request that no other finding explains."""

from collections.abc import Iterator
from itertools import product

from neutron_perf.analysis.account import Part, line_of, parts_of
from neutron_perf.analysis.case import Case, Claim, Kind, Level, Order, Use
from neutron_perf.analysis.folding import Node
from neutron_perf.analysis.requests import OUTSIDE
from neutron_perf.model import tags as tag
from neutron_perf.model.words import duration

KIND = Kind("slow-request", "Large part of a slow request", Level.REST, Order.REST)

MIN_SHARE = 0.2

_ADVICE = {
    Use.DATABASE: "Look at the statements' plans, and ask for fewer rows at once.",
    Use.PYTHON: "Record it with `neutron-perf flame` to see which lines.",
    Use.GC: "Collections take longer as more objects are alive. Load less at once, and "
    "call gc.freeze() once a worker has started.",
    Use.GIL: "Other threads of this worker were running Python. Speed up the requests that ran "
    "beside this one, or use more workers with fewer threads each.",
}


def find(case: Case) -> Iterator[Claim]:
    request = case.request
    if not request.is_slow:
        return
    # Such a request has no spans for what it did last, and its samples say more.
    if case.claims and (request.has_only_counts or tag.PARTIAL in request.root.tags):
        return
    faults = [claim for claim in case.claims if claim.order != Order.EFFECT and not claim.beyond]
    if any(claim.finding.share > 1 - MIN_SHARE for claim in faults):
        return
    explained = {key for claim in faults for key in product(*claim.extent())}
    # The receiver of a call is explained by itself.
    explained.update((node, Use.PYTHON) for node in case.nodes if request.is_answered(node.span))
    parts = parts_of(case, explained)
    large = [part for part in parts if case.reaches(part.time_us, [(0, MIN_SHARE)])]
    calls = (each.sender for each in request.sets_off if each.sender and each.is_slow)
    if not (large or case.claims or any(map(request.is_answered, calls))):
        large = parts_of(case)[:1]
    for part in large:
        yield _claim(case, part)


def _claim(case: Case, part: Part) -> Claim:
    node = part.nodes[0]
    is_stall = part.use in (Use.GC, Use.GIL)
    claim = case.claim(
        KIND,
        case.nodes[0] if is_stall else node,
        where=line_of(case, part),
        time_us=part.time_us,
        summary=f"The request takes {duration(case.request.waited_us)}, and "
        f"{duration(part.time_us)} go to {part.words}",
        suggestion=_advice(node, part.use),
        evidence={"part": part.use.name.lower(), "request_us": case.request.waited_us},
    )
    claim.spent_in, claim.uses = part.nodes, (part.use,)
    return claim


def _advice(node: Node, use: Use) -> str:
    if use == Use.PYTHON and node.is_sql:
        return "Load fewer rows and relationships: paginate, or select only the columns in use."
    if use == Use.PYTHON and node.layer in OUTSIDE:
        return "The request only waits here. Look at what it waits for, or ask less often."
    return _ADVICE[use]
