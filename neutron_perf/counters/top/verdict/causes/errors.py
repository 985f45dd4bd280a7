"""Calls fail, or a service fails to answer them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import Window
from neutron_perf.counters.top.verdict.cause import SERVICES, WAITED_FOR, Cause
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.runs import Point, joined, runs

FAILURES = "_failures"  # ends the name of an event, after that of a wait
ALLOWED_SHARE = 0.02  # of the calls
LEAST_FAILED = 3
FAILURE_US = 1_000_000  # what a failed call weighs against lost time


def failing_services(facts: Facts) -> Iterator[tuple[str, Window]]:
    """The failures of RPC calls are left out: most are the receiver's ordinary exceptions."""
    events = {name + FAILURES for name in WAITED_FOR.keys() - {"rpc"}}
    for event, its in facts.event_steps(events).items():
        service = event.removesuffix(FAILURES)
        users: Counter[Window] = Counter()
        for operation in facts.history.operations:
            if _wait_of(service) in operation.usual:
                users.update({step.window: step.usage.calls for step in operation.steps})
        points = (Point(w, its[w] - ALLOWED_SHARE * users[w]) for w in sorted({*users, *its}))
        yield from ((service, run.window) for run in runs(points, LEAST_FAILED, facts.end))


def _wait_of(service: str) -> str:
    return SERVICES.get(service, [service])[0]


def failing_service(facts: Facts, service: str, window: Window) -> Cause:
    failures = facts.events(window)[service + FAILURES]
    return Cause(
        "failing-service",
        service,
        window,
        failures * FAILURE_US,
        f"Calls to {WAITED_FOR[service]} failed.",
        [f"There were {counted(failures, 'failure')}."],
        "See whether it runs and can be reached. Neutron's log has the errors.",
        explains=(_wait_of(service), "rest", *(("pool", "retry") if service == "database" else ())),
    )


def failing_calls(facts: Facts) -> Iterator[Cause]:
    """Answers of 5xx, and exceptions in RPC handlers. A 4xx is the caller's own affair."""
    for kind in ("api", "rpc"):
        operations = [each for each in facts.history.operations if each.kind == kind]
        series: dict[str, dict[Window, float]] = defaultdict(lambda: defaultdict(float))
        for operation in operations:
            for window, usage, *_ in operation.steps:
                for name in (operation.label, ""):
                    series[name][window] += usage.errors - ALLOWED_SHARE * usage.calls
        found = (
            runs(map(Point._make, sorted(s.items())), LEAST_FAILED, facts.end)
            for s in series.values()
        )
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
