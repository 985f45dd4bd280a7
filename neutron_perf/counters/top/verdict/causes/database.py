"""Tells the database's latency from one statement that got slower, and from a row lock."""

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import OTHER, Usage
from neutron_perf.counters.top.report.figures import long_duration, percent
from neutron_perf.counters.top.selection import combined
from neutron_perf.counters.top.verdict.cause import Cause, cause_of
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.rises import Rise
from neutron_perf.counters.top.verdict.runs import quantile

WRITES = ("UPDATE", "DELETE", "INSERT")
LEAST_STATEMENTS = 3  # to speak of every one


def slow_database(facts: Facts, rise: Rise) -> Cause:
    now, before = (facts.rows(["statement"], w) for w in (rise.window, facts.calm(rise.window)))
    typical = quantile(((u.time_us / u.calls, u.calls) for u in before.values() if u.calls), 0.5)
    runs = {key[0]: usage.calls for key, usage in now.items() if usage.calls}
    gains = {
        name: _mean(now[name,]) - (_mean(before.get((name,), Usage())) or typical) for name in runs
    }
    gained = {name: max(gain, 0) * runs[name] for name, gain in gains.items()}
    weighted = [(gain, runs[name]) for name, gain in gains.items()]
    low, middle, high = (quantile(weighted, share) for share in (0.2, 0.5, 0.8))
    whole = max(sum(gained.values()), rise.lost_us / 2)
    worst = max(gained, key=gained.__getitem__, default=OTHER)
    # Each account is given the time that it explains, and the best one is taken.
    by_all = low * combined(now.values()).calls if len(runs) >= LEAST_STATEMENTS else 0
    by_one = gained[worst] - low * runs[worst] if worst != OTHER else 0
    if not before or max(by_all, by_one) < whole / 3:
        summary = "Calls waited for the database."
        unknown = "Neither one statement nor an equal delay for all explains it."
        advice = "Look at the database's load, its disk, and how long it takes to commit."
        return cause_of(rise, "slow-service", "database", summary, advice, unknown)
    if by_all > by_one:
        cause = cause_of(
            rise,
            "database-latency",
            "database",
            f"Every statement gained about the same {long_duration(middle)}, so it is the "
            "database's latency.",
            "Look at the network and any proxy before the database, and at whether it has failed "
            "over to a node that is further away. No statement needs tuning.",
            f"Of {counted(len(runs), 'different statement')}, most runs gained "
            f"{long_duration(low)} to {long_duration(high)}.",
        )
        cause.figures["statement_gained_us"] = round(middle)
        return cause
    writes = worst.startswith(WRITES) or "FOR UPDATE" in worst
    return cause_of(
        rise,
        "statement",
        worst,
        f"One statement got slower: {worst}." + " It most likely waited for a row lock." * writes,
        "Find the transaction that holds the lock: SHOW ENGINE INNODB STATUS."
        if writes
        else "Look at its plan, for a lost index or stale statistics, and for a lock on its table.",
        f"Each of its {counted(runs[worst], 'run')} gained {long_duration(gains[worst])}, which is "
        f"{percent(gained[worst] / sum(gained.values()))} of what all statements gained.",
    )


def _mean(usage: Usage) -> float:
    return usage.mean_of("time_us") or 0
