"""Tells a thread's wait for the GIL from its waits for the database, a lock or a core.

A thread that wants the GIL wakes up once in each switch interval to ask for it, and the kernel
counts that as a voluntary context switch. A thread that waits for an answer sleeps through.
"""

import resource
import sys
from time import process_time_ns

# Of the wait. With less CPU than this, no other thread can have held the GIL for it.
LEAST_CPU_OF_OTHERS = 0.05


class GilWaits:
    """Only its own thread may use it."""

    __slots__ = ("_last",)

    def __init__(self) -> None:
        self._last: tuple[int, int, int] | None = None

    def since_last_ns(self, off_cpu: int, own_cpu: int) -> int:
        """An estimate. Both arguments are running totals."""
        switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        others = process_time_ns() - own_cpu
        last, self._last = self._last, (switches, others, off_cpu)
        if last is None:
            return 0
        interval = int(sys.getswitchinterval() * 1e9)
        # One switch is the wait for an answer. On a busy machine, each wake-up is late.
        waited = min((switches - last[0] - 1) * 2 * interval, off_cpu - last[2])
        is_real = waited >= interval and others - last[1] >= LEAST_CPU_OF_OTHERS * waited
        return waited if is_real else 0
