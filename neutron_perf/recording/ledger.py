"""The one record of a request, handler, task or thread. This is the hot path: it appends and adds.

Every request has a ledger. Its counters are summed from that, and so is its trace if it is kept.
A ledger starts brief, with stacks only for what repeats, is slow or is large. It becomes detailed
when a trace is asked for, or once the request has proved slow.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from resource import RUSAGE_THREAD, getrusage
from time import perf_counter_ns, thread_time_ns
from types import FrameType
from typing import Any

from neutron_perf.recording.callers import Anchor, Stack, stack_of
from neutron_perf.recording.folding import Folding
from neutron_perf.recording.gil import GilWaits
from neutron_perf.recording.group import Group
from neutron_perf.recording.nodes import Node, SpanLabel, Statement, new_node
from neutron_perf.recording.tree import Tree
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags

MAX_READS, MAX_LABELS, MAX_MARKS = 20_000, 5000, 1000
# The CPU clock is a system call, so it is read at most this often, and the thread is taken to have
# run since. A longer wait ends in a reading, and so counts where it happened.
READING_NS = 500_000
# Page faults are read less often still. A jump in memory takes longer.
FAULTS_NS = 4_000_000
# A brief ledger asks this often whether its request has proved slow.
REVIEW_NS = 50_000_000
# In a brief ledger, a call has its stack if it was this slow...
SLOW_CALL_NS = 100_000_000
# ...and so has a call or statement that repeats: a number of runs in a row, and then a share.
REPEATS, SAMPLED_REPEATS, WALKS_IN_A_ROW, THEN_ONE_IN = 25, 5, 8, 23

Code = tuple[str, str]  # a function and its kind

# Each thread and each greenlet has a context of its own, and starts with an empty one.
CURRENT: ContextVar["Ledger | None"] = ContextVar("neutron_perf", default=None)
current = CURRENT.get


def traced() -> "Ledger | None":
    """The current ledger, if it was chosen for a trace before its work began."""
    ledger = current()
    return ledger if ledger and ledger.group.wanted and not ledger.group.is_alone else None


def count(event: str) -> None:
    """One more for the current work's counters, such as a miss of the token cache."""
    if (ledger := current()) is not None:
        ledger.events[event] = ledger.events.get(event, 0) + 1


def count_failure(wait: str) -> None:
    count(f"{wait.rpartition('/')[2]}_failures")


class Ledger(Tree):
    __slots__ = (
        *("_next_rare_reading", "_next_reading", "_off_cpu", "anchor", "database_wait_ns"),
        *("detailed", "executing", "folding", "last_statement", "loading", "other_waits_ns"),
        *("has_details", "plain_runs", "reads", "runs", "statement_ns", "statements", "sums_calls"),
    )

    project = client = ""
    # For a service's call, it sees each resource: see probes/neutron/identity.py.
    on_resource: Callable[["Ledger", tuple[Any, ...]], None] | None = None
    parent_id: str | None = None
    outer: "Ledger | None" = None  # of the work that this block is a part of

    brief_ns: int | None = None  # for how long it was brief, once that is over
    has_proved_slow: Callable[["Ledger"], bool] | None = None
    code_weight = 0  # if all its code is timed, how many calls it stands for
    log_question: tuple[object, int] = (None, 0)  # the logger that was last found enabled, and when
    repeats_from = REPEATS

    gc_ns = gc_cpu_ns = 0
    has_long_collection = False  # Some span has its time in a tag.
    unknown_waits: tuple[str, ...] = ()
    turns_begun: tuple[int, int | None] | None = None  # the process's CPU time, and core waits
    gc_started: tuple[int, int] | None = None  # by the wall clock and the CPU clock
    # When oslo.db last caught an error that it may retry, its class and stack, and begin_wait().
    retrying: tuple[int, str, Stack, int] | None = None
    # These are counted only in detail. The unit is the tag for the database's count of its work.
    objects, examined_unit = 0, ""

    # See background.py. CPU time that other threads used for it, that of its own thread which
    # belongs to other rows, and that which the counters have had already.
    borrowed_cpu_ns = others_cpu_ns = reported_cpu_us = 0
    is_counted = False

    queue_wait_us: int | None = None
    handed_off = finished = False
    pending_entry: object = None  # its entry in group.unfinished
    leader: "Ledger | None" = None  # who started this thread

    counts_ovsdb = False  # for every ledger, once the process has an OVSDB connection
    is_helper = False  # It records for another thread's ledger: see adopting.py.
    helper: "Ledger | None" = None  # that records for this one just now
    in_command = False  # of OVSDB

    _gil: GilWaits | None = None
    _marks = _faults = _booked_code_ns = 0

    def __init__(self, label: SpanLabel, group: Group) -> None:
        super().__init__(label)
        root = self.root
        self.operation = label.name
        self.detailed = False
        self.has_details = False  # Some statement has a stack, or shares a span.
        self.sums_calls = False  # whether labels that are `summed` get spans
        self.plain_runs = REPEATS  # Before this run of a statement, it is only timed and counted.
        self.statements = self.database_wait_ns = self.other_waits_ns = 0
        self.statement_ns = 0  # in the database, and in loading objects
        self.anchor: Anchor | None = None
        self.executing: Statement | None = None
        self.loading: Statement | None = None
        self.last_statement: Statement | None = None
        self.folding: Folding | None = None
        self.runs: dict[SpanLabel, int] = {}
        self.reads: set[int] = set()
        # By a name of WAITS, which a service may follow: "http/nova".
        self.waits: dict[str, int] = {}
        self.events: dict[str, int] = {}
        # Calls and CPU time, by code that has no span and the span that it ran in.
        self.code_without_span: dict[tuple[Code, Node | None], tuple[int, int]] = {}
        # The threads that ended before this one, and leave with it.
        self.followers: list[Ledger] = []
        self.unsettled: dict[Statement, Callable[[], None]] = {}
        self.plans: dict[SpanLabel, str] = {}
        # By relationship, the strategy and stack of the last loader option that named it.
        self.loader_options: dict[object, tuple[str, Stack]] = {}
        # By operation and table: the key and stack of each change that is being flushed.
        self.flushing: dict[tuple[str, str], list[tuple[Any, Stack | None]]] = {}
        self._faults_by_node: dict[Node, int] = {}
        # The wall clock less the CPU clock, at the last reading.
        self._off_cpu = root.start - root.cpu_entered
        self._next_reading = root.start + READING_NS
        self._next_rare_reading = root.start + REVIEW_NS
        self.join(group)

    def join(self, group: Group, parent_id: str | None = None) -> None:
        """Become a part of that group's trace, before any work is handed on."""
        self.group, self.parent_id = group, parent_id
        group.spans += len(self.nodes)
        if self.detailed:
            self.detailed, self.sums_calls, self.brief_ns = False, bool(self.code_weight), None
            self.plain_runs = self.repeats_from
        self.follow_group()

    def follow_group(self) -> None:
        """Record as much as the group wants."""
        if self.group.detailed:
            self.add_detail(from_the_start=True)
        elif self.group.wanted:
            self.repeats_from, self.plain_runs = SAMPLED_REPEATS, 0

    def note_short_loops(self) -> None:
        """For work that may be kept without being slow."""
        self.repeats_from = self.plain_runs = SAMPLED_REPEATS

    def add_detail(self, *, from_the_start: bool = False) -> None:
        self.brief_ns = 0 if from_the_start else self.elapsed_ns
        self.detailed = self.sums_calls = True
        self.plain_runs = 0
        self._gil, self._faults = GilWaits(), self.faults
        self._next_reading = self._next_rare_reading = 0

    @property
    def busy_node(self) -> Node:
        statement = self.executing or self.loading
        return statement.node if statement else self.current

    @property
    def hungriest_node(self) -> Node | None:
        """The span that itself touched the most new memory, if all of them were measured."""
        faults = self._faults_by_node if self.brief_ns == 0 else {}
        return max(faults, key=faults.__getitem__, default=None)

    def stack(self, frame: FrameType | None = None) -> Stack:
        """From that frame outwards, or from the caller's. A thread may always walk its own."""
        return stack_of(frame or sys._getframe(1), self.anchor)

    def wants_stack(self, label: SpanLabel) -> bool:
        """Ask once for each run of a call."""
        runs = self.runs[label] = self.runs.get(label, 0) + 1
        return (runs >= self.repeats_from or self.detailed) and self.wants_stack_at(runs)

    def wants_stack_at(self, runs: int) -> bool:
        if len(self.runs) > MAX_LABELS:
            self.runs.clear()
        repeats = runs - self.repeats_from
        return self.detailed or (
            repeats >= 0 and (repeats < WALKS_IN_A_ROW or not repeats % THEN_ONE_IN)
        )

    def note_stack_if_slow(self, node: Node) -> None:
        """Call from where the span was opened, just after its end."""
        if node.duration >= SLOW_CALL_NS and node.stack is None:
            node.stack = self.stack()

    def note_time(self, now: int) -> None:
        """Call just before the busy span changes. The methods below have this written out."""
        if now >= self._next_reading:
            self._read_clock(now)

    def open(self, label: SpanLabel, stack: Stack | None = None) -> Node | None:
        """Enter a span. None means that the call is folded into its parent."""
        now = perf_counter_ns()
        if now >= self._next_reading:
            self._read_clock(now)
        node: Node | None
        if label.summed or self.group.spans >= self.group.unfolded_spans:
            self.folding = self.folding or Folding()
            if (node := self.folding.node_for_call(self, label, stack, now)) is None:
                return None
        else:
            node = Node()
            node.label, node.parent, node.start = label, self.current, now
            self.append(node, stack)
        node.entered = now
        node.cpu_entered = now - self._off_cpu
        node.statements_entered = self.statements
        self.current = node
        return node

    def close(self, node: Node) -> None:
        if not node.entered:
            return
        is_current = node is self.current or self._close_inside(node)
        now = perf_counter_ns()
        if now >= self._next_reading:
            self._read_clock(now)
        node.cpu += now - self._off_cpu - node.cpu_entered
        node.duration += now - node.entered
        node.entered = 0
        if is_current:
            self.current = node.parent or node
        if self.folding is not None:
            self.folding.closed(node, self.statements - node.statements_entered)

    def add_past(self, label: SpanLabel, stack: Stack | None, started: int) -> Node | None:
        """Record a wait that has just ended. Even a folded call shows these."""
        if (node := self.place(label, stack, started)) is not None:
            node.duration += perf_counter_ns() - started
        return node

    def place(self, label: SpanLabel, stack: Stack | None, started: int) -> Node | None:
        """A span beneath the current one, for work that is over. The caller adds its time."""
        if self.group.spans >= self.group.unfolded_spans:
            return self._folding().merge(self, label, stack, started)
        self.append(node := new_node(label, self.current, started), stack)
        return node

    def count_in(self, node: Node | None, key: str, event: str, amount: int) -> None:
        """Add to an event, and to a tag if `key` names one. None is the current span."""
        self.events[event] = self.events.get(event, 0) + amount
        if key:
            node = node or self.current
            tags: Any = node.tags or {}
            tags[key], node.tags = tags.get(key, 0) + amount, tags

    def add_cpu(self, cpu_ns: int) -> None:
        """Another thread has used it for the open spans, while this one waited."""
        self.cpu_elsewhere -= cpu_ns
        self._next_reading = 0

    def mark(self, label: SpanLabel, tags: Tags) -> None:
        """Record an instant. Its own time and tags are what it is for, so it is never folded."""
        if self._marks < MAX_MARKS:
            self._marks += 1
            node = new_node(
                label, self.root if self.current.shift else self.current, perf_counter_ns()
            )
            node.index, node.tags = len(self.nodes), tags
            self.nodes.append(node)

    def begin_statement(self, label: SpanLabel, stack: Stack | None = None) -> Statement:
        statement, parent, group = Statement(), self.current, self.group
        statement.label, statement.parent, statement.start = label, parent, perf_counter_ns()
        if group.spans >= group.unfolded_spans:
            self._folding().fold_statement(self, statement, stack)
            self.has_details = True
        elif stack is not None or parent.shift:
            self.append(statement, stack)
            self.has_details |= stack is not None
        else:  # The same, written out for most statements.
            statement.index = len(self.nodes)
            self.nodes.append(statement)
            group.spans += 1
        self.statements += 1
        self.executing = self.last_statement = statement
        return statement

    def end_statement(self, statement: Statement) -> None:
        """However short, executing is a wait that must not pass for CPU time."""
        now = perf_counter_ns()
        off_cpu = now - thread_time_ns() + self.cpu_elsewhere
        elapsed, waited = now - statement.start - statement.shift, off_cpu - self._off_cpu
        if waited > elapsed:  # The rest was before it began.
            waited = elapsed
        self._off_cpu, self._next_reading = off_cpu, now + READING_NS
        statement.duration, statement.cpu = elapsed, elapsed - waited
        self.database_wait_ns += waited
        self.statement_ns += elapsed
        self.executing = None
        for work in statement.shares:
            work.duration += elapsed
            work.cpu += elapsed - waited
        if now >= self._next_rare_reading:
            self._read_rarely(now, statement)

    def note_read(self, statement: Statement, key: int) -> None:
        """`key` is a hash of a read and its parameters."""
        if key in self.reads:
            statement.node.duplicates += 1
        elif len(self.reads) < MAX_READS:
            self.reads.add(key)

    def repeat_statement(self, statement: Statement, more: int) -> None:
        """The driver has sent it `more` further times, for the rows of an executemany."""
        statement.node.calls += more
        statement.named_node.add(tag.EXTRA_STATEMENTS, more)
        self.statements += more
        for work in statement.works:
            work.statements += more

    def add_examined(self, statement: Statement, unit: str, count: int) -> None:
        if not self.group.examines:  # Totals would lack the statements that were not measured.
            statement.named_node.add(unit, count)
            return
        self.examined_unit = unit
        for work in statement.works:
            work.examined += count

    def add_fetch(self, statement: Statement, started: int, rows: int) -> None:
        """SQLite does most of its work in the fetch, and a streamed result waits in it."""
        now = perf_counter_ns()
        cpu = elapsed = now - started
        if elapsed >= READING_NS:
            off_cpu = self._off_cpu
            self._read_clock(now, statement)
            waited = min(self._off_cpu - off_cpu, elapsed)
            self.database_wait_ns += waited
            cpu -= waited
        self.statement_ns += elapsed
        for work in (statement, *statement.shares):
            work.duration += elapsed
            work.cpu += cpu
            work.rows += rows

    def code_clock(self) -> int:
        """The CPU clock, less garbage collections and all that book_code has taken."""
        return thread_time_ns() - self.cpu_elsewhere - self.gc_cpu_ns - self._booked_code_ns

    def book_code(self, code: Code | None, began: int, inside: Node | None = None) -> None:
        """`began` is by the code clock. Without a `code`, the time is only kept from its caller."""
        own_ns = max(self.code_clock() - began, 0)
        self._booked_code_ns += own_ns
        if code is not None:
            calls, ns = self.code_without_span.get((code, inside), (0, 0))
            self.code_without_span[code, inside] = calls + 1, ns + own_ns

    def begin_wait(self) -> int:
        """Returns what end_wait needs."""
        if (now := perf_counter_ns()) >= self._next_reading:
            self._read_clock(now)
        return self._off_cpu - self.database_wait_ns - self.other_waits_ns

    def end_wait(self, name: str, begun: int) -> int:
        """Books the time off the CPU since begin_wait, less the waits that were booked since."""
        self._read_clock(perf_counter_ns())
        waited = self._off_cpu - self.database_wait_ns - self.other_waits_ns - begun
        self.book_wait(name, waited)
        return waited

    def book_wait(self, name: str, waited_ns: int) -> None:
        if waited_ns > 0:
            self.waits[name] = self.waits.get(name, 0) + waited_ns
            self.other_waits_ns += waited_ns

    @property
    def unnamed_wait_ns(self) -> int:
        """Time off the CPU, up to the last reading of the clock, that no wait has booked."""
        off_cpu = self._off_cpu - (self.root.start - self.root.cpu_entered)
        return off_cpu - self.database_wait_ns - self.other_waits_ns

    def finish(self) -> None:
        for settle in list(self.unsettled.values()):
            settle()
        self._next_reading, self.has_proved_slow = 0, None
        self.close(self.root)
        self.last_usage = getrusage(RUSAGE_THREAD)
        self.finished = True
        self.anchor = self.executing = self.loading = self.folding = None
        self.reads.clear()

    def _folding(self) -> Folding:
        self.folding = self.folding or Folding()
        return self.folding

    def _read_clock(self, now: int, in_database: Statement | None = None) -> None:
        self._next_reading = now + READING_NS
        self._off_cpu = now - thread_time_ns() + self.cpu_elsewhere
        if now >= self._next_rare_reading:
            self._read_rarely(now, in_database)

    def _read_rarely(self, now: int, in_database: Statement | None) -> None:
        if self.detailed:
            self._read_stalls(now, now - self._off_cpu + self.cpu_elsewhere, in_database)
        else:
            self._next_rare_reading = now + REVIEW_NS
            if self.has_proved_slow is not None and self.has_proved_slow(self):
                self.add_detail()

    def _read_stalls(self, now: int, cpu: int, in_database: Statement | None) -> None:
        self._next_rare_reading = now + FAULTS_NS
        busy = in_database.node if in_database else self.busy_node
        if self._gil and (waited := self._gil.since_last_ns(self._off_cpu, cpu)):
            loads = self.loading is not None and not in_database
            busy.add(tag.LOAD_GIL_US if loads else tag.OWN_GIL_US, waited // 1000)
        before, self._faults = self._faults, self.faults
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
