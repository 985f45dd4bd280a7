"""Waits for a lock. Its name may hold ids, so it is left out."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.waiting import waiting
from neutron_perf.recording.ledger import current
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces.tags import Layer

LOCK = SpanLabel("wait lock", Layer.WAIT, wait="locks")


def install(probe: Probe) -> None:
    acquire = waiting(probe, LOCK, ExitStack.enter_context)

    @contextmanager
    def held(lock: Any) -> Iterator[Any]:
        with ExitStack() as stack:
            yield acquire(stack, lock)

    def locking(original: Function) -> Function:
        @functools.wraps(original)
        def lock(*args: Any, **kwargs: Any) -> Any:
            manager = original(*args, **kwargs)
            return manager if current() is None else held(manager)

        return lock

    probe.patch("oslo_concurrency.lockutils:lock", locking)
