"""What is measured of every request, RPC handler and task, traced or not."""

import threading
from collections.abc import Iterator
from contextvars import ContextVar
from time import clock_gettime_ns, perf_counter_ns, pthread_getcpuclockid, thread_time_ns, time_ns

from neutron_perf.counters.model import OTHER, Counted, bounded
from neutron_perf.recording import memory, outages
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.runtime import green
from neutron_perf.traces import tags as tag
from neutron_perf.traces.probes_off import unknown_counts
from neutron_perf.traces.statement_names import fingerprint
from neutron_perf.traces.tags import Layer

MAX_STATEMENTS = 500
UNAUTHORIZED = 401
OTHER_STATEMENTS = SpanLabel(OTHER, Layer.SQL)

# Each thread and each greenlet has a context of its own, and starts with an empty one.
METER: ContextVar["Meter | None"] = ContextVar("neutron_perf.meter", default=None)
metered = METER.get


class StatementTotals:
    """One request's runs of one statement."""

    __slots__ = ("calls", "label", "ns", "objects", "rows", "started")

    def __init__(self, label: SpanLabel) -> None:
        self.label = label
        self.calls = self.ns = self.rows = self.objects = self.started = 0


class Meter:
    """One thread of control's clocks and totals. A recording of it shares its root span."""

    def __init__(self, label: SpanLabel) -> None:
        self.root = root = Node(0, label, None, None)
        self.thread_id = threading.get_ident()
        self.real_thread = green.real_threads().get_ident()
        self._cpu_clock = pthread_getcpuclockid(self.real_thread)
        self.epoch_ns = time_ns() - perf_counter_ns()
        self.project = self.client = ""
        self.sql: dict[SpanLabel, StatementTotals] = {}
        self.executing: StatementTotals | None = None
        # The CPU time and page faults of other greenlets on this thread, and when they took over.
        self.cpu_elsewhere = self.faults_elsewhere = 0
        self._paused: tuple[int, int] | None = None
        root.calls = 1
        root.start = root.entered = perf_counter_ns()
        root.cpu_entered = thread_time_ns()

    @property
    def filters(self) -> str:
        """A caller without a valid token filters nothing, and gets no series for each list."""
        names = str(self.root.get(tag.QUERY_KEYS, ""))
        if not names or self.root.get(tag.HTTP_STATUS, 0) == UNAUTHORIZED:
            return ""
        return bounded("filters", names)

    @property
    def elapsed_ns(self) -> int:
        entered = self.root.entered
        return perf_counter_ns() - entered if entered else self.root.duration

    @property
    def cpu_ns(self) -> int:
        if not self.root.entered:
            return self.root.cpu
        paused = self._paused
        now = paused[0] if paused else clock_gettime_ns(self._cpu_clock)
        return now - self.cpu_elsewhere - self.root.cpu_entered

    @property
    def executing_ns(self) -> int:
        totals = self.executing
        return perf_counter_ns() - totals.started if totals else 0

    @property
    def faults(self) -> int:
        """A running count of pages touched for the first time. Only its own thread may ask."""
        return memory.thread_faults() - self.faults_elsewhere

    def pause(self) -> None:
        self._paused = (thread_time_ns(), memory.thread_faults())

    def resume(self) -> None:
        if self._paused is not None:
            (cpu, faults), self._paused = self._paused, None
            self.cpu_elsewhere += thread_time_ns() - cpu
            self.faults_elsewhere += memory.thread_faults() - faults

    def stop(self) -> None:
        root = self.root
        if root.entered:
            root.cpu, root.duration, root.entered = self.cpu_ns, self.elapsed_ns, 0

    def totals_of(self, label: SpanLabel) -> StatementTotals:
        if label not in self.sql:
            label = label if len(self.sql) < MAX_STATEMENTS else OTHER_STATEMENTS
            self.sql.setdefault(label, StatementTotals(label))
        return self.sql[label]

    def totals(self, *, with_ids: bool = True, grew: int = 0, trace_id: str = "") -> Counted:
        root, all_totals = self.root, list(self.sql.values())
        statements = db_ns = rows = objects = 0
        for totals in all_totals:
            statements += totals.calls
            db_ns += totals.ns
            rows += totals.rows
            objects += totals.objects
        failed = bool(root.get(tag.ERROR, False))
        off = outages.off_since(root.start)
        return Counted(
            operation=root.label.name,
            filters=self.filters,
            project=self.project if with_ids else "",
            client=self.client if with_ids else "",
            errors=int(failed),
            client_errors=int(not failed and int(root.get(tag.HTTP_STATUS, 0)) >= 400),
            time_us=self.elapsed_ns // 1000,
            cpu_us=self.cpu_ns // 1000,
            db_us=db_ns // 1000,
            statements=statements,
            rows=rows,
            objects=objects,
            items=int(root.get(tag.ITEMS, 0)),
            memory_bytes=grew,
            trace_id=trace_id,
            sql=_by_fingerprint(all_totals),
            probes_off=off,
            unknown=unknown_counts(off, eventlet=green.under_eventlet()) if off else (),
        )


def _by_fingerprint(all_totals: list[StatementTotals]) -> Iterator[tuple[str, int, int, int, int]]:
    for totals in all_totals:
        name = fingerprint(totals.label.name, totals.label.tags.get(tag.DB_STATEMENT, ""))
        yield name, totals.calls, totals.ns // 1000, totals.rows, totals.objects
