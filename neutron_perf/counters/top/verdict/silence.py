"""A server that is down counts nothing, which must not pass for health."""

from collections import Counter

from neutron_perf.basics.times import format_time
from neutron_perf.counters.model import Window
from neutron_perf.counters.store.reader import QUIET_SECONDS, STALE_SECONDS
from neutron_perf.counters.top.report.figures import number
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.runs import quantile

# The API is missed after so many usual requests have not come, if it had them for so long.
MISSED_CALLS, STEADY_SECONDS = 100, 900


def silence_in(facts: Facts) -> str:
    """In words, or "" if calls were counted to the end of the window."""
    history, until = facts.history, facts.window.until
    last = max((each.steps[-1].window.until for each in history.operations), default=0)
    # A host that runs only the API has no periodic task, but its idle workers report.
    if until - (last or history.counted_until) > STALE_SECONDS:
        when = f"since {format_time(last)}" if last else "in this window"
        return (
            f"Not even a periodic task was counted {when}. Neutron was down, stuck or without "
            "the plugin, or these counters are an old copy."
        )
    calls: Counter[Window] = Counter()
    for _, step in facts.steps(history.reach, "api"):
        calls[step.window] += step.usage.calls
    if not calls:
        return ""
    last = max(calls).until
    steps = [each for each in history.steps if min(calls).since <= each.since < last]
    rate = quantile((calls[step] / step.seconds, step.seconds) for step in steps)
    is_steady = last - min(calls).since >= STEADY_SECONDS
    if is_steady and until - last > QUIET_SECONDS and rate * (until - last) >= MISSED_CALLS:
        return (
            f"No API request was counted since {format_time(last)}, though {number(rate)} a second "
            "is usual. The API was down, stuck or sent nothing, or these counters are an old copy."
        )
    return ""
