"""Says of a finding that it is an outlier, when most runs of as much work are far quicker."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from neutron_perf.basics.words import duration
from neutron_perf.explaining.claims import ELSEWHERE, Claim
from neutron_perf.explaining.finding import Finding
from neutron_perf.explaining.requests import Request
from neutron_perf.explaining.sizes import Step
from neutron_perf.explaining.tables import OperationRow, StatementRow, percentiles

LEAST_US = 100_000
LEAST_RUNS, SLOWER_BY = 3, 10
LARGER_BY = 2  # A request that is so much larger than the usual one has a reason to be slower.

_Work = tuple[int, ...]  # its size, statements, rows and objects


class Outliers:
    def __init__(self, steps: Mapping[str, Step]) -> None:
        self._steps = steps
        self._sizes: dict[str, Counter[int]] = defaultdict(Counter)  # by operation
        self._work: dict[tuple[str, str], _Work] = {}  # by the trace and span of a finding

    def add(self, request: Request, claims: Iterable[Claim]) -> None:
        step = self._steps.get(request.trace_id)
        size = step.size if step else request.items
        self._sizes[request.operation][size] += 1
        for finding in (claim.finding for claim in claims if claim.spent is not ELSEWHERE):
            if finding.time_us >= LEAST_US:
                self._work[finding.trace_id, finding.span_id] = size, *request.costs[:3]

    def mark(
        self,
        findings: Iterable[Finding],
        operations: Iterable[OperationRow],
        statements: Iterable[StatementRow],
    ) -> None:
        requests = {row.name: row for row in operations}
        runs = {row.text: row for row in statements}
        for finding in findings:
            operation = requests[finding.operation]
            if finding.growth or not (work := self._work.get((finding.trace_id, finding.span_id))):
                continue
            usual_work: _Work = (
                percentiles(self._sizes[finding.operation])[0],
                *operation.costs[:3],
            )
            time_us, usual, what = finding.time_us, operation.timing, "such requests"
            if "slowest_us" in finding.evidence and (
                statement := runs.get(finding.statement or "")
            ):
                time_us, usual = int(finding.evidence["slowest_us"]), statement.timing
                what = "runs of this statement"
                rows = int(finding.evidence.get("rows", 0))
                work = work[0], rows
                usual_work = usual_work[0], (statement.rows - rows) // max(usual.count - 1, 1)
            if any(n > LARGER_BY * max(m, 1) for n, m in zip(work, usual_work, strict=True)):
                continue
            if usual.count >= LEAST_RUNS and time_us >= max(LEAST_US, SLOWER_BY * usual.median_us):
                finding.evidence |= {"outlier": True, "median_us": usual.median_us}
                finding.summary += (
                    f". This is an outlier: the median of {usual.count:,} {what} "
                    f"is {duration(usual.median_us)}"
                )
