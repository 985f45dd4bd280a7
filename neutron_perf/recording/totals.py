"""Sums a ledger for the counters."""

from collections.abc import Collection

from neutron_perf.counters.model import DATABASE_WAIT, Counted, bounded
from neutron_perf.recording import outages
from neutron_perf.recording.code import cpu_by_code
from neutron_perf.recording.folding import FOLDED
from neutron_perf.recording.ledger import Ledger
from neutron_perf.runtime import green
from neutron_perf.traces import tags as tag
from neutron_perf.traces.probes_off import unknown_counts, unknown_waits

UNAUTHORIZED = 401

# As in Counted.sql.
Row = tuple[str, int, int, int, int]


def counted(
    ledger: Ledger,
    *,
    with_ids: bool = True,
    grew: int = 0,
    trace_id: str = "",
    slow: bool = False,
    dropped: bool = False,
) -> Counted:
    """Another thread may ask while the work still runs."""
    root, sql = ledger.root, _by_statement(ledger)
    tags = root.tags or {}
    _, statements, db_us, rows, objects = zip(("", 0, 0, 0, 0), *sql, strict=True)
    failed, status = bool(tags.get(tag.ERROR)), int(tags.get(tag.HTTP_STATUS, 0))
    waits_us, events = _waits_and_events(ledger)
    # A caller without a valid token filters nothing, and gets no series for each list.
    filters = status != UNAUTHORIZED and tags.get(tag.QUERY_KEYS)
    off = outages.off_since(root.start)
    unknown: Collection[str] = ledger.unknown_waits
    if off:
        eventlet = green.under_eventlet()
        unknown = {*unknown, *unknown_counts(off, eventlet=eventlet), *unknown_waits(off)}
    return Counted(
        operation=ledger.operation,
        filters=bounded("filters", str(filters)) if filters else "",
        project=ledger.project if with_ids else "",
        client=ledger.client if with_ids else "",
        errors=int(failed),
        client_errors=int(not failed and status >= 400),
        time_us=ledger.elapsed_ns // 1000,
        cpu_us=max(ledger.cpu_ns + ledger.borrowed_cpu_ns - ledger.others_cpu_ns, 0) // 1000,
        reported_cpu_us=ledger.reported_cpu_us,
        db_us=sum(db_us),
        statements=sum(statements),
        rows=sum(rows),
        objects=sum(objects),
        items=root.items,
        memory_bytes=grew,
        trace_id=trace_id,
        sql=sql,
        probes_off=off,
        unknown=unknown,
        request_id=str(tags.get(tag.REQUEST_ID, "")),
        started_us=(ledger.epoch_ns + root.start) // 1000,
        slow=slow,
        dropped=dropped,
        waits_us=waits_us,
        events=events,
        code=cpu_by_code(ledger) if ledger.finished else (),
        code_weight=ledger.code_weight,
    )


def hand_over(block: Ledger, outer: Ledger) -> None:
    """A block has a trace of its own, but the request round it goes on counting its work."""
    for fingerprint, statements, us, rows, objects in _by_statement(block):
        work = outer.work_without_span(fingerprint)
        work.statements += statements
        work.duration += us * 1000
        work.rows += rows
        work.objects += objects
    outer.database_wait_ns += block.database_wait_ns
    for name, ns in block.waits.items():
        outer.book_wait(name, ns)
    for event, amount in block.events.items():
        outer.count_in(None, "", event, amount)


def tag_waits(ledger: Ledger) -> None:
    waits_us = _waits_and_events(ledger)[0]
    ledger.root.set(tag.WAITS_US, ",".join(f"{name}={us}" for name, us in waits_us.items()))


def _waits_and_events(ledger: Ledger) -> tuple[dict[str, int], dict[str, int]]:
    """A service's part of a wait is an event, such as nova_us."""
    waits_us = {DATABASE_WAIT: max(ledger.database_wait_ns, 0) // 1000}
    events = ledger.events.copy()
    for name, ns in ledger.waits.copy().items():
        wait, _, service = name.partition("/")
        waits_us[wait] = waits_us.get(wait, 0) + ns // 1000
        if service:
            events[f"{service}_us"] = ns // 1000
    return waits_us, events


def _by_statement(ledger: Ledger) -> list[Row]:
    rows = [
        (node.label.fingerprint, node.statements, node.duration // 1000, node.rows, node.objects)
        for node in ledger.nodes
        # What a folded span holds is in the totals for each text, below.
        if node.statements and node.label is not FOLDED
    ]
    works = list(ledger.without_span.copy().items())
    if ledger.has_folded:
        works += [(n.label.fingerprint, n.folded_work) for n in ledger.nodes if n.folded_work]
    for name, work in works:
        rows.append((name, work.statements, work.duration // 1000, work.rows, work.objects))
    return rows
