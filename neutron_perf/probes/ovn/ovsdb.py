"""ovsdbapp's transactions and row events. Commands show their class and table, never a value."""

import functools
import time
from collections import Counter
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags
from neutron_perf.probes.waiting import book_queue, waiting
from neutron_perf.recording.ledger import Ledger, count_failure
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.recording.run import Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.tags import Layer, is_uuid

# The column that holds Neutron's port id.
PORT_COLUMNS = {"Logical_Switch_Port": "name", "Port_Binding": "logical_port"}
READ = SpanLabel("wait ovsdb", Layer.WAIT, wait="ovsdb")


@functools.lru_cache(maxsize=512)
def _label(schema: str, commands: str) -> SpanLabel:
    tags: Tags = {tag.SPAN_KIND: "client", tag.DB_SYSTEM: "ovsdb", tag.DB_NAMESPACE: schema}
    tags[tag.OVSDB_COMMANDS] = commands
    wait = f"ovsdb/{schema.lower()}"
    return SpanLabel(f"ovsdb transaction {schema}", Layer.OVSDB, tags, wait=wait)


def _command_name(command: Any, tables: Any) -> str:
    name, table = type(command).__name__, vars(command).get("table")
    return f"{name}({table})" if isinstance(table, str) and table in tables else name


def _label_of(transaction: Any) -> SpanLabel:
    idl = transaction.ovsdb_connection.idl
    counts = Counter(_command_name(command, idl.tables) for command in transaction.commands)
    return _label(idl._db.name, ",".join(f"{name}={count}" for name, count in counts.items()))


def _committed(
    ledger: Ledger, node: Node, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> None:
    # The connection's thread notes when it takes the transaction up.
    if (taken := getattr(args[0], "start_time", None)) and node.calls == 1 and not node.shift:
        waited_us = int(taken * 1e6) - (ledger.epoch_ns + node.start) // 1000
        node.set(tag.OVSDB_WAIT_US, max(waited_us, 0))
    # Without check_error, a failure is returned instead of raised.
    if not isinstance(result, list):
        node.fail(type(result.ex).__name__ if hasattr(result, "ex") else "NotCommitted")
        count_failure(node.label.wait)


class _QueuedEvent:
    """Stands in the handler's queue for an event, which is counted and may be traced."""

    ONETIME = False

    def __init__(self, probe: Probe, match: Any) -> None:
        self._probe, self._match = probe, match
        self._queued = time.perf_counter_ns()

    def run(self, event: str, row: Any, old: Any) -> None:
        run = self._probe.safely(self._begin, row)
        self._probe.run(run, lambda: self._match.run(event, row, old))

    def _begin(self, row: Any) -> Run:
        table = str(self._match.table)
        tags: Tags = {tag.SPAN_KIND: "consumer", tag.OVSDB_TABLE: table}
        tags[tag.QUEUE_WAIT_US] = waited_us = (time.perf_counter_ns() - self._queued) // 1000
        port_id = getattr(row, PORT_COLUMNS[table], None) if table in PORT_COLUMNS else None
        if is_uuid(port_id) and TRACER.rules().resource_ids:
            tags[tag.PORT_ID] = str(port_id)
        name = f"ovsdb event {type(self._match).__name__}"
        label = SpanLabel(name, Layer.OVSDB_EVENT, tags | code_tags(self._match.run))
        run = TRACER.begin(label)
        book_queue(run.ledger, waited_us)
        return TRACER.choose(run)


def _measured(probe: Probe, item: Any) -> Any:
    match = item[0] if type(item) is tuple else None
    # The handler must find a one-time event itself, to stop watching it.
    if getattr(match, "ONETIME", True):
        return None
    return (_QueuedEvent(probe, match), *item[1:])


def install(probe: Probe) -> None:
    def watch_queue(handler: Any) -> None:
        put = handler.notifications.put
        handler.notifications.put = lambda item, *args, **kwargs: put(
            probe.safely(_measured, probe, item) or item, *args, **kwargs
        )

    # Neutron overrides the methods that fill the queue, so the queue itself is watched.
    def starting(original: Function) -> Function:
        @functools.wraps(original)
        def start(handler: Any) -> None:
            probe.attach(watch_queue, handler)
            original(handler)

        return start

    probe.patch(
        "ovsdbapp.backend.ovs_idl.transaction:Transaction.commit",
        lambda commit: probe.spanned(commit, _label_of, stack=True, after=_committed),
    )
    # A read is from memory, but waits for the lock that the connection holds through a commit.
    for read in (":Backend.lookup", ".command:BaseCommand.execute"):
        probe.patch(f"ovsdbapp.backend.ovs_idl{read}", functools.partial(waiting, probe, READ))
    probe.patch("ovsdbapp.event:RowEventHandler.start", starting)
