"""docs/options.md is made from the options. Run this module to write it again."""

from pathlib import Path

from neutron_perf.server.live_rules import NAMES
from neutron_perf.server.options import OPTIONS

PAGE = Path(__file__).parents[2] / "docs" / "options.md"
HEADING = """\
# Options

These go in the `[neutron_perf]` section of `neutron.conf`. A *live* option takes effect within
two seconds of a change to the file, with no signal or restart. A value that is not valid is logged
and ignored. `tox -e docs` writes this page.

| Option | Default | Live | Meaning |
|---|---|---|---|
"""


def page():
    rows = []
    for option in OPTIONS:
        default = ", ".join(option.default) if isinstance(option.default, list) else option.default
        shown = "" if default in (None, "", {}) else f"`{default}`"
        live = "yes" if option.mutable else ""
        rows.append(f"| `{option.name}` | {shown} | {live} | {option.help} |\n")
    return HEADING + "".join(rows)


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run tox -e docs"


def test_the_live_options_are_the_ones_that_are_read_again():
    assert {option.name for option in OPTIONS if option.mutable} == set(NAMES)


if __name__ == "__main__":
    PAGE.write_text(page())
