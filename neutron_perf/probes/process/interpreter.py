"""The interpreter's part: garbage-collection pauses, and CPU time under eventlet."""

import gc
import sys
from time import perf_counter_ns, thread_time_ns
from typing import Any

from neutron_perf.probes.base import Probe
from neutron_perf.recording.meter import METER, Meter, metered
from neutron_perf.recording.recorder import CURRENT, Recording, current
from neutron_perf.runtime.green import under_eventlet
from neutron_perf.traces import tags as tag

# Shorter collections are many, and fall evenly. Only their sum is kept.
LONG_COLLECTION_NS = 1_000_000


def _time_collection(recording: Recording, phase: str) -> None:
    if phase == "start":
        recording.gc_started = perf_counter_ns(), thread_time_ns()
    elif recording.gc_started:
        (started, cpu_started), recording.gc_started = recording.gc_started, None
        cpu = thread_time_ns() - cpu_started
        pause = perf_counter_ns() - started
        recording.gc_ns += pause
        recording.gc_cpu_ns += cpu
        if pause >= LONG_COLLECTION_NS:
            # The ORM fetches while it loads, and a fetch is part of the statement's own time.
            fetches = sys._getframe(2).f_code.co_name in ("fetchone", "fetchmany", "fetchall")
            loads = recording.loading and not (recording.executing or fetches)
            node = recording.busy_node
            node.add(tag.LOAD_GC_US if loads else tag.OWN_GC_US, pause // 1000)
            node.add(tag.LOAD_GC_CPU_US if loads else tag.OWN_GC_CPU_US, cpu // 1000)


def _meters(meter: Meter | None, recording: Recording | None) -> set[Meter]:
    """Two, if a block is traced within a request."""
    return {each for each in (meter, recording and recording.meter) if each}


def _switched(origin: Any) -> None:
    """Greenlets share one thread's clock and page faults, so each leaves out the others' turns."""
    if leaving := origin.gr_context:
        for meter in _meters(leaving.get(METER), leaving.get(CURRENT)):
            meter.pause()
    for meter in _meters(metered(), current()):
        meter.resume()


def _watch_switches(probe: Probe) -> None:
    import greenlet

    earlier = greenlet.gettrace()

    def trace(event: str, pair: Any) -> None:
        probe.safely(_switched, pair[0])
        if earlier is not None:
            earlier(event, pair)

    greenlet.settrace(trace)


def install(probe: Probe) -> None:
    def collecting(phase: str, info: dict[str, int]) -> None:
        recording = current()
        if recording is not None and probe.on:
            try:
                _time_collection(recording, phase)
            except Exception:
                probe.rest()  # It logs nothing, since a collection can start within a log's write.

    probe.plan(lambda: gc.callbacks.append(collecting))
    if under_eventlet():
        probe.plan(lambda: _watch_switches(probe))
