"""A result as rows of text, which the terminal and the page both show."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, median_low

from neutron_perf.analysis.case import counted, duration
from neutron_perf.model.growth import Fit
from neutron_perf.model.result import COUNTS, METRICS, Result, Sample

HEADINGS = {
    "seconds": "time",
    "cpu_seconds": "CPU",
    "statements": "statements",
    "rows": "rows",
    "objects": "objects",
    "gc_seconds": "GC pauses",
    "memory_mb": "memory",
}
MAX_UNCHOSEN_SIZES = 8
# Per core. A run by itself stays below this.
BUSY_LOAD = 1.5
# Of one core, which is all that Python's threads get.
BUSY_CLIENT = 0.5


@dataclass(frozen=True)
class OperationTable:
    operation: str
    request: str
    rows: dict[int, dict[str, str]]  # by size, then by the keys of HEADINGS
    fits: dict[str, Fit]
    failures: list[str]
    trace_ids: dict[int, str]

    @property
    def grows(self) -> bool:
        return any(fit.grows for fit in self.fits.values())


def operation_tables(result: Result) -> list[OperationTable]:
    """One table per operation: the median of the repeats at each size worth showing."""
    succeeded = result.by_operation()
    everything: dict[str, list[Sample]] = {}
    for sample in result.samples:
        everything.setdefault(sample.operation, []).append(sample)
    fits = {(curve.operation, curve.metric): curve.fit for curve in result.curves}

    tables = []
    for operation, samples in everything.items():
        by_size = succeeded.get(operation, {})
        sizes = list(by_size)
        if len(sizes) > MAX_UNCHOSEN_SIZES and result.chosen_sizes:
            sizes = [n for n in sizes if n in result.chosen_sizes or n == sizes[-1]]
        tables.append(
            OperationTable(
                operation,
                next((sample.request for sample in samples if sample.request), ""),
                {n: {m: figure(m, typical(by_size[n], m)) for m in HEADINGS} for n in sizes},
                {m: fits[operation, m] for m in METRICS if (operation, m) in fits},
                [_failure(sample) for sample in samples if sample.outcome != "ok"],
                {sample.size: sample.trace_id for sample in samples if sample.trace_id},
            )
        )
    return tables


def measured_headings(result: Result) -> dict[str, str]:
    """The HEADINGS for which some sample has a figure."""
    return {
        metric: heading
        for metric, heading in HEADINGS.items()
        if any(getattr(sample, metric) is not None for sample in result.samples)
    }


def typical(repeats: Sequence[Sample], metric: str) -> float | None:
    values = [value for sample in repeats if (value := getattr(sample, metric)) is not None]
    if not values:
        return None
    return float(median_low(values) if metric in COUNTS else median(values))


def points(by_size: dict[int, list[Sample]], metric: str) -> list[tuple[int, float]]:
    values = ((size, typical(repeats, metric)) for size, repeats in by_size.items())
    return [(size, value) for size, value in values if value is not None]


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric.endswith("seconds"):
        return duration(value * 1e6)
    return f"{value:,.0f} MB" if metric == "memory_mb" else f"{value:,.0f}"


def shape(fit: Fit) -> str:
    if fit.shape == "unknown":
        return "one size" if fit.sizes < 2 else "unclear"
    return fit.shape


def formula(fit: Fit, metric: str) -> str:
    """Empty unless the fit has a shape that a formula describes."""
    if fit.shape not in ("linear", "quadratic"):
        return ""
    return f"{fit.formula(1000)} ms" if metric.endswith("seconds") else fit.formula()


def setting_lines(result: Result) -> list[str]:
    """The software and the hardware behind the figures."""
    s = result.settings
    software = [
        s.neutron and f"Neutron {s.neutron}{' with our patches' if s.patched else ''}",
        s.database and f"database {s.database}",
        s.transport and f"transport {s.transport}",
        s.backend_version or (s.agent and f"{s.agent} agent"),
        result.is_load and s.api_workers and counted(s.api_workers, "API worker"),
        s.cloud and f"Cloud {s.cloud}",
        s.boot == "binding" and "ports bound without Nova",
    ]
    hardware = [
        s.cores and counted(s.cores, "core"),
        s.cpu,
        s.memory_gb and f"{s.memory_gb:.0f} GB",
        s.python and f"Python {s.python}",
    ]
    lines = (", ".join(str(part) for part in parts if part) for parts in (software, hardware))
    return [line for line in (*lines, s.backend_note) if line]


def warnings(result: Result) -> list[str]:
    found = []
    if result.stopped:
        found.append(f"This run ended early: {result.stopped}. It shows what it had measured.")
    if result.load and result.load > BUSY_LOAD:
        found.append(
            f"The machine was busy, with a load of {result.load:.1f} per core. "
            "The counts hold, but the times and their growth do not."
        )
    if any(each.client_cpu_seconds > BUSY_CLIENT * each.seconds for each in result.rounds):
        found.append(
            "The client was busy for over half of a round, so it may have held the load back. "
            "Rally can make load from several machines."
        )
    return found


def _failure(sample: Sample) -> str:
    what = "an RPC call timed out" if sample.outcome == "timeout" else "it failed"
    return f"At N = {sample.size:,} {what}, after {figure('seconds', sample.seconds)}."
