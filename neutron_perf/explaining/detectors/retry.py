"""oslo.db ran a call again after a database error."""

from collections.abc import Iterator

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.explaining.claims import Claim, Kind, Level
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

KIND = Kind("retry", "Retried", Level.TIME)


def find(facts: Facts) -> Iterator[Claim]:
    retries = [node for node in facts.nodes if node.layer == Layer.RETRY]
    by_cause = group_by(retries, lambda n: (facts.place(n), n.span.tags.get(tag.ERROR_TYPE)))
    for nodes in by_cause.values():
        count = sum(node.calls for node in nodes)
        error = str(nodes[0].span.tags.get(tag.ERROR_TYPE, "a database error"))
        call = nodes[0].parent or nodes[0]
        yield KIND.claim(
            facts,
            nodes[0],
            time_us=sum(n.time_us for n in nodes if not any(a in nodes for a in n.ancestors())),
            summary=f"{call.name} starts again {counted(count, 'time')} after {error}",
            suggestion="Look at the connection to the database, and at the database's log."
            if "Connection" in error
            else "If another request wrote the same rows, write them later in the transaction, "
            "and in the same order everywhere.",
            evidence={"retries": count, "error": error},
        )
