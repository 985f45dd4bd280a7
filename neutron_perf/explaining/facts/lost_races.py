"""Where the attempt before a retry failed."""

from typing import NamedTuple

from neutron_perf.explaining.blame import frames_of, function_of
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.holders import takes_locks
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Span


class LostRace(NamedTuple):
    line: Frame
    stack: tuple[Frame, ...]
    statement: Node | None = None  # that failed, or whose result made the function give up
    also: tuple[Frame, ...] = ()  # the read that chose the rows, and the line that raised


def lost_race(facts: Facts, retry: Span) -> LostRace | None:
    """None if the trace has neither where the error was raised nor a statement that failed."""
    raised = frames_of(retry.text(tag.ERROR_STACK))
    attempt = _attempt_before(facts, retry)
    last = next((pair for pair in attempt if pair[1].failed or takes_locks(pair[1])), None)
    if last and last[1].failed and last[0].stack:
        return LostRace(facts.place(last[0]), last[0].stack, last[0])
    if not raised:
        return None
    raiser = facts.helpers.issuer(raised)
    # No statement failed, so the function saw that its write had come too late.
    if not (last and (wrote := _line_in(last[0], raiser))):
        return LostRace(raiser, raised)
    reads = (node for node, span in attempt if node.is_read and span.start_us < last[1].start_us)
    read = next((node for node in reads if _line_in(node, raiser) and node.rows), None)
    also = (facts.place(read), raiser) if read else (raiser,)
    return LostRace(wrote, last[0].stack, last[0], tuple(at for at in also if at != wrote))


def conflicted_at_commit(facts: Facts, retry: Span) -> bool:
    """Whether the last thing to fail before the retry was a commit that Galera refused."""
    failed = (
        span
        for node in facts.nodes
        if node.is_sql or node.layer == tag.Layer.COMMIT
        for span in node.spans
        if span.failed and span.start_us < retry.start_us
    )
    last = max(failed, key=lambda span: span.start_us, default=None)
    return last is not None and tag.COMMIT_CONFLICT in last.tags


def _attempt_before(facts: Facts, retry: Span) -> list[tuple[Node, Span]]:
    """Its thread's statements since the retry before it, latest first."""
    thread = retry.tags.get(tag.THREAD_ID)
    earlier = [
        (node, span)
        for node in facts.nodes
        if node.is_sql or node.layer == retry.layer
        for span in node.spans
        if span.start_us < retry.start_us and span.tags.get(tag.THREAD_ID) == thread
    ]
    since_us = max((span.start_us for node, span in earlier if not node.is_sql), default=-1)
    attempt = (pair for pair in earlier if pair[1].start_us > since_us)
    return sorted(attempt, key=lambda pair: -pair[1].start_us)


def _line_in(statement: Node, function: Frame) -> Frame | None:
    return next((at for at in statement.stack if function_of(at) == function_of(function)), None)
