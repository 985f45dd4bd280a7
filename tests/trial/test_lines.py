"""The marks say which lines ran, and change nothing else."""

import os
import subprocess
import sys
from pathlib import Path

from neutron_perf.lab import LabSettings
from neutron_perf.trial import lines
from neutron_perf.trial.change import Build
from neutron_perf.trial.inside import WATCHED_VARIABLE, startup

FILE = "neutron/sample.py"
SOURCE = '''"""A docstring."""
from __future__ import annotations
import functools
LIMIT = 3
FOR_OTHER_FILES = 1  # missed
STEP = 2  # missed
RETRIES = 2 * STEP  # missed

class Used:
    """Its docstring."""
    size = 1
    patience = 1  # missed
    def run(self, items):
        # A comment.
        if len(items) > LIMIT:
            raise ValueError(  # missed
                items)  # missed
        try:
            found = [
                item + 1  # missed
                for item in items]
        except TypeError:  # missed
            return None  # missed
        return (not found
                or found[0])  # missed

    @functools.cache  # missed
    def never(self, flag=False):  # missed
        return flag + RETRIES + self.patience + Model.lazy  # missed

class Model:
    lazy = "joined"

class Unused:  # missed
    lazy = "joined"  # missed
'''
PROGRAM = """
from neutron import sample
print(sample.__doc__, sample.Used.__doc__, flush=True)
input()
assert sample.Used().run([]) is True
"""


def test_only_what_ran_or_was_used_is_covered(tmp_path):
    (tmp_path / "neutron").mkdir()
    (tmp_path / "neutron/__init__.py").touch()
    (tmp_path / FILE).write_text(SOURCE)
    watch = lines.Watch(Build(LabSettings(source=tmp_path)), [FILE], tmp_path)
    variables = {"PYTHONPATH": Path(startup.__file__).parent, WATCHED_VARIABLE: watch.listing}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", PROGRAM]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, **pipes) as program:
        assert program.stdout.readline() == "A docstring. Its docstring.\n"
        watch.end_start_up()
        program.communicate("\n")
    assert program.returncode == 0
    models = [(str((tmp_path / FILE).resolve()), "Model")]
    numbered = dict(enumerate(SOURCE.splitlines(), 1))

    def reached(models):
        return {numbered[number].strip() for number in watch.reached(models)[FILE]}

    assert "return (not found" in reached([]) and not any("missed" in each for each in reached([]))
    assert reached(models) - reached([]) == {"class Model:", 'lazy = "joined"'}
    assert reached([("/another/file.py", "Model")]) == reached([])
    watch.forget()
    assert not reached([])

    covered = watch.covered(models)[FILE]
    assert numbered.keys() - covered == {n for n, line in numbered.items() if "# missed" in line}


def test_locks_and_retries_are_counted_outside_comments(tmp_path):
    (tmp_path / "neutron").mkdir()
    (tmp_path / "neutron/__init__.py").touch()
    (tmp_path / FILE).write_text("query.with_for_update()\n# @retry_db_errors\n")
    watch = lines.Watch(Build(LabSettings(source=tmp_path)), [FILE], tmp_path)
    assert watch.guards() == {"with_for_update": 1}


def test_a_removed_line_must_have_run_on_stock():
    edits = {FILE: lines.Edit(frozenset({4, 5}), frozenset({4})), "a.ini": lines.Edit(set(), {1})}
    found = lines.unreached(edits, {FILE: {4}}, {FILE: {4, 5}})
    assert list(found) == [(FILE, [5], True), ("a.ini", [], False)]
