"""The commands, flags and settings that a release documented are still there. Additions pass."""

import copy
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_perf.lab import patching

from . import surface
from .surface import lacking

ROOT = Path(__file__).parents[2]


def test_options(offered):
    assert list(lacking(offered["options"], surface.as_json(surface.options()))) == []


def test_policy_and_extras(offered):
    for kind, now in surface.policy_and_extras().items():
        assert list(lacking(offered["vocabulary"][kind], now)) == []


def test_commands_and_flags(offered):
    now = {name: surface.flags(surface.command(), name.split()) for name in offered["commands"]}
    assert list(lacking(offered["commands"], now)) == []


def test_the_documented_command_lines_parse(offered):
    lines = offered["documented commands"]
    assert [n for n in lines if not surface.parses(surface.command(), shlex.split(n))] == []


def test_patching_runs_as_a_module(offered):
    assert list(lacking(offered["patching"], surface.flags(patching.main, []))) == []
    command = [sys.executable, "-m", "neutron_perf.lab.patching", "--help"]
    assert "--reverse" in subprocess.check_output(command, text=True)


def test_entry_points_load(offered):
    for group, (name, _) in offered["entry points"].items():
        assert surface.entry_point(group, name)


@pytest.mark.parametrize(
    ("kind", "files"), [("devstack", "devstack/**/*"), ("variables", "neutron_perf/**/*.py")]
)
def test_variables_are_still_read(offered, kind, files):
    text = "".join(file.read_text() for file in ROOT.glob(files) if file.is_file())
    assert set(offered[kind]) <= set(re.findall(r"NEUTRON_PERF_\w+", text))


def test_a_lost_flag_is_noticed(offered):
    now = copy.deepcopy(offered["commands"])
    now["flame"]["--renamed"] = now["flame"].pop("--pid")
    [lost] = lacking(offered["commands"], now)
    assert lost.startswith("/flame/--pid")
