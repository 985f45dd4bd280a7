"""The interpreter's part: garbage-collection pauses, and CPU time under eventlet."""

import functools
import gc
import sys
from collections.abc import Iterator
from time import perf_counter_ns, thread_time_ns
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import CURRENT, Ledger, current
from neutron_perf.runtime.green import under_eventlet
from neutron_perf.traces import tags as tag

# Shorter collections are many, and fall evenly. Only their sum is kept.
LONG_COLLECTION_NS = 1_000_000
# Our callback lets other threads run in the middle of a collection. In these releases ast.parse
# then fails if another thread parses too (CPython's gh-106905), as each policy check does.
PARSES_COLLIDE = (3, 11) <= sys.version_info < (3, 11, 8)
PARSE_RETRIES = 10


def _time_collection(ledger: Ledger, phase: str) -> None:
    if phase == "start":
        ledger.gc_started = perf_counter_ns(), thread_time_ns()
    elif ledger.gc_started:
        (started, cpu_started), ledger.gc_started = ledger.gc_started, None
        cpu = thread_time_ns() - cpu_started
        pause = perf_counter_ns() - started
        ledger.gc_ns += pause
        ledger.gc_cpu_ns += cpu
        if pause >= LONG_COLLECTION_NS:
            # The ORM fetches while it loads, and a fetch is part of the statement's own time.
            fetches = sys._getframe(2).f_code.co_name in ("fetchone", "fetchmany", "fetchall")
            loads = ledger.loading and not (ledger.executing or fetches)
            node, ledger.has_long_collection = ledger.busy_node, True
            node.add(tag.LOAD_GC_US if loads else tag.OWN_GC_US, pause // 1000)
            node.add(tag.LOAD_GC_CPU_US if loads else tag.OWN_GC_CPU_US, cpu // 1000)


def _with_outer(ledger: Ledger | None) -> Iterator[Ledger]:
    """A block may be traced within a request."""
    while ledger is not None:
        yield ledger
        ledger = ledger.outer


def _switched(origin: Any) -> None:
    """Greenlets share one thread's clock and page faults, so each leaves out the others' turns."""
    if leaving := origin.gr_context:
        for ledger in _with_outer(leaving.get(CURRENT)):
            ledger.pause()
    for ledger in _with_outer(current()):
        ledger.resume()


def _watch_switches(probe: Probe) -> None:
    import greenlet

    earlier = greenlet.gettrace()

    def trace(event: str, pair: Any) -> None:
        probe.safely(_switched, pair[0])
        if earlier is not None:
            earlier(event, pair)

    greenlet.settrace(trace)


def _retrying(original: Function) -> Function:
    @functools.wraps(original)
    def parse(*args: Any, **kwargs: Any) -> Any:
        retries = PARSE_RETRIES
        while True:
            try:
                return original(*args, **kwargs)
            except SystemError as error:
                if not retries or "recursion depth mismatch" not in str(error):
                    raise
                retries -= 1

    return parse


def install(probe: Probe) -> None:
    def collecting(phase: str, info: dict[str, int]) -> None:
        ledger = current()
        if ledger is not None and probe.on:
            try:
                _time_collection(ledger, phase)
            except Exception:
                probe.rest()  # It logs nothing, since a collection can start within a log's write.

    if PARSES_COLLIDE:
        probe.patch("ast:parse", _retrying)
    probe.plan(lambda: gc.callbacks.append(collecting))
    if under_eventlet():
        probe.plan(lambda: _watch_switches(probe))
