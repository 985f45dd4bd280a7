"""docs/reference/options.md is made from the options. Run this module to write it again."""

from pathlib import Path

from neutron_perf.server.live_rules import NAMES
from neutron_perf.server.options import BY_TOPIC, OPTIONS

PAGE = Path(__file__).parents[2] / "docs/reference/options.md"
HEADING = """\
# Options

neutron-perf's options go in the `[neutron_perf]` section of `neutron.conf`:

```ini
[neutron_perf]
sample_rate = 0.01
exporters = otlp+http://jaeger:4318
```

A *live* option takes effect within two seconds of saving the file, with no signal or restart.
The other options need a restart.
[`neutron-perf doctor`](../how-to/production.md#neutron-perf-doctor) checks them all.
"""
TABLE = """
## {topic}

| Option | Default | Live | Meaning |
|---|---|---|---|
"""
ENDING = """
## Wrong values

A wrong value never stops Neutron. The log names the option, but never quotes its line. These
values are wrong:

- A number that is empty, out of range, `nan` or `inf`.
- A value with a `#` or `;` comment after it.
- A value with an indented line below it, which oslo.config reads as part of the value. A list
  may continue on an indented line after a comma.

In a running server, the option keeps its last good value. That is also so if its name is now
misspelt, indented or in the wrong section. At start, the option takes its default. The exception
is `resource_ids`, which then starts as false.

## Removing an option

Configuration management may leave a file empty or half-written for a moment. That looks the same
as options that were removed on purpose. So one rule covers both: **a running server never records
more because a line is missing.** Only a value that you write out, or a restart, does that.

- If you remove `sample_rate = 0.5`, sampling stops at once, because the default records less.
- If you remove `resource_ids = false` or `include = ...`, the option keeps its value, and the log
  says so. Write `resource_ids = true` or `include =` in the place of that line.
- The same holds if you delete a file from a `--config-dir`, or if an earlier line or file has
  another value for the option.

A value counts as written out once its line has ended. If the file ends in a list that could go
on, such as after a comma, add a blank line.

If a file cannot be read or parsed, or a `--config-file` is missing, its last good options stay.

<!-- `tox -e docs` writes this page from the options' help texts. -->
"""


def row(option):
    default = ", ".join(option.default) if isinstance(option.default, list) else option.default
    shown = "" if default in (None, "", {}) else f"`{str(default).lower()}`"
    return f"| `{option.name}` | {shown} | {'yes' if option.mutable else ''} | {option.help} |\n"


def page():
    tables = (TABLE.format(topic=t) + "".join(map(row, group)) for t, group in BY_TOPIC.items())
    return HEADING + "".join(tables) + ENDING


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run tox -e docs"


def test_the_live_options_are_the_ones_that_are_read_again():
    assert {option.name for option in OPTIONS if option.mutable} == set(NAMES)


if __name__ == "__main__":
    PAGE.write_text(page())
