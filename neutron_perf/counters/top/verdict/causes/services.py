"""Another service answers slowly, or calls wait for each other."""

from typing import Final

from neutron_perf.counters.top.verdict.cause import SERVICES, WAITED_FOR, Cause, cause_of
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.rises import Rise

ADVICE: Final = {
    "token_cache": "Look at memcached's load, and at the network between it and this host.",
    "keystone": "Look at Keystone's workers, its database and its own cache.",
    "ovsdb": "Look at that ovsdb-server's CPU, its leader elections and its compactions.",
    "rpc": "Look at the agents or workers that answer these calls, and at their queues.",
    "broker": "Look at the broker's memory and disk alarms, and at queues that nobody reads.",
    "http": "Look at that service's load, and at the network to it.",
    "command": "Look at the command, which a trace of such a call names.",
    "locks": "Find what holds the lock. A trace of such a call names the lock.",
    "retry": "Look for deadlocks and lost connections in Neutron's log. With Galera, send all "
    "writes to one node.",
}
KINDS: Final = {"locks": "lock", "retry": "retries", "pool": "small-pool", "rest": "unnamed-wait"}


def slow_service(facts: Facts, rise: Rise) -> Cause:
    events = facts.events(rise.window, {operation.name for operation in rise.lost})
    times = {name: events[f"{name}_us"] for name, (w, _) in SERVICES.items() if w == rise.part}
    subject = next((name for name, us in times.items() if us > rise.spent_us / 2), rise.part)
    summary = f"Calls waited for {WAITED_FOR[subject]}."
    return cause_of(rise, KINDS.get(subject, "slow-service"), subject, summary, ADVICE[rise.part])
