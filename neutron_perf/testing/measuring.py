"""Counts the work that a block causes, here and in the lab, and nothing else."""

import contextlib
import dataclasses
import gc
import importlib.metadata
import sys
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from functools import cache

from neutron_perf.probes import catalog
from neutron_perf.probes.neutron import policy_cache
from neutron_perf.recording import blocks
from neutron_perf.recording.callers import watch_package
from neutron_perf.recording.ledger import current
from neutron_perf.testing import outbound
from neutron_perf.testing.measurement import CannotCount, Measurement
from neutron_perf.testing.waiting import wait_for_work
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span, Trace

# None of these touches a plugin or a callback, which tests mock and inspect.
PROBES = ("sql", "orm", "threads", "rpc")
USE_THE_LAB = "Only this process and the neutron_lab fixture (LabFixture) can be counted."


class _CollectorPause:
    """A session forgets an object when the collector frees it, and must then load it again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks = 0
        self._resume: Callable[[], None] = gc.enable

    def __enter__(self) -> None:
        with self._lock:
            self._blocks += 1
            if self._blocks == 1:
                self._resume = gc.enable if gc.isenabled() else gc.disable
                gc.disable()
                # Garbage from before the block matters only to a session from before it.
                sessions = getattr(sys.modules.get("sqlalchemy.orm.session"), "_sessions", {})
                if any(session.identity_map for session in list(sessions.values())):
                    gc.collect()

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._resume()


_collector_paused = _CollectorPause()


@contextlib.contextmanager
def measure(name: str = "measured block") -> Iterator[Measurement]:
    """Count a block's statements, rows and objects, without judging them."""
    _install_probes()
    _watch_callers_package()
    measurement, outer = Measurement(), current()
    with _collector_paused, contextlib.ExitStack() as until_all_has_ended:
        started = time.perf_counter()
        with blocks.capture(name) as captured:
            noticing = outbound.noticing(captured.group, outer.group if outer else None)
            sent = until_all_has_ended.enter_context(noticing)
            yield measurement
        wait_for_work(captured, sent.messages)
    for server in {errand.server for errand in sent.errands}:
        server.settle()
    measurement.seconds = time.perf_counter() - started

    trace = captured.trace()
    for errand in sent.errands:
        trace.spans += _beneath(errand.sender, errand.server.finished_trace(errand.trace_id))
    measurement.complete(trace)
    _require_probes(trace.probes_off)
    _require_all_seen(measurement, sent, captured)
    _describe(measurement, sent)


def _install_probes() -> None:
    if not all(name in catalog.installed for name in PROBES):
        # The libraries that they import warn, and the test may treat warnings as errors.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            catalog.install((*PROBES, "flushes"))
    if "neutron.notifiers.batch_notifier" in sys.modules:
        catalog.install(["batches"])
    if "ovsdbapp.backend.ovs_idl.connection" in sys.modules:
        catalog.install(["ovsdb"])
    _require_probes()
    outbound.watch_all()
    policy_cache.make_steady()


def _require_probes(were_off: Collection[str] = ()) -> None:
    """`were_off` has the lab's too, and those that failed and have come back."""
    for name in PROBES:
        if name in were_off or not catalog.installed[name].on:
            raise CannotCount(f"The {name} probe was off; the log's warning says why.")


def _watch_callers_package() -> None:
    """So that a failure can name a line in code that is not Neutron's."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals["__name__"].startswith(("neutron_perf.", "contextlib")):
        frame = frame.f_back
    if not (module := frame.f_globals["__name__"]).startswith("_pytest"):
        watch_package(module)


def _beneath(parent_id: str, trace: Trace) -> list[Span]:
    roots = {span.span_id for span in trace.roots}
    return [
        dataclasses.replace(span, parent_id=parent_id) if span.span_id in roots else span
        for span in trace.spans
    ]


def _require_all_seen(
    measurement: Measurement, sent: outbound.Sent, captured: blocks.Capture
) -> None:
    handled = captured.handlers_by_sender()
    calls = [f"the RPC call {m.method}" for m in sent.messages if m.awaited > handled[m.sender]]
    if lost := sent.lost + calls:
        raise CannotCount(f"The block sent work that was not counted: {lost[0]}. {USE_THE_LAB}")
    if sent.doubtful and not (any(measurement.counts) or sent.errands):
        raise CannotCount(
            f"The block ran no statement here, but used {sent.doubtful[0]}. {USE_THE_LAB}"
        )


def _describe(measurement: Measurement, sent: outbound.Sent) -> None:
    if sent.errands:
        server = sent.errands[0].server
        measurement.release, measurement.database = server.release, server.database
        return
    systems = {span.tags.get(tag.DB_SYSTEM) for span in measurement.trace.spans} - {None, "ovsdb"}
    measurement.release = _installed_release()
    measurement.database = "+".join(sorted(map(str, systems)))


@cache
def _installed_release() -> str:
    installed = importlib.metadata.distributions(name="neutron")
    return next((neutron.version.partition(".")[0] for neutron in installed), "")
