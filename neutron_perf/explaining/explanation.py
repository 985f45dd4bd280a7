"""From traces to ranked findings and tables, one trace at a time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Final

from neutron_perf.explaining import start_up
from neutron_perf.explaining.blame import Helpers, frames_of
from neutron_perf.explaining.detectors import DETECTORS, Detector
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.holders import Holders
from neutron_perf.explaining.facts.time_parts import SlowestRequests, SlowRequest
from neutron_perf.explaining.finding import Finding
from neutron_perf.explaining.missing_data import MissingData
from neutron_perf.explaining.outliers import Outliers
from neutron_perf.explaining.overlaps import Settled, settle
from neutron_perf.explaining.ranking import Ranking
from neutron_perf.explaining.requests import split_requests
from neutron_perf.explaining.sizes import Sizes, Step
from neutron_perf.explaining.tables import OperationRow, SamplingRow, StatementRow, Tables
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Trace

JSON_FORMAT: Final = 1


@dataclass(slots=True)
class Explanation:
    findings: list[Finding]  # worst first
    operations: list[OperationRow]
    statements: list[StatementRow]
    sampling: list[SamplingRow]
    unfinished: int = 0  # requests that were still running when they were exported
    # What is missing or may mislead. Every rendering says each of these.
    warnings: list[str] = field(default_factory=list)
    broken: int = 0  # traces that have lost spans
    slow_requests: list[SlowRequest] = field(default_factory=list)  # slowest first
    unseen: list[str] = field(default_factory=list)  # in short, why findings may be missing
    probes_off: dict[str, int] = field(default_factory=dict)  # in how many requests
    uncounted: int = 0  # requests with a count that is not known, because a probe was off
    nearest: SlowRequest | None = None  # the slowest request, if none has a finding

    @property
    def is_incomplete(self) -> bool:
        """Whether a check that finds nothing proves nothing."""
        return bool(self.broken or self.uncounted)

    @property
    def caveat(self) -> str:
        """Goes wherever the number of findings is given. Empty if all was seen."""
        return f"Not all was seen: {'; '.join(self.unseen)}." if self.unseen else ""

    @property
    def near_miss(self) -> str:
        """Stands in for the findings, so that a request just under a threshold still shows."""
        return f"The slowest: {self.nearest.in_short()}." if self.nearest else ""

    @property
    def breakdown(self) -> dict[str, int]:
        """Microseconds by label over all operations, largest first."""
        times: Counter[str] = Counter()
        for row in self.operations:
            times.update(row.breakdown)
        return dict(times.most_common())

    def to_json(self) -> dict[str, Any]:
        """What `explain --json` and `audit --json` print."""
        return {
            "format": JSON_FORMAT,
            "findings": [each.to_json() for each in self.findings],
            "breakdown": self.breakdown,
            "slow_requests": [each.to_json() for each in self.slow_requests],
            "operations": [row.to_json() for row in self.operations],
            "statements": [row.to_json() for row in self.statements],
            "sampling": [row._asdict() for row in self.sampling],
            "unfinished": self.unfinished,
            "warnings": self.warnings,
            "traces_with_lost_spans": self.broken,
            "probes_off": self.probes_off,
            "unseen": self.unseen,
        }


def helpers_of(traces: Iterable[Trace]) -> Helpers:
    """Which line is to blame depends on the functions that all the traces have in common."""
    stacks = {span.tags.get(tag.STACK, "") for trace in traces for span in trace.spans}
    return Helpers(frames_of(str(stack)) for stack in stacks)


def explain(
    traces: Iterable[Trace],
    steps: Mapping[str, Step] | None = None,
    detectors: Iterable[Detector] = DETECTORS,
    *,
    neighbours: Iterable[Trace] = (),
) -> Explanation:
    """`steps` says, by trace id, at which size a workload made each trace.

    `neighbours` are not explained, but are searched for the holders of locks too.
    """
    steps = steps or {}
    traces = traces if isinstance(traces, Sequence) else list(traces)
    helpers = helpers_of(traces)
    detectors = sorted(detectors, key=lambda each: (each.KIND.level, each.KIND.name))

    tables, sizes, ranking = Tables(), Sizes(steps), Ranking()
    missing, holders = MissingData(), Holders(chain(traces, neighbours))
    slowest, outliers = SlowestRequests(), Outliers(steps)
    for index, trace in enumerate(traces):
        missing.add(trace)
        requests = list(split_requests([trace]))
        sizes.add(index, requests)
        for request in requests:
            missing.add_request(request)
            tables.add(request)
            facts = Facts(request, helpers, holders)
            slowest.add(facts)
            ranking.add(facts, settled := _examine(facts, detectors))
            outliers.add(request, (each.claim for each in settled))
    for request, series in sizes.largest(traces):
        facts = Facts(request, helpers, holders, series)
        ranking.add(facts, _examine(facts, detectors))

    findings = ranking.ranked()
    for finding in findings:
        if step := steps.get(finding.trace_id):
            finding.step = step.name
    rows = tables.operations(), tables.statements(), tables.sampling()
    outliers.mark(findings, *rows[:2])
    return Explanation(
        findings,
        *rows,
        unfinished=missing.unfinished,
        warnings=missing.warnings(),
        broken=missing.broken,
        slow_requests=slowest.slowest_first(),
        unseen=missing.unseen(),
        probes_off=dict(missing.probes_off.most_common()),
        uncounted=missing.uncounted,
        nearest=None if findings else slowest.of_all,
    )


def _examine(facts: Facts, detectors: list[Detector]) -> list[Settled]:
    if facts.request.has_only_counts:
        detectors = [each for each in detectors if not each.KIND.needs_spans]
    found = ((each.KIND, each.find(facts)) for each in detectors)
    if facts.request.is_start_up:
        found = ((kind, start_up.worth_saying(facts, claims)) for kind, claims in found)
    settled = settle(facts, found)
    for node in facts.nodes:
        node.parent = None  # A tree without cycles is freed at once, and far more cheaply.
    return settled
