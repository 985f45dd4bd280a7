"""A request, handler, task or thread while it runs: its ledger, and where it is."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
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
from neutron_perf.recording.keeping import History
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.looks import Look, Sampler, Sighting
from neutron_perf.recording.loops import outermost_loop
from neutron_perf.recording.memory import Growth
from neutron_perf.recording.nodes import Node
from neutron_perf.runtime import green
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, Seen, format_samples

MAX_SAMPLED_STACKS, MAX_GROWING_PLACES = 40, 200
MAX_OWN_STACKS, OWN_FRAMES = 200, 12
# The stack is sampled from this age on, in a detailed trace and in a brief one.
DETAILED_FROM_NS, BRIEF_FROM_NS = 100_000_000, 500_000_000
# Up to this age it is sampled so many times as often.
EARLY_NS, EARLY_LOOKS = 1_000_000_000, 4

Place = tuple[Node | None, Sighting | None]

RUN: ContextVar["Run | None"] = ContextVar("neutron_perf.run", default=None)


class Run:
    """The watcher's thread samples it."""

    history: History | None = None  # only of a request, handler or task
    growth: Growth | None = None  # only if it is counted
    suspect_from_ns: float = math.inf  # the age from which it may end up slow
    end_claim: Callable[[], object] | None = None  # to its thread's CPU time
    sampled_at_ns = 0
    ended = reported = False
    _made_sampler: Sampler | None = None
    _last_place: Place | None = None  # at the last look that saw growth

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._greenlet = green.current_greenlet()
        self._samples: dict[Sighting, int] = {}
        self._own_samples: dict[tuple[Node, Sighting, bool], int] = {}  # and whether early
        self._grew_at: dict[Place, int] = {}

    @property
    def counted(self) -> bool:
        return self.growth is not None

    @property
    def _sampler(self) -> Sampler:
        """Most runs end before any look."""
        self._made_sampler = self._made_sampler or Sampler(self.ledger)
        return self._made_sampler

    def tag_outages(self) -> None:
        if off := outages.off_since(self.ledger.root.start):
            self.ledger.root.set(tag.PROBES_OFF, ",".join(off))

    def sample(self, look: Look, threads: dict[int, FrameType], *, overdue: bool) -> None:
        """Note where it is: within the open call and, if it may be `overdue`, as a whole."""
        node, frame = self.ledger.current if self.is_in_a_call else None, self._frame(threads)
        if frame is None:
            return
        sample = self._sampler.sight(look, frame)
        if overdue:
            self.ledger.root.set(tag.WAITING_IN, str(frame_of(frame)))
        if sample and overdue:
            _add(self._samples, sample, 1, MAX_SAMPLED_STACKS)
        if sample and node:
            is_early = self.ledger.elapsed_ns < EARLY_NS
            _add(self._own_samples, (node, sample, is_early), 1, MAX_OWN_STACKS)

    def tag_samples(self) -> None:
        texts: Counter[str] = Counter()
        for sample, count in self._samples.items():
            texts[self._sample_text(sample, MAX_FRAMES)] += count
        self.ledger.root.set(tag.STACK_SAMPLES, format_samples(texts))
        # A probe that is off never sees the statement end.
        statement, root = self.ledger.executing, self.ledger.root
        if statement and "sql" not in outages.off_since(root.start):
            root.set(tag.RUNNING_STATEMENT, statement.label.tags.get(tag.DB_STATEMENT, ""))
        helper = self.ledger.helper
        for node in helper.nodes[1:] if helper else ():
            if node.entered and node.label.layer == tag.Layer.OVSDB_COMMAND:
                root.set(tag.RUNNING_COMMAND, f"{node.label.name}\n{_text(node.stack)}")

    @property
    def is_in_a_call(self) -> bool:
        """And not in a statement, whose line is known."""
        return self.ledger.busy_node is self.ledger.current

    @property
    def sampled_from_ns(self) -> float:
        group = self.ledger.group
        if not group.wanted:
            return self.suspect_from_ns
        return DETAILED_FROM_NS if group.detailed else min(self.suspect_from_ns, BRIEF_FROM_NS)

    def tag_calls(self) -> None:
        """Where a call has later samples too, its early ones are thinned to the same pace."""
        samples = self._own_samples.copy()
        lasting = {node for node, _, is_early in samples if not is_early}
        texts: dict[Node, Counter[str]] = defaultdict(Counter)
        for (node, sample, is_early), count in samples.items():
            texts[node][self._sample_text(sample, OWN_FRAMES)] += count * (
                1 if is_early else EARLY_LOOKS
            )
        for node, counts in texts.items():
            by = EARLY_LOOKS if node in lasting else 1
            thinned = Counter({text: math.ceil(count / by) for text, count in counts.items()})
            node.set(tag.OWN_SAMPLES, format_samples(thinned))

    def place(self, look: Look, threads: dict[int, FrameType]) -> Place:
        node, frame = self.ledger.busy_node, self._frame(threads)
        return node, frame and self._sampler.sight(look, frame)

    def grew(self, size: int, look: Look, place: Place, *, also_at_last_look: bool) -> None:
        """A run may have moved on since it grew. So a place needs growth after it too."""
        earlier, self._last_place = self._last_place, place
        if earlier and earlier[1] and also_at_last_look:
            _add(self._grew_at, earlier, size, MAX_GROWING_PLACES)
        elif look.followed_a_long_call:
            _add(self._grew_at, place, size, MAX_GROWING_PLACES)

    def tag_jump(self, size: int) -> None:
        """A detailed ledger knows the span exactly, from its page faults. The line is sampled."""
        root, ledger, places = self.ledger.root, self.ledger, self._grew_at.copy()
        root.set(tag.MEMORY_GROWTH, size)
        node = ledger.hungriest_node
        stacks: Counter[str] = Counter()
        for (sampled_node, sighting), grown in places.items():
            if sighting and (node is None or sampled_node is node):
                stacks[self._sample_text(sighting, MAX_FRAMES).partition("\n")[2]] += grown
        text = max(stacks, key=stacks.__getitem__, default="")
        if node:
            root.set(tag.MEMORY_SPAN, ledger.span_id(node))
            text = text or _stack_of_span(node)
        if text:
            root.set(tag.MEMORY_STACK, text)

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
        return waiting or threads.get(self.ledger.real_thread)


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
