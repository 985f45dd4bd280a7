"""How busy one process is, and which of its requests hang."""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from neutron_perf.counters.model import FIELDS, Counted, Gauges, Load, Slow, Table, worker_kind
from neutron_perf.counters.tally import slow_of, thinned

HANGING_US = 2_000_000
MAX_HANGING = 20
MAX_FACTS = 30
FULL_SHARE = 0.9

_TIME = FIELDS.index("time_us")


class LoadMeter:
    """A request's time is counted as it passes, so one that never ends still fills its worker."""

    def __init__(self, gauges: Gauges) -> None:
        self.facts: dict[str, dict[str, int]] = {}
        # When it last looked, and what it saw. None until something has hung.
        self.hanging: tuple[float, list[Slow]] | None = None
        self._gauges = gauges
        self._ended_us: Counter[str] = Counter()
        self._reported_us: Counter[str] = Counter()
        self._clocks = time.monotonic(), time.process_time()

    def add_ended(self, operations: Table) -> None:
        for (operation, _), row in operations.items():
            self._ended_us[worker_kind(operation)] += row[_TIME]

    def measure(self) -> Table | None:
        """The rows of "workers" since the last call. None if there is nothing to report."""
        before, self._clocks = self._clocks, (time.monotonic(), time.process_time())
        passed_us, cpu_us = (
            round((b - a) * 1e6) for a, b in zip(before, self._clocks, strict=True)
        )
        # In this order, a request that ends meanwhile is counted late, but never twice.
        busy_us = Counter(dict(self._ended_us))
        running = self._gauges.running()
        for request in running:
            busy_us[worker_kind(request.operation)] += request.time_us
        del busy_us[""]
        rows: Table = {}
        for kind, gain_us in (busy_us - self._reported_us).items():
            stated = islice(self._gauges.facts(kind).items(), MAX_FACTS)
            facts = self.facts[kind] = {name: int(value) for name, value in stated}
            peak, limit = (kind == "api" and self._gauges.listen_queue()) or (0, 0)
            if limit:
                facts["listen_limit"] = limit
            is_full = max(gain_us / (facts.get("threads") or 1), cpu_us) >= FULL_SHARE * passed_us
            rows[kind,] = [*Load(peak, limit, passed_us * is_full, gain_us, cpu_us)]
        self._reported_us |= busy_us
        has_news = self._note_hanging(running)
        return rows if rows or has_news else None

    def _note_hanging(self, running: Sequence[Counted]) -> bool:
        """Whether any request hangs, or has ceased to."""
        now = time.time()
        hanging = thinned(slow_of(each, now) for each in running if each.time_us >= HANGING_US)
        had_any = bool(self.hanging and self.hanging[1])
        if hanging or had_any:
            # A wait is booked when it ends, so the one that holds a request is not yet known.
            longest = [each._replace(wait="", wait_us=0) for each in hanging[:MAX_HANGING]]
            self.hanging = round(now, 3), longest
        return bool(hanging) or had_any
