"""Line charts as inline SVG, drawn by pygal. templates/style.css colours them."""

import math
import re
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

import pygal
from markupsafe import Markup

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import three_digits
from neutron_perf.render.sections import Chart, Series, Table
from neutron_perf.render.ticks import ticks

MAX_DOTS = 64
_FIT_SEGMENTS = 24
_COLOURS = 8  # in the style sheet
# A series also has a marker and dashes, which tell it from a line of its colour or on top of it.
_MARKERS = (
    "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "M-4-4h8v8h-8z",
    "M0-6l6 10h-12z",
    "M0-6l6 6-6 6-6-6z",
    "M-4-4l8 8m0-8l-8 8",
)
_DASHES = ("none", "7 4", "2 3", "9 3 2 3", "14 4", "2 7", "4 2")
_SAMPLE = Markup(
    '<span class="{}" style="{}"><svg viewBox="-20 -8 40 16" aria-hidden="true">'
    '<path class="line" d="M-20 0h40"/><path class="dot" d="{}"/></svg>{}</span> '
)


def line_chart(chart: Chart) -> tuple[Markup, Table]:
    """The drawing and its values. Both axes start at zero, so a slope looks as large as it is."""
    points = [point for series in chart.series for point in series.points]
    tallest = max(y for _, y in points)
    scale, unit = (1000, "ms") if chart.unit == "s" and tallest < 2 else (1, chart.unit)
    x_ticks = ticks(max(x for x, _ in points), whole=True)
    y_ticks = ticks(tallest * scale * 1.04, whole=not unit)

    def with_unit(y: float) -> str:
        return f"{three_digits(y)} {unit}".strip()

    plot = pygal.XY(
        width=400,
        height=230,
        margin=8,
        margin_right=16,
        show_legend=False,
        x_title=chart.x_title,
        x_labels=[{"value": tick, "label": _short(tick)} for tick in x_ticks],
        y_labels=[{"value": tick, "label": f"{_short(tick)} {unit}".strip()} for tick in y_ticks],
        xrange=(0, x_ticks[-1]),
        range=(0, y_ticks[-1]),
        x_value_formatter=three_digits,
        value_formatter=with_unit,
        truncate_label=-1,
        style=pygal.style.Style(label_font_size=11, major_label_font_size=11, title_font_size=11),
        css=[],
        js=[],
        disable_xml_declaration=True,
        no_prefix=True,
    )
    drawn = [series for series in chart.series if series.points]
    for series in drawn:
        dots = [(x, y * scale) for x, y in _thinned(series.points)]
        line = dots
        if series.fit and series.fit.shape in ("constant", "linear", "quadratic"):
            first, last = dots[0][0], dots[-1][0]
            sizes = (first + (last - first) * i / _FIT_SEGMENTS for i in range(_FIT_SEGMENTS + 1))
            line = [(n, min(max(series.fit.at(n) * scale, 0), y_ticks[-1])) for n in sizes]
        plot.add(series.name, line, show_dots=False)
        plot.add(series.name, dots, stroke=False)
    svg = ElementTree.fromstring(plot.render(is_unicode=True))
    for node in svg.iter():
        node.tag = node.tag.rpartition("}")[2]
    names = [series.name or chart.title for series in drawn]
    for group in svg.iter("g"):
        # Each of our series is two of pygal's: the line, then the dots.
        if serie := re.match(r"series serie-(\d+)", group.get("class", "")):
            number = int(serie[1]) // 2
            _style(group, number, names[number], chart.x_title)
    _share_tooltips(svg)
    svg.set("aria-label", chart.title)
    values = _values(chart.x_title, names, drawn, lambda y: with_unit(y * scale))
    legend = len(names) > 1 or names[0].lower() not in chart.title.lower()
    return Markup(_without_script_data(svg)) + (_legend(names) if legend else ""), values


def _look(number: int) -> tuple[str, str, str]:
    """A series' class, style and marker. Only the first is filled, so that none hides another."""
    style = f"--dashes:{_DASHES[number % len(_DASHES)]};--fill:{int(not number)}"
    return f"c{number % _COLOURS}", style, _MARKERS[number % len(_MARKERS)]


def _style(group: ElementTree.Element, number: int, name: str, x_title: str) -> None:
    """Gives each dot its series' marker, and a browser's plain tooltip."""
    colour, style, marker = _look(number)
    group.attrib = {"class": f"series {colour}", "style": style}
    for holder in (holders := group.findall("g[circle]")):
        x, _, y = holder.findtext("desc[@class='value']", "").partition(": ")
        dot = holder[0]
        move = f"translate({dot.get('cx')} {dot.get('cy')})" + " scale(.6)" * (len(holders) >= 20)
        dot.tag, dot.attrib = "path", {"class": "dot", "d": marker, "transform": move}
        ElementTree.SubElement(holder, "title").text = f"{name}: {y} ({x_title}: {x})"


def _share_tooltips(svg: ElementTree.Element) -> None:
    """The pointer reaches only the top dot, so it speaks for those beneath it too."""
    dots = svg.iterfind(".//g[@class='dots']")
    for pile in group_by(dots, lambda dot: dot[0].get("transform")).values():
        pile[-1][-1].text = "\n".join(dot[-1].text or "" for dot in pile)


def _legend(names: Sequence[str]) -> Markup:
    samples = (_SAMPLE.format(*_look(number), name) for number, name in enumerate(names))
    return Markup('<p class="legend lines">{}</p>').format(Markup().join(samples))


def _values(
    x_title: str, names: Sequence[str], drawn: Sequence[Series], text: Callable[[float], str]
) -> Table:
    """The dots as a table, for a reader who has no pointer."""
    columns = [dict(_thinned(series.points)) for series in drawn]
    rows = [
        [three_digits(x), *(text(column[x]) if x in column else "" for column in columns)]
        for x in sorted(set().union(*columns))
    ]
    return Table([x_title, *names], rows, words=())


def _without_script_data(svg: ElementTree.Element) -> str:
    """pygal leaves data for its own script."""
    for node in list(svg.iter()):
        for child in list(node):
            if child.tag in ("desc", "defs") or (node is svg and child.tag == "title"):
                node.remove(child)
    svg.attrib.pop("id")
    svg.set("role", "img")
    return re.sub(r"(\d\.\d)\d{4,}", r"\1", ElementTree.tostring(svg, encoding="unicode"))


def _thinned(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Evenly spaced points, the last among them."""
    return list(points[:: -math.ceil(len(points) / MAX_DOTS)])[::-1]


def _short(value: float) -> str:
    if value >= 1e6:
        return f"{three_digits(value / 1e6)}M"
    return f"{three_digits(value / 1e3)}k" if value >= 1e5 else three_digits(value)
