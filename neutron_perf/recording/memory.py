"""How much the worker's memory grows while a request runs, and that request's share of it.

Threads share the memory but not their page faults, which count the pages that each first touched.
"""

import resource

from neutron_perf.recording.clocks import Clocks
from neutron_perf.recording.procfs import resident_pages

PAGE_BYTES = resource.getpagesize()
# Growth from which a trace names the line, and an untraced request is kept.
JUMP_BYTES = 32 * 2**20
# Less growth than this is looked into only if it sets a new peak.
GROWING_BYTES = 2**20
# Requests that start within this time share a reading, unless one of them has grown.
FRESH_NS = 250_000_000


def resident_bytes() -> int:
    """0 if /proc is hidden."""
    return resident_pages() * PAGE_BYTES


class Gauge:
    """One process's memory. A forked worker needs its own."""

    _latest, _stale_at = (0, 0), 0

    def read(self) -> tuple[int, int]:
        """The process's page faults and resident bytes."""
        self._latest = resource.getrusage(resource.RUSAGE_SELF).ru_minflt, resident_bytes()
        return self._latest

    def recent(self, now: int) -> tuple[int, int]:
        if now < self._stale_at:
            return self._latest
        self.read()
        self._stale_at = now + FRESH_NS
        return self._latest


class Growth:
    """From a request's start to its end. Memory that was given back meanwhile counts too."""

    __slots__ = ("_faults", "_gauge", "_resident", "highest")

    def __init__(self, gauge: Gauge, now: int) -> None:
        self._gauge = gauge
        self._faults, self._resident = gauge.recent(now)
        # The watcher raises this, for a spike that stays below an earlier one.
        self.highest = self._resident

    def own_bytes(self, clocks: Clocks) -> int:
        first, last = clocks.first_usage, clocks.last_usage
        own_faults = last.ru_minflt - first.ru_minflt - clocks.faults_elsewhere
        new_peak = last.ru_maxrss * 1024 if last.ru_maxrss > first.ru_maxrss else 0
        seen = max(own_faults * PAGE_BYTES, self.highest - self._resident)
        if not new_peak and seen < GROWING_BYTES:
            return 0
        faults, resident = self._gauge.read()
        highest = max(self.highest, resident, new_peak)
        share = min(own_faults / max(faults - self._faults, 1), 1)
        return int((highest - (self._resident or first.ru_maxrss * 1024)) * share) if highest else 0
