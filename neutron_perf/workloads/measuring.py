"""Turns answers and spans into samples."""

from typing import Any

from neutron_perf.model.result import COUNTS, Sample
from neutron_perf.workloads.client import Response


def sample_of(response: Response, operation: str, size: int, **more: Any) -> Sample:
    """The client's time, and the server's own figures if the request was traced."""
    timing = response.timing
    figures: dict[str, Any] = {name: int(timing[name]) for name in COUNTS if name in timing}
    for name in ("cpu", "sql"):
        if name in timing:
            figures[f"{name}_seconds"] = round(timing[name] / 1000, 6)
    return Sample(
        operation=operation,
        size=size,
        seconds=round(response.seconds, 6),
        outcome="ok" if response.status < 300 else "error",
        status=response.status,
        **{"trace_id": response.trace_id, **figures, **more},
    )
