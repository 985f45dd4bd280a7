"""Periodic and maintenance tasks. Each run is counted, and may be a trace of its own."""

import functools
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces.tags import Layer


def _begin(task: Function) -> Run:
    label = SpanLabel(f"task {short_name(task)}", Layer.TASK, code_tags(task))
    return TRACER.choose(TRACER.begin(label))


def install(probe: Probe) -> None:
    from futurist.periodics import NeverAgain
    from oslo_service.loopingcall import LoopingCallDone

    def run(task: Function, work: Function) -> Any:
        started = probe.safely(_begin, task)

        def until_done() -> Any:
            try:
                return work()
            except (LoopingCallDone, NeverAgain):
                # This is how a task says that it has finished for good; it is no error.
                if started is not None:
                    probe.finish(started)
                raise

        return probe.run(started, until_done)

    def wrap_task(loop: Any) -> None:
        task = loop.f
        if task is not None and task is not vars(loop).get("_neutron_perf_task"):

            @functools.wraps(task)
            def traced(*args: Any, **kwargs: Any) -> Any:
                return run(task, lambda: task(*args, **kwargs))

            loop.f = loop._neutron_perf_task = traced

    def looping(original: Function) -> Function:
        @functools.wraps(original)
        def start(loop: Any, /, *args: Any, **kwargs: Any) -> Any:
            probe.attach(wrap_task, loop)
            return original(loop, *args, **kwargs)

        return start

    def periodic(original: Function) -> Function:
        return lambda work: run(work.callback, lambda: original(work))

    probe.patch("oslo_service.loopingcall:LoopingCallBase._start", looping)
    probe.patch("futurist.periodics:Work.__call__", periodic)
