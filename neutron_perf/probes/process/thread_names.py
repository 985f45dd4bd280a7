"""Names each thread, green thread and pool job for what it does. The name is its counters' row."""

import functools
import sys
import threading
from typing import Any

from neutron_perf.counters.model import BACKGROUND
from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import short_name
from neutron_perf.probes.process.threads import EXECUTORS, Job
from neutron_perf.recording import background
from neutron_perf.recording.stack_room import run_named
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime import threads
from neutron_perf.runtime.green import under_eventlet

# By a package and a function's name in it. Any other thread goes by its function.
PLAIN_NAMES = {
    ("ovsdbapp", "notify_loop"): "OVSDB event queue",
    ("oslo_messaging", "_heartbeat_thread_job"): "RabbitMQ heartbeat",
    ("oslo_messaging", "_runner"): "RPC listener",
    ("oslo_messaging", "poll"): "RPC replies",
    ("oslo_messaging", "_process_incoming"): "RPC dispatch",
    ("oslo_service", "_run_loop"): "periodic task timer",
    ("futurist", "start"): "periodic task timer",
    ("futurist", "run"): "thread pool",
    ("concurrent", "_worker"): "thread pool",
}
IDLS = {"OVN_Northbound": "OVN northbound IDL", "OVN_Southbound": "OVN southbound IDL"}


def _name_of(function: Any) -> str:
    name = short_name(function)
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    if (package, name) == ("ovsdbapp", "Connection.run"):
        return IDLS.get(function.__self__.idl._db.name, "OVSDB IDL")
    return PLAIN_NAMES.get((package, name.rpartition(".")[2]), name)


def _name_of_thread(thread: Any) -> str:
    target = getattr(thread, "_target", None) or getattr(thread, "function", None) or thread.run
    # oslo.service's thread groups start every thread through one closure.
    if getattr(target, "__name__", "") == "run_and_cleanup":
        cells = dict(zip(target.__code__.co_freevars, target.__closure__ or (), strict=True))
        target = cells["callback"].cell_contents if "callback" in cells else target
    return _name_of(target)


def _run_as(probe: Probe, name: str | None, work: Function) -> Any:
    leave = name and background.is_on and probe.safely(background.enter, name)
    if not leave:
        return work()
    try:
        return run_named(f"{BACKGROUND}{name}", work, room=False)
    finally:
        probe.safely(leave)


def _name_earlier_threads() -> None:
    if background.is_on and not under_eventlet():
        for thread in threading.enumerate():
            if thread.native_id and type(thread).__name__ not in ("_MainThread", "_DummyThread"):
                background.name_thread(thread.native_id, _name_of_thread(thread))


def _watch_switches(probe: Probe) -> None:
    import greenlet

    earlier, hubs = greenlet.gettrace(), sys.modules["eventlet.hubs"]

    def name_of(target: Any) -> str:
        if target.parent is None:
            return background.MAIN
        return "eventlet hub" if target is hubs.get_hub().greenlet else "other green threads"

    def trace(event: str, pair: Any) -> None:
        if background.is_on:
            probe.safely(background.green_thread_resumes, name_of, pair[1])
        if earlier is not None:
            earlier(event, pair)

    greenlet.settrace(trace)
    background.follows_green_threads = True


def install(probe: Probe) -> None:
    def starting(original: Function) -> Function:
        def begin(thread: Any) -> None:
            # From Python 3.14, a thread runs in a context of its own.
            probe.safely(background.keep_payer_in, getattr(thread, "_context", None))
            original(thread)

        @functools.wraps(original)
        def bootstrap(thread: Any) -> None:
            probe.safely(TRACER.start_counting)  # A worker may have threads, and never a call.
            _run_as(probe, probe.safely(_name_of_thread, thread), functools.partial(begin, thread))

        return bootstrap

    def named(job: Function) -> Function:
        name = _name_of(job)

        @functools.wraps(job, updated=())
        def run(*args: Any, **kwargs: Any) -> Any:
            return _run_as(probe, name, lambda: job(*args, **kwargs))

        return run

    def submitting(original: Function, position: int) -> Function:
        @functools.wraps(original)
        def submit(*args: Any, **kwargs: Any) -> Any:
            if background.is_on and len(args) > position and not isinstance(args[position], Job):
                job = probe.safely(named, args[position]) or args[position]
                args = (*args[:position], job, *args[position + 1 :])
            return original(*args, **kwargs)

        return submit

    probe.patch("threading:Thread._bootstrap_inner", starting)
    for executor in EXECUTORS:
        probe.patch(f"{executor}.submit", functools.partial(submitting, position=1))
    probe.plan(lambda: setattr(threads, "run_body", functools.partial(_run_as, probe)))
    probe.plan(lambda: probe.safely(_name_earlier_threads))
    if under_eventlet():
        for module in ("eventlet", "eventlet.greenthread"):
            for name, position in (("spawn", 0), ("spawn_n", 0), ("spawn_after", 1)):
                probe.patch(f"{module}:{name}", functools.partial(submitting, position=position))
        probe.patch("eventlet:GreenPool.spawn_n", functools.partial(submitting, position=1))
        probe.plan(lambda: _watch_switches(probe))
