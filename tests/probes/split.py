"""Reads from a server's counters how some requests' time was split."""

import time
import uuid
from collections import Counter

from neutron_perf.counters.model import Usage, Window
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.counters.tally import total
from tests.probes.traces import eventually

TICK_US = 10_000  # the coarsest clock that Linux has


def ever():
    return Window(time.time() - 3600, time.time() + 60)


def events_in(folder):
    events = Counter()
    for (event, _), row in CounterFolders([folder]).read("events", ever(), {}).rows.items():
        events[event] += Usage.from_row(row).calls
    return events


class Split:
    """Requests that come from a client of their own."""

    def __init__(self, folder, api):
        self.folder, self.api = folder, api
        self._client = api.headers["User-Agent"] = f"test{uuid.uuid4().hex[:6]}"
        self._seen_us = []

    def request(self, *request):
        started = time.perf_counter_ns()
        response = self.api.request(*request)
        self._seen_us.append((time.perf_counter_ns() - started) // 1000)
        return response

    def waits(self):
        """Checks on the way that no time was counted twice."""
        usage = self.usage = eventually(self._counted)
        waits = usage.waits_us
        within = sum(us or 0 for name, us in waits.items() if name != "queue")
        # The two clocks are not read at the same instant, which shows in a call that never waits.
        assert abs(usage.cpu_us + within - usage.time_us) <= 0.001 * usage.time_us + 100
        assert usage.time_us + (waits["queue"] or 0) <= self.seen_us + TICK_US * usage.calls
        return waits

    @property
    def seen_us(self):
        return sum(self._seen_us)

    def _counted(self):
        where = {"client": [self._client]}
        rows = CounterFolders([self.folder]).read("requests", ever(), where).rows
        own = [row for key, row in rows.items() if not key[0].startswith("thread ")]
        usage = Usage.from_row(total(own))
        return usage if usage.calls == len(self._seen_us) else None
