"""Counts and traces the threads, greenthreads and pool jobs that a request starts."""

import functools
import sys
from typing import Any

from neutron_perf.counters.model import HANDED_BY
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.probes.process import handed_on, osprofiler
from neutron_perf.recording.meter import Meter, metered
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.recorder import Recording, current
from neutron_perf.recording.run import Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime.green import under_eventlet
from neutron_perf.traces.tags import Layer

# A thread that one of these starts outlives the request that happened to need it first.
INFRASTRUCTURE = (
    "amqp",
    "concurrent.futures",
    "eventlet",
    "futurist",
    "kombu",
    "multiprocessing",
    "opentelemetry",
    "oslo_messaging",
    "oslo_service",
    "ovsdbapp",
    "tooz",
)
# Its thread serves many requests, so the batches probe counts each batch instead.
BATCHER = "neutron.notifiers.batch_notifier"
EXECUTORS = (
    "concurrent.futures:ThreadPoolExecutor",
    "futurist:ThreadPoolExecutor",
    "futurist:GreenThreadPoolExecutor",
)


class Job:
    """Work that one thread has handed to another."""

    def __init__(self, probe: Probe, leader: Recording, work: Function, named: Any) -> None:
        self._probe, self._leader, self._work = probe, leader, work
        self._parent_id = leader.span_id(leader.current)
        self._label = SpanLabel(f"thread {short_name(named)}", Layer.THREAD, code_tags(named))
        leader.handed_off = True
        if leader.group.collect is not None:
            leader.group.unfinished.add(self)

    def _start(self) -> Run:
        run = TRACER.start(self._leader.group, self._label, self._parent_id)
        if run.recording is not None:
            run.recording.leader, run.recording.pending_entry = self._leader, self
        return run

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        run = self._probe.safely(self._start)
        try:
            return self._probe.run(run, lambda: self._work(*args, **kwargs))
        finally:
            self._probe.safely(osprofiler.forget_trace)


def _counting(probe: Probe, caller: Meter, work: Function, named: Any) -> Function:
    operation = caller.root.label.name.rpartition(HANDED_BY)[2]
    label = SpanLabel(f"thread {short_name(named)}{HANDED_BY}{operation}", Layer.THREAD)

    @functools.wraps(named, updated=())
    def job(*args: Any, **kwargs: Any) -> Any:
        return handed_on.counted(probe, label, caller, lambda: work(*args, **kwargs))

    return job


def _job(probe: Probe, work: Function, named: Any, depth: int = 3) -> Function | None:
    """`depth` is how many frames down the code is that hands the work on."""
    if str(sys._getframe(depth).f_globals.get("__name__")).startswith(INFRASTRUCTURE):
        return None
    leader, caller, job = current(), metered(), None
    if caller and TRACER.count is not None and getattr(named, "__module__", None) != BATCHER:
        job = work = _counting(probe, caller, work, named)
    return Job(probe, leader, work, named) if leader and leader.group.wanted else job


def _follow(probe: Probe, thread: Any) -> None:
    if thread.ident is not None or "run" in vars(thread):
        return
    target = getattr(thread, "_target", None) or getattr(thread, "function", None)
    if job := _job(probe, thread.run, target or thread.run, depth=4):

        def run() -> None:
            del thread.run
            job()

        thread.run = run


def install(probe: Probe) -> None:
    def starting(original: Function) -> Function:
        @functools.wraps(original)
        def start(thread: Any) -> None:
            if current() is not None or metered() is not None:
                probe.safely(_follow, probe, thread)
            original(thread)

        return start

    def submitting(original: Function, position: int) -> Function:
        @functools.wraps(original)
        def submit(*args: Any, **kwargs: Any) -> Any:
            if (current() is not None or metered() is not None) and len(args) > position:
                job = probe.safely(_job, probe, args[position], args[position])
                args = (*args[:position], job or args[position], *args[position + 1 :])
            return original(*args, **kwargs)

        return submit

    probe.patch("threading:Thread.start", starting)
    for executor in EXECUTORS:
        probe.patch(f"{executor}.submit", functools.partial(submitting, position=1))
    if under_eventlet():
        for name in ("spawn", "spawn_n"):
            for module in ("eventlet", "eventlet.greenthread"):
                probe.patch(f"{module}:{name}", functools.partial(submitting, position=0))
            probe.patch(f"eventlet:GreenPool.{name}", functools.partial(submitting, position=1))
