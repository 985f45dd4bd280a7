"""A request, handler, task or thread while it runs: its meter, its recording, and where it is."""

from collections import Counter, defaultdict
from contextvars import ContextVar
from types import FrameType

from neutron_perf.model import tags as tag
from neutron_perf.model.frames import Frame, format_samples
from neutron_perf.model.trace import Process, Span, Tags, Trace
from neutron_perf.recording import green, outages
from neutron_perf.recording.callers import EMPTY, NO_ANCHOR, Stack, frame_of, stack_of, stack_tags
from neutron_perf.recording.group import Group, new_id
from neutron_perf.recording.memory import Growth
from neutron_perf.recording.meter import Meter
from neutron_perf.recording.nodes import Node
from neutron_perf.recording.recorder import Recording
from neutron_perf.recording.spans import drop_unknown_zeros

MAX_SAMPLED_STACKS, MAX_GROWING_PLACES = 40, 200
MAX_OWN_STACKS, OWN_FRAMES = 200, 12

RUN: ContextVar["Run | None"] = ContextVar("neutron_perf.run", default=None)


class Run:
    """The watcher's thread samples it. Only a counted one has its growth measured."""

    def __init__(self, meter: Meter, *, counted: bool) -> None:
        self.meter = meter
        self.recording: Recording | None = None
        self.growth = Growth(meter.faults) if counted else None
        self.ended = self.reported = False
        self.sampled_at_ns = 0
        # The trace and span id of its report, if it is not traced.
        self.report_ids: tuple[str, str] | None = None
        self._greenlet = green.current_greenlet()
        self._samples: dict[Stack, int] = {}
        self._own_samples: dict[tuple[Node, Stack], int] = {}
        self._grew_at: dict[tuple[Node | None, Stack], int] = {}

    @property
    def counted(self) -> bool:
        return self.growth is not None

    def record(self, group: Group, parent_id: str | None = None) -> Recording:
        self.recording = Recording(group, self.meter, parent_id)
        return self.recording

    def tag_outages(self) -> None:
        if off := outages.off_since(self.meter.root.start):
            self.meter.root.set(tag.PROBES_OFF, ",".join(off))

    def sample(self, threads: dict[int, FrameType]) -> None:
        """Note where it is now, on its first span."""
        frame, root = self._frame(threads), self.meter.root
        if frame is None:
            return
        stack = stack_of(frame, NO_ANCHOR)
        if stack in self._samples or len(self._samples) < MAX_SAMPLED_STACKS:
            self._samples[stack] = self._samples.get(stack, 0) + 1
        root.set(tag.WAITING_IN, str(frame_of(frame)))

    def tag_samples(self) -> None:
        texts: Counter[str] = Counter()
        for stack, count in self._samples.items():
            texts[_text(stack)] += count
        self.meter.root.set(tag.STACK_SAMPLES, format_samples(texts))
        if use := self.meter.executing:
            self.meter.root.set(tag.RUNNING_STATEMENT, use.point.tags.get(tag.DB_STATEMENT, ""))

    @property
    def is_in_a_call(self) -> bool:
        """It is recorded, and not in a statement, whose line is known."""
        recording = self.recording
        return recording is not None and recording.busy_node is recording.current

    def sample_call(self, threads: dict[int, FrameType]) -> None:
        """Note where it is within the call that is open."""
        node, stack = self.place(threads)
        if node and ((node, stack) in self._own_samples or len(self._own_samples) < MAX_OWN_STACKS):
            self._own_samples[node, stack] = self._own_samples.get((node, stack), 0) + 1

    def tag_calls(self) -> None:
        texts: dict[Node, Counter[str]] = defaultdict(Counter)
        for (node, stack), count in self._own_samples.copy().items():
            texts[node]["\n".join(_text(stack).splitlines()[:OWN_FRAMES])] += count
        for node, counts in texts.items():
            node.set(tag.OWN_SAMPLES, format_samples(counts))

    def place(self, threads: dict[int, FrameType]) -> tuple[Node | None, Stack]:
        node = self.recording.busy_node if self.recording else None
        return node, stack_of(self._frame(threads), NO_ANCHOR)

    def grew_at(self, place: tuple[Node | None, Stack], size: int) -> None:
        if place in self._grew_at or len(self._grew_at) < MAX_GROWING_PLACES:
            self._grew_at[place] = self._grew_at.get(place, 0) + size

    def tag_jump(self, size: int) -> None:
        """A recording knows the span exactly, from its page faults. The line is sampled."""
        root, recording, places = self.meter.root, self.recording, self._grew_at.copy()
        root.set(tag.MEMORY_GROWTH, size)
        node = recording and recording.hungriest_node
        stacks: Counter[str] = Counter()
        for (sampled_node, stack), grown in places.items():
            if node is None or sampled_node is node:
                stacks[_text(stack)] += grown
        text = max(stacks, key=stacks.__getitem__, default="")
        if recording and node:
            root.set(tag.MEMORY_SPAN, recording.span_id(node))
            text = text or _stack_of_span(node)
        if text:
            root.set(tag.MEMORY_STACK, text)

    def report(self, reason: str, process: Process) -> Trace:
        """An untraced run as a trace of one span. A later report replaces an earlier one."""
        meter, root = self.meter, self.meter.root
        trace_id, span_id = self.report_ids = self.report_ids or (
            f"{new_id(128):032x}",
            f"{new_id(64):016x}",
        )
        totals = meter.totals()
        tags: Tags = {
            **root.point.tags,
            **(root.tags or {}).copy(),
            tag.ENTRY: True,
            tag.COUNTS_ONLY: True,
            tag.REASON: reason,
            tag.THREAD_ID: meter.thread_id,
            tag.STATEMENTS: totals.statements,
            tag.ROWS: totals.rows,
            tag.OBJECTS: totals.objects,
            tag.CPU_US: totals.cpu_us,
            tag.SQL_US: totals.db_us + meter.executing_ns // 1000,
        }
        if not self.ended:
            tags[tag.PARTIAL] = True
        start_us = (meter.epoch_ns + root.start) // 1000
        span = Span(span_id, None, totals.operation, start_us, totals.time_us, tags, process)
        drop_unknown_zeros([span])
        return Trace(trace_id, [span])

    def _frame(self, threads: dict[int, FrameType]) -> FrameType | None:
        """A greenlet holds its frame while it waits. While it runs, its thread does."""
        waiting = self._greenlet.gr_frame if self._greenlet is not None else None
        return waiting or threads.get(self.meter.real_thread)


def _text(stack: Stack | None) -> str:
    return str(stack_tags(stack or EMPTY).get(tag.STACK, ""))


def _stack_of_span(node: Node) -> str:
    """The span's function, if it has one, and its callers."""
    tags, lines = node.point.tags, [_text(node.stack)]
    if tag.CODE_FILE in tags:
        place = str(tags[tag.CODE_FILE]), int(tags[tag.CODE_LINE]), str(tags[tag.CODE_FUNCTION])
        lines.insert(0, str(Frame(*place)))
    return "\n".join(lines).strip()
