"""An RPC handler is near its caller's timeout, or will be at a larger size."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.claims import Claim, HeldUpBy, Kind, Level, spent_in
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.loops import loops_of
from neutron_perf.explaining.queue_claims import blocker_of
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

KIND = Kind("timeout-risk", "Timeout risk", Level.EFFECT)

NEAR_SHARE = 0.5
# A handler that is far from its timeout is at risk if it gets there by this size.
REACHABLE_SIZE = 1000


def find(facts: Facts) -> Iterator[Claim]:
    request = facts.request
    timeout_s = request.root.tags.get(tag.RPC_TIMEOUT_S)
    if request.root.layer != Layer.RPC_HANDLER or not isinstance(timeout_s, int | float):
        return
    if not 0 < timeout_s < 1e9:
        return
    used_us = request.waited_us
    loop = max(loops_of(facts), key=lambda each: each.time_us, default=None)
    size = loop.node.runs if loop else request.items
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
    blocker = blocker_of(facts) if 2 * request.queue_us > used_us else None
    suggestion = "Send the items in smaller batches or make each cheaper"
    if blocker:
        summary += f". Most of its time went to waiting in the queue behind {blocker.operation}"
        suggestion = f"Make {blocker.operation} quicker or rarer"
    yield KIND.claim(
        facts,
        facts.nodes[0],
        where=loop and loop.lines[0],
        stack=loop.node.stack if loop else (),
        spent=loop and spent_in(loop.node, loop.covers, loop.time_us),
        time_us=loop.time_us if loop else used_us,
        summary=summary,
        link=blocker and HeldUpBy(blocker.operation),
        suggestion=f"{suggestion}; until then, raise rpc_response_timeout.",
        evidence=evidence,
    )
