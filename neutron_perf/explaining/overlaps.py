"""The one step that sees all the claims on a request, and settles who accounts for what."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from neutron_perf.explaining.claims import ELSEWHERE, Claim, Kind, Level, ListFrom
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.growth import growth_of
from neutron_perf.explaining.facts.slices import Slice, slices_of
from neutron_perf.explaining.facts.time_parts import LARGE_SHARE

# A claim is counted in another that has this share of its time. For an effect, less will do.
MOSTLY, PARTLY = 0.5, 0.2


@dataclass(slots=True)
class Settled:
    claim: Claim
    counted_in: Claim | None = None  # that has much or all of its time
    fed_by: Claim | None = None  # the needless read that makes its loop long


def settle(facts: Facts, found: Iterable[tuple[Kind, Iterable[Claim]]]) -> list[Settled]:
    """Drops what a higher level accounts for. The rest get their growth and their shares.

    The kinds come in the order of their levels.
    """
    owners: dict[Node, Claim] = {}
    kept: list[Settled] = []
    for kind, claims in found:
        if kind.level == Level.REST and any(_leaves_little(each.claim) for each in kept):
            continue  # They would be dropped, and are dear to work out.
        for claim in claims:
            if not _is_accounted_for(claim, owners):
                own = [node for node in claim.covers if owners.setdefault(node, claim) is claim]
                _add_growth(facts, claim, own)
                kept.append(Settled(claim))
    for each in kept:
        link = each.claim.link
        feeder = owners.get(link.node) if isinstance(link, ListFrom) else None
        each.fed_by = feeder if feeder and feeder.kind.level == Level.VOLUME else None
    return _share_out(facts, kept) if kept else []


def _leaves_little(claim: Claim) -> bool:
    return claim.spent is not ELSEWHERE and claim.finding.share > 1 - LARGE_SHARE


def _is_accounted_for(claim: Claim, owners: dict[Node, Claim]) -> bool:
    if claim.kind.has_own_cure or not claim.covers:
        return False
    levels = (owners[node].kind.level for node in claim.covers if node in owners)
    return sum(level < claim.kind.level for level in levels) >= MOSTLY * len(claim.covers)


def _add_growth(facts: Facts, claim: Claim, nodes: list[Node]) -> None:
    if facts.series and not facts.series.of_cloud and claim.kind.level < Level.SIZE:
        statements = [node for node in nodes if node.is_sql]
        growth = growth_of(facts.series, statements, claim.kind.measures)
        if growth:
            claim.finding.growth = growth._replace(span=claim.finding.subject)


def _restates(effect: Claim, other: Claim) -> bool:
    """Whether it is about the very time that a fault is about, as a timeout is about a loop's."""
    is_same = effect.finding.time_us == other.finding.time_us and effect.spent == other.spent
    return is_same and other.kind.level < effect.kind.level == Level.EFFECT


def _share_out(facts: Facts, settled: list[Settled]) -> list[Settled]:
    """No time counts twice. A part of a slow request is dropped if others leave little of it."""
    claims = [each.claim for each in settled]
    elsewhere_us = sum(claim.finding.time_us for claim in claims if claim.spent is ELSEWHERE)
    total_us = max(facts.request.time_us + elsewhere_us, 1)
    for each in settled:
        each.counted_in = next((other for other in claims if _restates(each.claim, other)), None)
    claimants = Counter(n for s in settled if not s.counted_in for n in s.claim.spent.nodes)
    takers: dict[Slice, Counter[Claim]] = defaultdict(Counter)
    left, dropped = 1.0, set()
    for each in sorted(settled, key=lambda s: (s.claim.kind.level, -s.claim.finding.time_us)):
        claim, finding = each.claim, each.claim.finding
        if each.counted_in:
            finding.share = 0.0
            continue
        overlaps = any(claimants[node] > 1 for node in claim.spent.nodes)
        mine = slices_of(facts).of(*claim.spent) if overlaps else {}
        taken: Counter[Claim] = Counter()
        for key in mine:
            taken.update(takers.get(key))
        time_us = own_us = finding.time_us
        whole_us = sum(mine.values())
        free_us = whole_us - taken.total()
        if whole_us:
            # A statement's time includes its runs in folded calls, which have no slices of theirs.
            own_us = min(time_us, free_us * max(time_us, whole_us) // whole_us)
        is_small = facts.share(own_us) < LARGE_SHARE
        if claim.kind.level == Level.REST and is_small and len(claims) > 1:
            dropped.add(claim)
            continue
        for key, slice_us in mine.items() if free_us else ():
            rest_us = slice_us - takers[key].total()
            takers[key][claim] = rest_us * min(own_us, free_us) // free_us
        least = PARTLY if claim.kind.level == Level.EFFECT else MOSTLY
        for other, its_us in taken.most_common(1):
            if time_us - own_us >= least * time_us and its_us >= PARTLY * whole_us:
                each.counted_in = other
        finding.share = max(min(own_us / total_us, left), 0.0)
        # JSON rounds a share, and those must not add up to more either.
        left -= max(finding.share, round(finding.share, 3))
    return [each for each in settled if each.claim not in dropped]
