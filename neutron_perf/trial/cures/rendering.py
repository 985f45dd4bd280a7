"""Fills in the templates of new files for Neutron."""

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("neutron_perf.trial.cures"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def render(name: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{name}.jinja").render(values)
