"""Work that nobody waits for used up the workers' CPU."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from neutron_perf.counters.model import (
    BACKGROUND,
    BUSY_THREAD,
    VERY_BUSY_THREAD,
    Reading,
    Usage,
    Window,
    worker_kind,
)
from neutron_perf.counters.top.flame_hints import flame_command
from neutron_perf.counters.top.ovn import ovn_in
from neutron_perf.counters.top.report.figures import long_duration, number
from neutron_perf.counters.top.verdict.cause import Cause
from neutron_perf.counters.top.verdict.causes import ovn
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.runs import Point, overlap, quantile, runs

KIND: Final = "background-cpu"
ALLOWED_US_A_SECOND, TIMES_USUAL, LEAST_US = 50_000, 3, 2_000_000
# Without an effect on calls it must be more than a short burst, and no task or event.
ALONE_US, ALONE_SECONDS, ALONE_ROWS = 5_000_000, 10, (BACKGROUND, "thread ")
IDL_ADVICE = (
    "Every worker reads every change of that database. Find what changes it so often, "
    "or why the workers connect again."
)


def busy_threads(facts: Facts) -> Iterator[Cause]:
    history = facts.history
    if not facts.events(history.reach)[BUSY_THREAD]:
        return
    now, before = history.timelines("events", {"event": [BUSY_THREAD, VERY_BUSY_THREAD]})
    steps = [step for step in now if step.covered.since < history.counted_until]
    usual = quantile((_used(s).total() / s.covered.seconds, s.covered.seconds) for s in before)

    def excess_us(step: Reading) -> float:
        unusual = _used(step).total() - TIMES_USUAL * usual * step.covered.seconds
        most = max(unusual, _used(step, VERY_BUSY_THREAD).total())
        return most - ALLOWED_US_A_SECOND * step.covered.seconds

    points = (Point(step.covered, excess_us(step)) for step in steps)
    for window, _ in runs(points, LEAST_US, history.counted_until):
        used = sum((_used(s) for s in steps if overlap(s.covered, window) > 0), Counter[str]())
        yield _cause(facts, window, used.most_common(1)[0][0], used.total())


def _used(step: Reading, event: str = BUSY_THREAD) -> Counter[str]:
    rows = step.rows.items()
    return Counter({name: Usage.from_row(row).calls for (its, name), row in rows if its == event})


def is_harmless(cause: Cause) -> bool:
    if cause.kind != KIND or cause.effects:
        return False
    is_long = cause.lost_us >= ALONE_US and cause.window.seconds >= ALONE_SECONDS
    return not (is_long and cause.subject.startswith(ALONE_ROWS))


def _cause(facts: Facts, window: Window, operation: str, busy_us: int) -> Cause:
    rows = facts.rows(["operation"], window)
    whole_us = sum(usage.cpu_us for usage in rows.values())
    calls_us = sum(usage.cpu_us for (name,), usage in rows.items() if worker_kind(name))
    own_us, name = rows.get((operation,), Usage()).cpu_us, operation.removeprefix(BACKGROUND)
    flame = flame_command(window, operation)
    advice = "The flamegraph shows its lines." if flame else "Look at it with `perf top --pid PID`."
    what = "A background thread" if operation.startswith(BACKGROUND) else "Work in the background"
    more = []
    if name.endswith(" IDL") and (counts := ovn_in(facts.source, window, {})):
        more = [ovn.updates(facts, counts, window), *ovn.reconnects(counts)]
    return Cause(
        KIND,
        operation,
        window,
        busy_us,
        f"{what} used the workers' CPU: {name}.",
        [
            f"It used {long_duration(own_us)} of their {long_duration(whole_us)}, which is "
            f"{number(own_us / 1e6 / window.seconds)} of a core. Requests and RPC handlers used "
            f"{long_duration(calls_us)}.",
            *more,
        ],
        IDL_ADVICE if name.endswith(" IDL") else advice,
        explains=("gil",),
        figures={"cpu_us": own_us, "all_cpu_us": whole_us},
        flame=flame,
    )
