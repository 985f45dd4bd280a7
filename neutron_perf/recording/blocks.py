"""Ledgers of a block of code that is not a request."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from neutron_perf.recording import spans, totals, traceparent
from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import CURRENT, Ledger, current, traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.model import Trace
from neutron_perf.traces.tags import REASON, Layer, Reason


@contextmanager
def running(run: Run) -> Iterator[None]:
    """The request round the block, if there is one, goes on counting its work."""
    outer = run.ledger.outer = current()
    token = CURRENT.set(run.ledger)
    try:
        TRACER.watch(run)
        yield
    except BaseException as error:
        run.ledger.root.fail(type(error).__name__)
        raise
    finally:
        CURRENT.reset(token)
        TRACER.finish(run)
        if outer is not None:
            run.ledger.outer = None
            totals.hand_over(run.ledger, outer)


def current_traceparent() -> str | None:
    ledger = traced()
    if ledger is None:
        return None
    ledger.handed_off = True
    return traceparent.build(ledger.group.trace_id, ledger.span_id(ledger.current))


@contextmanager
def trace_block(name: str, parent: str | None = None) -> Iterator[str]:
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
        self._ledgers: list[Ledger] = []
        self._outer = outer.group if outer and outer.group.collect else None
        self.group = Group(max_spans, kept=True, examines=True, collect=self._collect)
        parent_id = None
        if outer and self._outer:
            self.group.trace_id = outer.group.trace_id
            self.group.unfinished = outer.group.unfinished
            parent_id = outer.span_id(outer.current)
        self._earlier = set(self.group.unfinished)
        self.run = TRACER.start(self.group, SpanLabel(name, Layer.BLOCK), parent_id)
        self.ledger = self.run.ledger

    def _collect(self, ledger: Ledger) -> None:
        self._ledgers.append(ledger)
        if self._outer and self._outer.collect:
            self._outer.collect(ledger)

    @property
    def unfinished(self) -> set[object]:
        """Threads still running, and the ids of messages that no handler here has finished."""
        return set(self.group.unfinished) - self._earlier

    @property
    def ended(self) -> int:
        """How many threads of control have finished."""
        return len(self._ledgers)

    def running_threads(self) -> list[str]:
        jobs = (entry for entry in self.unfinished if not isinstance(entry, str))
        return [getattr(job, "_label", self.run.ledger.root.label).name for job in jobs]

    def handlers_by_sender(self) -> Counter[str | None]:
        """How many RPC handlers have finished, by the id of the span that sent their message."""
        finished = list(self._ledgers)
        return Counter(r.parent_id for r in finished if r.root.label.layer == Layer.RPC_HANDLER)

    def wait(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self.unfinished and time.monotonic() < deadline:
            time.sleep(0.005)
        return not self.unfinished

    def trace(self) -> Trace:
        """What has finished so far. Ask after the block."""
        return spans.to_trace(list(self._ledgers), TRACER.process)


@contextmanager
def capture(name: str, max_spans: int = 50_000) -> Iterator[Capture]:
    """Record a block for the caller instead of the exporters. Captures nest."""
    captured = Capture(name, max_spans)
    with running(captured.run):
        yield captured
