"""`git am` takes each series on the release, and `git am -3` on a checkout that has moved on."""

import os
import re
import shutil
import subprocess

import pytest

from tests.patches import refresh, shipped

EACH_SERIES = pytest.mark.parametrize("series", shipped.SERIES, ids=lambda its: its[0].package)
IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
REMARK = "  # changed since the release\n"


def git(folder, *arguments, check=True):
    program = shutil.which("git") or pytest.skip("git is not on PATH")
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        [program, *IDENTITY, *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def release(folder, series):
    shipped.copy_touched_files(folder, series)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Release")
    return folder


def paths(series):
    return [patch.path for patch in series]


def texts(folder, series):
    return {file: (folder / file).read_text() for file in shipped.files_of(series)}


def move_context(folder, series):
    """Edits a line of context, three lines from any change, in each file that has one.

    Where a patch builds on another's lines, git needs a blob that this checkout will not hold.
    """
    diffs = [(patch, *each) for patch in series for each in patch.diffs]
    moved = []
    for file in shipped.files_of(series):
        lines, its = refresh.released(file), [diff for _, name, diff in diffs if name == file]
        if not lines or not all(f"index {refresh.blob(lines)}" in diff for diff in its):
            continue
        near = set(re.findall(r"(?m)^[ -](.*\n)(?=[+-])|^[+-].*\n (.*\n)", "".join(its)))
        taken = {line for pair in near for line in pair}
        for line in re.findall(r"(?m)^@@.*\n (.+\n) .*\n .*\n[+-]", its[-1]):
            if lines.count(line) == 1 and line not in taken and f"-{line}" not in "".join(its):
                lines[lines.index(line)] = line.rstrip("\n") + REMARK
                (folder / file).write_text("".join(["# a new first line\n", *lines]))
                moved.append(file)
                break
    git(folder, "commit", "-am", "Move on")
    return moved


def unmoved(found):
    return {
        file: text.removeprefix("# a new first line\n").replace(REMARK, "\n")
        for file, text in found.items()
    }


@EACH_SERIES
def test_the_index_lines_and_line_numbers_are_up_to_date(series):
    stale = [
        patch.name for patch, text in refresh.refreshed(series) if text != patch.path.read_text()
    ]
    assert not stale, "run: python -m tests.patches.refresh"


@EACH_SERIES
def test_git_has_each_blob_that_an_index_line_starts_from(series, tmp_path):
    git(release(tmp_path, series), "am", *paths(series))
    held = git(tmp_path, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").stdout
    diffs = [diff for patch in series for _, diff in patch.diffs]
    named = {re.search(r"(?m)^index (\w+)\.\.", diff)[1] for diff in diffs}
    assert named - {refresh.NO_FILE} <= set(held.split())


@EACH_SERIES
def test_a_three_way_merge_takes_the_series_where_context_has_changed(series, tmp_path):
    expected = shipped.apply(shipped.copy_touched_files(tmp_path / "plain", series), series)
    checkout = release(tmp_path / "checkout", series)
    moved = move_context(checkout, series)
    assert git(checkout, "am", *paths(series), check=False).returncode
    git(checkout, "am", "--abort")

    git(checkout, "am", "-3", *paths(series))
    found = texts(checkout, series)
    assert unmoved(found) == texts(expected, series)
    assert [file for file, text in found.items() if REMARK in text] == moved
