"""An RPC handler is near its caller's timeout, or will be at a larger size."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level, Order
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

KIND = Kind("timeout-risk", "Timeout risk", Level.TIME, Order.EFFECT)

NEAR_SHARE = 0.5
# A handler that is far from its timeout is at risk if it gets there by this size.
REACHABLE_SIZE = 1000


def find(case: Case) -> Iterator[Claim]:
    request = case.request
    timeout_s = request.root.tags.get(tag.RPC_TIMEOUT_S)
    if request.root.layer != Layer.RPC_HANDLER or not isinstance(timeout_s, int | float):
        return
    if not 0 < timeout_s < 1e9:
        return
    used_us = request.waited_us
    loops = [claim for claim in case.claims if claim.covers and "repeats" in claim.finding.evidence]
    longest = max(loops, key=lambda claim: claim.finding.time_us, default=None)
    loop = longest.finding if longest else None
    size = int(loop.evidence["repeats"]) if loop else request.items
    # Work in other threads is in the loop's time but does not hold up the answer.
    per_item_us = min(loop.time_us if loop else used_us, request.root.duration_us) / size
    crossing = None
    if size > 1 and per_item_us:
        crossing = max(int(size + (timeout_s * 1e6 - used_us) / per_item_us) + 1, 1)
    is_near = used_us >= NEAR_SHARE * timeout_s * 1e6
    if not is_near and not (loop and crossing and crossing <= REACHABLE_SIZE):
        return
    summary = f"The handler uses {duration(used_us)} of its caller's {timeout_s:g} s timeout"
    evidence: dict[str, int | float | str] = {"timeout_s": timeout_s, "used_us": used_us}
    if crossing:
        unit = "items" if size == request.items else "turns of its loop"
        summary += (
            f" for {size:,} {unit}. If each takes {duration(per_item_us)} at any size, it crosses "
            f"the timeout at about {crossing:,}"
        )
        evidence |= {"items": size, "per_item_us": round(per_item_us), "crosses_at": crossing}
    claim = case.claim(
        KIND,
        case.nodes[0],
        where=loop.where if loop else None,
        time_us=loop.time_us if loop else used_us,
        summary=summary,
        suggestion="Send the items in smaller batches or make each cheaper; until then, raise "
        "rpc_response_timeout.",
        evidence=evidence,
    )
    if longest:
        claim.finding.stack = longest.finding.stack
        claim.restates = longest
    yield claim
