"""A request, handler, task or thread while it runs: its meter, its recording, and where it is."""

from collections import Counter, defaultdict
from contextvars import ContextVar
from types import FrameType
from typing import Any

from neutron_perf.recording import outages
from neutron_perf.recording.callers import (
    EMPTY,
    MAX_FRAMES,
    Stack,
    frame_of,
    stack_tags,
)
from neutron_perf.recording.group import Group, new_id
from neutron_perf.recording.looks import Look, Sampler, Sighting
from neutron_perf.recording.loops import outermost_loop
from neutron_perf.recording.memory import Growth
from neutron_perf.recording.meter import Meter
from neutron_perf.recording.nodes import Node
from neutron_perf.recording.recorder import Recording
from neutron_perf.recording.spans import drop_unknown_zeros
from neutron_perf.runtime import green
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, Seen, format_samples
from neutron_perf.traces.model import Process, Span, Tags, Trace

MAX_SAMPLED_STACKS, MAX_GROWING_PLACES = 40, 200
MAX_OWN_STACKS, OWN_FRAMES = 200, 12

Place = tuple[Node | None, Sighting | None]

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
        self._samples: dict[Sighting, int] = {}
        self._made_sampler: Sampler | None = None
        self._own_samples: dict[tuple[Node, Sighting], int] = {}
        self._grew_at: dict[Place, int] = {}
        self._last_place: Place | None = None  # at the last look that saw growth

    @property
    def counted(self) -> bool:
        return self.growth is not None

    @property
    def _sampler(self) -> Sampler:
        """Most runs end before any look."""
        self._made_sampler = self._made_sampler or Sampler(self.meter)
        return self._made_sampler

    def record(self, group: Group, parent_id: str | None = None) -> Recording:
        self.recording = Recording(group, self.meter, parent_id)
        return self.recording

    def tag_outages(self) -> None:
        if off := outages.off_since(self.meter.root.start):
            self.meter.root.set(tag.PROBES_OFF, ",".join(off))

    def sample(self, look: Look, threads: dict[int, FrameType], *, overdue: bool) -> None:
        """Note where it is: within the open call and, if it may be `overdue`, as a whole."""
        recording, frame = self.recording, self._frame(threads)
        node = recording.current if recording and self.is_in_a_call else None
        if frame is None:
            return
        sample = self._sampler.sight(look, frame)
        if overdue:
            self.meter.root.set(tag.WAITING_IN, str(frame_of(frame)))
        if sample and overdue:
            _add(self._samples, sample, 1, MAX_SAMPLED_STACKS)
        if sample and node:
            _add(self._own_samples, (node, sample), 1, MAX_OWN_STACKS)

    def tag_samples(self) -> None:
        texts: Counter[str] = Counter()
        for sample, count in self._samples.items():
            texts[self._sample_text(sample, MAX_FRAMES)] += count
        self.meter.root.set(tag.STACK_SAMPLES, format_samples(texts))
        # A probe that is off never sees the statement end.
        if (totals := self.meter.executing) and "sql" not in outages.off_since(
            self.meter.root.start
        ):
            self.meter.root.set(tag.RUNNING_STATEMENT, totals.label.tags.get(tag.DB_STATEMENT, ""))

    @property
    def is_in_a_call(self) -> bool:
        """It is recorded, and not in a statement, whose line is known."""
        recording = self.recording
        return recording is not None and recording.busy_node is recording.current

    def tag_calls(self) -> None:
        texts: dict[Node, Counter[str]] = defaultdict(Counter)
        for (node, sample), count in self._own_samples.copy().items():
            texts[node][self._sample_text(sample, OWN_FRAMES)] += count
        for node, counts in texts.items():
            node.set(tag.OWN_SAMPLES, format_samples(counts))

    def place(self, look: Look, threads: dict[int, FrameType]) -> Place:
        node, frame = self.recording.busy_node if self.recording else None, self._frame(threads)
        return node, frame and self._sampler.sight(look, frame)

    def grew(self, size: int, look: Look, place: Place, *, also_at_last_look: bool) -> None:
        """A run may have moved on since it grew. So a place needs growth after it too."""
        earlier, self._last_place = self._last_place, place
        if earlier and earlier[1] and also_at_last_look:
            _add(self._grew_at, earlier, size, MAX_GROWING_PLACES)
        elif look.followed_a_long_call:
            _add(self._grew_at, place, size, MAX_GROWING_PLACES)

    def tag_jump(self, size: int) -> None:
        """A recording knows the span exactly, from its page faults. The line is sampled."""
        root, recording, places = self.meter.root, self.recording, self._grew_at.copy()
        root.set(tag.MEMORY_GROWTH, size)
        node = recording and recording.hungriest_node
        stacks: Counter[str] = Counter()
        for (sampled_node, sighting), grown in places.items():
            if sighting and (node is None or sampled_node is node):
                stacks[self._sample_text(sighting, MAX_FRAMES).partition("\n")[2]] += grown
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
            **root.label.tags,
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

    def _sample_text(self, sighting: Sighting, most_frames: int) -> str:
        seen, stack = self._sampler.weigh(sighting)
        lines = _text(stack).splitlines()[:most_frames]
        if seen is Seen.WITHIN and stack.frame and stack.code:
            start = outermost_loop(stack.code, stack.offset) or stack.code.co_firstlineno
            lines[0] = str(stack.frame._replace(line=start))
        return "\n".join([seen, *lines])

    def _frame(self, threads: dict[int, FrameType]) -> FrameType | None:
        """A greenlet holds its frame while it waits. While it runs, its thread does."""
        waiting = self._greenlet.gr_frame if self._greenlet is not None else None
        return waiting or threads.get(self.meter.real_thread)


def _text(stack: Stack | None) -> str:
    return str(stack_tags(stack or EMPTY).get(tag.STACK, ""))


def _add(totals: dict[Any, int], key: object, amount: int, most_keys: int) -> None:
    if key in totals or len(totals) < most_keys:
        totals[key] = totals.get(key, 0) + amount


def _stack_of_span(node: Node) -> str:
    """The span's function, if it has one, and its callers."""
    tags, lines = node.label.tags, [_text(node.stack)]
    if tag.CODE_FILE in tags:
        place = str(tags[tag.CODE_FILE]), int(tags[tag.CODE_LINE]), str(tags[tag.CODE_FUNCTION])
        lines.insert(0, str(Frame(*place)))
    return "\n".join(lines).strip()
