"""A load run's tables and charts."""

from collections.abc import Callable, Sequence

from neutron_perf.basics.words import counted, three_digits
from neutron_perf.explaining.finding import Finding
from neutron_perf.render.sections import Block, Card, Chart, Section, Series, Table, Text
from neutron_perf.results import calls
from neutron_perf.results.calls import CallStatistics, breaches, call_statistics
from neutron_perf.results.model import COUNTS, Result
from neutron_perf.results.report import tables
from neutron_perf.results.report.provisioning import provisioning_sections
from neutron_perf.results.report.tables import figure, seconds
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.driver.report import Report

SERVER_HEADINGS = ("queued", "server", "CPU", *COUNTS)
NOTE = (
    "Times are the client's, over the calls that succeeded in all reruns. From `queued` on, the "
    "figures are medians of the traced calls: `server` is the time that an API worker spent, and "
    "`queued` is the rest."
)


def report(
    result: Result, traces: Sequence[Trace] = (), findings: Sequence[Finding] = ()
) -> Report:
    met, lines = tables.sla_lines(result)
    stages = provisioning_sections(result.provisioning, result.settings.agent)
    return Report(
        title="Neutron under load",
        sections=[_calls(result), *stages],
        findings=5,
        verdict=[Text(line, "good" if met else "bad") for line in lines],
        passed=not any(breaches(result)),
    )


def _calls(result: Result) -> Section:
    """A card for each workload, with a table for each concurrency."""
    grouped: dict[str, dict[int, list[CallStatistics]]] = {}
    for each in call_statistics(result.samples):
        workload, _ = calls.parts(each.operation)
        grouped.setdefault(workload, {}).setdefault(each.concurrency, []).append(each)
    all_rates = calls.throughput(result)
    blocks: list[Block] = [Text(NOTE, "muted")]
    for workload, levels in grouped.items():
        rates = {n: all_rates[workload, n] for n in levels if (workload, n) in all_rates}
        inside: list[Block] = [*_charts(levels, rates)] if len(levels) > 1 else []
        for concurrency, group in levels.items():
            title = counted(concurrency, "client")
            if concurrency in rates:
                title += f", {three_digits(rates[concurrency])} iterations a second"
            inside += [Text(title, "strong"), _table(group)]
        failed = any(each.failures for group in levels.values() for each in group)
        badges = [Text("has failures", "bad")] if failed else []
        blocks.append(Card(workload, inside, badges=badges, folded=not failed and len(blocks) > 1))
    return Section("load", "Under load", blocks)


def _table(group: list[CallStatistics]) -> Table:
    rows = []
    for each in sorted(group, key=lambda each: each.operation.endswith(calls.ITERATION)):
        server = [""] * len(SERVER_HEADINGS)
        if each.split:
            counts = (figure(count, each.counts.get(count)) for count in COUNTS)
            server = [*map(seconds, each.split), figure("cpu_seconds", each.cpu_seconds), *counts]
        cells = [calls.parts(each.operation)[1], *tables.client_cells(each), *server]
        rows.append([Text(cell, "bad" if each.failures else "") for cell in cells])
    client = ("call", *tables.CLIENT_HEADINGS)
    if not any(each.split for each in group):
        return Table(client, [row[: len(client)] for row in rows])
    return Table(client + SERVER_HEADINGS, rows, split_at=len(client))


def _charts(levels: dict[int, list[CallStatistics]], rates: dict[int, float]) -> list[Chart]:
    def chart(title: str, value: Callable[[CallStatistics], float | None]) -> Chart:
        by_call: dict[str, list[tuple[float, float]]] = {}
        for concurrency, group in sorted(levels.items()):
            for each in group:
                if (found := value(each)) is not None:
                    call = calls.parts(each.operation)[1]
                    by_call.setdefault(call, []).append((concurrency, found))
        series = [Series(call, points) for call, points in by_call.items()]
        return Chart(title, series, "s", "clients")

    return [
        chart("Median time", lambda each: each.times.median if each.times else None),
        chart("Of that, queued", lambda each: each.split.queued if each.split else None),
        Chart("Iterations a second", [Series("", sorted(rates.items()))], "/s", "clients"),
    ]
