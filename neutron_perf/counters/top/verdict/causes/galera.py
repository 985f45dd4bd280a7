"""Gives a trouble with the database its own name, where Galera's signs tell which it is."""

from typing import Final

from neutron_perf.basics.words import counted
from neutron_perf.counters.model import COMMIT_CONFLICTS, FAILOVERS, FLOW_CONTROL_US
from neutron_perf.counters.top.report.figures import long_duration
from neutron_perf.counters.top.verdict.cause import Cause
from neutron_perf.counters.top.verdict.facts import Facts

PARTS: Final = ("database", "pool", "retry")


def rename(facts: Facts, cause: Cause) -> None:
    if cause.subject not in PARTS and not (cause.rise and cause.rise.part in PARTS):
        return
    events = facts.events(cause.window)
    has_failures = cause.kind in ("failing-service", "retries")
    if conflicts := events[COMMIT_CONFLICTS] * has_failures:
        has_failures = 2 * conflicts < events["database_failures"]
    if conflicts and not has_failures:
        cause.kind = "commit-conflicts"
        cause.summary = "Transactions conflicted at commit with others on another Galera node."
        cause.evidence.append(f"Galera refused {counted(conflicts, 'commit')}.")
        cause.advice = "Send all writes to one node, and keep the others as backups."
    elif cause.rise and 3 * events[FLOW_CONTROL_US] > cause.rise.lost_us:
        cause.kind = "flow-control"
        cause.summary = "Galera's flow control paused commits for a node that lags."
        cause.evidence.append(f"Commits were paused for {long_duration(events[FLOW_CONTROL_US])}.")
        cause.advice = (
            "Find the node with the longest wsrep_local_recv_queue. Look at its disk, and for a "
            "backup or a large write."
        )
    elif events[FAILOVERS] and cause.kind != "statement":
        cause.kind = "database-failover"
        cause.summary = "The database failed over to another Galera node."
        cause.evidence.append(
            f"{counted(events[FAILOVERS], 'time')}, a worker lost its connection, and the new one "
            "reached another node or one that had restarted."
        )
        cause.advice = "Look in the proxy's log and the old node's for why it was left."
    else:
        return
    cause.subject = "database"
