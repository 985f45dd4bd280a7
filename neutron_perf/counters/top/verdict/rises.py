"""When calls spent more time than usual in one part: a wait, the CPU, or a larger size."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product, repeat
from operator import gt
from typing import Final, NamedTuple

from neutron_perf.counters.model import CPU, QUEUE_WAIT, REST, Window
from neutron_perf.counters.top.verdict.history import PARTS, History, Operation, Step
from neutron_perf.counters.top.verdict.runs import (
    Point,
    calm_noise,
    joined,
    noise,
    overlap,
    runs,
    widened,
)

SIZE: Final = "size"  # the time that calls gained by being larger

# What a call may gain and be healthy: microseconds, and a share of its usual time.
ALLOWED: Final = {
    QUEUE_WAIT: (250_000, 0.5),
    "gil": (50_000, 2.0),
    "core": (20_000, 1.0),
    CPU: (10_000, 1.0),
    REST: (20_000, 1.0),
    SIZE: (50_000, 1.0),
}
ALLOWED_ELSE: Final = (5_000, 0.5)
RPC_QUEUE_US = 2_000_000  # agents send in bursts, and nobody watches them wait
# The time that must be lost beyond that. The slowest call counts only for what it took beyond
# HICCUP_US, so one call must stall for seconds.
LEAST_LOST_US, HICCUP_US = 500_000, 2_500_000
DEVIATIONS_A_STEP, DEVIATIONS_A_RUN = 2, 8
# Work in the background sleeps and computes as it likes. Only its services are judged.
OF_THE_BACKGROUND: Final = {"database", "keystone", "ovsdb", "rpc", "broker", "http"}
_SAME_AT_ANY_SIZE = {QUEUE_WAIT, "token_cache", "keystone", SIZE}
# A fault in one of these is itself noisy, since only some calls meet it.
_NOT_IN_EVERY_CALL = {"keystone", "ovsdb", "rpc", "broker", "http", "command", "locks", "retry"}
# On a host that is short of CPU, these seem slower too.
_STRETCHED = {"database", "token_cache", "keystone", "ovsdb", "broker", REST, CPU}


class Rise(NamedTuple):
    part: str
    kind: str  # of worker
    window: Window
    lost: Counter[Operation]  # microseconds, of the operations that it touched
    calls: int  # of those
    spent_us: float  # by those calls in this part, with what is usual

    @property
    def lost_us(self) -> float:
        return self.lost.total()

    @property
    def each_us(self) -> float:
        return self.lost_us / self.calls


class _Excess(NamedTuple):
    operation: Operation
    step: Step
    lost_us: float
    allowed_us: float
    variance: float  # of one call


def rises_in(history: History) -> list[Rise]:
    found = []
    for kind, part in product(("api", "rpc", ""), (*PARTS, SIZE)):
        operations = [
            each
            for each in history.operations
            if each.kind == kind and (part in each.usual or part == SIZE)
            if kind or part in OF_THE_BACKGROUND
        ]
        series = [_excesses(operation, part) for operation in operations]
        # A fault may be large for one operation, or small for all of them.
        together = [excess for excesses in series for excess in excesses]
        end = history.whole.until
        windows: Iterable[Window] = (
            window for each in (*series, together) for window in _windows(part, each, end)
        )
        if part in _NOT_IN_EVERY_CALL:
            windows = _widened(joined(windows), together)
        found += [_rise(part, kind, window, together) for window in joined(windows)]
    return [rise for rise in found if rise.calls]


def _lost_us(operation: Operation, steps: Sequence[Step], part: str) -> list[float]:
    if part == SIZE:
        return [max(operation.demand_us(s) - s.usage.calls * operation.usual_us, 0) for s in steps]
    usual, grows = operation.usual[part], part not in _SAME_AT_ANY_SIZE
    return [s.parts.get(part, 0) - s.usage.calls * usual * s.size**grows for s in steps]


def _excesses(operation: Operation, part: str) -> list[_Excess]:
    fixed_us, share = ALLOWED.get(part, ALLOWED_ELSE)
    if (part, operation.kind) == (QUEUE_WAIT, "rpc"):
        fixed_us = RPC_QUEUE_US
    steps, usual_us = operation.steps, share * operation.usual_us
    grows, stretch = part not in _SAME_AT_ANY_SIZE, (part in _STRETCHED) / 2
    lost = _lost_us(operation, steps, part)
    # A large size is a low estimate, since a call may cost in full proportion to its items.
    allowed = [
        s.usage.calls * (fixed_us + usual_us * (s.size + 2 * max(s.size - 2, 0)) ** grows)
        + stretch * s.parts.get("core", 0)
        for s in steps
    ]
    variance = 0.0
    if any(map(gt, lost, allowed)):  # seldom
        past = zip(_lost_us(operation, operation.baseline, part), operation.baseline, strict=True)
        means = [(max(us, 0) / s.usage.calls, s.usage.calls) for us, s in past]
        variance = (calm_noise if part in _NOT_IN_EVERY_CALL else noise)(means) ** 2
    return list(map(_Excess._make, zip(repeat(operation), steps, lost, allowed, repeat(variance))))


def _windows(part: str, excesses: Sequence[_Excess], end: float) -> Iterator[Window]:
    if all(each.lost_us <= each.allowed_us for each in excesses):
        return
    by_step = defaultdict(list)
    for each in excesses:
        by_step[each.step.window].append(each)
    points = [
        Point(
            window,
            sum(each.lost_us - each.allowed_us for each in its)
            - DEVIATIONS_A_STEP * math.sqrt(sum(e.variance * e.step.usage.calls for e in its)),
        )
        for window, its in sorted(by_step.items())
    ]
    for run in runs(points, LEAST_LOST_US, end):
        inside = [each for each in excesses if overlap(each.step.window, run.window) > 0]
        worst = max(inside, key=lambda each: each.lost_us - each.allowed_us)
        usage = worst.step.usage
        hiccup = min(usage.slowest_us or usage.percentile_us(1) or 0, worst.lost_us, HICCUP_US)
        hiccup *= part != SIZE  # One large call is worth a remark.
        deviation = math.sqrt(worst.variance)
        if run.score >= LEAST_LOST_US + max(hiccup, DEVIATIONS_A_RUN * deviation):
            yield run.window


def _widened(windows: Sequence[Window], excesses: Sequence[_Excess]) -> Iterator[Window]:
    """Once a fault is certain, less evidence shows that it was there before or after."""
    scores: dict[Window, float] = defaultdict(float)
    for each in excesses if windows else ():
        scores[each.step.window] += each.lost_us - each.allowed_us / 2
    points = [*map(Point._make, sorted(scores.items()))]
    return (widened(window, points, 10 * LEAST_LOST_US) for window in windows)


def _rise(part: str, kind: str, window: Window, excesses: Sequence[_Excess]) -> Rise:
    inside = [each for each in excesses if overlap(each.step.window, window) > 0]
    lost: Counter[Operation] = Counter()
    allowed: Counter[Operation] = Counter()
    for each in inside:
        lost[each.operation] += round(each.lost_us)
        allowed[each.operation] += round(each.allowed_us)
    lost = Counter({operation: us for operation, us in lost.items() if us > allowed[operation] / 4})
    steps = [each.step for each in inside if each.operation in lost]
    calls = sum(step.usage.calls for step in steps)
    return Rise(part, kind, window, lost, calls, sum(step.parts.get(part, 0) for step in steps))
