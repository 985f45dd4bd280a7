"""A server's start, from when Neutron loads us until it is ready, and each forked worker's.

A program's start ends before its first fork, so that no worker counts it again.
"""

import functools
import sys
import time
import traceback
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording import background, procfs
from neutron_perf.recording.callers import watch_package
from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import CURRENT, current
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import RUN, Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime import green, process, threads
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer, Reason

_open: list[Run] = []  # the program's start, while it lasts


def _begin(name: str) -> Run:
    rules, operation = TRACER.rules(), f"start-up {name}"
    group = None
    if rules.keep_slower_than_ms and rules.allows(operation):
        group = Group(rules.max_spans, kept=True)
        group.is_start_up = group.is_alone = True
    run = TRACER.start(group, SpanLabel(operation, Layer.TASK, {tag.REASON: Reason.START_UP}))
    # Before counting starts the thread that would give the CPU time so far to another row.
    run.end_claim = background.claim(run.ledger)
    background.claim_past(run.ledger)
    TRACER.count_as(run, operation, None)
    return run


def _is_a_servers_start() -> bool:
    """Tools and tests load the plugins too, and nothing would end their start."""
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    names = ((frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in callers)
    return ("neutron.server", "boot_server") in names


def _begin_program(end: Function) -> None:
    from neutron_lib.callbacks import events, registry, resources
    from neutron_lib.plugins import directory

    if not _is_a_servers_start():
        return
    registry.subscribe(end, resources.PROCESS, events.AFTER_INIT, priority=sys.maxsize)
    loaded = directory._get_plugin_directory()._plugins.values()
    # mod_wsgi may load Neutron on a request's thread, long after the process began.
    is_late = green.real_threads().get_native_id() != process.own_id()
    busy_ns = time.thread_time_ns() + procfs.waited_for_a_core_ns()
    unseen = {
        tag.UNSEEN_US: (busy_ns if is_late else procfs.age_ns()) // 1000,
        tag.UNSEEN_CPU_US: time.process_time_ns() // 1000,
    }
    _open.append(run := _begin(TRACER.service))
    CURRENT.set(run.ledger)
    RUN.set(run)
    for key, value in unseen.items():
        run.ledger.root.set(key, value)
    if names := dict.fromkeys(type(plugin).__name__ for plugin in loaded):
        run.ledger.root.set(tag.UNSEEN_PLUGINS, ",".join(names))
    TRACER.watch(run)


def install(probe: Probe) -> None:
    from neutron.api import wsgi

    def end(*event: object, **payload: object) -> None:
        if _open and RUN.get() is _open[0]:
            CURRENT.set(None)
            RUN.set(None)
            probe.finish(_open.pop())
            if process.is_uwsgi_master():
                probe.safely(threads.end_in_uwsgi_master)
                probe.safely(process.in_each_uwsgi_worker, TRACER.start_counting)

    def ending_first(original: Function) -> Function:
        @functools.wraps(original)
        def launch(*args: Any, **kwargs: Any) -> Any:
            if _open:
                end()
                # Or it would be exported during the forks, and a child could inherit a held lock.
                probe.safely(process.flush_sinks)
            return original(*args, **kwargs)

        return launch

    def recording(original: Function) -> Function:
        @functools.wraps(original)
        def start(worker: Any, /, *args: Any, **kwargs: Any) -> Any:
            work = functools.partial(original, worker, *args, **kwargs)
            # One without processes of its own only starts a timer.
            if current() is not None or not getattr(worker, "worker_process_count", 0):
                return work()
            return probe.run(probe.safely(_begin, type(worker).__name__), work)

        return start

    # A plugin of another package has its lines in stacks from its constructor on.
    def watching(original: Function) -> Function:
        @functools.wraps(original)
        def load(*args: Any, **kwargs: Any) -> Any:
            loaded = original(*args, **kwargs)
            if _open:
                probe.safely(lambda: watch_package(loaded.__module__))
            return loaded

        return load

    probe.patch("neutron_lib.utils.runtime:load_class_by_alias_or_classname", watching)
    probe.patch("neutron.service:_start_workers", ending_first)
    probe.patch("neutron_lib.worker:BaseWorker.start", recording)
    probe.patch("neutron.service:RpcWorker.start", recording)
    # Only the releases that can serve the API without uWSGI have these.
    if hasattr(wsgi, "Server"):
        probe.patch("neutron.api.wsgi:Server._launch", ending_first)
    probe.plan(lambda: probe.attach(_begin_program, end))
