"""Writes sections as HTML, and fills the templates. Every value is escaped unless it is Markup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby

import jinja2
from markupsafe import Markup, escape

from neutron_perf.basics.words import counted, duration
from neutron_perf.render.sections import Block, Card, Cell, Chart, Ready, Section, Text, TraceLink

# Gives the links to a trace and a span in it.
Linker = Callable[[TraceLink], Markup]


def _no_links(link: TraceLink) -> Markup:
    return Markup()


def page_of(
    title: str,
    sections: Sequence[Section],
    header: Sequence[Block] = (),
    links: Linker = _no_links,
) -> str:
    """A whole page that needs no network. `header` stands under the title."""
    return render("page.html", title=title, sections=sections, header=header, links=links)


def flame_section(title: str, note: str, flames: Mapping[str, str]) -> Section:
    """`flames` has each flamegraph's SVG by its name."""
    frame = Markup('<iframe class="flame" sandbox="allow-scripts" title="{}" srcdoc="{}"></iframe>')
    cards = [
        Card(name, [Ready(frame.format(name, svg))], folded=index > 0)
        for index, (name, svg) in enumerate(flames.items())
    ]
    return Section("flamegraphs", title, [Text(note, "muted"), *cards])


def blocks_html(blocks: Iterable[Block], links: Linker = _no_links) -> Markup:
    return Markup(render("blocks.html", blocks=blocks, links=links))


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neutron_perf.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        svg=_svg,
        number=lambda count: "-" if count is None else f"{count:,}",
        us=duration,
        counted=counted,
        prose=_with_code,
        by_kind=_by_kind,
        cell=_cell,
        html=blocks_html,
    )
    return environment


def _svg(chart: Chart) -> Markup:
    from neutron_perf.render.charts import line_chart  # pygal is slow to import

    return line_chart(chart)


def _by_kind(blocks: Iterable[Block]) -> Iterable[tuple[str, Iterable[Block]]]:
    return groupby(blocks, key=lambda block: type(block).__name__)


def _cell(cell: Cell, links: Linker) -> Markup:
    match cell:
        case Text(text, tone):
            return Markup('<span class="{}">{}</span>').format(tone, text)
        case TraceLink():
            return links(cell)
        case Ready(html):
            return escape(html)
    return escape(cell)


def _with_code(text: str) -> Markup:
    """Sets what stands between backticks as code."""
    parts = text.split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part
        for index, part in enumerate(parts)
    )
