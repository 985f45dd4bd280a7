"""Diffs against the installed Neutron."""

import difflib
import functools

from neutron_perf.lab import LabSettings
from neutron_perf.trial.change import Build

ROUTERS, MODELS = "neutron/db/models/l3.py", "neutron/db/models_v2.py"
# Each is a file, a text in it, and the text that takes its place.
LAZY_PORTS = (
    ROUTERS,
    "load_on_pending=True),\n        lazy='selectin')",
    "load_on_pending=True),\n        lazy='select')",
)
SELECTED_ENTRIES = (
    MODELS,
    "NetworkRBAC, lazy='joined', uselist",
    "NetworkRBAC, lazy='selectin', uselist",
)
JOINED_TAGS = "neutron/db/models/tag.py", "lazy='selectin'", "lazy='joined'"


@functools.cache
def stock():
    return Build(LabSettings())


def diff_of(file, old, new):
    before = stock().path_of(file).read_text()
    assert before.count(old) == 1
    lines = (text.splitlines(keepends=True) for text in (before, before.replace(old, new)))
    return "".join(difflib.unified_diff(*lines, f"a/{file}", f"b/{file}"))


def write_diff(path, *edits):
    path.write_text("".join(diff_of(*edit) for edit in edits))
    return path
