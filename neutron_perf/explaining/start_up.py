"""Which findings count in a start. It runs once, imports much, and has no answer to measure by."""

from collections.abc import Iterable, Iterator

from neutron_perf.explaining.claims import Claim, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.limits import reaches
from neutron_perf.traces import tags as tag

LEAST_REPEATS = 50
LEAST_BYTES = 500 * 2**20
# Each pair is a time, and the share of the start that must go with it.
LIMITS = ((2_000_000, 0.5), (10_000_000, 0.1))
# For the Python of its first thread, which holds the imports of every plugin.
PYTHON_LIMITS = ((15_000_000, 0.5),)


def worth_saying(facts: Facts, claims: Iterable[Claim]) -> Iterator[Claim]:
    return (claim for claim in claims if _counts(facts, claim))


def _counts(facts: Facts, claim: Claim) -> bool:
    finding, request = claim.finding, facts.request
    evidence, nodes = finding.evidence, claim.spent.nodes
    is_batched = any(node.total(tag.EXTRA_STATEMENTS) for node in claim.covers)
    if int(evidence.get("repeats", 0)) >= LEAST_REPEATS and not is_batched:
        return True
    if finding.kind == "memory-jump":
        return int(evidence["bytes"]) >= LEAST_BYTES
    if finding.kind == "hang":  # Its threads may rightly live for ever.
        return bool(request.root.tags.get(tag.PARTIAL))
    is_idle = claim.kind.level == Level.REST or (finding.kind == "wait" and not finding.statement)
    if is_idle and "service" not in evidence and all(n.thread is not request.root for n in nodes):
        return False  # Nobody waits for such a thread.
    whole_us = request.root.duration_us
    if nodes and nodes[0] is facts.nodes[0]:
        return reaches(int(evidence.get("cpu_us", finding.time_us)), whole_us, PYTHON_LIMITS)
    return reaches(finding.time_us, whole_us, LIMITS)
