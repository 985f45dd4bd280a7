"""Recordings of a block of code that is not a request."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from neutron_perf.recording import spans, traceparent
from neutron_perf.recording.group import Group
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.recorder import CURRENT, Recording, current
from neutron_perf.recording.run import Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.model import Trace
from neutron_perf.traces.tags import REASON, Layer, Reason


@contextmanager
def running(run: Run) -> Iterator[None]:
    """The request round the block, if there is one, goes on counting its work."""
    token = CURRENT.set(run.recording)
    try:
        TRACER.watch(run)
        yield
    except BaseException as error:
        run.meter.root.fail(type(error).__name__)
        raise
    finally:
        CURRENT.reset(token)
        TRACER.finish(run)


def current_traceparent() -> str | None:
    recording = current()
    if recording is None or not recording.group.wanted:
        return None
    recording.handed_off = True
    return traceparent.build(recording.group.trace_id, recording.span_id(recording.current))


@contextmanager
def traced(name: str, parent: str | None = None) -> Iterator[str]:
    """Export a block's trace whatever the rules say. Yields the trace id."""
    group, parent_id = TRACER.new_group(kept=True), None
    group.examines = True
    if ids := traceparent.parse(parent):
        group.trace_id, parent_id = ids
    with running(
        TRACER.start(group, SpanLabel(name, Layer.BLOCK, {REASON: Reason.ASKED}), parent_id)
    ):
        yield group.trace_id


class Capture:
    """A block's work, with that of the threads and RPC handlers it causes in this process."""

    def __init__(self, name: str, max_spans: int) -> None:
        outer = current()
        self._recordings: list[Recording] = []
        self._outer = outer.group if outer and outer.group.collect else None
        self.group = Group(max_spans, kept=True, examines=True, collect=self._collect)
        parent_id = None
        if outer and self._outer:
            self.group.trace_id = outer.group.trace_id
            self.group.unfinished = outer.group.unfinished
            parent_id = outer.span_id(outer.current)
        self._earlier = set(self.group.unfinished)
        self.run = TRACER.start(self.group, SpanLabel(name, Layer.BLOCK), parent_id)
        self.recording = self.run.recording

    def _collect(self, recording: Recording) -> None:
        self._recordings.append(recording)
        if self._outer and self._outer.collect:
            self._outer.collect(recording)

    @property
    def unfinished(self) -> set[object]:
        """Threads still running, and the ids of messages that no handler here has finished."""
        return set(self.group.unfinished) - self._earlier

    @property
    def ended(self) -> int:
        """How many threads of control have finished."""
        return len(self._recordings)

    def running_threads(self) -> list[str]:
        jobs = (
            pending_entry for pending_entry in self.unfinished if not isinstance(pending_entry, str)
        )
        return [getattr(job, "_label", self.run.meter.root.label).name for job in jobs]

    def handlers_by_sender(self) -> Counter[str | None]:
        """How many RPC handlers have finished, by the id of the span that sent their message."""
        finished = list(self._recordings)
        return Counter(r.parent_id for r in finished if r.root.label.layer == Layer.RPC_HANDLER)

    def wait(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self.unfinished and time.monotonic() < deadline:
            time.sleep(0.005)
        return not self.unfinished

    def trace(self) -> Trace:
        """What has finished so far. Ask after the block."""
        return spans.to_trace(list(self._recordings), TRACER.process)


@contextmanager
def capture(name: str, max_spans: int = 50_000) -> Iterator[Capture]:
    """Record a block for the caller instead of the exporters. Captures nest."""
    captured = Capture(name, max_spans)
    with running(captured.run):
        yield captured
