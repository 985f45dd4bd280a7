"""From traces to ranked findings and tables, one trace at a time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from neutron_perf.analysis.account import Account, Accounts
from neutron_perf.analysis.blame import Helpers, frames_of
from neutron_perf.analysis.case import Case
from neutron_perf.analysis.detectors import DETECTORS, Detector
from neutron_perf.analysis.gaps import Gaps
from neutron_perf.analysis.holders import Holders
from neutron_perf.analysis.outliers import mark_outliers
from neutron_perf.analysis.requests import split_requests
from neutron_perf.analysis.sizes import Sizes, Step
from neutron_perf.analysis.tables import OperationRow, SamplingRow, StatementRow, Tables
from neutron_perf.analysis.verdicts import Verdicts
from neutron_perf.model import tags as tag
from neutron_perf.model.finding import Finding
from neutron_perf.model.trace import Trace
from neutron_perf.model.words import counted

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
    accounts: list[Account] = field(default_factory=list)  # of slow requests, slowest first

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
            "slow_requests": [account.to_json() for account in self.accounts],
            "operations": [row.to_json() for row in self.operations],
            "statements": [row.to_json() for row in self.statements],
            "sampling": [row._asdict() for row in self.sampling],
            "unfinished": self.unfinished,
            "warnings": self.warnings,
            "traces_with_lost_spans": self.broken,
        }


def helpers_of(traces: Iterable[Trace]) -> Helpers:
    """Which line is to blame depends on the functions that all the traces have in common."""
    stacks = {span.tags.get(tag.STACK, "") for trace in traces for span in trace.spans}
    return Helpers(frames_of(str(stack)) for stack in stacks)


def explain(
    traces: Iterable[Trace],
    steps: Mapping[str, Step] | None = None,
    detectors: Iterable[Detector] = DETECTORS,
) -> Explanation:
    """`steps` says, by trace id, at which size a workload made each trace."""
    steps = steps or {}
    traces = traces if isinstance(traces, Sequence) else list(traces)
    helpers = helpers_of(traces)

    tables, sizes, verdicts = Tables(), Sizes(steps), Verdicts(detectors)
    gaps, holders, accounts = Gaps(), Holders(traces), Accounts()
    for index, trace in enumerate(traces):
        gaps.add(trace)
        requests = list(split_requests([trace]))
        sizes.add(index, requests)
        for request in requests:
            tables.add(request)
            case = Case(request, helpers, holders=holders)
            accounts.add(case)
            verdicts.examine(case)
    for case in sizes.cases(traces, helpers, holders):
        verdicts.examine(case)

    findings = verdicts.ranked()
    for finding in findings:
        if step := steps.get(finding.trace_id):
            finding.step = step.name
    warnings = gaps.warnings()
    if unfinished := tables.unfinished:
        warnings.append(f"{counted(unfinished, 'request')} had not finished; figures are so far")
    rows = tables.operations(), tables.statements(), tables.sampling()
    mark_outliers(findings, *rows[:2])
    return Explanation(findings, *rows, unfinished, warnings, gaps.broken, accounts.slowest_first())
