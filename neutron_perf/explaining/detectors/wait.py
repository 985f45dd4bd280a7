"""A request waits for a queue, a lock, another program or a sleep."""

from collections.abc import Iterator

from neutron_perf.basics.words import duration
from neutron_perf.explaining.facts.case import Case, Claim, Kind, Level, Order, Use
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.sampled import caveat
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

KIND = Kind("wait", "Waiting", Level.TIME, Order.BLOCKS)

# Each pair is a time, and the share of the request that must go with it.
LIMITS = ((250_000, 0.5), (1_000_000, 0.2))
IDLE_CPU_SHARE = 0.02  # below what a busy machine leaves a thread that wants to run

_REMOTE = (Layer.RPC_CLIENT, Layer.HTTP_CLIENT)
_ADVICE = {
    Layer.WAIT: "Shorten the work of whoever holds it, or allow more holders at once.",
    Layer.RPC_CLIENT: "Trace the receiver, or use a cast if the answer is not needed.",
    Layer.HTTP_CLIENT: "Cache the answer, or make the call after the request has returned.",
    Layer.OVSDB: "Look at the OVSDB server's load, and send fewer, larger transactions.",
    Layer.COMMIT: "Look at the database's disk and replication, and commit less often.",
    Layer.COMMAND: "Use a library or a daemon that stays running, or run it in the background.",
    Layer.SQL: "Look for a transaction that holds the database's lock, and shorten that one.",
}


def find(case: Case) -> Iterator[Claim]:
    request = case.request
    if case.reaches(request.queue_us, LIMITS):
        is_event = request.root.layer == Layer.OVSDB_EVENT
        workers = "api_workers" if is_event else "rpc_workers"
        claim = case.claim(
            KIND,
            case.nodes[0],
            time_us=request.queue_us,
            summary=f"The message waits {duration(request.queue_us)} in the queue for a "
            f"handler that takes {duration(request.root.duration_us)}"
            + ("" if is_event else ", if its sender's clock agrees with the handler's"),
            suggestion=f"If the workers were all busy, raise {workers} or speed up their handlers.",
            evidence={"wait_us": request.queue_us, "queue": "ovsdb" if is_event else "rpc"},
        )
        claim.beyond = True
        yield claim
    if request.time_us < LIMITS[0][0]:
        return
    for nodes in case.open_by_name():
        if case.spent_us(nodes) < LIMITS[0][0] and not nodes[0].name.startswith("BEGIN"):
            continue
        wait_us = sum(_waited_us(case, node) for node in nodes)
        if case.reaches(wait_us, LIMITS):
            nodes.sort(key=lambda each: -_waited_us(case, each))
            node, calls = nodes[0], sum(each.calls for each in nodes)
            advice = _ADVICE.get(node.layer)
            where = case.place(node) if advice else case.busy_lines(nodes)[0]
            claim = case.claim(
                KIND,
                node,
                where=where,
                time_us=wait_us,
                summary=f"{node.name} waits {duration(wait_us)}"
                + (f" over {calls:,} calls" if calls > 1 else "")
                + ("" if advice else ", with next to no CPU and outside any recorded statement")
                + caveat(nodes, where),
                suggestion=advice or "Look for a sleep, a lock or network I/O in this function.",
                evidence={"wait_us": wait_us, "calls": calls},
            )
            claim.spent_in, claim.uses = nodes, (Use.DATABASE, Use.PYTHON)
            claim.finding.was_at(case.line_in(node) or case.place(node))
            yield claim


def _waited_us(case: Case, node: Node) -> int:
    if node.is_sql:
        return node.time_us if node.name.startswith("BEGIN") else 0
    if node.layer in (Layer.RETRY, Layer.BLOCK):
        return 0
    if node.layer in _REMOTE and node.span.span_id in case.request.children:
        return 0  # the receiver is in the trace, and is explained by itself
    time_us, cpu_us = case.own(node)
    has_cpu = tag.CPU_US in case.request.root.tags and case.request.knows("cpu_us")
    is_idle = has_cpu and cpu_us < IDLE_CPU_SHARE * time_us
    return time_us if node.layer in _ADVICE or is_idle else 0
