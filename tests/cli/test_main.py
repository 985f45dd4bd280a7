"""What every command does when it fails."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli import doctor
from neutron_perf.cli.main import COMMANDS, main

TRACES = Path(__file__).parents[2] / "traces" / "stock"


@pytest.fixture
def failing(monkeypatch, capsys):
    """The exit status and error output of a command that does this with its file."""

    def run(work, file="x"):
        monkeypatch.setattr(doctor, "run", lambda args: work(Path(file)))
        return main(
            ["doctor", "--config-file", "x", f"--config-dir={file}"]
        ), capsys.readouterr().err

    return run


def raising(error):
    def work(path):
        raise error

    return work


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "out of memory"),
        (UserError("no file a\x1b[2J\nb\x9b\u202e"), r"no file a\x1b[2J\nb\x9b\u202e"),
        (OSError("bad \x1b]0;title\a"), r"bad \x1b]0;title\x07"),
        (BrokenPipeError(32, "Broken pipe"), "Broken pipe"),  # a socket's, with our output open
    ],
)
def test_a_known_cause_is_one_plain_line(failing, error, words):
    status, text = failing(raising(error))
    assert (status, text.count("\n")) == (2, 1)
    assert words in text


def test_a_fault_of_our_own_is_not_a_failed_check(failing):
    status, text = failing(raising(KeyError("\x1b[2J")))
    assert status == 2
    assert "Traceback" in text
    assert "\x1b" not in text


def test_a_symlink_loop_and_an_unknown_home(failing, tmp_path):
    loop = tmp_path / "loop"
    loop.symlink_to(loop)
    for work, file, words in (
        (lambda path: path.resolve(strict=True), loop, "symbolic links"),
        (Path.expanduser, "~nosuchuser/x", "~nosuchuser"),
    ):
        status, text = failing(work, file)
        assert (status, text.count("\n")) == (2, 1)
        assert words in text


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("explain x", "'.[cli]'"),
        ("flame", "'.[cli]'"),
        ("run trunk --cloud mine", "'.[cli]'"),
        ("run trunk", "'.[lab]'"),
        ("serve", "'.[lab]'"),
        ("doctor", "with its dependencies"),
    ],
)
def test_a_missing_package_names_the_smallest_install(monkeypatch, capsys, words, advice):
    monkeypatch.setitem(sys.modules, f"neutron_perf.cli.{words.split()[0]}", None)
    assert main(words.split()) == 2
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize("words", [["explain", TRACES], ["explain", "--json", TRACES]])
def test_a_closed_pipe_is_not_a_failed_check(words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        command = [sys.executable, "-m", "neutron_perf", *words]
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit) as ended:
        main([name, "--help"])
    assert ended.value.code == 0
    assert f"neutron-perf {name}" in capsys.readouterr().out
