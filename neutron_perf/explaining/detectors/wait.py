"""A request waits for a queue, a lock, another program or a sleep."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.claims import ELSEWHERE, Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.sampled import caveat
from neutron_perf.explaining.facts.single_work import single_work_by_name
from neutron_perf.explaining.facts.slices import WORK
from neutron_perf.explaining.facts.waits import waited_us
from neutron_perf.traces.tags import Layer

KIND = Kind("wait", "Waiting", Level.WAIT)

# Each pair is a time, and the share of the request that must go with it.
LIMITS = ((250_000, 0.5), (1_000_000, 0.2))

_ADVICE = {
    Layer.WAIT: "Shorten the work of whoever holds it, or allow more holders at once.",
    Layer.RPC_CLIENT: "Trace the receiver, or use a cast if the answer is not needed.",
    Layer.HTTP_CLIENT: "Cache the answer, or make the call after the request has returned.",
    Layer.OVSDB: "Look at the OVSDB server's load, and send fewer, larger transactions.",
    Layer.COMMIT: "Look at the database's disk and replication, and commit less often.",
    Layer.COMMAND: "Use a library or a daemon that stays running, or run it in the background.",
    Layer.SQL: "Look for a transaction that holds the database's lock, and shorten that one.",
}


def find(facts: Facts) -> Iterator[Claim]:
    request = facts.request
    if facts.reaches(request.queue_us, LIMITS):
        is_event = request.root.layer == Layer.OVSDB_EVENT
        workers = "api_workers" if is_event else "rpc_workers"
        yield KIND.claim(
            facts,
            facts.nodes[0],
            time_us=request.queue_us,
            spent=ELSEWHERE,
            summary=f"The message waits {duration(request.queue_us)} in the queue for a "
            f"handler that takes {duration(request.root.duration_us)}"
            + ("" if is_event else ", if its sender's clock agrees with the handler's"),
            suggestion=f"If the workers were all busy, raise {workers} or speed up their handlers.",
            evidence={"wait_us": request.queue_us, "queue": "ovsdb" if is_event else "rpc"},
        )
    if request.time_us < LIMITS[0][0]:
        return
    for nodes in single_work_by_name(facts):
        if facts.spent_us(nodes) < LIMITS[0][0] and not nodes[0].name.startswith("BEGIN"):
            continue
        wait_us = sum(waited_us(facts, node) for node in nodes)
        if facts.reaches(wait_us, LIMITS):
            nodes = sorted(nodes, key=lambda each: -waited_us(facts, each))
            node, calls = nodes[0], sum(each.calls for each in nodes)
            advice = _ADVICE.get(node.layer)
            where = facts.place(node) if advice else facts.busy_lines(nodes)[0]
            yield KIND.claim(
                facts,
                node,
                where=where,
                time_us=wait_us,
                spent=Spent(nodes, WORK),
                summary=f"{node.name} waits {duration(wait_us)}"
                + (f" over {calls:,} calls" if calls > 1 else "")
                + ("" if advice else ", with next to no CPU and outside any recorded statement")
                + caveat(nodes, where),
                suggestion=advice or "Look for a sleep, a lock or network I/O in this function.",
                evidence={"wait_us": wait_us, "calls": calls},
            )
