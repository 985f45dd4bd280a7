"""When calls spent more time than usual in one part: a wait, the CPU, or a larger size."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from neutron_perf.counters.model import CPU, QUEUE_WAIT, REST, Window
from neutron_perf.counters.top.verdict.history import History, Operation, Step
from neutron_perf.counters.top.verdict.runs import Point, joined, noise, overlap, runs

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
_SAME_AT_ANY_SIZE = {QUEUE_WAIT, "token_cache", "keystone"}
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
    variance: float  # of the step's sum


def rises_in(history: History) -> list[Rise]:
    series: dict[tuple[str, str], list[list[_Excess]]] = defaultdict(list)
    for operation in history.operations:
        for part in (*operation.usual, SIZE):
            if operation.kind or part in OF_THE_BACKGROUND:
                series[part, operation.kind].append(_excesses(operation, part))
    found = []
    for (part, kind), each in series.items():
        # A fault may be large for one operation, or small for all of them.
        together = [excess for excesses in each for excess in excesses]
        windows = (window for excesses in (*each, together) for window in _windows(part, excesses))
        found += [_rise(part, kind, window, together) for window in joined(windows)]
    return [rise for rise in found if rise.calls]


def _lost_us(operation: Operation, step: Step, part: str) -> float:
    calls = step.usage.calls
    if part == SIZE:
        return max(operation.demand_us(step) - calls * operation.usual_us, 0)
    size = 1 if part in _SAME_AT_ANY_SIZE else operation.sizes[step.window]
    return step.parts.get(part, 0) - calls * size * operation.usual[part]


def _excesses(operation: Operation, part: str) -> list[_Excess]:
    fixed_us, share = ALLOWED.get(part, ALLOWED_ELSE)
    if (part, operation.kind) == (QUEUE_WAIT, "rpc"):
        fixed_us = RPC_QUEUE_US
    found = []
    for step in operation.steps:
        size = 1 if part in _SAME_AT_ANY_SIZE or part == SIZE else operation.sizes[step.window]
        allowed = step.usage.calls * (fixed_us + share * size * operation.usual_us)
        if part in _STRETCHED:
            allowed += step.parts.get("core", 0) / 2
        found.append(_Excess(operation, step, _lost_us(operation, step, part), allowed, 0))
    if all(each.lost_us <= each.allowed_us for each in found):  # as most are
        return found
    means = [
        (max(_lost_us(operation, step, part), 0) / step.usage.calls, step.usage.calls)
        for step in operation.baseline
    ]
    variance = noise(means) ** 2
    return [each._replace(variance=variance * each.step.usage.calls) for each in found]


def _windows(part: str, excesses: Sequence[_Excess]) -> Iterator[Window]:
    if all(each.lost_us <= each.allowed_us for each in excesses):
        return
    by_step = defaultdict(list)
    for each in excesses:
        by_step[each.step.window].append(each)
    points = [
        Point(
            window,
            sum(each.lost_us - each.allowed_us for each in its)
            - DEVIATIONS_A_STEP * math.sqrt(sum(each.variance for each in its)),
        )
        for window, its in sorted(by_step.items())
    ]
    for run in runs(points, LEAST_LOST_US):
        inside = [each for each in excesses if overlap(each.step.window, run.window) > 0]
        worst = max(inside, key=lambda each: each.lost_us - each.allowed_us)
        usage = worst.step.usage
        hiccup = min(usage.slowest_us or usage.percentile_us(1) or 0, worst.lost_us, HICCUP_US)
        hiccup *= part != SIZE  # One large call is worth a remark.
        deviation = math.sqrt(worst.variance / usage.calls)
        if run.score >= LEAST_LOST_US + max(hiccup, DEVIATIONS_A_RUN * deviation):
            yield run.window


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
