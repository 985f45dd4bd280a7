"""Counts work that runs outside any request, though a request set it off."""

from collections.abc import Callable
from typing import TypeVar

from neutron_perf.probes.base import Probe
from neutron_perf.recording.memory import Growth
from neutron_perf.recording.meter import METER, Meter
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER

Result = TypeVar("Result")


def _start(label: SpanLabel, caller: Meter | None) -> tuple[Meter, Growth]:
    meter = Meter(label)
    if caller is not None:
        meter.project, meter.client = caller.project, caller.client
    return meter, Growth(meter.faults)


def _count(meter: Meter, growth: Growth) -> None:
    meter.stop()
    if TRACER.count is not None:
        grew = growth.own_bytes(meter.faults)
        TRACER.count(meter.totals(with_ids=TRACER.rules().resource_ids, grew=grew))


def counted(
    probe: Probe, label: SpanLabel, caller: Meter | None, work: Callable[[], Result]
) -> Result:
    """Do `work` as one call, for the caller's project and client.

    It only counts. A thread may rightly live for ever, so it is not watched for hangs.
    """
    started = probe.safely(_start, label, caller) if TRACER.count is not None else None
    if started is None:
        return work()
    outer = METER.set(started[0])
    try:
        return work()
    except Exception as error:
        probe.safely(started[0].root.fail, type(error).__name__)
        raise
    finally:
        METER.reset(outer)
        probe.safely(_count, *started)
