"""Another service answers slowly, or calls wait for each other."""

from typing import Final

from neutron_perf.counters.top.verdict.cause import WAITED_FOR, Cause, cause_of
from neutron_perf.counters.top.verdict.facts import Facts
from neutron_perf.counters.top.verdict.rises import Rise

ADVICE: Final = {
    "token_cache": "Look at memcached's load, and at the network between it and this host.",
    "keystone": "Look at Keystone's workers, its database and its own cache.",
    "ovsdb": "Look at that ovsdb-server's CPU, its leader elections and its compactions.",
    "rpc": "Look at the agents or workers that answer these calls, and at their queues.",
    "broker": "Look at the broker's memory and disk alarms, and at queues that nobody reads.",
    "http": "Look at that service. A trace of such a call names it.",
    "locks": "Find what holds the lock. A trace of such a call names the lock.",
    "retry": "Look for deadlocks and lost connections in Neutron's log. With Galera, send all "
    "writes to one node.",
}
KINDS: Final = {"locks": "lock", "retry": "retries"}


def slow_service(facts: Facts, rise: Rise) -> Cause:
    summary = f"Calls waited for {WAITED_FOR[rise.part]}."
    kind = KINDS.get(rise.part, "slow-service")
    return cause_of(rise, kind, rise.part, summary, ADVICE[rise.part])
