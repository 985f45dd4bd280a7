"""One caller uses up the workers' spare time, or repeats a call that is refused."""

from collections import Counter
from collections.abc import Iterator

from neutron_perf.counters.model import Window
from neutron_perf.counters.top.verdict.cause import Cause, calls_of, held_by
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.runs import Point, joined, quantile, runs

ALLOWED_SHARE = 0.3  # of all the workers, for calls beyond the usual ones
LEAST_US = 500_000
MANY_CALLS = 30
# Clients look names up and poll for deletions, so refusals are usual up to this many a second.
REFUSALS_A_SECOND, LEAST_REFUSALS = 1, 15


def pressing_callers(facts: Facts) -> Iterator[Cause]:
    for window in joined([*_rushes(facts), *_refusals(facts)]):
        caller = facts.main_caller(window, "api")
        if not caller or caller.gained_share <= 0.5 or caller.usage.calls < MANY_CALLS:
            continue
        kind, summary = "heavy-caller", "One caller took much of the workers' spare time"
        advice = "Have it ask less often or for less, or limit its rate."
        if caller.is_refused:
            kind, summary = "refused-calls", "One caller repeated a call that was refused"
            advice = "Neutron's log has the status and the reason. Have it stop trying again."
        yield Cause(
            kind,
            caller.operation,
            window,
            caller.usage.time_us,
            f"{summary}: {calls_of(caller)}.",
            [held_by(caller, window, "Those calls")],
            advice,
            caller=caller,
        )


def _rushes(facts: Facts) -> Iterator[Window]:
    workers = sum(each.facts.get("processes", 0) for each in facts.workers(facts.window, "api"))
    asked: Counter[Window] = Counter()
    for operation, step in facts.steps(facts.history.whole, "api") if workers else ():
        asked[step.window] += round(operation.demand_us(step))
    allowed = facts.usual_demand["api"] + ALLOWED_SHARE * workers * 1e6
    points = (Point(window, us - allowed * window.seconds) for window, us in sorted(asked.items()))
    return (run.window for run in runs(points, LEAST_US, facts.end))


def _refusals(facts: Facts) -> Iterator[Window]:
    for operation in facts.history.operations:
        if operation.kind == "api" and any(step.usage.client_errors for step in operation.steps):
            refused = {step.window: step.usage.client_errors for step in operation.baseline}
            rates = ((refused.get(w, 0) / w.seconds, w.seconds) for w in facts.history.usual_steps)
            allowed = REFUSALS_A_SECOND + 2 * quantile(rates, 0.5)
            points = (
                Point(window, usage.client_errors - usage.calls / 2 - allowed * window.seconds)
                for window, usage, *_ in operation.steps
            )
            yield from (run.window for run in runs(points, LEAST_REFUSALS, facts.end))
