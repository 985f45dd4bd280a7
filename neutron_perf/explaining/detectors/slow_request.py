"""A large part of a slow or nearly slow request. It is dropped if other findings explain it."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.limits import least_us, share_needed
from neutron_perf.explaining.facts.sampled import caveat
from neutron_perf.explaining.facts.services import advice_for
from neutron_perf.explaining.facts.slices import STALLS, Activity
from neutron_perf.explaining.facts.time_parts import LARGE_SHARE, Part, line_of, parts_of
from neutron_perf.explaining.facts.waits import hung_threads
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.explaining.requests import OUTSIDE, SLOW_US, Request
from neutron_perf.traces import tags as tag

KIND = Kind(
    "slow-request",
    "Large part of a slow request",
    Level.REST,
    needs_spans=False,
    may_fill_caches=True,
    follows_faults=True,
)

# By the time of a request that is not slow, the share that a part needs. From the last time to
# that of a slow request, the share that its largest part needs falls to nothing.
NEARLY_SLOW_US = 700_000
LIMITS = ((450_000, 1.0), (NEARLY_SLOW_US, LARGE_SHARE))

_ADVICE = {
    Activity.DATABASE: "Look at the statements' plans, and ask for fewer rows at once.",
    Activity.PYTHON: "Record it with `neutron-perf flame` to see which lines.",
    Activity.GC: "Call gc.freeze() once a worker has started. A collection walks all that the "
    "worker holds, whichever request sets it off.",
    Activity.GIL: "Speed up what ran in the worker's other threads, or use more workers with fewer "
    "threads each. This wait is an estimate.",
    Activity.GC_OFF_CPU: "Look at the host's load, at CPU limits and at swapping. The trace does "
    "not say why the thread did not run.",
}


def find(facts: Facts) -> Iterator[Claim]:
    request = facts.request
    if not request.is_slow and (request.is_start_up or request.waited_us < least_us(LIMITS)):
        return
    # Such a request has no spans for what it did last, and its samples say more.
    if hung_threads(facts) or (request.has_only_counts and request.root.count(tag.MEMORY_GROWTH)):
        return
    # The receiver of a call is explained by itself.
    answered = {(node, Activity.PYTHON) for node in facts.nodes if request.is_answered(node.span)}
    parts = parts_of(facts, answered)
    needed, by_largest = _shares_needed(request)
    large = [part for part in parts if facts.share(part.time_us) >= needed]
    calls = (each.sender for each in request.receivers if each.sender and each.is_slow)
    if not (large or any(map(request.is_answered, calls))):
        largest = (parts_of(facts) if answered and request.is_slow else parts)[:1]
        large = [part for part in largest if facts.share(part.time_us) >= by_largest]
    for part in large:
        yield _claim(facts, part)


def _shares_needed(request: Request) -> tuple[float, float]:
    """By any part, and by the largest."""
    if request.is_slow:
        return LARGE_SHARE, 0
    time_us = request.waited_us - request.which.core_wait_us  # A busy host stretches any request.
    needed = share_needed(time_us, LIMITS)
    return needed, needed * min((SLOW_US - time_us) / (SLOW_US - NEARLY_SLOW_US), 1)


def _claim(facts: Facts, part: Part) -> Claim:
    node, request, where = part.nodes[0], facts.request, line_of(facts, part)
    summary = f"The request takes {duration(request.waited_us)}"
    if request.knows_cpu:
        summary += f", and uses {duration(request.costs.cpu_us)} of CPU"
    if request.threads[1:]:
        summary += f". It and its threads together take {duration(request.time_us)}"
    advice = _advice(node, part.activity)
    if part.activity == Activity.GC and where != NOWHERE:
        advice = "Load less at once. This line loads the most objects, which sets collections off."
    return KIND.claim(
        facts,
        facts.nodes[0] if part.activity in STALLS else node,
        where=where,
        time_us=part.time_us,
        spent=Spent(part.nodes, [part.activity]),
        summary=f"{summary}. By the clock, {duration(part.time_us)} go to {part.words}"
        + caveat(part.nodes, where),
        suggestion=advice,
        evidence={"part": part.activity.name.lower(), "request_us": facts.request.waited_us},
    )


def _advice(node: Node, activity: Activity) -> str:
    if activity == Activity.PYTHON and node.is_sql:
        return "Load fewer rows and relationships: paginate, or select only the columns in use."
    if activity == Activity.PYTHON and node.layer in OUTSIDE:
        return advice_for(node)
    return _ADVICE[activity]
