"""What is said of a request that waited in a queue, and of the work that held it up."""

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.claims import ELSEWHERE, Claim, HeldUpBy, Kind
from neutron_perf.explaining.facts.core import Facts, fact
from neutron_perf.explaining.facts.limits import Limits, reaches
from neutron_perf.explaining.facts.queues import Blocker
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.explaining.requests import Request
from neutron_perf.traces.tags import Layer

# By the layer that waits: the queue, and what sets the number of its workers.
_QUEUES: dict[object, tuple[str, str]] = {
    Layer.API: ("api", "uWSGI's processes"),
    Layer.RPC_HANDLER: ("rpc", "rpc_workers"),
    Layer.OVSDB_EVENT: ("ovsdb", "api_workers"),
}


def is_long_in_queue(request: Request, limits: Limits) -> bool:
    """Any wait is most of a quick handler's time, so here no share makes up for a short one."""
    queue_us = request.queue_us
    return queue_us >= limits[0][0] and reaches(queue_us, request.time_us + queue_us, limits)


@fact
def blocker_of(facts: Facts) -> Blocker | None:
    request = facts.request
    return facts.holders.queues.blocker_of(request) if request.queue_us else None


def claim_queue(facts: Facts, kind: Kind) -> Claim:
    request, root = facts.request, facts.request.root
    queue, workers = _QUEUES.get(root.layer, _QUEUES[Layer.RPC_HANDLER])
    waited, took = duration(request.queue_us), duration(root.duration_us)
    summary = f"The message waits {waited} in the queue for a handler that takes {took}"
    if root.layer == Layer.API:
        summary = f"The request waits {waited} in the queue for a worker, and then takes {took}"
    elif queue == "rpc" and root.parent_id:
        summary += ", if its sender's clock agrees with the handler's"
    evidence: dict[str, int | str] = {"wait_us": request.queue_us, "queue": queue}
    suggestion = (
        f"If the workers were all busy, raise {workers} or speed up their handlers. "
        "`neutron-perf top` shows how busy they were, and with what."
    )
    where = None
    if blocker := blocker_of(facts):
        summary += (
            f". The queue was held by {blocker.operation}, which ran for "
            f"{duration(blocker.time_us)} in {counted(blocker.calls, 'call')} during that wait"
        )
        suggestion = f"Make {blocker.operation} quicker or rarer. Until then, raise {workers}."
        evidence |= {
            "holder_operation": blocker.operation,
            "holder_calls": blocker.calls,
            "holder_us": blocker.time_us,
        }
        if longest := blocker.longest:
            where = longest.place
            summary += f" (trace {longest.trace_id})"
            evidence |= {"holder_trace_id": longest.trace_id, "holder_span_id": longest.span_id}
        elif blocker.operation != request.operation:
            where = NOWHERE  # The victim's own function is not the one to change.
    else:
        summary += ". These traces do not show what held the queue"
    return kind.claim(
        facts,
        facts.nodes[0],
        where=where,
        stack=(where,) if where and where != NOWHERE else (),
        time_us=request.queue_us,
        spent=ELSEWHERE,
        link=blocker and HeldUpBy(blocker.operation),
        summary=summary,
        suggestion=suggestion,
        evidence=evidence,
    )
