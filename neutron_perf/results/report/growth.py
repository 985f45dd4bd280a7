"""How each operation of a result grows with size, as a section."""

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.growth import Fit
from neutron_perf.basics.words import counted
from neutron_perf.render.sections import (
    Block,
    Card,
    Cell,
    Chart,
    Section,
    Series,
    Table,
    Text,
    Tone,
    TraceLink,
)
from neutron_perf.results.calls import points, typical
from neutron_perf.results.model import METRICS, OVSDB_COUNTS, Result, Sample
from neutron_perf.results.report.tables import HEADINGS, failure_of, figure, formula, shape

MAX_UNCHOSEN_SIZES = 8
# These keep the page quick to open, however large the run.
MAX_CHARTED_OPERATIONS = 40
MAX_FAILURES = 20

_CHARTS = (
    ("Time", "s", ("seconds", "cpu_seconds")),
    ("SQL statements", "", ("statements",)),
    ("Rows fetched and objects loaded", "", ("objects", "rows")),
)
_TONES: dict[str, Tone] = {"linear": "warn", "growing": "warn", "quadratic": "bad"}


def growth_section(result: Result) -> Section:
    """A card for each operation, with the median of its repeats at each size worth showing."""
    succeeded = result.by_operation()
    everything = group_by(result.samples, lambda sample: sample.operation)
    metrics = [m for m in HEADINGS if any(getattr(s, m) is not None for s in result.samples)]
    growing = {curve.operation for curve in result.curves if curve.fit.grows}
    drawable = [operation for operation, by_size in succeeded.items() if len(by_size) > 1]
    charted = sorted(drawable, key=lambda name: name not in growing)[:MAX_CHARTED_OPERATIONS]

    note = "Figures are medians at size N. A chart's line is the fitted growth, if there is one."
    blocks: list[Block] = [Text(note, "muted")]
    for operation, samples in everything.items():
        by_size = succeeded.get(operation, {})
        fits = {m: fit for m in METRICS if (fit := result.fit(operation, m))}
        failures = [Text(failure_of(sample), "bad") for sample in samples if sample.outcome != "ok"]
        badges = [Text(f"{len(failures)} failed", "bad")] if failures else []
        badges += [
            shape_text(fits[m], f"{HEADINGS[m]}: ")
            for m in ("seconds", "statements", "objects", *OVSDB_COUNTS)
            if m in fits
        ]
        inside: list[Block] = [*failures[:MAX_FAILURES]]
        if more := len(failures[MAX_FAILURES:]):
            inside.append(Text(f"And {counted(more, 'more failure')}.", "bad"))
        if operation in charted:
            for title, unit, drawn in _CHARTS:
                series = [Series(HEADINGS[m], points(by_size, m), fits.get(m)) for m in drawn]
                inside.append(Chart(title, series, unit))
        if by_size:
            inside.append(_table(by_size, fits, metrics, result.chosen_sizes))
        if formulas := [
            f"{HEADINGS[m]} = {f}" for m, fit in fits.items() if (f := formula(fit, m))
        ]:
            sizes = counted(max(fit.sizes for fit in fits.values()), "size")
            inside.append(Text(f"Fitted to {sizes}:  {';  '.join(formulas)}", "muted"))
        request = next((s.request for s in samples if s.request not in ("", operation)), "")
        folded = not failures and len(blocks) > 1
        blocks.append(Card(operation, inside, note=request, badges=badges, folded=folded))
    return Section("growth", "Growth", blocks, detail=True)


def shape_text(fit: Fit | None, prefix: str = "") -> Text:
    return Text(prefix + shape(fit), _TONES.get(fit.shape, "")) if fit else Text("")


def _table(
    by_size: dict[int, list[Sample]], fits: dict[str, Fit], metrics: list[str], chosen: list[int]
) -> Table:
    sizes = list(by_size)
    if len(sizes) > MAX_UNCHOSEN_SIZES and chosen:
        sizes = [n for n in sizes if n in chosen or n == sizes[-1]]
    rows: list[list[Cell]] = []
    for size in sizes:
        trace_id = next((s.trace_id for s in reversed(by_size[size]) if s.trace_id), None)
        figures = (figure(metric, typical(by_size[size], metric)) for metric in metrics)
        rows.append([f"{size:,}", *figures, TraceLink(trace_id)])
    rows.append([Text("growth", "muted"), *(shape_text(fits.get(m)) for m in metrics), ""])
    return Table(["N", *(HEADINGS[metric] for metric in metrics), ""], rows, words=())
