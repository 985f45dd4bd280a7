"""A function uses more CPU than it did, or calls do more work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import CPU, OTHER, REST, SAMPLED_KINDS, Reading, Usage, Window
from neutron_perf.counters.top.code import LUMPY_KIND, CodeRow, code_rows
from neutron_perf.counters.top.report.figures import long_duration, number
from neutron_perf.counters.top.selection import combined
from neutron_perf.counters.top.verdict.cause import WAITED_FOR, Cause, cause_of
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.history import EMPTY_CALL, Operation, Step
from neutron_perf.counters.top.verdict.rises import DEVIATIONS_A_RUN, DEVIATIONS_A_STEP, Rise
from neutron_perf.counters.top.verdict.runs import Point, joined, noise, overlap, quantile, runs

LOGGING = "logging"
SUSPECTS = 20  # by total and by dearest call. A timeline of every function would take long.
# A function may cost twice its usual, and besides this much and this share of the call's CPU.
ALLOWED_US, ALLOWED_SHARE = 2000, 0.1
LEAST_US = 30_000  # beyond that, and without its dearest call
MANY_CALLS = 30


def dearer_functions(facts: Facts) -> Iterator[Cause]:
    """Of the kinds that are timed in every call. The others are found by the CPU that they add."""
    rows = facts.rows(["code", "code_kind"], facts.history.whole)
    timed = [key for key in rows if key[1] not in (*SAMPLED_KINDS, LUMPY_KIND, OTHER)]
    by_total = sorted(timed, key=lambda key: -rows[key].time_us)[:SUSPECTS]
    by_call = sorted(timed, key=lambda key: -rows[key].slowest_us)[:SUSPECTS]
    if not (suspects := {function for function, _ in (*by_total, *by_call)}):
        return
    now, before = map(_series, facts.history.timelines("code", {"code": suspects}))
    windows: dict[str, list[Window]] = defaultdict(list)
    for (function, name), costs in now.items():
        if alike := [each for each in facts.history.operations if each.kind and each.name == name]:
            old = before.get((function, name), {})
            windows[function] += _dearer(alike, costs, old, facts.end)
    for function, found in windows.items():
        for window in joined(found):
            for row in _compared(facts, window):
                if row.function == function and row.is_dearer:
                    yield _cause(row, window)


def more_cpu(facts: Facts, rise: Rise) -> Cause:
    for row in _compared(facts, rise.window)[:1]:
        if row.is_dearer and row.dearer_us >= rise.lost_us / 2:
            return _cause(row, rise.window)
    return cause_of(
        rise,
        "cpu",
        rise.lost.most_common(1)[0][0].name,
        "Calls used more CPU for the same work. No timed function explains it.",
        "See whether the code or the host changed. The flamegraph shows the lines.",
    )


def unnamed_wait(facts: Facts, rise: Rise) -> Cause:
    summary = f"Calls waited for {WAITED_FOR[REST]}."
    operation = rise.lost.most_common(1)[0][0].name
    return cause_of(rise, "unnamed-wait", operation, summary, "A trace of one names the line.")


def more_work(facts: Facts, rise: Rise) -> Cause | None:
    """None if the calls are few, or were asked for more items."""
    operation = rise.lost.most_common(1)[0][0]
    usage = combined(s.usage for s in operation.steps if overlap(s.window, rise.window) > 0)
    asked_for = operation.size_of(usage, ["items"])
    if usage.calls < MANY_CALLS or operation.size_of(usage) < 2 * asked_for:
        return None
    means = {count: usage.mean_of(count) or 0 for count in EMPTY_CALL}
    risen = (
        f"{count} from {number(operation.counts[count])} to {number(mean)}"
        for count, mean in means.items()
        if operation.size_of(usage, [count]) > 1.5
    )
    return Cause(
        "more-work",
        operation.name,
        rise.window,
        rise.lost_us,
        f"{operation.label} did more work for each item: the data has grown, or the code changed.",
        [f"In each of {counted(usage.calls, 'call')}: {', '.join(risen)}."],
        "Find the statement with `top --by statement --against`, and explain a trace.",
    )


def _compared(facts: Facts, window: Window) -> list[CodeRow]:
    return code_rows(facts.source, window, facts.calm(window), {})


def _cause(row: CodeRow, window: Window) -> Cause:
    now, before = row.compared
    costs = [long_duration(cost.cpu_us / now.requests) for cost in (now, before)]
    return Cause(
        "dearer-code",
        row.function,
        window,
        row.dearer_us,
        f"One piece of code got dearer: {row.function}.",
        [
            f"It used {costs[0]} of CPU in each of {counted(now.requests, 'call')}, "
            f"against a usual {costs[1]}."
        ],
        "See what fills the log, and lower its level."
        if row.kind == LOGGING
        else "See what changed in it, or in its settings. The flamegraph shows its lines.",
        explains=(CPU,),
        figures={"gained_us": round(row.dearer_us / now.requests)},
    )


def _series(readings: Sequence[Reading]) -> dict[tuple[str, str], dict[Window, Usage]]:
    found: dict[tuple[str, str], dict[Window, Usage]] = defaultdict(dict)
    for reading in readings:
        for (function, _, operation), row in reading.rows.items():
            found[function, operation][reading.covered] = Usage.from_row(row)
    return found


def _dearer(
    alike: Sequence[Operation],
    costs: Mapping[Window, Usage],
    old: Mapping[Window, Usage],
    end: float,
) -> Iterator[Window]:
    """`alike` differ only in their filters."""
    if sum(usage.time_us for usage in costs.values()) < LEAST_US:
        return
    now = _sized(step for each in alike for step in each.steps)
    before = _sized(step for each in alike for step in each.baseline)
    means = {w: (old[w].time_us if w in old else 0) / calls for w, calls in before.items()}
    usual = quantile((mean, window.seconds) for window, mean in means.items())
    deviation = noise([(means[window], calls) for window, calls in before.items()])
    allowed = 2 * usual + ALLOWED_US + ALLOWED_SHARE * min(each.usual.get(CPU, 0) for each in alike)
    points = (
        Point(
            window,
            (costs[window].time_us if window in costs else 0)
            - calls * allowed
            - DEVIATIONS_A_STEP * deviation * calls**0.5,
        )
        for window, calls in now.items()
    )
    for run in runs(points, LEAST_US, end):
        dearest = max(u.slowest_us for w, u in costs.items() if overlap(w, run.window) > 0)
        if run.score >= LEAST_US + max(dearest, DEVIATIONS_A_RUN * deviation):
            yield run.window


def _sized(steps: Iterable[Step]) -> dict[Window, float]:
    """How many usual calls each step's are worth."""
    calls: dict[Window, float] = defaultdict(float)
    for step in steps:
        calls[step.window] += step.usage.calls * step.size
    return dict(sorted(calls.items()))
