"""Books waits that have no span of their own unless they last."""

import functools
from time import perf_counter_ns
from typing import Any

from neutron_perf.counters.model import QUEUE_WAIT
from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import SLOW_CALL_NS, Ledger, current
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces import tags as tag

SHOWN_FROM_NS = 1_000_000
# Less than this may be only a tick of the kernel's clock.
QUEUE_SHOWN_FROM_US = 20_000


def book_queue(ledger: Ledger, waited_us: int | None, *, show: bool = True) -> None:
    """The wait before the work began. None leaves it unknown."""
    if waited_us is not None:
        ledger.waits[QUEUE_WAIT] = waited_us * 1000
        if show and waited_us >= QUEUE_SHOWN_FROM_US:
            ledger.root.set(tag.QUEUE_WAIT_US, waited_us)


def _show(ledger: Ledger, label: SpanLabel, waited: int) -> None:
    started = max(perf_counter_ns() - waited, ledger.current.entered)
    wanted = ledger.wants_stack(label) or waited >= SLOW_CALL_NS
    ledger.add_past(label, ledger.stack() if wanted else None, started)


def waiting(probe: Probe, label: SpanLabel, original: Function) -> Function:
    """`original`, with its time off the CPU booked as the label's wait."""

    # This runs several times for each transaction, so it spells out what `safely` does.
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        ledger, begun = current(), None
        try:
            if ledger is not None and probe.on:
                begun = ledger.begin_wait()
        except Exception:
            probe.fail()
        try:
            return original(*args, **kwargs)
        finally:
            try:
                if ledger is not None and begun is not None:
                    waited = ledger.end_wait(label.wait, begun)
                    if waited >= SHOWN_FROM_NS:
                        _show(ledger, label, waited)
            except Exception:
                probe.fail()

    return wrapper
