"""Each operation step by step, and what one of its calls usually costs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Final, NamedTuple

from neutron_perf.counters.model import (
    CPU,
    DATABASE_WAIT,
    MAX_STEPS,
    REST,
    START_UP,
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
from neutron_perf.counters.tally import sum_of
from neutron_perf.counters.top.verdict.runs import quantile

LOOK_BACK_SECONDS = 3 * 3600
# Older slots may be gone, and then a timeline has only coarse steps.
FINE_SECONDS = SLOTS.seconds * SLOTS.files - MINUTES.seconds
PIECE_SECONDS, COARSE_STEPS, ROUGH_STEPS = 1800, 100, 12
ROWS_A_PIECE = 5000  # A host with many operations gets longer steps, so that `top` stays quick.
POOLED_CALLS, LEAST_POOLS = 20, 8

_CALLS = Usage._fields.index("calls")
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
    size: float = 1  # how many usual calls one of these is worth


class Operation:
    def __init__(self, key: Key, steps: Sequence[Step], baseline: Sequence[Step]) -> None:
        self.name, filters = key
        self.label = f"{self.name}?{filters}" if filters else self.name
        self.kind = worker_kind(self.name)
        spans = [(step, step.window.seconds) for step in baseline]
        self.counts = {
            count: quantile((getattr(s.usage, count) / s.usage.calls, span) for s, span in spans)
            for count in EMPTY_CALL
        }
        self.usual: dict[str, float] = {}
        for part in {part for step in (*steps, *baseline) for part in step.parts} - {REST}:
            means = _means(baseline, part) or _means(steps, part)
            most = MOST_USUAL.get(part, math.inf) if self.kind else math.inf
            self.usual[part] = min(quantile(means), most)
        self.steps = [*map(self._completed, steps)]
        self.baseline = self.steps if baseline is steps else [*map(self._completed, baseline)]
        self.usual[REST] = quantile(_means(self.baseline, REST))
        self.usual_us = sum(self.usual.values())

    def _completed(self, step: Step) -> Step:
        """A part that was not measured is taken to be as usual, and out of the rest.

        Otherwise an upgrade, or a probe that goes on or off, would look like a rise.
        """
        usage, parts, size = step.usage, step.parts, size_of(step.usage, self.counts)
        # The queue is no part of a call's time.
        if usage.calls_with_wait(REST) < usage.calls or any(usage.calls_without_wait[1:]):
            parts = filled = Counter(parts)
            for part, usual_us in self.usual.items():
                if part != REST:
                    lacking = usage.calls - _calls_with(usage, part)
                    moved = min(round(lacking * usual_us * size), filled[REST])
                    filled.update({part: moved, REST: -moved})
        return Step(step.window, usage, parts, size)

    def size_of(self, usage: Usage, counts: Iterable[str] = EMPTY_CALL) -> float:
        return size_of(usage, {count: self.counts[count] for count in counts})

    def demand_us(self, step: Step) -> float:
        """How long these calls would have taken on a healthy server."""
        return min(step.usage.calls * step.size * self.usual_us, step.usage.time_us)


class History:
    """The window and the hours before it. With `earlier`, that is what is usual instead."""

    def __init__(
        self, source: Source, window: Window, earlier: Window | None, *, is_rough: bool = False
    ) -> None:
        self.source, self.window, self.earlier = source, window, earlier
        self._is_rough = is_rough
        since = window.since - (0 if earlier else LOOK_BACK_SECONDS)
        self.reach = Window(max(since, 0), window.until)
        self._joined: dict[Window, int] = {}  # how many steps of each piece are taken as one
        readings, baseline = self.timelines("operations", {})
        # From the first count to the last, since a server that is off has no usual load.
        counting = [place for place, reading in enumerate(baseline) if _rows_with_calls(reading)]
        span = baseline[counting[0] : counting[-1] + 1] if counting else []
        self.usual_steps = [reading.covered for reading in span]
        self.steps = [reading.covered for reading in readings]  # also those without a call
        self.counted_until = max((r.covered.until for r in readings if r.rows), default=0)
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
        """The steps to judge, and those that say what is usual. They are alike for each table."""
        judged: list[Reading] = []
        for step in (step for piece in self._pieces() for step in self._read(table, piece, where)):
            # Where only long steps are stored, two pieces may get the same one.
            if not judged or step.covered.since >= judged[-1].covered.until:
                judged.append(step)
        return judged, self._read(table, self.earlier, where) if self.earlier else judged

    def _pieces(self) -> Iterator[Window]:
        """A source chooses its steps by the length that is asked for."""
        since, until = self.reach
        fine = until - min(FINE_SECONDS, self.window.seconds + 2 * MINUTES.seconds)
        cuts = range(MINUTES.start_of(fine) + MINUTES.seconds, math.ceil(until), PIECE_SECONDS)
        inside = [at for at in cuts if at > since and self.window.seconds <= 86_400]
        return map(Window._make, pairwise([since, *inside * (not self._is_rough), until]))

    def _read(self, table: str, piece: Window, where: Where) -> list[Reading]:
        most = MAX_STEPS if piece.seconds <= PIECE_SECONDS else COARSE_STEPS
        most = ROUGH_STEPS if self._is_rough else most
        steps = [
            s for s in self.source.timeline(table, piece, where, most) if s.covered.seconds > 0
        ]
        rows = sum(map(_rows_with_calls, steps))
        size = self._joined.setdefault(piece, math.ceil(rows / ROWS_A_PIECE) or 1)
        groups = (steps[start : start + size] for start in range(0, len(steps), size))
        return [
            Reading(Window(g[0].covered.since, g[-1].covered.until), sum_of(s.rows for s in g))
            for g in groups
        ]


def _rows_with_calls(reading: Reading) -> int:
    return sum(bool(row[_CALLS]) for row in reading.rows.values())


def _calls_with(usage: Usage, part: str) -> int:
    if part in (CPU, REST):
        return usage.calls_with("cpu_us") if part == CPU else usage.calls
    return usage.calls_with_wait(part)


def _means(steps: Sequence[Step], part: str) -> list[tuple[float, float]]:
    """The part's time in one call, with how many seconds that stands for.

    Only some calls ask another service. So steps with few calls are taken together.
    """
    known = [(s, calls) for s in steps if (calls := _calls_with(s.usage, part)) > 0]
    size = 1
    if known and part not in (CPU, REST, DATABASE_WAIT):
        wanted = math.ceil(POOLED_CALLS * len(known) / sum(calls for _, calls in known))
        size = max(min(wanted, len(known) // LEAST_POOLS), 1)
    if size == 1:
        return [(s.parts.get(part, 0) / calls, s.window.seconds) for s, calls in known]
    return [
        (
            sum(s.parts.get(part, 0) for s, _ in pool) / sum(calls for _, calls in pool),
            sum(s.window.seconds for s, _ in pool),
        )
        for pool in (known[start : start + size] for start in range(0, len(known), size))
    ]


def size_of(usage: Usage, usual: Mapping[str, float]) -> float:
    """How many calls with the usual counts one of these is worth."""
    size = 1.0
    for count, mean in usual.items():
        empty = EMPTY_CALL[count]
        size = max(size, (getattr(usage, count) / usage.calls + empty) / (mean + empty))
    return size


def parts_of(usage: Usage) -> dict[str, int]:
    """What was not measured is in the rest."""
    rest = usage.time_us - usage.cpu_us - sum(usage.waits[1:])
    named = zip(PARTS, (*usage.waits, rest, usage.cpu_us), strict=True)
    return {name: us for name, us in named if us > 0}


def _by_operation(readings: Sequence[Reading]) -> dict[Key, list[Step]]:
    found = defaultdict(list)
    for reading in readings:
        for key, row in reading.rows.items():
            if row[_CALLS] and not key[0].startswith(START_UP):
                usage = Usage.from_row(row)
                found[key].append(Step(reading.covered, usage, parts_of(usage)))
    return dict(found)
