"""The buffer of one thread of control. This is the hot path: it only appends and adds."""

from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter_ns, thread_time_ns
from typing import Any

from neutron_perf.recording.callers import NO_ANCHOR, Anchor, Stack
from neutron_perf.recording.gil import GilWaits
from neutron_perf.recording.group import Group, new_id
from neutron_perf.recording.meter import Meter
from neutron_perf.recording.nodes import Node, SpanLabel, Work
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.tags import Layer

# As shares of max_spans. Up to DETAILED, each call has a span. Beyond it, repeats merge,
# but up to OUTLINED a heavy call keeps a span of its own. Beyond FULL, nothing new is named.
DETAILED, OUTLINED, FULL = 0.6, 1.1, 1.4
HEAVY_STATEMENTS = 15
MAX_READS = 20_000
MAX_MARKS = 1000
# The CPU clock is a system call, so it is read at most this often, and the thread is taken to have
# run since. A longer wait ends in a reading, and so counts where it happened.
READING_NS = 500_000
# Page faults are read less often still. A jump in memory takes longer.
FAULTS_NS = 4_000_000

FOLDED = SpanLabel("SQL (folded)", Layer.SQL, {tag.FOLDED: True})

# Each thread and each greenlet has a context of its own, and starts with an empty one.
CURRENT: ContextVar["Recording | None"] = ContextVar("neutron_perf", default=None)
current = CURRENT.get


class Statement:
    """A statement in flight, and the ledgers that its rows and objects go to."""

    __slots__ = ("label", "ledgers", "named_node", "node", "ns", "rows", "started")

    def __init__(
        self,
        label: SpanLabel,
        node: Node,
        first: Node | None,
        ledgers: tuple[Work, ...],
        started: int,
    ) -> None:
        self.label = label
        self.node = node
        self.named_node = first or node  # a folded node has no text
        self.ns = self.rows = 0
        self.ledgers = ledgers
        self.started = started


class Recording:
    def __init__(self, group: Group, meter: Meter, parent_id: str | None = None) -> None:
        self.group = group
        self.meter = meter
        self.parent_id = parent_id
        self.first_id = new_id(63)
        self.thread_id, self.epoch_ns = meter.thread_id, meter.epoch_ns
        self.root = self.current = meter.root
        self.nodes = [self.root]
        self.anchor: Anchor = NO_ANCHOR
        self.statements = self.rows = self.objects = 0
        self.sql_ns = self.load_ns = self.gc_ns = self.gc_cpu_ns = 0
        self.gc_started: tuple[int, int] | None = None  # by the wall clock and the CPU clock
        self.executing: Statement | None = None
        self.loading: Statement | None = None
        self.last_statement: Statement | None = None
        # The database's own count of its work, and the tag that names it.
        self.examined, self.examined_unit = 0, ""
        self.unsettled: dict[Statement, Callable[[], None]] = {}
        self.plans: dict[SpanLabel, str] = {}
        # By relationship, the strategy and stack of the last loader option that named it.
        self.loader_options: dict[object, tuple[str, Stack]] = {}
        # By operation and table: the key and stack of each change that is being flushed.
        self.flushing: dict[tuple[str, str], list[tuple[Any, Stack | None]]] = {}
        # When oslo.db last caught an error that it may retry, and the error's class.
        self.retrying: tuple[int, str] | None = None
        self.reads: set[int] = set()
        self.queue_wait_us: int | None = None
        self.handed_off = self.finished = False
        # This recording's entry in group.unfinished.
        self.pending_entry: object = None
        # Who started this thread, and the threads that ended before it and leave with it.
        self.leader: Recording | None = None
        self.followers: list[Recording] = []
        # Nodes that a partial export has sent in their final form, once there was one.
        self.sent: set[int] | None = None
        self.merged: dict[tuple[int, SpanLabel, Stack | None], Node] = {}
        self.first_statements: dict[tuple[SpanLabel, Stack | None], Node] = {}
        self._indexed = self._marks = 0
        self._heavy: set[SpanLabel] = set()
        self._outline: Node | None = None
        self._detailed = int(group.max_spans * DETAILED)
        group.spans += 1
        # The wall clock less the CPU clock, at the last reading.
        self._off_cpu = self._next_reading = self._next_faults = 0
        self._gil = GilWaits()
        self._faults = meter.faults
        self._faults_by_node: dict[Node, int] = {}

    def span_id(self, node: Node) -> str:
        return f"{self.first_id + node.index:016x}"

    @property
    def busy_node(self) -> Node:
        statement = self.executing or self.loading
        return statement.node if statement else self.current

    @property
    def hungriest_node(self) -> Node | None:
        """The span that itself touched the most new memory."""
        return max(self._faults_by_node, key=self._faults_by_node.__getitem__, default=None)

    def note_time(self, now: int) -> None:
        """Call just before the busy span changes. The methods below have this written out."""
        if now >= self._next_reading:
            self._read_clock(now, self.busy_node)

    def open(self, label: SpanLabel, stack: Stack | None = None) -> Node | None:
        """Enter a span. None means that the call is folded into its parent."""
        if self._outline is not None:
            return None
        parent = self.current
        node: Node | None
        if label.summed:
            node = self.merged.get((parent.index, label, stack)) or self._merge(label, stack)
        elif self.group.spans < self._detailed:
            node = self._append(label, stack)
        elif self._deserves_outline(label):
            node = self._outline = self._append(label, stack)
        else:
            node = self._merge(label, stack)
        if node is not None:
            node.entered = now = perf_counter_ns()
            self._place(node, now)
            node.statements_entered = self.statements
            if now >= self._next_reading:
                self._read_clock(now, self.busy_node)
            node.cpu_entered = now - self._off_cpu
            self.current = node
        return node

    def close(self, node: Node) -> None:
        if not node.entered:
            return
        is_current = node is self.current or self._close_inside(node)
        now = perf_counter_ns()
        if now >= self._next_reading:
            self._read_clock(now, self.busy_node)
        node.cpu += now - self._off_cpu - node.cpu_entered
        node.duration += now - node.entered
        node.entered = 0
        if is_current:
            self.current = node.parent or node
        if self.statements - node.statements_entered >= HEAVY_STATEMENTS:
            self._heavy.add(node.label)
        if node is self._outline:
            self._outline = None

    def add_past(self, label: SpanLabel, stack: Stack | None, started: int) -> Node | None:
        """Record a wait that has just ended. Even a folded call shows these."""
        detailed = self.group.spans < self._detailed
        node = self._append(label, stack) if detailed else self._merge(label, stack)
        if node is not None:
            self._place(node, started)
            node.duration += perf_counter_ns() - started
        return node

    def mark(self, label: SpanLabel, tags: Tags) -> None:
        """Record an instant. Its own time and tags are its point, so it is never folded."""
        if self._marks < MAX_MARKS:
            self._marks += 1
            node = Node(
                len(self.nodes), label, self.root if self.current.shift else self.current, None
            )
            node.start, node.calls, node.tags = perf_counter_ns(), 1, tags
            self.nodes.append(node)

    def begin_statement(self, label: SpanLabel, stack: Stack, read_key: int | None) -> Statement:
        """`read_key` is a hash of a read and its parameters, or None if it is no read."""
        if self._outline is None and self.group.spans < self._detailed:
            node, first = self._append(label, stack), None
        else:
            node, first = self._shared_node(label, stack)
        if node.work is None:
            node.work = Work()
        ledgers: tuple[Work, ...] = (node.work,)
        if first is not None:
            first.folded_work = first.folded_work or Work()
            first.folded_work.statements += 1
            ledgers = (node.work, first.folded_work)
        node.work.statements += 1
        self.statements += 1
        if read_key in self.reads:
            node.work.duplicates += 1
        elif read_key is not None and len(self.reads) < MAX_READS:
            self.reads.add(read_key)
        now = perf_counter_ns()
        self._place(node, now)
        if now >= self._next_reading:
            self._read_clock(now, self.busy_node)
        self.last_statement = statement = Statement(label, node, first, ledgers, now)
        return statement

    def repeat_statement(self, statement: Statement, more: int) -> None:
        """The driver has sent it `more` further times, for the rows of an executemany."""
        statement.node.calls += more
        statement.named_node.add(tag.EXTRA_STATEMENTS, more)
        self.statements += more
        for ledger in statement.ledgers:
            ledger.statements += more

    def add_examined(self, statement: Statement, unit: str, count: int) -> None:
        if not self.group.examines:  # Totals would lack the statements that were not measured.
            statement.named_node.add(unit, count)
            return
        self.examined_unit = unit
        self.examined += count
        for ledger in statement.ledgers:
            ledger.examined += count

    def charge_database_time(self, statement: Statement, started: int) -> None:
        """For executing and for fetching: SQLite does most of its work in the fetch."""
        node, now = statement.node, perf_counter_ns()
        off_cpu = self._off_cpu
        # However short, executing is a wait that must not pass for CPU time.
        if statement is self.executing or now >= self._next_reading:
            self._read_clock(now, node, in_database=True)
        elapsed = now - started
        node.cpu += elapsed - (self._off_cpu - off_cpu)
        node.duration += elapsed
        self.sql_ns += elapsed
        statement.ns += elapsed
        for ledger in statement.ledgers:
            ledger.ns += elapsed

    def finish(self) -> None:
        for settle in list(self.unsettled.values()):
            settle()
        self._next_reading = 0
        self.close(self.root)
        self.finished = True
        self.anchor, self.executing, self.loading = NO_ANCHOR, None, None
        self.reads, self.merged, self.first_statements = set(), {}, {}

    def _read_clock(self, now: int, busy: Node, in_database: bool = False) -> None:
        self._next_reading = now + READING_NS
        cpu = thread_time_ns()
        self._off_cpu = now - cpu + self.meter.cpu_elsewhere
        if now >= self._next_faults:
            self._next_faults = now + FAULTS_NS
            if waited := self._gil.since_last_ns(self._off_cpu, cpu):
                loads = self.loading is not None and not in_database
                busy.add(tag.LOAD_GIL_US if loads else tag.OWN_GIL_US, waited // 1000)
            before, self._faults = self._faults, self.meter.faults
            if faults := self._faults - before:
                self._faults_by_node[busy] = self._faults_by_node.get(busy, 0) + faults

    def _close_inside(self, node: Node) -> bool:
        """Generators and OSProfiler's start and stop can end spans out of order.

        False if `node` does not hold the current span, as when two threads share a context.
        """
        inside = []
        inner: Node | None = self.current
        while inner is not node:
            if inner is None:
                return False
            inside.append(inner)
            inner = inner.parent
        for inner in inside:
            self.close(inner)
        return True

    def _append(self, label: SpanLabel, stack: Stack | None) -> Node:
        node = Node(len(self.nodes), label, self.current, stack)
        self.nodes.append(node)
        self.group.spans += 1
        return node

    def _merge(self, label: SpanLabel, stack: Stack | None) -> Node | None:
        key = (self.current.index, label, stack)
        node = self.merged.get(key)
        if node is None and self.group.spans < self.group.max_spans * FULL:
            node = self.merged[key] = self._append(label, stack)
        return node

    def _place(self, node: Node, now: int) -> None:
        if node.calls:
            node.shift = now - node.start - node.duration
        else:
            node.shift = self.current.shift
            node.start = now - node.shift
        node.calls += 1

    def _deserves_outline(self, label: SpanLabel) -> bool:
        return (
            label.layer == Layer.PLUGIN
            and label in self._heavy
            and not self.current.shift
            and self.group.spans < self.group.max_spans * OUTLINED
        )

    def _shared_node(self, label: SpanLabel, stack: Stack) -> tuple[Node, Node | None]:
        """The node that counts a statement and, if that is FOLDED, the first of its kind."""
        first = self._first_statement(label, stack) if self._outline is not None else None
        node = self._merge(label, stack) if first is None else None
        if node is not None:
            return node, None
        key = (self.current.index, FOLDED, None)
        if key not in self.merged:
            self.merged[key] = self._append(FOLDED, None)
        return self.merged[key], first or self._first_statement(label, stack)

    def _first_statement(self, label: SpanLabel, stack: Stack) -> Node | None:
        for node in self.nodes[self._indexed :]:
            if node.label.layer == Layer.SQL and node.index not in (self.sent or ()):
                self.first_statements.setdefault((node.label, node.stack), node)
        self._indexed = len(self.nodes)
        return self.first_statements.get((label, stack))
