"""Turns answers into samples, and reads processes' CPU time."""

import contextlib
from collections.abc import Iterable
from typing import Any

import psutil

from neutron_perf.lab.client import Response
from neutron_perf.results.model import ALL_COUNTS, Sample

TIMES = {"total": "server_seconds", "cpu": "cpu_seconds", "sql": "sql_seconds"}


def sample_of(response: Response, operation: str, size: int, **more: Any) -> Sample:
    """The client's time, and the server's own figures if the request was traced."""
    timing = response.timing
    figures: dict[str, Any] = {name: int(timing[name]) for name in ALL_COUNTS if name in timing}
    for name, field_name in TIMES.items():
        if name in timing:
            figures[field_name] = round(timing[name] / 1000, 6)
    outcome = "ok" if response.status < 300 else "error"
    answered = {"outcome": outcome, "status": response.status, "trace_id": response.trace_id}
    return Sample(
        operation=operation,
        size=size,
        seconds=round(response.seconds, 6),
        **{**answered, **figures, **more},
    )


def cpu_seconds_of(processes: Iterable[psutil.Process]) -> float:
    """One that has ended counts as nothing."""
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total
