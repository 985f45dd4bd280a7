"""Starts and ends what is measured, and decides what is recorded and what leaves the process."""

import os
import socket
from collections.abc import Callable
from functools import partial

from neutron_perf.counters.model import Counted
from neutron_perf.recording import outages, sampling, spans
from neutron_perf.recording.auto import AutoTracing, Kind
from neutron_perf.recording.group import Group
from neutron_perf.recording.memory import JUMP_BYTES
from neutron_perf.recording.meter import Meter
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.recorder import DETAILED, Recording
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
# Of work that no rule had chosen. When the database stalls, every request hangs.
REPORTS_PER_MINUTE = {Reason.OVERDUE: 30, Reason.MEMORY: 6}
# A thread that made no span and used less CPU than this is not worth showing.
IDLE_THREAD_CPU_NS = 1_000_000

# Takes a function that builds a trace, its number of spans, whether it was signed, and
# whether it may wait for a batch.
# The watcher calls it too, from a real thread.
Submit = Callable[[Callable[[], Trace], int, bool, bool], None]


class _Worker:
    """What a forked process does not take over from its parent."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.cap = sampling.RateCap()
        self.auto = AutoTracing()
        self.reports = {reason: sampling.MinuteBudget() for reason in REPORTS_PER_MINUTE}
        self.groups: dict[str, Group] = {}
        self.process: Process | None = None


class Tracer:
    """One per process. The server sets its public attributes; without it nothing samples."""

    def __init__(self) -> None:
        # The rules that the last request saw. The watcher's thread must not read files or log.
        self._rules = defaults = Rules()
        self.rules: Callable[[], Rules] = lambda: defaults
        self.submit: Submit = lambda build, span_count, signed, may_wait: None
        self.count: Callable[[Counted], None] | None = None
        self.may_force: Callable[[object], bool] = lambda context: False
        self.service = "neutron"
        self.process_tags: Tags = {}
        self._worker = per_process(lambda: _Worker(Watcher(self._report_overdue)))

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
        return Group(self.rules().max_spans, kept=kept)

    def begin(self, label: SpanLabel) -> Run:
        """A request, RPC handler or task. It is counted, and may yet be recorded."""
        return self._run(label, counted=True)

    def start(self, group: Group, label: SpanLabel, parent_id: str | None = None) -> Run:
        """A thread or block that is recorded, and not counted."""
        run = self._run(label, counted=False)
        run.record(group, parent_id)
        return run

    def _run(self, label: SpanLabel, *, counted: bool) -> Run:
        if outages.resting:
            outages.wake_those_due()
        self._rules = rules = self.rules()
        run = Run(Meter(label), counted=counted)
        if counted:
            run.meter.root.set(tag.SAMPLE_RATE, rules.sample_rate)
        return run

    def watch(self, run: Run) -> None:
        """Call only once finish() is sure to follow, or the run would be reported as hung."""
        self._worker().watcher.overdue_ns = int(self._rules.partial_after_seconds * 1e9)
        if self._worker().watcher.overdue_ns or self.count is not None:
            self._worker().watcher.add(run)

    def choose(self, run: Run) -> Run:
        """Record what nobody asked to trace, if the rules pick it. Its project is known."""
        self.sample(run)
        self.trace_if_costly(run)
        return run

    def sample(self, run: Run) -> None:
        rules, meter = self._rules, run.meter
        if sampling.drawn(rules.sample_rate) and rules.allows(meter.root.label.name, meter.project):
            # With thresholds, most recordings are thrown away: those must not use up the cap.
            admit = self._worker().cap.has_room if rules.has_thresholds else self._worker().cap.take
            if admit(rules.max_traces_per_second):
                group = self._group_for(run, Reason.SAMPLED)
                group.sampled, group.kept = True, not rules.has_thresholds

    def trace_if_costly(self, run: Run) -> None:
        if run.recording is not None and run.recording.group.kept:
            return
        kind = self._auto_kind(run.meter)
        if kind and self._worker().auto.takes(kind, self._rules.auto_traces_per_minute):
            self._group_for(run, Reason.AUTO).kept = True

    def _auto_kind(self, meter: Meter) -> Kind | None:
        rules, operation = self._rules, meter.root.label.name
        if rules.auto_traces_per_minute and rules.allows(operation, meter.project):
            return operation, meter.filters, meter.project
        return None

    def _group_for(self, run: Run, reason: str) -> Group:
        run.meter.root.set(tag.REASON, reason)
        return (run.recording or run.record(Group(self._rules.max_spans))).group

    def remember(self, group: Group) -> None:
        """Let a message that comes back to this process find its group."""
        self._worker().groups.pop(group.token, None)
        self._worker().groups[group.token] = group
        if len(self._worker().groups) > MAX_GROUPS:
            for token in list(self._worker().groups)[: MAX_GROUPS // 2]:
                self._worker().groups.pop(token, None)

    def rejoin(self, token: str, trace_id: str) -> Group:
        group = self._worker().groups.get(token)
        if group is None or group.trace_id != trace_id:
            group = Group(self.rules().max_spans, trace_id, token, sampled=True)
        self.remember(group)
        return group

    def keeps(self, recording: Recording) -> bool:
        """Whether this recording has by now earned its group an export."""
        group = recording.group
        if group.sampled and not group.kept:
            rules = self._rules
            reached = rules.reaches_threshold(recording.meter.elapsed_ns, recording.statements)
            if reached and self._worker().cap.take(rules.max_traces_per_second):
                group.kept = True
        return group.kept

    def finish(self, run: Run) -> None:
        if run.ended:
            return
        run.ended = True
        self._worker().watcher.remove(run)
        meter, recording = run.meter, run.recording
        if recording is not None:
            recording.finish()
            run.tag_calls()
        meter.stop()
        run.tag_outages()
        grew = run.growth.own_bytes(meter.faults) if run.growth else 0
        reason = Reason.OVERDUE if run.report_ids else None
        if grew >= JUMP_BYTES:
            run.tag_jump(grew)
            reason = reason or self._unless_traced(run, Reason.MEMORY)
        trace_id = self._report(run, reason) if reason else ""
        traced = recording is not None and self._export(recording)
        if recording is not None and traced:
            trace_id = recording.group.trace_id
        if run.counted:
            counted = meter.totals(with_ids=self._rules.resource_ids, grew=grew, trace_id=trace_id)
            if self.count is not None:
                self.count(counted)
            if kind := self._auto_kind(meter):
                self._worker().auto.note(kind, counted, self._rules, traced=traced)

    def _export(self, recording: Recording) -> bool:
        group, leader, pending_entry = recording.group, recording.leader, recording.pending_entry
        recording.leader = recording.pending_entry = None
        if group.collect is not None:
            group.collect(recording)
            group.unfinished.discard(pending_entry)
            return False
        if _says_nothing(recording):
            group.spans -= 1
            return False
        kept = self.keeps(recording)
        if leader is not None and len(leader.followers) < MAX_FOLLOWERS:
            leader.followers.append(recording)
            # If the leader ended meanwhile, whichever of the two pops a follower exports it.
            batch = _drain(leader) if leader.finished else []
        else:
            batch = [recording, *_drain(recording)]
        if kept and batch:
            size = sum(len(member.nodes) for member in batch)
            build = partial(spans.to_compact_trace, batch, self.process)
            self.submit(build, size, group.signed, group.sampled)
        return kept

    def _report_overdue(self, run: Run) -> None:
        recording = run.recording
        run.tag_samples()
        run.tag_outages()
        if self._unless_traced(run, Reason.OVERDUE):
            run.reported = True
            self._report(run, Reason.OVERDUE)
        elif recording is not None and recording.group.kept:
            run.reported = True
            if recording.group.collect is None and not run.ended:
                self._submit_built(spans.to_partial_trace(recording, self.process))

    def _unless_traced(self, run: Run, reason: str) -> str | None:
        """`reason` if the run is to be reported by its counts. A sampled one is kept instead."""
        recording = run.recording
        if (
            (recording is not None and self.keeps(recording))
            or not run.counted
            or self._rules.excludes(run.meter.root.label.name)
            or not self._worker().reports[reason].take(REPORTS_PER_MINUTE[reason])
        ):
            return None
        if recording is not None and recording.group.sampled:
            self._group_for(run, reason).kept = True
            return None
        return reason

    def _report(self, run: Run, reason: str) -> str:
        trace = run.report(reason, self.process)
        self._submit_built(trace)
        return trace.trace_id

    def _submit_built(self, trace: Trace) -> None:
        # Never as signed: OSProfiler's drivers can't replace a span, so they wait for the whole.
        self.submit(lambda: trace, len(trace.spans), False, False)


def _drain(leader: Recording) -> list[Recording]:
    drained = []
    try:
        while True:
            follower = leader.followers.pop()
            drained += [follower, *_drain(follower)]
    except IndexError:
        return drained


def _says_nothing(recording: Recording) -> bool:
    root, group = recording.root, recording.group
    if len(recording.nodes) > 1 or recording.handed_off or recording.sent is not None:
        return False
    if root.tags and tag.ERROR in root.tags:
        return False
    if root.label.layer == Layer.THREAD:
        return root.cpu < IDLE_THREAD_CPU_NS
    # A cascade notifies agents once per item; a large trace can do without their receipts.
    return root.label.layer == Layer.RPC_HANDLER and group.spans > group.max_spans * DETAILED


TRACER = Tracer()
