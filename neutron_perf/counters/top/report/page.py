"""`top --html`: the ranking, when its rows changed, and stacked bars along each window."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from markupsafe import Markup

from neutron_perf.basics.words import three_digits
from neutron_perf.counters.model import Source, Usage, Window
from neutron_perf.counters.top.ranking import Ranking
from neutron_perf.counters.top.report.figures import amount, label
from neutron_perf.counters.top.report.process import memory_section
from neutron_perf.counters.top.report.sections import header_of, sections_of
from neutron_perf.counters.top.timeline import (
    MAX_STEPS,
    LevelShift,
    Step,
    Timeline,
    level_shift,
    timeline_of,
)
from neutron_perf.counters.top.windows import SORTS
from neutron_perf.render.page import page_of, render
from neutron_perf.render.sections import Ready, Section, Text

NO_MOMENT = "No moment stands out at which one of the charted rows moved to a new level."
# A title, the measure, and what turns its amount per second into the chart's unit.
MEASURES = (
    ("Time: seconds spent in each second", "time_us", 1e-6),
    ("Calls a minute", "calls", 60),
    ("CPU: cores in use", "cpu_us", 1e-6),
    ("Database rows a second", "rows", 1),
    ("Errors a minute", "errors", 60),
    ("Memory growth: MB a minute", "memory_bytes", 60 / 2**20),
)


class Part(NamedTuple):
    colour: str
    height: float
    tip: str


class Bar(NamedTuple):
    left: float
    width: float
    parts: list[Part]
    when: str
    values: list[str]  # one for each name of the legend


class Bars(NamedTuple):
    bars: list[Bar]
    x_labels: list[str]
    y_labels: list[str]


def top_page(source: Source, ranking: Ranking, verdict: Sequence[Section] = ()) -> str:
    windows = filter(None, (ranking.windows.earlier, ranking.windows.covered))
    timelines = [timeline_of(source, ranking, window) for window in windows]
    sections = sections_of(ranking, with_traces=True)
    # The terminal ends with the culprit, where the eye rests; a page begins with it.
    culprit = [section for section in sections if section.anchor == "story"]
    rows, *rest = (section for section in sections if section.anchor != "story")
    covered = ranking.windows.covered
    memory = memory_section(source.memory(covered, MAX_STEPS) if ranking.memory else (), covered)
    charts = [*_over_time(timelines), *memory]
    ordered = [*culprit, *_when_it_changed(ranking, timelines), rows, *charts, *rest]
    return page_of("Where Neutron spends its time", [*verdict, *ordered], header_of(ranking))


def _when_it_changed(ranking: Ranking, timelines: Sequence[Timeline]) -> list[Section]:
    steps, until = [], 0.0
    for step in (step for timeline in timelines for step in timeline.steps):
        if step.window.seconds > 0 and step.window.since >= until:  # windows may overlap
            steps.append(step)
            until = step.window.until
    if not (steps and ranking.entries):
        return []
    said = []
    for index, entry in enumerate(timelines[0].entries):
        history = [(step.window, step.usages[index]) for step in steps]
        whole = ranking.windows.has_all_calls(entry.names)
        changes = _shifts(history, ranking.query.sort, has_rates=whole)
        said += [Text(f"{label(entry)}: {change}") for change in changes]
    return [Section("began", "When it changed", said or [Text(NO_MOMENT)])]


def _shifts(
    history: Sequence[tuple[Window, Usage]], sort: str | None, *, has_rates: bool
) -> Iterator[str]:
    means = [(window, usage.mean_of("time_us")) for window, usage in history]
    figures = {("the time of a call", "time_us"): means}
    if has_rates:
        for name in ("calls", *([] if sort in (None, "time", "slowest") else [str(sort)])):
            count = SORTS[name].usage_field
            rates = [(window, _a_minute(usage, count, window)) for window, usage in history]
            figures[f"{SORTS[name].noun} a minute", count] = rates
    for (what, count), values in figures.items():
        if shift := level_shift([(window, each) for window, each in values if each is not None]):
            yield _sentence(what, count, shift)


def _a_minute(usage: Usage, count: str, window: Window) -> float | None:
    total = usage.estimate(count)
    return None if total is None else total * 60 / window.seconds


def _sentence(what: str, count: str, shift: LevelShift) -> str:
    moved = f"{what} {'rose' if shift.after > shift.before else 'fell'}"
    levels = f"from {amount(count, shift.before)} to {amount(count, shift.after)}"
    if shift.is_gradual:
        return f"{moved} gradually, {levels} on average, with no one moment at which it began."
    if not shift.between.seconds:
        return f"{moved} {levels} at about {_clock(shift.between.until)}."
    since, until = map(_clock, shift.between)
    return f"{moved} {levels}, at some time between {since} and {until}."


def _clock(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().strftime("%a %Y-%m-%d %H:%M:%S %Z")


def _over_time(timelines: Sequence[Timeline]) -> list[Section]:
    """The earlier timeline first, if there are two. Both share each scale."""
    timelines = [timeline for timeline in timelines if timeline.steps]
    if not timelines:
        return []
    legend = [(label(entry), f"c{index}") for index, entry in enumerate(timelines[0].entries)]
    legend.append(("all the rest", ""))
    suffixes = (", before", ", now") if len(timelines) == 2 else ("",)
    rows, notes = [], [Text("Point at a bar to read it, or open a chart's values.")]
    steps = [step for timeline in timelines for step in timeline.steps]
    for title, count, factor in MEASURES:
        if any(usage.estimate(count) is None for step in steps for usage in step.usages):
            left_out = f'"{title}" is left out: a probe was off, and its gaps would look like 0.'
            notes.append(Text(left_out, "warn"))
        elif tallest := max(sum(_heights(step, count, factor)) for step in steps):
            charts = [_bars(each.steps, count, factor, tallest, legend) for each in timelines]
            rows.append([(title + s, chart) for s, chart in zip(suffixes, charts, strict=True)])
    html = Markup(render(__package__, "over_time.html", legend=legend, rows=rows))
    return [Section("over-time", "Over time", [*notes, Ready(html)])]


def _heights(step: Step, count: str, factor: float) -> list[float]:
    seconds = max(step.window.seconds, 1)
    return [(usage.estimate(count) or 0) * factor / seconds for usage in step.usages]


def _bars(
    steps: Sequence[Step], count: str, factor: float, tallest: float, legend: list[tuple[str, str]]
) -> Bars:
    start = steps[0].window.since
    length = max(steps[-1].window.until - start, 1)
    form = "%H:%M:%S" if length < 1800 else "%H:%M" if length < 43_200 else "%a %d %H:%M"

    def clock(moment: float) -> str:
        return datetime.fromtimestamp(moment).strftime(form)

    bars = []
    for step in steps:
        rates = _heights(step, count, factor)
        when = clock(step.window.since)
        parts = [
            Part(colour, round(100 * value / tallest, 2), f"{name}: {three_digits(value)}, {when}")
            for value, (name, colour) in zip(rates, legend, strict=True)
            if value
        ]
        left, width = step.window.since - start, step.window.seconds
        place = round(100 * left / length, 3), round(100 * width / length, 3)
        bars.append(Bar(*place, parts, when, [three_digits(value) for value in rates]))
    x_labels = [clock(start + length * share) for share in (0, 0.25, 0.5, 0.75, 1)]
    return Bars(bars, x_labels, [three_digits(tallest), three_digits(tallest / 2), "0"])
