"""Splits an OVSDB transaction into its queue, its Python, and the server's answer.

A request only queues a transaction, and waits. The connection's one thread runs the commands,
and records them in a helper ledger. The request takes that over when it wakes up.
"""

import functools
from collections import Counter
from time import perf_counter_ns, process_time_ns
from typing import Any

from neutron_perf.counters import model
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.ovn import commands
from neutron_perf.probes.waiting import SHOWN_FROM_NS
from neutron_perf.recording import background
from neutron_perf.recording.adopting import adopt, times_of
from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import CURRENT, Ledger, count_failure, current
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.tags import Layer

QUEUE = SpanLabel("wait ovsdb queue", Layer.WAIT)
# All that the thread does besides the commands: it encodes them, and applies updates.
CLIENT = SpanLabel("ovsdb client", Layer.OVSDB_CLIENT)
ANSWER = SpanLabel("wait ovsdb server", Layer.WAIT)  # only in a helper
ERRAND = "_neutron_perf_errand"  # an attribute of the transaction
# A helper must not fold its spans. The request's ledger does that when it takes them.
HELPER_SPANS = 10**6


@functools.lru_cache(maxsize=512)
def _label(schema: str, commands: str) -> SpanLabel:
    tags: Tags = {tag.SPAN_KIND: "client", tag.DB_SYSTEM: "ovsdb", tag.DB_NAMESPACE: schema}
    tags[tag.OVSDB_COMMANDS] = commands
    wait = f"ovsdb/{schema.lower()}"
    return SpanLabel(f"ovsdb transaction {schema}", Layer.OVSDB, tags, wait=wait)


def _label_of(transaction: Any) -> SpanLabel:
    counts = Counter(map(commands.label_of, transaction.commands))
    names = ",".join(f"{each.name.rpartition(' ')[2]}={n}" for each, n in counts.items())
    return _label(transaction.ovsdb_connection.idl._db.name, names)


def _committed(
    ledger: Ledger, node: Node, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> None:
    # Without check_error, a failure is returned instead of raised.
    if not isinstance(result, list):
        node.fail(type(result.ex).__name__ if hasattr(result, "ex") else "NotCommitted")
        count_failure(node.label.wait)


class _Errand:
    """One transaction, on its way to the connection's thread and back."""

    helper: Ledger | None = None

    def __init__(self, ledger: Ledger, transaction: Any) -> None:
        self._ledger, self._queued = ledger, perf_counter_ns()
        self._commands = len(transaction.commands)
        setattr(transaction, ERRAND, self)

    def begin(self) -> Ledger:
        """On the connection's thread."""
        asker = self._ledger
        group = Group(HELPER_SPANS, detailed=asker.detailed, examines=asker.group.examines)
        helper = Ledger(CLIENT, group)
        helper.is_helper, self._process_cpu = True, process_time_ns()
        self._loan = background.lend(asker)
        self.helper = asker.helper = helper
        return helper

    def end(self, helper: Ledger) -> None:
        if self._loan:
            self._loan.end()
        self._ledger.helper = None
        helper.finish()

    def collect(self) -> None:
        """On the request's thread. After a timeout, the other one has not begun or not ended."""
        ledger, helper = self._ledger, self.helper
        queued_ns = (helper.root.start if helper else perf_counter_ns()) - self._queued
        if queued_ns >= SHOWN_FROM_NS and (queue := ledger.place(QUEUE, None, self._queued)):
            queue.duration += queued_ns
        ledger.count_in(None, tag.OVSDB_WAIT_US, model.OVSDB_QUEUE_US, queued_ns // 1000)
        ledger.count_in(None, "", model.OVSDB_TRANSACTIONS, 1)
        if helper is not None:
            self._take_over(ledger, helper)

    def _take_over(self, ledger: Ledger, helper: Ledger) -> None:
        # Its other spans are those of updates, which may be anybody's.
        ran = adopt(ledger, helper, Layer.OVSDB_COMMAND)
        cpu_ns = helper.cpu_ns
        self._add_client(ledger, helper, ran, cpu_ns)
        ledger.add_cpu(cpu_ns)
        if self._loan:  # That brings it to the counters, even after a timeout.
            ledger.others_cpu_ns += cpu_ns
        ledger.count_in(None, "", model.OVSDB_CPU_US, cpu_ns // 1000)
        for event in (model.OVSDB_COMMANDS, model.IDL_ROWS):
            ledger.count_in(None, "", event, helper.events.get(event, 0))
        # If a row that it relied on has changed meanwhile, ovsdbapp runs every command again.
        if again := max(sum(node.calls for node in ran) - 1, 0) // max(self._commands, 1):
            ledger.count_in(None, tag.OVSDB_RETRIES, model.OVSDB_RETRIES, again)

    def _add_client(self, ledger: Ledger, helper: Ledger, ran: list[Node], cpu_ns: int) -> None:
        """Only a wait in poll() is for the server. The thread may also have waited for the GIL."""
        commands_ns = sum(times_of(helper, node)[0] for node in ran)
        commands_cpu_ns = sum(times_of(helper, node)[1] for node in ran)
        answer_ns = sum(times_of(helper, node)[0] for node in helper.nodes if node.label is ANSWER)
        own_cpu_ns = max(cpu_ns - commands_cpu_ns, 0)
        own_ns = max(helper.elapsed_ns - commands_ns - answer_ns, own_cpu_ns)
        gil_ns = own_ns - own_cpu_ns - helper.database_wait_ns
        if gil_ns >= SHOWN_FROM_NS:  # It cannot have waited for longer than the others ran.
            gil_ns = min(gil_ns, process_time_ns() - self._process_cpu - cpu_ns)
        if client := ledger.place(CLIENT, None, helper.root.start + commands_ns):
            client.duration += own_ns
            client.cpu += own_cpu_ns
            if gil_ns >= SHOWN_FROM_NS:
                client.add(tag.OWN_GIL_US, gil_ns // 1000)
                ledger.book_wait("gil", gil_ns)


def _answer_label(poller: Any) -> SpanLabel | None:
    ledger = current()
    return ANSWER if ledger and ledger.is_helper and not ledger.in_command else None


def install(probe: Probe) -> None:
    def committing(original: Function) -> Function:
        @functools.wraps(original)
        def commit(transaction: Any) -> Any:
            ledger = current()
            errand = None if ledger is None else probe.safely(_Errand, ledger, transaction)
            try:
                return original(transaction)
            finally:
                if errand is not None:
                    vars(transaction).pop(ERRAND, None)
                    probe.safely(errand.collect)

        return probe.spanned(commit, _label_of, stack=True, after=_committed)

    def carrying_out(original: Function) -> Function:
        @functools.wraps(original)
        def do_commit(transaction: Any) -> Any:
            errand: Any = vars(transaction).get(ERRAND)
            helper = None if errand is None else probe.safely(errand.begin)
            if helper is None:
                return original(transaction)
            token = CURRENT.set(helper)
            try:
                return original(transaction)
            finally:
                CURRENT.reset(token)
                try:  # even if the probe has failed since, or the loan would last for ever
                    errand.end(helper)
                except Exception:
                    probe.fail()

        return do_commit

    probe.patch("ovsdbapp.backend.ovs_idl.transaction:Transaction.commit", committing)
    probe.patch("ovsdbapp.backend.ovs_idl.transaction:Transaction.do_commit", carrying_out)
    probe.patch("ovs.poller:Poller.block", lambda block: probe.spanned(block, _answer_label))
