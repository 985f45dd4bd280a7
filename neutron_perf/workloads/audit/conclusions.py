"""Which of an audit's operations cost more in a larger cloud, and what an index did for them."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from neutron_perf.explaining.detectors import (
    cloud_growth,
    idl_scan,
    ovsdb_per_item,
    ovsdb_transactions,
)
from neutron_perf.explaining.explanation import helpers_of
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.holders import Holders
from neutron_perf.explaining.finding import Finding
from neutron_perf.explaining.requests import split_requests
from neutron_perf.explaining.sizes import Sizes, steps_of
from neutron_perf.results.model import OVSDB_COUNTS, Result
from neutron_perf.traces.model import Trace

# In the name of an operation that was measured again, between its own name and the index.
WITH_INDEX: Final = ", with an index on "
# An index is the cure if it leaves at most this share of the rows examined.
CURED: Final = 0.25
DETECTORS: Final = (cloud_growth, ovsdb_per_item, ovsdb_transactions, idl_scan)


class GrowingOperation(NamedTuple):
    operation: str
    findings: list[Finding]  # the line that grew most first


class Trial(NamedTuple):
    column: str  # that the index is on, as in ports(name)
    operation: str
    before: int  # rows examined in the largest cloud
    after: int

    @property
    def cures(self) -> bool:
        return self.after <= self.before * CURED


def grows_with_the_cloud(finding: Finding) -> bool:
    """For the findings of an audit with several sizes of fill."""
    in_ovsdb = finding.growth is not None and finding.growth.measure in OVSDB_COUNTS
    return in_ovsdb or finding.kind == cloud_growth.KIND.name


def growing_operations(result: Result, traces: Sequence[Trace]) -> list[GrowingOperation]:
    """In the order measured. `explain` would merge those that share a URL and a line."""
    steps = steps_of(result)
    sizes = Sizes(steps)
    for position, trace in enumerate(traces):
        sizes.add(position, split_requests([trace]))
    found: dict[str, list[Finding]] = {sample.operation: [] for sample in result.samples}
    helpers = helpers_of(traces)
    for request, series in sizes.largest(traces):
        facts = Facts(request, helpers, Holders(), series)
        claims = (claim for detector in DETECTORS for claim in detector.find(facts))
        findings = (claim.finding for claim in claims)
        found[steps[request.trace_id].name] += filter(grows_with_the_cloud, findings)
    return [
        GrowingOperation(operation, findings) for operation, findings in found.items() if findings
    ]


def trials(result: Result) -> Iterator[Trial]:
    examined = {sample.operation: sample.examined for sample in result.samples}  # the last of each
    for name, after in examined.items():
        operation, _, index = name.partition(WITH_INDEX)
        if index and after is not None and (before := examined[operation]):
            yield Trial(index, operation, before, after)
