"""report.html: one offline page for run, audit and explain."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from neutron_perf.analysis.case import counted
from neutron_perf.analysis.explain import Explanation
from neutron_perf.analysis.provisioning import provisioning_of
from neutron_perf.model import tags as tag
from neutron_perf.model.finding import Finding
from neutron_perf.model.result import COUNTS, Result, write_whole
from neutron_perf.model.trace import Trace
from neutron_perf.reports import load_tables, result_tables
from neutron_perf.reports.charts import Chart, Series
from neutron_perf.reports.findings import by_cause
from neutron_perf.reports.ovsdb_study import ovsdb_effects
from neutron_perf.reports.page import render
from neutron_perf.reports.provisioning import provisioning_html
from neutron_perf.reports.result_tables import HEADINGS, OperationTable, points
from neutron_perf.reports.trunk_effects import trunk_effects
from neutron_perf.reports.waterfall import Row, fold

# These keep the page quick to open, however large the run. It says what it leaves out.
MAX_FINDINGS = 100
MAX_CHARTED_OPERATIONS = 40
MAX_WATERFALLS = 100
MAX_STATEMENTS = 60


@dataclass(frozen=True)
class Waterfall:
    trace: Trace
    title: str
    load: str  # its size or its concurrency
    whole: Row


def write_report(
    path: Path,
    *,
    title: str,
    explanation: Explanation,
    traces: Sequence[Trace] = (),
    result: Result | None = None,
    flames: Mapping[str, str] | None = None,
    jaeger_url: str | None = None,
) -> None:
    """`flames` holds SVG documents by title. `jaeger_url` is the address of Jaeger's UI."""
    causes = by_cause(explanation.findings)
    effects = trunk_effects(result, traces, explanation.findings) if result else []
    effects += ovsdb_effects(result) if result else []
    tables = result_tables.operation_tables(result) if result and not result.is_load else []
    sla_met, sla = load_tables.sla_lines(result) if result else (True, [])
    cited = [effect.trace_id for effect in effects] + [cause[0].trace_id for cause in causes]
    cited += [row.slowest_trace_id for row in explanation.operations]
    waterfalls = _waterfalls(traces, cited, result)
    groups = defaultdict(list)
    for waterfall in waterfalls:
        groups[waterfall.title].append(waterfall)
    levels = result.provisioning if result else provisioning_of(traces)
    jaeger = _public(jaeger_url)

    page = render(
        "report.html",
        title=title,
        result=result,
        settings=result_tables.setting_lines(result) if result else [],
        warnings=result_tables.warnings(result) if result else [],
        sla_met=sla_met,
        sla=sla,
        load=load_tables.workload_tables(result) if result else [],
        client_headings=load_tables.CLIENT_HEADINGS,
        server_headings=load_tables.SERVER_HEADINGS,
        provisioning=provisioning_html(levels, result.settings.agent if result else ""),
        effects=effects,
        explanation=explanation,
        causes=causes[:MAX_FINDINGS],
        causes_left_out=len(causes[MAX_FINDINGS:]),
        finding_chart=_finding_chart,
        tables=tables,
        charts=_growth_charts(result, tables) if result else {},
        headings=result_tables.measured_headings(result) if result else HEADINGS,
        shape=result_tables.shape,
        formula=result_tables.formula,
        waterfalls=groups,
        shown={waterfall.trace.trace_id for waterfall in waterfalls},
        trace_count=len(traces),
        statements=explanation.statements[:MAX_STATEMENTS],
        colours=_breakdown_colours(explanation),
        flames=flames or {},
        jaeger_link=lambda trace_id: jaeger and f"{jaeger}/trace/{quote(trace_id, safe='')}",
        tag=tag,
    )
    write_whole(path, page.encode(errors="replace"))


def _waterfalls(
    traces: Sequence[Trace], cited: Sequence[str | None], result: Result | None
) -> list[Waterfall]:
    """The traces that the page cites, then the largest of the others, in the order recorded."""
    rank = {trace_id: -index for index, trace_id in reversed(list(enumerate(cited)))}
    by_interest = sorted(
        traces, key=lambda trace: (rank.get(trace.trace_id, -len(cited)), len(trace.spans))
    )
    chosen = {trace.trace_id for trace in by_interest[-MAX_WATERFALLS:]}
    steps = {sample.trace_id: sample for sample in reversed(result.samples if result else [])}
    waterfalls = []
    for trace in traces:
        if trace.trace_id in chosen and (whole := fold(trace)).children:
            step = steps.get(trace.trace_id)
            name = step.operation if step else whole.children[0].name
            load = f"N = {step.size:,}" if step else ""
            if step and result and result.is_load:
                load = counted(step.concurrency, "client")
            waterfalls.append(Waterfall(trace, name, load, whole))
    return waterfalls


def _growth_charts(result: Result, tables: Sequence[OperationTable]) -> dict[str, list[Chart]]:
    by_operation = result.by_operation()
    drawable = [table for table in tables if len(table.rows) > 1]
    charts = {}
    for table in sorted(drawable, key=lambda table: not table.grows)[:MAX_CHARTED_OPERATIONS]:
        samples = by_operation[table.operation]
        series = {
            metric: Series(HEADINGS[metric], measured, table.fits.get(metric))
            for metric in ("seconds", "cpu_seconds", *COUNTS)
            if (measured := points(samples, metric))
        }
        layout = [
            ("Time", "s", ("seconds", "cpu_seconds")),
            ("SQL statements", "", ("statements",)),
            ("Rows fetched and objects loaded", "", ("objects", "rows")),
        ]
        charts[table.operation] = [
            Chart(title, [series[metric] for metric in metrics if metric in series], unit)
            for title, unit, metrics in layout
            if metrics[0] in series
        ]
    return charts


def _finding_chart(finding: Finding) -> Chart | None:
    growth = finding.growth
    if growth is None:
        return None
    series = Series(growth.measure, growth.points)
    return Chart(f"{growth.measure.capitalize()} at this line", [series], x_title="size")


def _breakdown_colours(explanation: Explanation) -> dict[str, int]:
    """The style sheet's colour for each kind of time, largest first."""
    totals: Counter[str] = Counter()
    for row in explanation.operations:
        totals.update(row.breakdown)
    return {label: index for index, (label, _) in enumerate(totals.most_common(8))}


def _public(url: str | None) -> str | None:
    """Reports get passed around, so the address loses any password. Only HTTP is linked."""
    parts = urlsplit(url or "")
    if parts.scheme not in ("http", "https"):
        return None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
