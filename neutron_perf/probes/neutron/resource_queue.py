"""The queue from which the L3 agent does its work. An update carries the trace that queued it."""

import functools
import sys
from collections.abc import Iterator
from time import perf_counter_ns
from types import FrameType
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import CURRENT, current, traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

QUEUE = "neutron.agent.common.resource_processing_queue:ResourceProcessingQueue"
# The attribute of an update that holds its group, its parent span and when it was queued.
CAUSE = "_neutron_perf_cause"


def _note_cause(update: object) -> None:
    if (leader := traced()) is not None:
        leader.handed_off = True
        vars(update)[CAUSE] = (leader.group, leader.span_id(leader.current), perf_counter_ns())


def _name_of(consumer: FrameType) -> str:
    owner = consumer.f_locals.get("self")
    return f"{type(owner).__name__}." * (owner is not None) + consumer.f_code.co_name


def _begin(item: tuple[Any, Any], consumer: FrameType) -> Run | None:
    cause = getattr(item[1], "__dict__", {}).pop(CAUSE, None)
    if cause is None:
        return None
    group, parent_id, queued = cause
    waited = {tag.QUEUE_WAIT_US: (perf_counter_ns() - queued) // 1000}
    label = SpanLabel(f"queued {_name_of(consumer)}", Layer.THREAD, {**waited})
    return TRACER.start(group, label, parent_id)


def install(probe: Probe) -> None:
    def adding(original: Function) -> Function:
        @functools.wraps(original)
        def add(queue: Any, update: Any) -> Any:
            probe.safely(_note_cause, update)
            return original(queue, update)

        return add

    def taking(original: Function) -> Function:
        @functools.wraps(original)
        def each_update(queue: Any) -> Iterator[Any]:
            # The agent works on an update while this generator rests at its yield.
            for item in original(queue):
                run = probe.safely(_begin, item, sys._getframe(1))
                if run is None:
                    yield item
                    continue
                outer = current()
                CURRENT.set(run.ledger)
                try:
                    probe.safely(TRACER.watch, run)
                    yield item
                finally:
                    if current() is run.ledger:  # The collector may close it in another thread.
                        CURRENT.set(outer)
                    probe.finish(run)

        return each_update

    probe.patch(f"{QUEUE}.add", adding)
    probe.patch(f"{QUEUE}.each_update_to_next_resource", taking)
