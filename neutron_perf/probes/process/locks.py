"""Waits for a database connection or a lock. A lock's name may hold ids, so it is left out."""

import functools
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter_ns
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces.tags import Layer

SHORTEST_WAIT_NS = 1_000_000
CONNECTION = SpanLabel("wait db connection", Layer.WAIT)
LOCK = SpanLabel("wait lock", Layer.WAIT)


def _add_wait(ledger: Ledger, label: SpanLabel, started: int) -> None:
    if perf_counter_ns() - started >= SHORTEST_WAIT_NS:
        ledger.add_past(label, ledger.stack(sys._getframe()), started)


def install(probe: Probe) -> None:
    def timed(label: SpanLabel, ledger: Ledger, wait: Function, *args: Any) -> Any:
        started = perf_counter_ns()
        try:
            return wait(*args)
        finally:
            probe.safely(_add_wait, ledger, label, started)

    def checking_out(original: Function) -> Function:
        @functools.wraps(original)
        def connect(pool: Any) -> Any:
            ledger = current()
            if ledger is None:
                return original(pool)
            return timed(CONNECTION, ledger, original, pool)

        return connect

    @contextmanager
    def held(ledger: Ledger, lock: Any) -> Iterator[Any]:
        with ExitStack() as stack:
            yield timed(LOCK, ledger, stack.enter_context, lock)

    def locking(original: Function) -> Function:
        @functools.wraps(original)
        def lock(*args: Any, **kwargs: Any) -> Any:
            ledger = current()
            manager = original(*args, **kwargs)
            return manager if ledger is None else held(ledger, manager)

        return lock

    probe.patch("sqlalchemy.pool:Pool.connect", checking_out)
    probe.patch("oslo_concurrency.lockutils:lock", locking)
