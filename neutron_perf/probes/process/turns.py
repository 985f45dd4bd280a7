"""A thread's waits for its turn: for the GIL, and for a core.

Both come at every wake-up, and so hide within the other waits. They are worked out when the
work ends, and taken first from the time that has no name, and then from the other waits.
"""

import functools
import sys
from time import process_time_ns

from neutron_perf.counters.model import QUEUE_WAIT
from neutron_perf.probes.base import Probe
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.procfs import waited_for_a_core_ns
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime.green import under_eventlet

GIL, CORE = "gil", "core"
# The wait for a core is in /proc, which is dear. It is read only for a while after a call that
# was preempted, and that left this much of its time unexplained.
LEAST_NS, LEAST_SHARE, WATCH_NS = 2_000_000, 0.1, 30 * 10**9
# Less time off the CPU than this would cost about as much to explain.
NO_WAIT_NS = 50_000

_watch_cores_until = 0


def gil_estimate_ns(off_cpu: int, others_cpu: int, extra_sleeps: int) -> int:
    """A thread that wants the GIL sleeps twice in each switch interval: until it asks, and after.

    It waits that long only if others keep the GIL busy, and never for longer than they ran.
    """
    others_cpu = min(others_cpu, off_cpu)
    if others_cpu <= 0 or extra_sleeps <= 0:
        return 0
    slept = extra_sleeps * sys.getswitchinterval() * 1e9 / 2
    return int(min(others_cpu, slept * others_cpu / off_cpu))


def _begin(ledger: Ledger) -> None:
    is_watched = ledger.root.start < _watch_cores_until
    ledger.turns_begun = process_time_ns(), waited_for_a_core_ns() if is_watched else None


def _core_ns(ledger: Ledger, before: int | None) -> int:
    global _watch_cores_until
    root = ledger.root
    notable = max(LEAST_NS, LEAST_SHARE * root.duration)
    if before is not None:
        waited = waited_for_a_core_ns() - before
        if waited >= notable:
            _watch_cores_until = root.start + root.duration + WATCH_NS
        return waited
    was_preempted = ledger.last_usage.ru_nivcsw > ledger.first_usage.ru_nivcsw
    if was_preempted and ledger.unnamed_wait_ns >= notable:
        _watch_cores_until = root.start + root.duration + WATCH_NS
        ledger.unknown_waits = (CORE,)
    return 0


def _end(ledger: Ledger) -> None:
    if ledger.turns_begun is None:
        return
    (process_cpu, core_before), root = ledger.turns_begun, ledger.root
    if (off_cpu := root.duration - root.cpu) < NO_WAIT_NS:
        return
    core = min(_core_ns(ledger, core_before), off_cpu)
    sleeps = ledger.last_usage.ru_nvcsw - ledger.first_usage.ru_nvcsw
    gil = 0
    if sleeps > 1:  # One may be a long wait.
        others_cpu = process_time_ns() - process_cpu - root.cpu
        gil = gil_estimate_ns(off_cpu - core, others_cpu, sleeps - 1)
    if core or gil:
        _make_room(ledger, core + gil)
        ledger.book_wait(CORE, core)
        ledger.book_wait(GIL, gil)


def _make_room(ledger: Ledger, needed: int) -> None:
    named = ledger.database_wait_ns + ledger.other_waits_ns
    lacking = min(needed - ledger.unnamed_wait_ns, named)
    if lacking > 0:
        kept = 1 - lacking / named
        ledger.database_wait_ns = int(ledger.database_wait_ns * kept)
        ledger.other_waits_ns = int(ledger.other_waits_ns * kept)
        for name in ledger.waits.keys() - {QUEUE_WAIT}:
            ledger.waits[name] = int(ledger.waits[name] * kept)


def _leave_unknown(ledger: Ledger) -> None:
    ledger.unknown_waits = (GIL, CORE)


def install(probe: Probe) -> None:
    # The kernel cannot tell one green thread's turns from another's.
    begin = _leave_unknown if under_eventlet() else _begin
    probe.plan(lambda: TRACER.after_beginning.append(functools.partial(probe.safely, begin)))
    probe.plan(lambda: TRACER.before_counting.append(functools.partial(probe.safely, _end)))
