"""Commits wait while a Galera cluster lets a slow node catch up."""

from collections.abc import Iterator

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.claims import Claim, Kind, Level, Spent
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.traces import tags as tag

KIND = Kind("flow-control", "Galera's flow control", Level.WAIT)

# Each pair is a time, and the share of the request that must go with it.
LIMITS = ((100_000, 0.3), (500_000, 0.1))


def find(facts: Facts) -> Iterator[Claim]:
    nodes = [node for node in facts.nodes if node.total(tag.FLOW_CONTROL_US)]
    paused_us = sum(node.total(tag.FLOW_CONTROL_US) for node in nodes)
    if nodes and facts.reaches(paused_us, LIMITS):
        commits = sum(tag.FLOW_CONTROL_US in span.tags for node in nodes for span in node.spans)
        yield KIND.claim(
            facts,
            nodes[0],
            where=NOWHERE,
            time_us=paused_us,
            spent=Spent(nodes),
            summary=f"It waits {duration(paused_us)} in {counted(commits, 'commit')}, while "
            "Galera's flow control has paused the cluster for a node that lags",
            suggestion="Find the node with the longest wsrep_local_recv_queue. Look at its disk, "
            "and for a backup or a large write. No line of Neutron's is at fault.",
            evidence={"wait_us": paused_us, "commits": commits},
        )
