"""Findings as plain data, and their JSON form."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from neutron_perf.model.frames import Frame

FORMAT_VERSION: Final = 1

# The place of a finding whose spans carry no stack and no code location.
NOWHERE: Final = Frame("", 0, "")


class Kind:
    N_PLUS_ONE: Final = "n-plus-one"
    CASCADE: Final = "cascade"
    DUPLICATE_READ: Final = "duplicate-read"
    ROW_EXPLOSION: Final = "row-explosion"
    OVER_FETCH: Final = "over-fetch"
    SLOW_STATEMENT: Final = "slow-statement"
    CPU_BOUND: Final = "cpu-bound"
    LONG_TRANSACTION: Final = "long-transaction"
    RETRY: Final = "retry"
    WAIT: Final = "wait"
    TIMEOUT_RISK: Final = "timeout-risk"
    GROWTH: Final = "growth"


TITLES: Final = {
    Kind.N_PLUS_ONE: "Repeated per item",
    Kind.CASCADE: "Cascade",
    Kind.DUPLICATE_READ: "Read again",
    Kind.ROW_EXPLOSION: "Join multiplies rows",
    Kind.OVER_FETCH: "Loads more than it returns",
    Kind.SLOW_STATEMENT: "Slow statement",
    Kind.CPU_BOUND: "CPU-bound",
    Kind.LONG_TRANSACTION: "Long transaction",
    Kind.RETRY: "Retried",
    Kind.WAIT: "Waiting",
    Kind.TIMEOUT_RISK: "Timeout risk",
    Kind.GROWTH: "Grows faster than its answer",
}


class Growth(NamedTuple):
    """How a count at the finding's line changes with size."""

    measure: str  # statements, rows or objects
    span: str
    points: tuple[tuple[int, int], ...]  # (size, count), smallest size first

    @property
    def per_item(self) -> float:
        """The slope between the two largest sizes."""
        (small, low), (large, high) = self.points[-2:]
        return (high - low) / (large - small)

    def __str__(self) -> str:
        (small, low), (large, high) = self.points[0], self.points[-1]
        return (
            f"{low:,} {self.measure} at size {small:,} and {high:,} at size {large:,} "
            f"({round(self.per_item, 1):,g} more per item), in {self.span}"
        )


@dataclass(slots=True, kw_only=True)
class Finding:
    """One cause of cost in one operation. Its figures are those of the worst request."""

    kind: str
    operation: str
    where: Frame
    stack: tuple[Frame, ...]  # innermost first
    subject: str  # the name of the statement or call that it is about
    summary: str
    suggestion: str
    time_us: int
    share: float  # of the request's time, 0 to 1
    evidence: dict[str, int | float | str] = field(default_factory=dict)
    statement: str | None = None
    plan: str | None = None
    loop: Frame | None = None
    also: tuple[Frame, ...] = ()  # other lines with the same cause
    growth: Growth | None = None
    trace_id: str = ""
    span_id: str = ""
    requests: int = 1  # how many requests show it
    total_us: int = 0  # over all of them
    step: str | None = None  # the workload's name for the request

    @property
    def title(self) -> str:
        return TITLES.get(self.kind, self.kind)

    def to_json(self) -> dict[str, Any]:
        growth = self.growth
        return {
            "kind": self.kind,
            "operation": self.operation,
            "where": self.where._asdict(),
            "subject": self.subject,
            "summary": self.summary,
            "suggestion": self.suggestion,
            "time_us": self.time_us,
            "share": round(self.share, 3),
            "evidence": self.evidence,
            "statement": self.statement,
            "plan": self.plan,
            "loop": self.loop._asdict() if self.loop else None,
            "also": [frame._asdict() for frame in self.also],
            "growth": {**growth._asdict(), "per_item": growth.per_item} if growth else None,
            "trace_id": self.trace_id,
            "span_id": self.span_id,
            "requests": self.requests,
            "total_us": self.total_us,
            "step": self.step,
            "stack": [frame._asdict() for frame in self.stack],
        }


def findings_document(findings: Iterable[Finding]) -> dict[str, Any]:
    """What `explain --json` and `audit --json` print."""
    return {"format": FORMAT_VERSION, "findings": [finding.to_json() for finding in findings]}
