"""How much the worker's memory grows while a request runs, and that request's share of it.

Threads share the memory but not their page faults, which count the pages that each first touched.
"""

import os
import resource
from io import FileIO

from neutron_perf.runtime.process import per_process

PAGE_BYTES = resource.getpagesize()
# Growth from which a trace names the line, and an untraced request is reported.
JUMP_BYTES = 32 * 2**20


def thread_faults() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt


def faults_and_peak() -> tuple[int, int]:
    """Of the whole process. Unlike resident(), this does not let another thread run."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt, usage.ru_maxrss * 1024


def resident() -> int:
    """In bytes, or 0 if /proc is hidden."""
    statm = _statm()
    return int(os.pread(statm.fileno(), 128, 0).split()[1]) * PAGE_BYTES if statm else 0


@per_process
def _statm() -> FileIO | None:
    try:
        return FileIO("/proc/self/statm")
    except OSError:
        return None


class Growth:
    """From its making until it is asked. Memory that was given back meanwhile counts too."""

    __slots__ = ("_faults", "_own_faults", "_peak", "_resident", "highest")

    def __init__(self, own_faults: int) -> None:
        self._own_faults = own_faults
        self._faults, self._peak = faults_and_peak()
        # The watcher raises `highest`, for a spike that stays below an earlier one.
        self._resident = self.highest = resident()

    def own_bytes(self, own_faults: int) -> int:
        faults, peak = faults_and_peak()
        highest = max(self.highest, resident(), peak if peak > self._peak else 0)
        share = (own_faults - self._own_faults) / max(faults - self._faults, 1)
        return int((highest - (self._resident or self._peak)) * min(share, 1)) if highest else 0
