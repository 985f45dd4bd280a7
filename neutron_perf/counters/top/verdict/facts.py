"""What the rules for causes may know. It reads the counters as they ask."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from neutron_perf.counters.model import (
    CPU,
    FIRST_CALLS,
    QUEUE_WAIT,
    REST,
    Key,
    Slow,
    Usage,
    Window,
    Workers,
    worker_kind,
)
from neutron_perf.counters.top.health import events_in
from neutron_perf.counters.top.selection import combined, select
from neutron_perf.counters.top.verdict.history import History, Operation, Step
from neutron_perf.counters.top.verdict.rises import Rise, rises_in
from neutron_perf.counters.top.verdict.runs import joined, overlap, quantile

CALM_SECONDS = 900  # are enough to compare with
LEAST_FIRST_CALLS, FIRST_CALL_US = 2, 2_000_000
LOADING_SECONDS = 120  # for which calls may queue while workers load Neutron
COLD = {CPU, REST, QUEUE_WAIT, "core", "gil", "pool"}


class Caller(NamedTuple):
    operation: str
    project: str
    client: str
    usage: Usage
    share: float  # of the workers' time
    gained_share: float  # of the calls' time that is more than usual
    usual_calls: float | None  # in as long a time

    @property
    def is_refused(self) -> bool:
        return self.usage.client_errors > self.usage.calls / 2


class Facts:
    def __init__(self, history: History) -> None:
        self.history, self.source, self.window = history, history.source, history.window
        self.end = history.whole.until  # of the last step that had a call
        self.rises = rises_in(history)

    def steps(self, window: Window, *kinds: str) -> Iterator[tuple[Operation, Step]]:
        for operation in self.history.operations:
            if operation.kind in kinds:
                yield from (
                    (operation, s) for s in operation.steps if overlap(s.window, window) > 0
                )

    def usage(self, window: Window, *kinds: str) -> Usage:
        return combined(step.usage for _, step in self.steps(window, *kinds))

    def demand_us(self, window: Window, kind: str) -> tuple[float, float]:
        """How long the calls of that time would take a healthy server, and the usual calls."""
        asked = sum(operation.demand_us(step) for operation, step in self.steps(window, kind))
        return asked, self.usual_demand[kind] * window.seconds

    @cached_property
    def usual_demand(self) -> dict[str, float]:
        """A second, by kind of worker."""
        sums: dict[str, dict[Window, float]] = defaultdict(lambda: defaultdict(float))
        for operation in self.history.operations:
            for step in operation.baseline:
                sums[operation.kind][step.window] += operation.demand_us(step)
        steps = self.history.usual_steps
        return {
            kind: quantile(((sums[kind][step] / step.seconds, step.seconds) for step in steps), 0.4)
            for kind in ("api", "rpc", "")
        }

    def calm(self, window: Window) -> Window | None:
        """A time near this one in which nothing began or ended. None if there is none."""
        if self.history.earlier:
            return self.history.earlier
        whole = self.history.whole
        passing = (r.window for r in self.rises if r.window.seconds < whole.seconds / 2)
        edges = [whole.since, *(at for w in joined([window, *passing]) for at in w), whole.until]
        gaps = [
            Window(max(since, until - CALM_SECONDS), until)
            if until <= window.since
            else Window(since, min(until, since + CALM_SECONDS))
            for since, until in zip(edges[::2], edges[1::2], strict=True)
            if until > since
        ]
        return max(gaps, key=lambda gap: (gap.seconds, overlap(gap, window)), default=None)

    def rows(self, columns: Sequence[str], window: Window | None) -> dict[Key, Usage]:
        return select(self.source, columns, window, {}).rows if window else {}

    def events(self, window: Window | None, operations: Collection[str] = ()) -> Counter[str]:
        where = {"operation": operations} if operations else {}
        return events_in(self.source, window, where) if window else Counter()

    def event_steps(self, names: Iterable[str]) -> dict[str, Counter[Window]]:
        """Of those that ever happened."""
        found: dict[str, Counter[Window]] = defaultdict(Counter)
        if present := self.events(self.history.reach).keys() & names:
            for reading in self.history.timelines("events", {"event": present})[0]:
                for (name, _), row in reading.rows.items():
                    found[name][reading.covered] += Usage.from_row(row).calls
        return found

    def workers(self, window: Window, kind: str) -> list[Workers]:
        return [each for each in self.source.workers(window) if each.kind == kind]

    def setting(self, window: Window, kind: str, name: str) -> int | None:
        """The least of the hosts that state it."""
        stated = (each.facts.get(name) for each in self.workers(window, kind))
        return min((value for value in stated if value is not None), default=None)

    def slow(self, rise: Rise) -> list[Slow]:
        """The slow requests that spent most of their time in the part that rose."""
        names = {operation.name for operation in rise.lost}
        found = self.source.slow(rise.window)
        # Prometheus does not know a request's main wait.
        return [each for each in found if each.wait in (rise.part, "") and each.operation in names]

    def is_start_up(self, rise: Rise) -> bool:
        """Whether it is the cost of workers' first calls, which import and compile."""
        if rise.part not in COLD:
            return False
        rows = self.source.read("events", rise.window, {"event": [FIRST_CALLS]}).rows
        firsts = sum(Usage.from_row(row).calls for row in rows.values())
        if rise.part != QUEUE_WAIT:
            return firsts >= LEAST_FIRST_CALLS and rise.lost_us <= firsts * FIRST_CALL_US
        # A flood of one new operation has first calls too.
        names = {operation.name for operation, _ in self.steps(rise.window, rise.kind)}
        is_general = sum((FIRST_CALLS, name) in rows for name in names) > max(len(names) / 2, 1)
        return is_general and rise.window.seconds <= LOADING_SECONDS

    def busiest(self) -> Window:
        """The steps in which the API's workers had most to do."""
        times: Counter[Window] = Counter()
        for _, step in self.steps(self.window, "api"):
            times[step.window] += step.usage.time_us
        rates = {window: us / window.seconds for window, us in times.items()}
        most = max(rates.values(), default=0)
        full = joined(window for window, rate in rates.items() if rate >= 0.7 * most)
        return max(full, key=lambda window: window.seconds, default=self.window)

    def main_caller(self, window: Window, kind: str) -> Caller | None:
        """Who asked for the most work beyond the usual, or else for the most."""
        columns, calm = ("operation", "project", "client"), self.calm(window)
        now = {k: u for k, u in self.rows(columns, window).items() if worker_kind(k[0]) == kind}
        if not (whole := sum(usage.time_us for usage in now.values())):
            return None
        before = self.rows(columns, calm)
        scale = window.seconds / calm.seconds if calm else 0
        gains = {}
        for key, usage in now.items():
            old = before.get(key, Usage())
            # Time would also blame those who only waited, so work is compared.
            share = min((_work(old) * scale) / (_work(usage) or 1), 1)
            gains[key] = usage.time_us * (1 - share)
        key = max(now, key=lambda key: (gains[key], now[key].time_us))
        operation, project, client = key
        shares = now[key].time_us / whole, gains[key] / (sum(gains.values()) or 1)
        usual = before.get(key, Usage()).calls * scale if calm else None
        return Caller(operation, project, client, now[key], *shares, usual)


def _work(usage: Usage) -> float:
    return usage.calls + usage.statements / 10 + usage.rows / 100
