"""Starts and ends what is measured, and decides what leaves the process."""

import os
import socket
from collections.abc import Callable
from functools import partial

from neutron_perf.counters.model import FIRST_CALLS, QUEUE_WAIT, Counted
from neutron_perf.recording import background, outages, sampling, spans, totals
from neutron_perf.recording.group import Group
from neutron_perf.recording.keeping import Histories, History
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.memory import JUMP_BYTES, Gauge, Growth
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.queue_holders import QueueHolders
from neutron_perf.recording.run import Run
from neutron_perf.recording.sampling import Rules
from neutron_perf.recording.watcher import Watcher
from neutron_perf.runtime.green import under_eventlet
from neutron_perf.runtime.process import per_process
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process, Tags, Trace
from neutron_perf.traces.tags import Layer, Reason

MAX_GROUPS = 2048
MAX_FOLLOWERS = 200
# A thread that is only counted may live for ever, and needs few spans.
UNTRACED_THREAD_SPANS = 100
# A thread that made no span and used less CPU than this is not worth showing.
IDLE_THREAD_CPU_NS = 1_000_000

# Takes a function that builds a trace, its number of spans, whether it was signed, and
# whether it may wait for a batch.
# The watcher calls it too, from a real thread.
Submit = Callable[[Callable[[], Trace], int, bool, bool], None]


class _Worker:
    """What a forked process does not take over from its parent."""

    def __init__(self, tracer: "Tracer") -> None:
        self.gauge = Gauge()
        self.watcher = Watcher(tracer.report_overdue)
        self.cap = sampling.RateCap()
        self.histories = Histories()
        # One for all callers without a token, or they could fill the store.
        self.anonymous = History()
        self.queue_holders = QueueHolders()
        self.costly = sampling.MinuteBudget()
        self.groups: dict[str, Group] = {}
        self.process: Process | None = None


class Tracer:
    """One per process. The server sets its public attributes; without it nothing is kept."""

    def __init__(self) -> None:
        # The rules that the last request saw. The watcher's thread must not read files or log.
        self.last_rules = defaults = Rules()
        self.rules: Callable[[], Rules] = lambda: defaults
        self.submit: Submit = lambda build, span_count, signed, may_wait: None
        self.count: Callable[[Counted], None] | None = None
        self.start_counting: Callable[[], None] = lambda: None  # before the first call
        # These see each counted ledger on its own thread, just after its end. They must not raise.
        self.before_counting: list[Callable[[Ledger], object]] = []
        self.after_beginning: list[Callable[[Ledger], object]] = []  # likewise, at its start
        self.may_force: Callable[[object], bool] = lambda context: False
        self.service = "neutron"
        self.process_tags: Tags = {}
        self._worker = per_process(partial(_Worker, self))

    @property
    def process(self) -> Process:
        worker = self._worker()
        if worker.process is None or worker.process.service != self.service:
            tags: Tags = {
                tag.FORMAT: tag.FORMAT_VERSION,
                tag.COUNTS_EXECUTEMANY: True,
                tag.PID: os.getpid(),
                tag.HOST: socket.gethostname(),
                tag.CONCURRENCY: "eventlet" if under_eventlet() else "threads",
            }
            worker.process = Process(self.service, tags | self.process_tags)
        return worker.process

    def new_group(self, *, kept: bool = False) -> Group:
        """For a trace that is asked for."""
        return Group(self.rules().max_spans, kept=kept)

    def begin(self, label: SpanLabel, *, anonymous: bool = False) -> Run:
        """A request, RPC handler or task. It is counted, and may yet leave a trace."""
        rules, worker = self._refresh(), self._worker()
        run = Run(Ledger(label, Group(rules.max_spans, detailed=False)))
        ledger = run.ledger
        run.growth = Growth(worker.gauge, ledger.root.start)
        run.end_claim = background.claim(ledger)
        ledger.root.tags = {tag.SAMPLE_RATE: rules.sample_rate}
        ledger.has_proved_slow = partial(self._has_proved_slow, run)
        if rules.auto_traces_per_minute:
            ledger.note_short_loops()
        for listener in self.after_beginning:
            listener(ledger)
        if anonymous:
            self._give_history(run, worker.anonymous)
        else:
            self.identify(run)
        if self.count is not None:  # Middleware runs before the caller is known.
            history = worker.histories.get(ledger.operation, worker.anonymous)
            ledger.code_weight = history.draw_code_weight()
            ledger.sums_calls = bool(ledger.code_weight)
        return run

    def stop_trusting(self, run: Run) -> None:
        """It asked for a trace, and may not have one. It goes on like any other."""
        rules, ledger = self.last_rules, run.ledger
        sampled, kept = ledger.group.sampled, ledger.group.kept
        detailed = sampled and rules.sample_in_full
        ledger.join(Group(rules.max_spans, sampled=sampled, kept=kept, detailed=detailed))

    def identify(self, run: Run) -> None:
        """Its caller is known, so it is judged by its own operation's past."""
        self._give_history(run, self._worker().histories[run.ledger.operation])

    def start(self, group: Group | None, label: SpanLabel, parent_id: str | None = None) -> Run:
        """A thread or block. It is a part of the group's trace, and is not counted by default."""
        self._refresh()
        run = Run(Ledger(label, group or Group(UNTRACED_THREAD_SPANS, detailed=False)))
        run.ledger.parent_id = parent_id
        return run

    def count_as(self, run: Run, operation: str, caller: Ledger | None) -> None:
        """Count a thread as one call, for the caller's project and client."""
        ledger = run.ledger
        ledger.operation = operation
        if caller is not None:
            ledger.project, ledger.client = caller.project, caller.client
        run.growth = Growth(self._worker().gauge, ledger.root.start)
        run.end_claim = run.end_claim or background.claim(ledger)
        for listener in self.after_beginning:
            listener(ledger)

    def watch(self, run: Run) -> None:
        """Call only once finish() is sure to follow, or the run would be reported as hung."""
        # An untraced thread may rightly live for ever.
        if run.history is None and not run.ledger.group.wanted:
            return
        watcher = self._worker().watcher
        watcher.overdue_ns = int(self.last_rules.partial_after_seconds * 1e9)
        if run.ledger.group.is_start_up and not watcher.overdue_ns:
            return  # Nothing would ever take its threads off the watcher's list.
        if watcher.overdue_ns or self.last_rules.keep_slower_than_ms or self.count is not None:
            watcher.add(run)

    def running(self, least_seconds: float) -> list[Counted]:
        """The requests, handlers and tasks that have run so long, as far as they have come."""
        with_ids = self.last_rules.resource_ids
        return [
            totals.counted(
                run.ledger,
                with_ids=with_ids,
                trace_id=run.ledger.group.trace_id if run.ledger.sent is not None else "",
            )
            for run in self._worker().watcher.running()
            if run.history is not None and run.ledger.elapsed_ns >= least_seconds * 1e9
        ]

    def choose(self, run: Run) -> Run:
        """Trace what nobody asked to trace, if the rules pick it. Its project is known."""
        self.sample(run)
        self.expect_slowness(run)
        return run

    def sample(self, run: Run) -> None:
        rules, ledger = self.last_rules, run.ledger
        if sampling.drawn(rules.sample_rate) and rules.allows(ledger.operation, ledger.project):
            # With thresholds, most samples are thrown away: those must not use up the cap.
            cap = self._worker().cap
            if (cap.has_room if rules.has_thresholds else cap.take)(rules.max_traces_per_second):
                ledger.root.set(tag.REASON, Reason.SAMPLED)
                group = ledger.group
                group.sampled, group.kept = True, not rules.has_thresholds
                group.detailed |= rules.sample_in_full
                ledger.follow_group()

    def expect_slowness(self, run: Run) -> None:
        """After a slow call the next starts in detail, since its first statement may be the one."""
        ledger = run.ledger
        if run.history and run.history.was_slow and not ledger.detailed and self._would_keep(run):
            ledger.add_detail(from_the_start=True)

    def remember(self, group: Group) -> None:
        """Let a message that comes back to this process find its group."""
        groups = self._worker().groups
        groups.pop(group.token, None)
        groups[group.token] = group
        if len(groups) > MAX_GROUPS:
            for token in list(groups)[: MAX_GROUPS // 2]:
                groups.pop(token, None)

    def rejoin(self, token: str, trace_id: str) -> Group:
        group = self._worker().groups.get(token)
        if group is None or group.trace_id != trace_id:
            rules = self.rules()
            group = Group(rules.max_spans, sampled=True, detailed=rules.sample_in_full)
            group.trace_id, group.token = trace_id, token
        self.remember(group)
        return group

    def keeps(self, ledger: Ledger) -> bool:
        """Whether this ledger has by now earned its group an export."""
        group = ledger.group
        if group.sampled and not group.kept:
            rules = self.last_rules
            reached = rules.reaches_threshold(ledger.elapsed_ns, ledger.statements)
            if reached and self._worker().cap.take(rules.max_traces_per_second):
                group.kept = True
        return group.kept

    def finish(self, run: Run) -> None:
        if run.ended:
            return
        run.ended = True
        worker, ledger = self._worker(), run.ledger
        worker.watcher.remove(run)
        try:
            ledger.finish()
        finally:
            if run.end_claim is not None:
                run.end_claim()
        run.tag_outages()
        grew = run.growth.own_bytes(ledger) if run.growth else 0
        slow = run.history is not None and self._is_slow(run.history, ledger)
        dropped = run.history is not None and self._keep_if_notable(run.history, ledger, slow, grew)
        if run.counted:
            for listener in self.before_counting:
                listener(ledger)
        traced = False
        if ledger.group.wanted or ledger.group.collect is not None:
            run.tag_calls()
            totals.tag_waits(ledger)
            if run.history is not None:
                ledger.root.set(tag.EARLIER_CALLS, run.history.calls)
                worker.queue_holders.tag(ledger, (each.ledger for each in worker.watcher.running()))
            if grew >= JUMP_BYTES:
                run.tag_jump(grew)
            traced = self._export(ledger)
        if run.history is not None:
            worker.queue_holders.note(ledger)
        if run.history is not None and run.history is not worker.anonymous:
            if run.history.is_new:  # so that `top` can tell a start-up from a fault
                ledger.events[FIRST_CALLS] = 1
            run.history.note(ledger.elapsed_ns, ledger.root.items, traced=traced)
        if run.counted and self.count is not None:
            self.count(
                totals.counted(
                    ledger,
                    with_ids=self.last_rules.resource_ids,
                    grew=grew,
                    trace_id=ledger.group.trace_id if traced else "",
                    slow=slow,
                    dropped=dropped,
                )
            )

    def report_overdue(self, run: Run) -> None:
        """On the watcher's thread. It tries again at each look, until the budget admits it."""
        ledger, history = run.ledger, run.history
        if ledger.group.is_start_up and ledger.root.label.layer == Layer.THREAD:
            # It may rightly live for ever. What it has done so far is sent, once.
            self._worker().watcher.remove(run)
            if len(ledger.nodes) == 1:
                return
        run.tag_samples()
        run.tag_outages()
        if (
            not self.keeps(ledger)
            and self.last_rules.allows(ledger.operation, ledger.project)
            and history
            and history.take(Reason.OVERDUE, ledger.elapsed_ns, len(ledger.nodes))
        ):
            _keep(ledger, Reason.OVERDUE)
        if ledger.group.kept:
            run.reported = True
            if ledger.group.collect is None and not run.ended:
                trace = spans.to_partial_trace(ledger, self.process)
                # Never as signed: OSProfiler's drivers can't replace a span, so they wait.
                self.submit(lambda: trace, len(trace.spans), False, False)

    def _refresh(self) -> Rules:
        if outages.resting:
            outages.wake_those_due()
        self.last_rules = self.rules()
        return self.last_rules

    def _give_history(self, run: Run, history: History) -> None:
        run.history = history
        if limit_ns := self.last_rules.keep_slower_than_ms * 10**6:
            run.suspect_from_ns = history.suspect_from_ns(limit_ns)

    def _has_proved_slow(self, run: Run, ledger: Ledger) -> bool:
        return ledger.elapsed_ns >= run.suspect_from_ns and self._would_keep(run)

    def _would_keep(self, run: Run) -> bool:
        rules, ledger = self.last_rules, run.ledger
        return bool(
            run.history
            and rules.keep_slower_than_ms
            and run.history.would_keep(ledger.elapsed_ns, rules.keep_slower_than_ms * 10**6)
            and rules.allows(ledger.operation, ledger.project)
        )

    def _is_slow(self, history: History, ledger: Ledger) -> bool:
        limit_ns = self.last_rules.keep_slower_than_ms * 10**6
        history.was_slow = slow = 0 < history.slow_from_ns(limit_ns) <= ledger.elapsed_ns
        return slow or 0 < limit_ns <= ledger.elapsed_ns + _queued_ns(ledger)

    def _keep_if_notable(self, history: History, ledger: Ledger, slow: bool, grew: int) -> bool:
        """Returns whether it deserved a trace, and the budget had no room for one."""
        rules, elapsed, size = self.last_rules, ledger.elapsed_ns, len(ledger.nodes)
        limit_ns = rules.keep_slower_than_ms * 10**6
        is_slow = slow and rules.allows(ledger.operation, ledger.project)
        if is_slow and history.usual_ns:
            ledger.root.set(tag.USUAL_US, history.usual_ns // 1000)
        if self.keeps(ledger):
            if is_slow and not ledger.group.detailed:  # The budget also bounds the cost of detail.
                history.take_slow(elapsed, _queued_ns(ledger), limit_ns, size)
            return False
        has_jumped = grew >= JUMP_BYTES and rules.allows(ledger.operation, ledger.project)
        if has_jumped and history.take(Reason.MEMORY, grew, size):
            _keep(ledger, Reason.MEMORY)
        elif is_slow and history.take_slow(elapsed, _queued_ns(ledger), limit_ns, size):
            _keep(ledger, Reason.SLOW)
        elif (
            rules.auto_traces_per_minute
            and history is not self._worker().anonymous
            and rules.allows(ledger.operation, ledger.project)
            and history.take_costly(totals.counted(ledger), rules, self._worker().costly)
        ):
            _keep(ledger, Reason.AUTO)
        return (is_slow or has_jumped) and not ledger.group.kept

    def _export(self, ledger: Ledger) -> bool:
        group, leader, pending_entry = ledger.group, ledger.leader, ledger.pending_entry
        ledger.leader = ledger.pending_entry = None
        if group.collect is not None:
            group.collect(ledger)
            group.unfinished.discard(pending_entry)
            return False
        if _says_nothing(ledger):
            group.spans -= 1
            return False
        kept = self.keeps(ledger)
        if leader is not None and len(leader.followers) < MAX_FOLLOWERS:
            leader.followers.append(ledger)
            # If the leader ended meanwhile, whichever of the two pops a follower exports it.
            batch = _drain(leader) if leader.finished else []
        else:
            batch = [ledger, *_drain(ledger)]
        if kept and batch:
            size = sum(len(member.nodes) for member in batch)
            build = partial(spans.to_compact_trace, batch, self.process)
            self.submit(build, size, group.signed, group.sampled)
        return kept


def _queued_ns(ledger: Ledger) -> int:
    return ledger.waits.get(QUEUE_WAIT, 0)


def _keep(ledger: Ledger, reason: str) -> None:
    ledger.root.set(tag.REASON, reason)
    ledger.group.is_alone = not ledger.group.sampled
    ledger.group.kept = True


def _drain(leader: Ledger) -> list[Ledger]:
    drained = []
    try:
        while True:
            follower = leader.followers.pop()
            drained += [follower, *_drain(follower)]
    except IndexError:
        return drained


def _says_nothing(ledger: Ledger) -> bool:
    root, group = ledger.root, ledger.group
    if len(ledger.nodes) > 1 or ledger.handed_off or ledger.sent is not None:
        return False
    if root.tags and tag.ERROR in root.tags:
        return False
    if root.label.layer == Layer.THREAD:
        return root.cpu < IDLE_THREAD_CPU_NS
    # A cascade notifies agents once per item; a large trace can do without their receipts.
    return root.label.layer == Layer.RPC_HANDLER and group.spans > group.unfolded_spans


TRACER = Tracer()
