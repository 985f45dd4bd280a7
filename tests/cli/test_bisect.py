"""`check --bisect`, on a Git repository made of a copy of Neutron."""

import importlib.util
import os
import py_compile
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_perf.cli.main import main
from tests.cli.test_check import FAULTS

CHECK = [sys.executable, "-m", "neutron_perf", "check", "--bisect", "-k", "qos"]


def test_what_is_not_the_commits_doing_stops_git(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for arguments, cause in [
        ([], "not a Neutron checkout"),
        (["--typo"], "unrecognized arguments"),
        (["--update"], "takes no --update"),
        (["--baselines", "none"], "not a folder"),
    ]:
        assert main(["check", "--bisect", *arguments]) == 128
        assert cause in capsys.readouterr().err


def test_a_commit_that_does_not_boot_is_skipped_whatever_its_old_bytecode_says(tmp_path):
    module = tmp_path / "neutron" / "__init__.py"
    module.parent.mkdir()
    module.write_text("raise ImportError('earlier')")
    py_compile.compile(module, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    for text in ("first", "later"):
        module.write_text(f"raise ImportError('{text}')")
        os.utime(module, (1, 1))
        done = subprocess.run(CHECK, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 125, done.stderr
        assert re.search(f"cannot be tested: .*ImportError: {text}", done.stderr)


@pytest.mark.slow
def test_git_bisect_run_finds_a_planted_regression(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUTRON_PERF_FAILURES", str(tmp_path))
    checkout = tmp_path / "checkout"
    installed = Path(importlib.util.find_spec("neutron").origin).parent
    ignored = shutil.ignore_patterns("tests", "locale", "__pycache__")
    shutil.copytree(installed, checkout / "neutron", ignore=ignored)

    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *words]
        done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def commit(subject, file="version.py", pattern=r"\Z", replacement="# edited\n"):
        path = checkout / "neutron" / file
        source, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.S)
        assert count
        path.write_text(source)
        git("commit", "-qam", subject)

    git("init", "-q")
    git("add", ".")
    commit("The release")
    commit("Edit a comment")
    commit("Load fixed IPs lazily", *FAULTS["lazy load per item"][:3])
    commit("Edit another")
    commit("Import what is not there", "manager.py", r"\Z", "import no_such_module\n")
    commit("Mend the import", "manager.py", "import no_such_module\n", "")
    for number in range(3):
        commit(f"Edit comment {number}")

    git("bisect", "start", "HEAD", "HEAD~8")
    output = git("bisect", "run", *CHECK)
    print(output)
    assert re.search(r"is the first bad commit.*Load fixed IPs lazily", output, re.S)
    assert "cannot be tested" in output
    verdicts = re.findall(r"^# (\w+): \[\w+\] (.*)", git("bisect", "log"), re.M)
    assert {("skip", "Import what is not there"), ("good", "Edit a comment")} <= set(verdicts)

    (tmp_path / "empty").mkdir()
    git("checkout", "-q", "refs/bisect/bad~1")
    done = subprocess.run([*CHECK, "--baselines", tmp_path / "empty"], cwd=checkout)
    assert done.returncode == 128
