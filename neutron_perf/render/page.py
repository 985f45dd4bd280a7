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
    style: str = "",
) -> str:
    """A whole page that needs no network. `header` stands under the title.

    `style` is the CSS for a feature's own drawings. It is not escaped.
    """
    values = {"title": title, "sections": sections, "header": header, "links": links}
    return render(__package__, "page.html", style=Markup(style), **values)


def framed_cards(drawings: Mapping[str, str]) -> list[Card]:
    """A card for each SVG, by its name. A frame keeps its script apart from the page."""
    frame = Markup('<iframe sandbox="allow-scripts" title="{}" srcdoc="{}"></iframe>')
    return [
        Card(name, [Ready(frame.format(name, svg))], folded=index > 0)
        for index, (name, svg) in enumerate(drawings.items())
    ]


def blocks_html(blocks: Iterable[Block], links: Linker = _no_links) -> Markup:
    return Markup(render(__package__, "blocks.html", blocks=blocks, links=links))


def render(package: str, template: str, **values: object) -> str:
    """Fills one of the templates in that package's folder `templates`."""
    return _environment(package).get_template(template).render(**values)


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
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


def _svg(chart: Chart) -> tuple[Markup, Block]:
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
