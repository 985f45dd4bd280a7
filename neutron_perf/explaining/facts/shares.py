"""Divides a request's time among its claims, so that none of it is counted twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from neutron_perf.explaining.facts.case import Case, Claim, Order, Slice, Use
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.stalls import database_us, is_stalled, split_load, split_own
from neutron_perf.explaining.requests import OUTSIDE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

# A claim is counted in another that has this share of its time. For an effect, less will do.
MOSTLY, PARTLY = 0.5, 0.2
# Short collections fall evenly on Python's time. A long call to something outside is not that.
LONG_WAIT_US = 100_000


class Slices:
    """A request's time by node and use. Each node's is worked out when it is first asked for."""

    def __init__(self, case: Case) -> None:
        self._request = case.request
        self._gc_cpu_share = case.request.gc_cpu_share
        # Short collections are spread by an estimate, which may come out a little high.
        is_known = tag.CPU_US in case.request.root.tags and case.request.knows("cpu_us")
        self._cpu_left_us = case.request.costs.cpu_us if is_known else case.request.time_us
        self._times: dict[Node, tuple[int, ...]] = {}

    def of(self, nodes: Iterable[Node], uses: Iterable[Use] = Use) -> dict[Slice, int]:
        """In microseconds. Those of all the nodes add up to the request's time."""
        uses, found = tuple(uses), {}
        for node in nodes:
            times = self._times.get(node) or self._times.setdefault(node, self._split(node))
            for use in uses:
                if times[use]:
                    found[node, use] = times[use]
        return found

    def _split(self, node: Node) -> tuple[int, ...]:
        request = self._request
        in_database = own_us = gc_us = gil_us = 0
        for span in (*node.spans, *node.within):
            if span.tags[tag.LAYER] == Layer.SQL:
                in_database += database_us(span)
                its_us = span.duration_us
                own_us += its_us + span.count(tag.LOAD_US)
            else:
                own_us += (its_us := request.own_us(span))
            for split in (split_own(span, its_us), split_load(span)) if is_stalled(span) else ():
                gc_us += split.gc_us
                gil_us += split.gil_us
        if request.has_only_counts:
            in_database = min(node.total(tag.SQL_US), own_us)
        python_us = max(own_us - in_database - gc_us - gil_us, 0)
        is_waiting = node.layer in OUTSIDE and not node.is_sql and python_us >= LONG_WAIT_US
        loose_us = 0 if is_waiting else int(python_us * request.loose_gc_share)
        gc_us += loose_us
        on_cpu_us = min(int(gc_us * self._gc_cpu_share), self._cpu_left_us)
        self._cpu_left_us -= on_cpu_us
        return in_database, python_us - loose_us, on_cpu_us, gil_us, gc_us - on_cpu_us


def apportion(case: Case) -> dict[Claim, Claim]:
    """Sets each finding's share. Gives the claims whose time is counted in another, with it."""
    beyond_us = sum(claim.finding.time_us for claim in case.claims if claim.beyond)
    total_us = max(case.request.time_us + beyond_us, 1)
    extents = {claim: claim.extent() for claim in case.claims if not claim.restates}
    claimants = Counter(node for nodes, _ in extents.values() for node in nodes)
    takers: dict[Slice, Counter[Claim]] = defaultdict(Counter)
    counted_in = {}
    left = 1.0
    for claim in sorted(case.claims, key=lambda c: (c.order, c.kind.level, -c.finding.time_us)):
        if claim.restates:
            claim.finding.share, counted_in[claim] = 0.0, claim.restates
            continue
        nodes, uses = extents[claim]
        overlaps = any(claimants[node] > 1 for node in nodes)
        mine = case.once(Slices).of(nodes, uses) if overlaps else {}
        taken: Counter[Claim] = Counter()
        for key in mine:
            taken.update(takers[key])
        time_us = own_us = claim.finding.time_us
        if whole_us := sum(mine.values()):
            free_us = whole_us - taken.total()
            # A statement's time includes its runs in folded calls, which have no slices of theirs.
            own_us = min(time_us, free_us * max(time_us, whole_us) // whole_us)
            for key, slice_us in mine.items() if free_us else ():
                rest_us = slice_us - takers[key].total()
                takers[key][claim] = rest_us * min(own_us, free_us) // free_us
            least = PARTLY if claim.order == Order.EFFECT else MOSTLY
            for other, its_us in taken.most_common(1):
                if time_us - own_us >= least * time_us and its_us >= PARTLY * whole_us:
                    counted_in[claim] = other
        claim.finding.share = max(min(own_us / total_us, left), 0.0)
        # JSON rounds a share, and those must not add up to more either.
        left -= max(claim.finding.share, round(claim.finding.share, 3))
    return counted_in
