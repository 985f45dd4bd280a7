"""Says of a finding that it is an outlier, when most runs of the same work are far quicker."""

from collections.abc import Iterable

from neutron_perf.analysis.tables import OperationRow, StatementRow
from neutron_perf.model.finding import Finding
from neutron_perf.model.words import duration

LEAST_US = 100_000
LEAST_RUNS, SLOWER_BY = 3, 10


def mark_outliers(
    findings: Iterable[Finding],
    operations: Iterable[OperationRow],
    statements: Iterable[StatementRow],
) -> None:
    requests = {row.name: row.timing for row in operations}
    runs = {row.text: row.timing for row in statements}
    for finding in findings:
        time_us, usual, what = finding.time_us, requests[finding.operation], "such requests"
        if "slowest_us" in finding.evidence and finding.statement in runs:
            time_us, usual = int(finding.evidence["slowest_us"]), runs[finding.statement]
            what = "runs of this statement"
        if usual.count >= LEAST_RUNS and time_us >= max(LEAST_US, SLOWER_BY * usual.median_us):
            finding.evidence |= {"outlier": True, "median_us": usual.median_us}
            finding.summary += (
                f". This is an outlier: the median of {usual.count:,} {what} "
                f"is {duration(usual.median_us)}"
            )
