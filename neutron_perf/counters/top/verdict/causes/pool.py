"""More threads want a database connection than the pool has."""

from neutron_perf.basics.words import counted
from neutron_perf.counters.top.verdict.cause import Cause, cause_of
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.rises import Rise


def small_pool(facts: Facts, rise: Rise) -> Cause:
    names = ("pool_size", "pool_overflow", "threads")
    size, overflow, threads = (facts.setting(rise.window, rise.kind, name) for name in names)
    summary = "Calls waited for a connection from the database pool"
    if not (size and threads):
        advice = "Raise [database] max_pool_size to the number of threads in a worker."
        return cause_of(rise, "small-pool", "pool", f"{summary}.", advice, "Its size is not known.")
    # A request can hold two connections at once.
    if overflow is None or size + overflow >= 2 * threads:
        advice = (
            "Look at how long the database takes to accept a connection. With [database] "
            f"max_pool_size = {max(size, threads)}, each thread's connection stays open."
        )
        summary = "Calls waited for new connections to the database."
        return cause_of(rise, "slow-service", "database", summary, advice, "The pool has room.")
    has = f"A worker has {counted(threads, 'thread')} and {counted(size + overflow, 'connection')}."
    advice = (
        f"Set [database] max_pool_size = {max(threads, size)} and max_overflow = {threads}, if the "
        "database's max_connections allows that for every worker."
    )
    return cause_of(rise, "small-pool", "pool", f"{summary}, which is too small.", advice, has)
