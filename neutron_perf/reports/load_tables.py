"""A load run as rows of text and charts, which the terminal and the page both show."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from neutron_perf.analysis.case import counted
from neutron_perf.analysis.load import CallStatistics, breaches, call_statistics, throughput
from neutron_perf.model import load
from neutron_perf.model.growth import three_digits
from neutron_perf.model.result import COUNTS, Result
from neutron_perf.reports.charts import Chart, Series
from neutron_perf.reports.result_tables import figure

TIME_HEADINGS = ("mean", "median", "95 %", "99 %", "min", "max")
CLIENT_HEADINGS = (*TIME_HEADINGS, "failed")
SERVER_HEADINGS = ("queued", "server", "CPU", *COUNTS)


class CallRow(NamedTuple):
    call: str
    client: list[str]
    server: list[str]  # empty if no such call was traced
    failed: bool


class LevelTable(NamedTuple):
    """One workload at one concurrency."""

    title: str
    rows: list[CallRow]


@dataclass(frozen=True)
class WorkloadTables:
    workload: str
    levels: list[LevelTable]
    charts: list[Chart]

    @property
    def failed(self) -> bool:
        return any(row.failed for level in self.levels for row in level.rows)


def workload_tables(result: Result) -> list[WorkloadTables]:
    """Nothing for a run that is not a load run."""
    grouped: dict[str, dict[int, list[CallStatistics]]] = {}
    for each in call_statistics(result.samples if result.is_load else []):
        workload, _ = load.parts(each.operation)
        grouped.setdefault(workload, {}).setdefault(each.concurrency, []).append(each)
    rates = throughput(result)
    tables = []
    for workload, levels in grouped.items():
        own_rates = {
            level: rates[workload, level] for level in levels if (workload, level) in rates
        }
        level_tables = [_level(n, calls, own_rates.get(n)) for n, calls in levels.items()]
        tables.append(WorkloadTables(workload, level_tables, _charts(levels, own_rates)))
    return tables


def sla_lines(result: Result) -> tuple[bool, list[str]]:
    """Whether the SLA was met, and the sentences that say so."""
    if (sla := result.sla) is None:
        return True, []
    missed = []
    for workload, concurrency, limit, measured in breaches(result):
        what = (
            f"an iteration took {seconds(measured)}, and the limit is {sla.seconds:g} s"
            if limit == "seconds"
            else f"{measured:.3g} % of the iterations failed, and the limit is "
            f"{sla.failures_per_cent:g} %"
        )
        missed.append(f"SLA missed by {workload} with {counted(concurrency, 'client')}: {what}.")
    if missed or result.stopped:
        return False, missed
    share = sla.failures_per_cent
    terms = [f"at most {share:g} % of the iterations failed" if share else "no iteration failed"]
    if sla.seconds is not None:
        terms.append(f"none took over {sla.seconds:g} s")
    return True, [f"SLA met: {', and '.join(terms)}."]


def seconds(value: float) -> str:
    """With one digit more than elsewhere, since a load run's calls often take a second or two."""
    return f"{value:.2f} s" if 0.9995 <= value < 10 else figure("seconds", value)


def client_cells(each: CallStatistics) -> list[str]:
    times = list(map(seconds, each.times)) if each.times else ["-"] * len(TIME_HEADINGS)
    return [*times, f"{each.failures:,}"]


def _level(concurrency: int, calls: list[CallStatistics], rate: float | None) -> LevelTable:
    title = counted(concurrency, "client")
    if rate is not None:
        title += f", {three_digits(rate)} iterations a second"
    in_order = sorted(calls, key=lambda each: each.operation.endswith(load.ITERATION))
    return LevelTable(title, [_row(each) for each in in_order])


def _row(each: CallStatistics) -> CallRow:
    server = []
    if each.split:
        counts = (figure(count, each.counts.get(count)) for count in COUNTS)
        server = [*map(seconds, each.split), figure("cpu_seconds", each.cpu_seconds), *counts]
    _, call = load.parts(each.operation)
    return CallRow(call, client_cells(each), server, each.failures > 0)


def _charts(levels: dict[int, list[CallStatistics]], rates: dict[int, float]) -> list[Chart]:
    if len(levels) < 2:
        return []

    def chart(title: str, value: Callable[[CallStatistics], float | None]) -> Chart:
        by_call: dict[str, list[tuple[float, float]]] = {}
        for concurrency, calls in sorted(levels.items()):
            for each in calls:
                if (found := value(each)) is not None:
                    call = load.parts(each.operation)[1]
                    by_call.setdefault(call, []).append((concurrency, found))
        series = [Series(call, points) for call, points in by_call.items()]
        return Chart(title, series, "s", "clients")

    charts = [
        chart("Median time", lambda each: each.times.median if each.times else None),
        chart("Of that, queued", lambda each: each.split.queued if each.split else None),
        Chart("Iterations a second", [Series("", sorted(rates.items()))], "/s", "clients"),
    ]
    return [each for each in charts if any(series.points for series in each.series)]
