"""From traces to ranked findings and tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from neutron_perf.analysis import delays, loading
from neutron_perf.analysis.blame import Helpers, frames_of, function_of
from neutron_perf.analysis.case import Case
from neutron_perf.analysis.flukes import is_fluke
from neutron_perf.analysis.repetition import find_repetition
from neutron_perf.analysis.requests import Request, split_requests
from neutron_perf.analysis.sizes import Step, find_growth, series_of
from neutron_perf.analysis.tables import (
    OperationRow,
    StatementRow,
    operation_table,
    statement_table,
)
from neutron_perf.analysis.timeouts import find_timeout_risk
from neutron_perf.model import tags as tag
from neutron_perf.model.finding import Finding, Kind
from neutron_perf.model.trace import Trace

# In this order: each leaves alone what an earlier one has accounted for.
_DETECTORS = (
    find_repetition,
    loading.find_row_explosions,
    loading.find_over_fetch,
    loading.find_duplicate_reads,
    delays.find_slow_statements,
    delays.find_retries,
    delays.find_waits,
    delays.find_cpu_bound,
    delays.find_long_transactions,
    find_timeout_risk,
)


@dataclass(slots=True)
class Explanation:
    findings: list[Finding]  # worst first
    operations: list[OperationRow]
    statements: list[StatementRow]
    unfinished: int = 0  # requests that were still running when they were exported


def explain(traces: Iterable[Trace], steps: Mapping[str, Step] | None = None) -> Explanation:
    """`steps` says, by trace id, at which size a workload made each trace."""
    steps = steps or {}
    requests = split_requests(traces)
    stacks = {span.tags.get(tag.STACK, "") for request in requests for span in request.spans}
    helpers = Helpers(frames_of(str(stack)) for stack in stacks)
    largest = {id(series.requests[-1]): series for series in series_of(requests, steps)}

    causes: dict[object, list[tuple[Finding, Request]]] = defaultdict(list)
    for request in requests:
        case = Case(request, helpers)
        found = [finding for detector in _DETECTORS for finding in detector(case)]
        if series := largest.get(id(request)):
            found += find_growth(series, case)
        for finding in found:
            if step := steps.get(request.trace_id):
                finding.step = step.name
            cause = (finding.kind, finding.operation, function_of(finding.where))
            causes[cause].append((finding, request))

    findings = [
        _merge(cases)
        for cases in causes.values()
        if len(cases) > 1 or not is_fluke(*cases[0], requests)
    ]
    return Explanation(
        sorted(_without_echoes(findings), key=lambda finding: -finding.total_us),
        operation_table(requests),
        statement_table(requests),
        sum(bool(request.root.tags.get(tag.PARTIAL)) for request in requests),
    )


def _merge(cases: list[tuple[Finding, Request]]) -> Finding:
    """The worst case stands for them all."""
    findings = [finding for finding, _ in cases]
    worst = max(findings, key=lambda finding: (finding.growth is not None, finding.time_us))
    worst.requests = len({id(request) for _, request in cases})
    worst.total_us = sum(finding.time_us for finding in findings)
    return worst


def _without_echoes(findings: list[Finding]) -> list[Finding]:
    """Growth in a function is no news if another finding names the reason."""
    named = {
        (finding.operation, function_of(line))
        for finding in findings
        if finding.kind != Kind.GROWTH and finding.growth
        for line in (finding.where, *finding.also)
    }
    return [
        finding
        for finding in findings
        if finding.kind != Kind.GROWTH
        or (finding.operation, function_of(finding.where)) not in named
    ]
