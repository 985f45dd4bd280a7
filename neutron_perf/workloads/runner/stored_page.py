"""The page of `explain --html`. For a run's folder, it has that workload's own sections."""

from collections.abc import Sequence
from pathlib import Path

from neutron_perf.explaining.explanation import Explanation
from neutron_perf.explaining.report.html import write_report
from neutron_perf.render.sections import Section
from neutron_perf.results.model import Result
from neutron_perf.results.report.tables import header_of, trace_labels
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.runner.catalog import report_of


def write_page(
    page: Path,
    explanation: Explanation,
    traces: Sequence[Trace],
    run: Result | None,
    stages: list[Section],
    jaeger_url: str | None,
) -> None:
    own = report_of(run, traces, explanation.findings) if run else None
    write_report(
        page,
        title="neutron-perf explain",
        explanation=explanation,
        traces=traces,
        header=[*header_of(run), *own.verdict] if run and own else [],
        sections=own.sections if own else stages,
        labels=trace_labels(run) if run else None,
        jaeger_url=jaeger_url,
    )
