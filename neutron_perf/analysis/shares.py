"""Divides a request's time among its claims, so that none of it is counted twice."""

from collections import Counter, defaultdict

from neutron_perf.analysis.case import Case, Claim, Order, Slice, Use
from neutron_perf.analysis.stalls import database_us, split_load, split_own
from neutron_perf.model import tags as tag
from neutron_perf.model.tags import Layer

# A claim is counted in another that has this share of its time. For an effect, less will do.
MOSTLY, PARTLY = 0.5, 0.2


def slices_of(case: Case) -> dict[Slice, int]:
    """Microseconds that add up to the request's time."""
    request = case.request
    loose = request.loose_gc_share
    times: dict[Slice, int] = defaultdict(int)
    for node in case.nodes:
        for span in (*node.spans, *node.within):
            if span.layer == Layer.SQL:
                in_database = database_us(span)
                parts = split_own(span, span.duration_us), split_load(span)
                python_us, gc_us, gil_us = map(sum, zip(*parts, strict=True))
                python_us -= in_database
            else:
                in_database = span.count(tag.SQL_US) if request.has_only_counts else 0
                own_us = max(request.own_us(span) - in_database, 0)
                python_us, gc_us, gil_us = split_own(span, own_us)
            collecting_us = int(python_us * loose)
            times[node, Use.DATABASE] += in_database
            times[node, Use.PYTHON] += python_us - collecting_us
            times[node, Use.GC] += gc_us + collecting_us
            times[node, Use.GIL] += gil_us
    return {key: time_us for key, time_us in times.items() if time_us > 0}


def apportion(case: Case) -> dict[Claim, Claim]:
    """Sets each finding's share. Gives the claims whose time is counted in another, with it."""
    total_us = max(
        case.request.time_us + sum(c.finding.time_us for c in case.claims if c.beyond), 1
    )
    times = case.once(slices_of) if len(case.claims) > 1 else {}
    takers: dict[Slice, Counter[Claim]] = defaultdict(Counter)
    counted_in = {}
    left = 1.0
    for claim in sorted(case.claims, key=lambda c: (c.order, c.kind.level, -c.finding.time_us)):
        mine = {key: times[key] for key in claim.slices() if key in times}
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
