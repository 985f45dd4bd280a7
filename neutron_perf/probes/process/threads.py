"""Counts and traces the threads, greenthreads and pool jobs that a request starts."""

import functools
import sys
from typing import Any

from neutron_perf.counters.model import HANDED_BY
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import code_tags, short_name
from neutron_perf.probes.process import osprofiler
from neutron_perf.recording.ledger import Ledger, current, traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import RUN, Run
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
    """Work that one thread has handed to another.

    It joins the trace of the `leader`, and is counted for the `caller`, if it has those.
    """

    def __init__(
        self, probe: Probe, work: Function, named: Any, leader: Ledger | None, caller: Ledger | None
    ) -> None:
        functools.update_wrapper(self, named, updated=())
        self._probe, self._work, self._leader, self._caller = probe, work, leader, caller
        self._label = SpanLabel(f"thread {short_name(named)}", Layer.THREAD, code_tags(named))
        self._parent_id = leader.span_id(leader.current) if leader else None
        if leader is not None:
            leader.handed_off = True
            if leader.group.collect is not None:
                leader.group.unfinished.add(self)

    def _start(self) -> Run:
        leader, caller = self._leader, self._caller
        self._leader = self._caller = None  # or a chain of threads would hold all its ledgers
        run = TRACER.start(leader.group if leader else None, self._label, self._parent_id)
        run.ledger.leader, run.ledger.pending_entry = leader, self
        if caller is not None:
            operation = caller.operation.rpartition(HANDED_BY)[2]
            TRACER.count_as(run, f"{self._label.name}{HANDED_BY}{operation}", caller)
        return run

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        run = self._probe.safely(self._start)
        try:
            return self._probe.run(run, lambda: self._work(*args, **kwargs))
        finally:
            self._probe.safely(osprofiler.forget_trace)


def _starting_up() -> Ledger | None:
    """A start's own threads join its trace. Theirs do not, or the trace might never end."""
    ledger = current()
    is_start = ledger and ledger.group.is_start_up and ledger.root.label.layer == Layer.TASK
    return ledger if is_start else None


def _job(probe: Probe, work: Function, named: Any, depth: int = 3) -> Function | None:
    """`depth` is how many frames down the code is that hands the work on."""
    if str(sys._getframe(depth).f_globals.get("__name__")).startswith(INFRASTRUCTURE):
        return None
    leader, run = traced() or _starting_up(), RUN.get()
    counts = TRACER.count is not None and getattr(named, "__module__", None) != BATCHER
    caller = run.ledger if counts and run and run.counted else None
    return Job(probe, work, named, leader, caller) if leader or caller else None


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
            if current() is not None:
                probe.safely(_follow, probe, thread)
            original(thread)

        return start

    def submitting(original: Function, position: int) -> Function:
        @functools.wraps(original)
        def submit(*args: Any, **kwargs: Any) -> Any:
            if current() is not None and len(args) > position:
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
