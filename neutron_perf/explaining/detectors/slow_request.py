"""A large part of a slow request that no other finding explains."""

from collections.abc import Iterator
from itertools import product

from neutron_perf.basics.words import duration
from neutron_perf.explaining.facts.case import STALLS, Case, Claim, Kind, Level, Order, Use
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.sampled import caveat
from neutron_perf.explaining.facts.time_parts import Part, line_of, parts_of
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.explaining.requests import OUTSIDE
from neutron_perf.traces import tags as tag

KIND = Kind("slow-request", "Large part of a slow request", Level.REST, Order.REST)

MIN_SHARE = 0.2

_ADVICE = {
    Use.DATABASE: "Look at the statements' plans, and ask for fewer rows at once.",
    Use.PYTHON: "Record it with `neutron-perf flame` to see which lines.",
    Use.GC: "Call gc.freeze() once a worker has started. A collection walks all that the worker "
    "holds, whichever request sets it off.",
    Use.GIL: "Speed up what ran in the worker's other threads, or use more workers with fewer "
    "threads each. This wait is an estimate.",
    Use.GC_OFF_CPU: "Look at the host's load, at CPU limits and at swapping. The trace does not "
    "say why the thread did not run.",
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
    calls = (each.sender for each in request.receivers if each.sender and each.is_slow)
    if not (large or case.claims or any(map(request.is_answered, calls))):
        large = parts_of(case)[:1]
    for part in large:
        yield _claim(case, part)


def _claim(case: Case, part: Part) -> Claim:
    node, request, where = part.nodes[0], case.request, line_of(case, part)
    summary = f"The request takes {duration(request.waited_us)}"
    if request.knows("cpu_us") and tag.CPU_US in request.root.tags:
        summary += f", and uses {duration(request.costs.cpu_us)} of CPU"
    if request.threads[1:]:
        summary += f". It and its threads together take {duration(request.time_us)}"
    advice = _advice(node, part.use)
    if part.use == Use.GC and where != NOWHERE:
        advice = "Load less at once. This line loads the most objects, which sets collections off."
    claim = case.claim(
        KIND,
        case.nodes[0] if part.use in STALLS else node,
        where=where,
        time_us=part.time_us,
        summary=f"{summary}. By the clock, {duration(part.time_us)} go to {part.words}"
        + caveat(part.nodes, where),
        suggestion=advice,
        evidence={"part": part.use.name.lower(), "request_us": case.request.waited_us},
    )
    claim.spent_in, claim.uses = part.nodes, (part.use,)
    return claim


def _advice(node: Node, use: Use) -> str:
    if use == Use.PYTHON and node.is_sql:
        return "Load fewer rows and relationships: paginate, or select only the columns in use."
    if use == Use.PYTHON and node.layer in OUTSIDE:
        return "Look at what the request waits for here, or ask less often."
    return _ADVICE[use]
