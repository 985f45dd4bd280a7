"""Each operation step by step, and what one of its calls usually costs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from typing import Final, NamedTuple

from neutron_perf.counters.model import (
    CPU,
    REST,
    WAITS,
    Key,
    Reading,
    Source,
    Usage,
    Where,
    Window,
    worker_kind,
)
from neutron_perf.counters.store.layout import MINUTES, SLOTS
from neutron_perf.counters.top.verdict.runs import quantile

LOOK_BACK_SECONDS = 3 * 3600
# Older slots may be gone, and then a timeline has only coarse steps.
FINE_SECONDS = SLOTS.seconds * SLOTS.files - MINUTES.seconds

PARTS: Final = (*WAITS, REST, CPU)
# A request that waits longer than this for one of these is never healthy, however long that has
# been so. In microseconds.
MOST_USUAL: Final = {
    **dict.fromkeys(("queue", "pool", "retry", "gil", "core"), 0),
    "token_cache": 20_000,
    "broker": 500_000,
    "keystone": 500_000,
    "locks": 1_000_000,
    "ovsdb": 2_000_000,
}
# A call's size is told by these counts. So many of each cost about as much as an empty call.
EMPTY_CALL: Final = {"items": 3, "statements": 10, "rows": 20, "objects": 20}


class Step(NamedTuple):
    window: Window
    usage: Usage
    parts: Mapping[str, int]  # microseconds, of the parts that it has


class Operation:
    def __init__(self, key: Key, steps: Sequence[Step], baseline: Sequence[Step]) -> None:
        self.name, filters = key
        self.label = f"{self.name}?{filters}" if filters else self.name
        self.kind = worker_kind(self.name)
        self.steps, self.baseline = steps, baseline
        self.counts = {
            count: quantile((s.usage.mean_of(count) or 0, s.window.seconds) for s in baseline)
            for count in EMPTY_CALL
        }
        self.usual: dict[str, float] = {}
        for part in {part for step in (*steps, *baseline) for part in step.parts}:
            means = ((s.parts.get(part, 0) / s.usage.calls, s.window.seconds) for s in baseline)
            most = MOST_USUAL.get(part, math.inf) if self.kind else math.inf
            self.usual[part] = min(quantile(means), most)
        self.usual_us = sum(self.usual.values())
        self.sizes = {step.window: self.size_of(step.usage) for step in (*steps, *baseline)}

    def size_of(self, usage: Usage, counts: Sequence[str] = (*EMPTY_CALL,)) -> float:
        return size_of(usage, {count: self.counts[count] for count in counts})

    def demand_us(self, step: Step) -> float:
        """How long these calls would have taken on a healthy server."""
        return step.usage.calls * min(
            self.usual_us * self.sizes[step.window], step.usage.time_us / step.usage.calls
        )


class History:
    """The window and the hours before it. With `earlier`, that is what is usual instead."""

    def __init__(self, source: Source, window: Window, earlier: Window | None) -> None:
        self.source, self.window, self.earlier = source, window, earlier
        since = window.since - (0 if earlier else max(LOOK_BACK_SECONDS, window.seconds))
        fine = window.until - min(FINE_SECONDS, window.seconds + 2 * MINUTES.seconds)
        cut = min(max(MINUTES.start_of(fine) + MINUTES.seconds, since), window.until)
        self._pieces = Window(max(since, 0), cut), Window(cut, window.until)
        readings, baseline = self.timelines("operations", {})
        counting = dropwhile(lambda reading: not reading.rows, baseline)
        self.usual_steps = [reading.covered for reading in counting]
        now = _by_operation(readings)
        before = _by_operation(baseline) if earlier else now
        self.operations = [Operation(key, now[key], before.get(key) or now[key]) for key in now]
        # Of API calls and RPC handlers, in the steps that have any.
        calls: Counter[Window] = Counter()
        for step in (step for each in self.operations if each.kind for step in each.steps):
            calls[step.window] += step.usage.calls
        self.calls = dict(sorted(calls.items()))
        self.whole = Window(min(calls).since, max(calls).until) if calls else window

    def timelines(self, table: str, where: Where) -> tuple[list[Reading], list[Reading]]:
        """The steps to judge, and those that say what is usual."""

        def read(*windows: Window) -> list[Reading]:
            parts = (self.source.timeline(table, w, where) for w in windows if w.seconds > 0)
            return [each for part in parts for each in part if each.covered.seconds > 0]

        judged = read(*self._pieces)
        return judged, read(self.earlier) if self.earlier else judged


def size_of(usage: Usage, usual: Mapping[str, float]) -> float:
    """How many calls with the usual counts one of these is worth."""
    means = {count: usage.mean_of(count) or 0 for count in usual}
    return max(1, *((means[c] + EMPTY_CALL[c]) / (usual[c] + EMPTY_CALL[c]) for c in usual))


def parts_of(usage: Usage) -> dict[str, int]:
    parts = {name: us for name, us in usage.waits_us.items() if us}
    if not usage.calls_with_wait(REST):  # older counters, or eventlet
        parts[REST] = max(usage.time_us - usage.cpu_us - sum(usage.waits[1:]), 0)
    return parts | {CPU: usage.cpu_us}


def _by_operation(readings: Sequence[Reading]) -> dict[Key, list[Step]]:
    found = defaultdict(list)
    for reading in readings:
        for key, row in reading.rows.items():
            if (usage := Usage.from_row(row)).calls:
                found[key].append(Step(reading.covered, usage, parts_of(usage)))
    return dict(found)
