"""The charts of `top --html`: stacked bars along the window, beside the earlier window's."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from markupsafe import Markup

from neutron_perf.basics.words import three_digits
from neutron_perf.counters.model import Usage
from neutron_perf.counters.top.ranking import estimate
from neutron_perf.counters.top.report.figures import label
from neutron_perf.counters.top.timeline import Step, Timeline
from neutron_perf.render.page import render
from neutron_perf.render.sections import Ready, Section, Text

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


def over_time(timelines: Sequence[Timeline]) -> list[Section]:
    """The earlier timeline first, if there are two. Both share each scale."""
    timelines = [timeline for timeline in timelines if timeline.steps]
    if not timelines:
        return []
    legend = [(label(entry), f"c{index}") for index, entry in enumerate(timelines[0].entries)]
    legend.append(("all the rest", ""))
    suffixes = (", before", ", now") if len(timelines) == 2 else ("",)
    rows, notes = [], [Text("Point at a bar to read it, or open a chart's values.")]
    for title, measure, factor in MEASURES:

        def rate(step: Step, usage: Usage, measure: str = measure, factor: float = factor) -> float:
            return (estimate(usage, measure) or 0) * factor / max(step.window.seconds, 1)

        steps = [step for timeline in timelines for step in timeline.steps]
        if any(estimate(usage, measure) is None for step in steps for usage in step.usages):
            notes.append(
                Text(
                    f'"{title}" is left out: a probe was off, and its gaps would look like 0.',
                    "warn",
                )
            )
        elif tallest := max(sum(rate(step, usage) for usage in step.usages) for step in steps):
            charts = [_bars(timeline.steps, rate, tallest, legend) for timeline in timelines]
            rows.append([(title + s, chart) for s, chart in zip(suffixes, charts, strict=True)])
    html = Markup(render(__package__, "over_time.html", legend=legend, rows=rows))
    return [Section("over-time", "Over time", [*notes, Ready(html)])]


def _bars(
    steps: Sequence[Step],
    rate: Callable[[Step, Usage], float],
    tallest: float,
    legend: Sequence[tuple[str, str]],
) -> Bars:
    start = steps[0].window.since
    length = max(steps[-1].window.until - start, 1)
    form = "%H:%M:%S" if length < 1800 else "%H:%M" if length < 43_200 else "%a %d %H:%M"

    def clock(moment: float) -> str:
        return datetime.fromtimestamp(moment).strftime(form)

    bars = []
    for step in steps:
        rates = [rate(step, usage) for usage in step.usages]
        when = clock(step.window.since)
        parts = [
            Part(colour, round(100 * value / tallest, 2), f"{name}: {three_digits(value)}, {when}")
            for value, (name, colour) in zip(rates, legend, strict=True)
            if value
        ]
        left, width = step.window.since - start, step.window.seconds
        place = round(100 * left / length, 3), round(100 * width / length, 3)
        bars.append(
            Bar(*place, parts, when, [three_digits(value) if value else "0" for value in rates])
        )
    x_labels = [clock(start + length * share) for share in (0, 0.25, 0.5, 0.75, 1)]
    return Bars(bars, x_labels, [three_digits(tallest), three_digits(tallest / 2), "0"])
