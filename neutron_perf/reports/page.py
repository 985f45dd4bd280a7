"""Renders the templates. Every value is escaped unless it is Markup."""

from functools import cache

import jinja2
from markupsafe import Markup

from neutron_perf.analysis.case import counted, duration
from neutron_perf.reports.charts import line_chart


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neutron_perf.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        svg=line_chart,
        number="{:,}".format,
        us=duration,
        counted=counted,
        prose=_with_code,
    )
    return environment


def _with_code(text: str) -> Markup:
    """Sets what stands between backticks as code."""
    parts = text.split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part
        for index, part in enumerate(parts)
    )
