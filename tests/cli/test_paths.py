"""Walks every path that any command takes. A new one counts as an output until it is listed."""

import argparse
import os
import re
from pathlib import Path
from unittest import mock

import pytest

from neutron_perf.cli import main as cli
from neutron_perf.lab import Lab
from neutron_perf.results.model import Result, Sample
from neutron_perf.results.result_file import write_result

INPUTS = {
    "try --diff",
    "try --like",
    "--source",
    "--from-dump",
    "--python",
    "--config-file",
    "--config-dir",
    "--token-file",
    "flame --traces",
    "flame --from",
    "top --traces",
}
# What each needs beside the flag, to get as far as writing.
COMMAND_LINES = {
    **{name: [name] for name in cli.COMMANDS if name != "run"},
    "audit": ["audit", "--accept", "all"],
    "check": ["check", "--update"],
    "compare": ["compare", "a", "b"],
    "explain": ["explain", "a", "--accept", "all"],
    "flame": ["flame", "--pid", str(os.getpid()), "--duration", "1"],
    "serve": ["serve", "--port", "0"],
    "top": ["top", "a"],
    "trend": ["trend", "a", "b"],
    **{f"run {name}": ["run", name] for name in ("trunk", "load", "ovsdb-ports")},
}
# These write only in another mode of their command.
OTHER_MODES = {
    ("flame", "--store"): ["flame", "--keep", "--pid", str(os.getpid())],
    ("try", "--out"): ["try", "--finding", "Port.fixed_ips", "--seen-in", "GET /v2.0/ports"],
}
TRACE = f"{'ab' * 16}.json"
PARTS = ("result.json", "report.html", f"traces/{TRACE}", "flames/steps.samples")
# No command line names the run `kept`.
VICTIMS = {
    "FILE": [*(f"kept/{part}" for part in PARTS), "link.html", f"loose/{TRACE}"],
    "DIR": ["kept/traces", "kept/flames/new", "kept/result.json", "linked-traces"],
}


def path_flags(name):
    if name.split()[0] not in cli.COMMANDS:
        return []
    with mock.patch.object(cli.OneLineParser, "parse_args", lambda parser, words: parser):
        parser = cli.parse(COMMAND_LINES[name])
    [commands] = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    return [
        (name, action.option_strings[0], action.metavar)
        for action in commands.choices[name.split()[0]]._actions
        if action.option_strings and action.metavar in ("FILE", "DIR", "FOLDER", "PATH")
    ]


FLAGS = [flag for name in COMMAND_LINES for flag in path_flags(name)]
OUTPUTS = [each for each in FLAGS if INPUTS.isdisjoint({each[1], " ".join(each[:2])})]


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Gives the one line with which a command refuses to start. It must have changed nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Lab, "__enter__", lambda lab: pytest.fail("a lab was started"))
    for run in map(Path, ("a", "b", "kept")):
        for part in PARTS:
            (run / part).parent.mkdir(parents=True, exist_ok=True)
            (run / part).write_text("# measured\n")
        write_result(Result(workload="w", samples=[Sample(operation="x", size=1, seconds=1)]), run)
    Path("token").write_text("secret\n")
    Path("loose").mkdir()
    Path("loose", TRACE).write_text("# measured\n")
    Path("link.html").symlink_to("kept/result.json")
    Path("linked-traces").symlink_to("kept/traces")
    Path("loop").symlink_to("loop")
    before = contents()

    def refusal(*words):
        assert cli.main(words) == 2
        assert contents() == before
        [line] = capsys.readouterr().err.splitlines()
        return line

    return refusal


def test_the_walk_finds_the_outputs():
    assert {("check", "--junit", "FILE"), ("run trunk", "--lab-folder", "DIR")} < set(OUTPUTS)


@pytest.mark.parametrize(("name", "flag", "kind"), OUTPUTS)
def test_no_output_destroys_a_measurement(refusal, name, flag, kind):
    for victim in VICTIMS["FILE" if kind == "FILE" else "DIR"]:
        line = refusal(*OTHER_MODES.get((name, flag), COMMAND_LINES[name]), flag, victim)
        assert re.search(f"{flag} .*(would overwrite|the name of the page)", line)


@pytest.mark.parametrize(("name", "flag", "kind"), FLAGS)
def test_a_path_that_leads_nowhere_gets_one_line(refusal, name, flag, kind):
    assert "no such user" in refusal(*COMMAND_LINES[name], f"{flag}=~nosuchuser/x")
    assert "symbolic links" in refusal(*COMMAND_LINES[name], flag, "loop/x")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("compare a b --html x.html --markdown x.html", "another output"),
        ("check --out new --junit new/report.html", "part of the run"),
        ("check --out new --junit new", "another output"),
        ("run trunk --out new --lab-folder new/traces", "part of the run"),
        ("serve --port 0 --export file://{here}/kept/traces", "part of the run"),
        ("compare a/report.html b --markdown a/report.html", "would overwrite"),
        ("explain a --token-file token --markdown token", "would overwrite an input"),
        ("compare loop b", "symbolic links"),
        ("trend a ~nosuchuser/b", "no such user"),
        ("compare a b --html=", "the path is empty"),
    ],
)
def test_outputs_and_inputs_do_not_collide(refusal, words, cause):
    assert cause in refusal(*words.format(here=Path.cwd()).split())


@pytest.mark.parametrize(("name", "flag"), [each[:2] for each in OUTPUTS if each[2] != "FILE"])
def test_a_folder_that_may_not_be_written_is_refused_before_the_work(refusal, name, flag):
    words = OTHER_MODES.get((name, flag), COMMAND_LINES[name])
    # The kernel closes this folder even to root.
    assert "you may not write in /proc/sys" in refusal(*words, flag, "/proc/sys/new")
