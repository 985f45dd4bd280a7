"""`check` on a checkout that the shipped baselines do not fit."""

import re
import subprocess
from pathlib import Path

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.lab import LabSettings, releases
from neutron_perf.testing.suite.runner import FOLDER, SuiteRun
from neutron_perf.trial import merge_base
from tests.cli.test_check import FAULTS, check, checkout  # noqa: F401

NEXT_CYCLE = "\nCURRENT_RELEASE = '2027.1'\n"


def git(folder, words):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words.split()]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def commit(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add .")
    git(folder, "commit -q --no-gpg-sign -m change")
    return git(folder, "rev-parse HEAD")


@pytest.mark.parametrize(
    ("version", "cycle", "expected"),
    [
        ("29.0.0", "2026_2", True),
        ("29.0.1.dev7", "2026_2", True),
        ("26.0.0", "2025_1", True),
        ("29.0.0", "2027_1", False),
        ("29.0.0", "2026_1", False),
        ("29.0.0.0b2.dev105", "2026_2", False),
        ("90.0.0", "2057_1", False),
    ],
)
def test_whose_baselines_are_shipped(tmp_path, version, cycle, expected):
    file = tmp_path / merge_base.MIGRATIONS
    file.parent.mkdir(parents=True)
    file.write_text(f"CURRENT_RELEASE = migration.RELEASE_{cycle}\n")
    neutron = releases.Installation(Path(), version, tmp_path, "")
    assert merge_base.has_baselines(neutron, SuiteRun(None, FOLDER, False, "")) is expected


def test_the_installed_release_is_told_from_its_code():
    neutron = releases.find(LabSettings())
    assert merge_base.release_of(neutron.folder) == int(neutron.version.partition(".")[0])


def test_the_base_is_where_the_branch_left_the_one_that_reviews_go_to(tmp_path):
    git(tmp_path, "init -q -b work")
    first = commit(tmp_path, {"neutron/__init__.py": ""})
    with pytest.raises(UserError, match="name a commit with --against"):
        merge_base.find(tmp_path, None)
    second = commit(tmp_path, {"neutron/a.py": ""})
    third = commit(tmp_path, {"neutron/tests/test_a.py": ""})
    git(tmp_path, f"branch master {first}")
    assert merge_base.find(tmp_path, None) == first
    git(tmp_path, f"update-ref refs/remotes/fork/master {first}")
    git(tmp_path, f"update-ref refs/remotes/gerrit/master {second}")
    assert merge_base.find(tmp_path, None) == second
    assert merge_base.find(tmp_path, "HEAD~2") == first
    assert merge_base.is_changed(tmp_path, first) and not merge_base.is_changed(tmp_path, second)

    git(tmp_path, f"update-ref refs/remotes/gerrit/stable/2027.1 {third}")
    commit(tmp_path, {".gitreview": "[gerrit]\r\ndefaultbranch=stable/2027.1\r\n"})
    assert merge_base.find(tmp_path, None) == third


def test_a_wrong_against_is_refused_before_neutron_boots(tmp_path, capsys):
    git(tmp_path, "init -q")
    commit(tmp_path, {"neutron/__init__.py": ""})
    for flags, cause in [
        (["--against", "HEAD"], "needs a Git checkout"),
        (["--against", "HEAD", "--update"], "takes no"),
        (["--against", "nothing", "--source", str(tmp_path)], "cannot find where"),
    ]:
        assert main(["check", *flags]) == 2
        assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_master_is_held_to_its_merge_base(check, tmp_path):  # noqa: F811
    source = checkout(tmp_path, "db/migration/cli.py", r"\nCURRENT_RELEASE = .*?\n", NEXT_CYCLE)
    git(source, "init -q -b master")
    commit(source, {".gitignore": "__pycache__\n"})
    git(source, "checkout -q -b mine")
    file, pattern, replacement, words, expected = FAULTS["dropped filter"]
    text = (source / "neutron" / file).read_text()
    commit(source, {f"neutron/{file}": re.sub(pattern, replacement, text, count=1, flags=re.S)})

    status, output = check("--source", source, "-k", words)
    at_base, _, on_branch = output.partition("Comparing")
    assert status == 1 and "1 passed" in at_base, output
    assert re.search(expected, on_branch, re.S), output
    assert not git(source, "status --porcelain")
