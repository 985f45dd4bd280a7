"""Faults that may have been there all along, so that nothing rose."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import CPU, Usage
from neutron_perf.counters.top.report.figures import long_duration
from neutron_perf.counters.top.verdict.cause import Cause
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.runs import Point, quantile, runs

DEBUG_LINES, LEAST_DEBUG_LINES = "debug_lines", 20
FAR_US, LEAST_STATEMENTS = 15_000, 100


def debug_logging(facts: Facts) -> Iterator[Cause]:
    lines = facts.event_steps([DEBUG_LINES])[DEBUG_LINES]
    calls = facts.history.calls
    points = (Point(window, lines[window] - calls[window] / 10) for window in calls)
    for window, _ in runs(points, LEAST_DEBUG_LINES, facts.end):
        cpu_us = facts.rows(["code"], window).get(("logging",), Usage()).time_us
        count = sum(calls[step] for step in calls if window.since <= step.since < window.until)
        each = long_duration(cpu_us / count)
        written = counted(facts.events(window)[DEBUG_LINES], "debug line")
        yield Cause(
            "debug-logging",
            "logging",
            window,
            cpu_us,
            "Debug logging was on, and made every call dearer.",
            [f"Calls wrote {written}. Logging used {each} of CPU in each."],
            "Set [DEFAULT] debug = false, and take DEBUG out of default_log_levels.",
            explains=(CPU,),
        )


def no_token_cache(facts: Facts) -> Iterator[Cause]:
    workers = facts.workers(facts.window, "api")
    if hosts := sorted(each.host for each in workers if each.facts.get("token_cache") == 0):
        lost_us = facts.usage(facts.window, "api").waits_us["keystone"] or 0
        asked = counted(facts.events(facts.window)["token_validations"], "token")
        yield Cause(
            "no-token-cache",
            "token_cache",
            facts.history.whole,
            lost_us,
            "No memcached is set as the token cache, so each worker asks Keystone by itself.",
            [f"Keystone checked {asked}, which took {long_duration(lost_us)} in all."],
            "Set [keystone_authtoken] memcached_servers = HOST:11211.",
            hosts=hosts if len(hosts) < len(workers) else [],
        )


def far_database(facts: Facts) -> Iterator[Cause]:
    """Even the operations with the quickest statements usually wait long for each."""
    users = [each for each in facts.history.operations if each.kind and each.counts["statements"]]
    each_us = quantile(
        (each.usual.get("database", 0) / each.counts["statements"], len(each.steps))
        for each in users
    )
    statements = facts.usage(facts.window, "api").statements
    if each_us >= FAR_US and statements >= LEAST_STATEMENTS and len(users) > 2:
        yield Cause(
            "database-latency",
            "database",
            facts.history.whole,
            each_us * statements,
            f"Even the database's quick statements take {long_duration(each_us)}: it is far away.",
            [],
            "Look at the network and any proxy before the database.",
        )
