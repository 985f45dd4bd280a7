"""A worker's search for its own leak."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_perf.counters.model import Usage

PROGRAM = Path(__file__).with_name("neutron_leaky.py")


def search(way, where="in a call"):
    program = f"import neutron_leaky; neutron_leaky.main({way!r}, {where!r})"
    told = subprocess.check_output([sys.executable, "-c", program], cwd=PROGRAM.parent, timeout=300)
    assert b"s3cret" not in told
    ((key, row),) = json.loads(told)
    usage = Usage.from_row(row)
    assert usage.memory_bytes / usage.calls == pytest.approx(96_000, rel=0.1)
    return key[:3]


@pytest.mark.parametrize(
    ("way", "holder"),
    [
        ("strings", "neutron_leaky.STRINGS"),
        ("nested", "neutron_leaky.BY_PROJECT[...]"),
        ("in_a_set", "neutron_leaky.Plugin.seen"),
        ("in_a_cache", "the cache of neutron_leaky.cached"),
    ],
)
def test_it_finds_the_holder_the_line_and_the_operation(way, holder):
    lines = PROGRAM.read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if line.endswith(f"# {way}"))
    assert search(way) == [holder, f"neutron_leaky.py:{number} in {way}", "PUT /leaky"]


def test_no_operation_is_blamed_for_a_threads_leak():
    assert search("strings", "outside") == ["neutron_leaky.STRINGS", "", ""]
