"""Finds what counts cannot show: slow statements, busy Python, waits and long transactions."""

from collections import defaultdict
from collections.abc import Iterator

from neutron_perf.analysis.call_tree import Node, code_of, stack_of
from neutron_perf.analysis.case import Case, counted, duration
from neutron_perf.model import tags as tag
from neutron_perf.model.finding import Finding, Kind
from neutron_perf.model.tags import Layer
from neutron_perf.model.trace import Span

# Each pair is a time and the share of the request that must go with it.
SLOW_STATEMENT = ((100_000, 0.5), (500_000, 0.1))
WAIT = ((250_000, 0.5), (1_000_000, 0.2))
MIN_CPU_US = 100_000
MIN_CPU_SHARE = 0.4
CPU_US_PER_STATEMENT = 30_000  # building and compiling a statement for the first time
IDLE_CPU_SHARE = 0.02  # below what a busy machine leaves a thread that wants to run
LONG_TRANSACTION_US = 2_000_000
LONG_TRANSACTION_STATEMENTS = 500

_REMOTE = (Layer.RPC_CLIENT, Layer.HTTP_CLIENT)
_WAIT_ADVICE = {
    Layer.WAIT: "Shorten the work of whoever holds it, or allow more holders at once.",
    Layer.RPC_CLIENT: "Trace the receiver, or use a cast if the answer is not needed.",
    Layer.HTTP_CLIENT: "Cache the answer, or make the call after the request has returned.",
    Layer.OVSDB: "Look at the OVSDB server's load, and send fewer, larger transactions.",
    Layer.COMMIT: "Look at the database's disk and replication, and commit less often.",
    Layer.COMMAND: "Use a library or a daemon that stays running, or run it in the background.",
    Layer.SQL: "Another transaction holds the database's lock: shorten that one.",
}


def _reaches(time_us: int, case: Case, limits: tuple[tuple[int, float], ...]) -> bool:
    total = case.request.time_us + case.request.queue_us
    return any(time_us >= least and time_us >= share * total for least, share in limits)


def find_slow_statements(case: Case) -> Iterator[Finding]:
    slowest: dict[object, Span] = {}
    for span in case.request.spans:
        each_us = span.duration_us // span.calls
        if each_us >= SLOW_STATEMENT[0][0] and tag.DB_TABLE in span.tags:
            key = _identity(span)
            if key not in slowest or span.duration_us > slowest[key].duration_us:
                slowest[key] = span
    for node in case.nodes if slowest else ():
        if not (slow := slowest.pop(_identity(node.span), None)):
            continue
        each_us = slow.duration_us // slow.calls
        if not _reaches(max(each_us, node.time_us if node.runs > 1 else 0), case, SLOW_STATEMENT):
            continue
        rows = slow.count(tag.ROWS) // slow.calls
        reads = node.is_read
        finding = case.finding(
            Kind.SLOW_STATEMENT,
            node,
            time_us=node.time_us,
            covers=[node],
            summary=f"{node.name} takes {duration(each_us)} in the database"
            + (f" for {counted(rows, 'row')}" if reads else ""),
            suggestion="Look in its plan for a full scan or a sort; add an index or a filter."
            if reads
            else "Look for a transaction that locks the same rows, and for a missing index.",
            evidence={"slowest_us": each_us, "calls": node.runs, "rows": rows},
        )
        finding.plan = str(slow.tags.get(tag.DB_PLAN, "")) or finding.plan
        yield finding


def _identity(span: Span) -> object:
    return span.tags.get(tag.DB_STATEMENT), span.tags.get(tag.STACK)


def _by_name(case: Case) -> list[list[Node]]:
    groups: dict[str, list[Node]] = defaultdict(list)
    for node in case.nodes:
        if node not in case.explained:
            groups[node.name].append(node)
    return list(groups.values())


def find_cpu_bound(case: Case) -> Iterator[Finding]:
    request = case.request
    if request.costs.cpu_us < MIN_CPU_US:
        return
    for nodes in _by_name(case):
        # A collection falls on whichever span happens to be running.
        cpu_us = sum(node.own_cpu_us for node in nodes) - request.root.count(tag.GC_US)
        if cpu_us < max(MIN_CPU_US, MIN_CPU_SHARE * request.costs.cpu_us):
            continue
        statements = [child for node in nodes for child in node.children.values() if child.is_sql]
        if any(statement in case.explained for statement in statements):
            continue
        if cpu_us < CPU_US_PER_STATEMENT * len(statements):
            continue
        node = max(nodes, key=lambda each: each.own_cpu_us)
        calls = sum(each.calls for each in nodes)
        yield case.finding(
            Kind.CPU_BOUND,
            node,
            where=code_of(node.span),
            time_us=sum(each.own_us for each in nodes),
            summary=f"{node.name} spends {duration(cpu_us)} of CPU in its own Python"
            + (f", over {calls:,} calls" if calls > 1 else ""),
            suggestion="Record it with `neutron-perf flame` to see which lines, then do that "
            "work once instead of for each item.",
            evidence={"cpu_us": cpu_us, "calls": calls, "layer": node.layer},
        )


def find_waits(case: Case) -> Iterator[Finding]:
    request = case.request
    if _reaches(request.queue_us, case, WAIT):
        workers = "api_workers" if request.root.layer == Layer.OVSDB_EVENT else "rpc_workers"
        finding = case.finding(
            Kind.WAIT,
            case.nodes[0],
            time_us=request.queue_us,
            summary=f"The message waits {duration(request.queue_us)} in the queue for a "
            f"handler that takes {duration(request.root.duration_us)}",
            suggestion=f"Raise {workers}, or speed up the handlers that keep the workers busy.",
            evidence={"wait_us": request.queue_us},
        )
        finding.share = request.queue_us / (request.queue_us + request.time_us)
        yield finding
    if request.time_us < WAIT[0][0]:
        return
    for nodes in _by_name(case):
        wait_us = sum(_waited_us(case, node) for node in nodes)
        if _reaches(wait_us, case, WAIT):
            node = max(nodes, key=lambda each: _waited_us(case, each))
            advice = _WAIT_ADVICE.get(node.layer)
            yield case.finding(
                Kind.WAIT,
                node,
                where=None if advice else code_of(node.span),
                time_us=wait_us,
                summary=f"{node.name} waits {duration(wait_us)}"
                + ("" if advice else " without using the CPU or the database"),
                suggestion=advice or "Look for a sleep, a lock or network I/O in this function.",
                evidence={"wait_us": wait_us, "calls": sum(each.calls for each in nodes)},
            )


def _waited_us(case: Case, node: Node) -> int:
    if node.is_sql:
        return node.time_us if node.name.startswith("BEGIN") else 0
    if node.layer in (Layer.RETRY, Layer.BLOCK):
        return 0
    if node.layer in _REMOTE and node.span.span_id in case.request.children:
        return 0  # the receiver is in the trace, and is explained by itself
    if node.layer in _WAIT_ADVICE:
        return node.own_us
    return node.own_us if node.own_cpu_us < IDLE_CPU_SHARE * node.own_us else 0


def find_retries(case: Case) -> Iterator[Finding]:
    retries = [node for node in case.nodes if node.layer == Layer.RETRY]
    by_cause: dict[object, list[Node]] = defaultdict(list)
    for node in retries:
        by_cause[case.place(node), node.span.tags.get(tag.ERROR_TYPE)].append(node)
    for nodes in by_cause.values():
        count = sum(node.calls for node in nodes)
        error = str(nodes[0].span.tags.get(tag.ERROR_TYPE, "a database error"))
        call = nodes[0].parent or nodes[0]
        yield case.finding(
            Kind.RETRY,
            nodes[0],
            time_us=sum(node.time_us for node in nodes),
            summary=f"{call.name} starts again {counted(count, 'time')} after {error}",
            suggestion="Find the concurrent writer of the same rows; write them later in the "
            "transaction, and in the same order everywhere.",
            evidence={"retries": count, "error": error},
        )


def find_long_transactions(case: Case) -> Iterator[Finding]:
    """The longest write transaction, unless another finding already accounts for most of it."""
    writes = (
        span
        for span in case.request.spans
        if span.layer == Layer.TRANSACTION and "write" in span.name
    )
    span = max(writes, key=lambda each: each.duration_us // each.calls, default=None)
    if span is None:
        return
    statements = span.count(tag.STATEMENTS) // span.calls
    if span.duration_us < LONG_TRANSACTION_US or (
        _occupied_us(case, span) < LONG_TRANSACTION_US * span.calls
    ):
        explained = sum(node.statements for node in case.explained if node.is_sql)
        if statements < LONG_TRANSACTION_STATEMENTS or 2 * explained >= statements:
            return
    parents = {each.span_id: each for each in case.request.spans}
    call = parents.get(span.parent_id or "", span)
    node = Node(span, span.layer, Node(call, call.layer, case.nodes[0]))
    yield case.finding(
        Kind.LONG_TRANSACTION,
        node,
        where=case.helpers.issuer(stack_of(span)) if stack_of(span) else None,
        time_us=span.duration_us,
        summary=f"A write transaction in {call.name} stays open for "
        f"{duration(span.duration_us / span.calls)} and {counted(statements, 'statement')}",
        suggestion="It holds its locks all that time: move reads and remote calls out of it, "
        "or commit in batches.",
        evidence={"duration_us": span.duration_us, "statements": statements},
    )


def _occupied_us(case: Case, span: Span) -> int:
    """Its CPU and its waits for others, without the time that a busy machine took from it."""
    total, pending = span.count(tag.CPU_US), case.request.inline(span)
    while pending:
        inner = pending.pop()
        if inner.layer in _WAIT_ADVICE:
            total += inner.duration_us - inner.count(tag.CPU_US)
        else:
            pending += case.request.inline(inner)
    return total
