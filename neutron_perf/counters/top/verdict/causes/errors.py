"""Calls fail, or a service fails to answer them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import Usage, Window
from neutron_perf.counters.top.verdict.cause import WAITED_FOR, Cause
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.runs import Point, joined, runs

FAILURES = "_failures"  # ends the name of an event, after that of a wait
ALLOWED_SHARE = 0.02  # of the calls
LEAST_FAILED = 3
FAILURE_US = 1_000_000  # what a failed call weighs against lost time


def failing_services(facts: Facts) -> Iterator[tuple[str, Window]]:
    calls = facts.history.calls
    failed: dict[str, Counter[Window]] = defaultdict(Counter)
    events = {wait + FAILURES for wait in WAITED_FOR}
    for reading in facts.history.timelines("events", {"event": events})[0]:
        for (event, _), row in reading.rows.items():
            failed[event.removesuffix(FAILURES)][reading.covered] += Usage.from_row(row).calls
    for wait, its in failed.items():
        points = (
            Point(w, its[w] - ALLOWED_SHARE * calls.get(w, 0)) for w in sorted({*calls, *its})
        )
        yield from ((wait, run.window) for run in runs(points, LEAST_FAILED))


def failing_service(facts: Facts, wait: str, window: Window) -> Cause:
    failures = facts.events(window)[wait + FAILURES]
    return Cause(
        "failing-service",
        wait,
        window,
        failures * FAILURE_US,
        f"Calls to {WAITED_FOR[wait]} failed.",
        [f"There were {counted(failures, 'failure')}."],
        "See whether it runs and can be reached. Neutron's log has the errors.",
        explains=(wait, "rest", *(("pool", "retry") if wait == "database" else ())),
    )


def failing_calls(facts: Facts) -> Iterator[Cause]:
    """Answers of 5xx, and exceptions in RPC handlers. A 4xx is the caller's own affair."""
    for kind in ("api", "rpc"):
        operations = [each for each in facts.history.operations if each.kind == kind]
        series: dict[str, dict[Window, float]] = defaultdict(lambda: defaultdict(float))
        for operation in operations:
            for window, usage, _ in operation.steps:
                for name in (operation.label, ""):
                    series[name][window] += usage.errors - ALLOWED_SHARE * usage.calls
        found = (runs(map(Point._make, sorted(s.items())), LEAST_FAILED) for s in series.values())
        for window in joined(run.window for each in found for run in each):
            yield _errors(facts, window, kind)


def _errors(facts: Facts, window: Window, kind: str) -> Cause:
    failed: Counter[str] = Counter()
    for operation, step in facts.steps(window, kind):
        failed[operation.name] += step.usage.errors
    ((worst, most),), calls = failed.most_common(1), facts.usage(window, kind).calls
    of = f"{'all' if most == failed.total() else most} of them {worst}"
    return Cause(
        "errors",
        worst if most > failed.total() / 2 else kind,
        window,
        failed.total() * FAILURE_US,
        f"{failed.total():,} of {counted(calls, 'call')} failed, {of}.",
        ["The counters do not know why."],
        "Read the tracebacks in Neutron's log.",
        figures={"errors": failed.total()},
    )
