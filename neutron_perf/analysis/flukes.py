"""Findings on time that one request shows, and that the other requests contradict."""

from neutron_perf.analysis.requests import Request
from neutron_perf.model import tags as tag
from neutron_perf.model.finding import Finding, Kind

QUICK_RUNS, QUICKER_BY = 5, 20


def is_fluke(finding: Finding, request: Request, requests: list[Request]) -> bool:
    if finding.kind == Kind.CPU_BOUND:
        return _is_warm_up(request, requests)
    return finding.kind == Kind.SLOW_STATEMENT and _is_stall(finding, requests)


def _is_warm_up(request: Request, requests: list[Request]) -> bool:
    """CPU that one request spent, and a later one doing as much did not, went to filling caches."""
    return any(
        other.operation == request.operation
        and other.root.start_us > request.root.start_us
        and other.costs.objects >= request.costs.objects
        for other in requests
    )


def _is_stall(finding: Finding, requests: list[Request]) -> bool:
    """A read that takes no lock, and is otherwise quick, was waiting for the GIL or a core."""
    text = finding.statement or ""
    if not text.startswith("SELECT") or any(lock in text for lock in ("FOR UPDATE", " SHARE")):
        return False
    slowest_us, rows = (int(finding.evidence[key]) for key in ("slowest_us", "rows"))
    quick = sum(
        span.calls
        for request in requests
        for span in request.spans
        if span.tags.get(tag.DB_STATEMENT) == text
        and span.duration_us * QUICKER_BY <= slowest_us * span.calls
        and span.count(tag.ROWS) >= rows * span.calls
    )
    return quick >= QUICK_RUNS
