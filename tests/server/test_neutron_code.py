"""Only the release itself is labelled as the release."""

import importlib.metadata
import shutil
import subprocess

import pytest

from neutron_perf.server.neutron_code import tags_of
from neutron_perf.traces.neutron_code import describe

RELEASE = importlib.metadata.distribution("neutron")


@pytest.fixture
def package(tmp_path):
    others = shutil.ignore_patterns("tests", "__pycache__", "locale")
    return shutil.copytree(RELEASE.locate_file("neutron"), tmp_path / "neutron", ignore=others)


def test_changed_added_and_removed_files_are_counted(package):
    assert describe(tags_of(package, RELEASE)) == RELEASE.version
    (package / "policy.py").write_text("")
    assert describe(tags_of(package, RELEASE)) == f"{RELEASE.version} with 1 file changed"
    (package / "manager.py").rename(package / "other.py")
    assert describe(tags_of(package, RELEASE)) == f"{RELEASE.version} with 3 files changed"


def test_a_checkout_is_named_by_its_commit(tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    file = tmp_path / "neutron/db/api.py"
    file.parent.mkdir(parents=True)
    file.touch()
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(*arguments)
    commit = f"at commit {git('rev-parse', 'HEAD')[:12]}"
    assert describe(tags_of(tmp_path / "neutron", RELEASE)) == commit
    file.write_text("edited = True")
    assert describe(tags_of(tmp_path / "neutron", RELEASE)) == f"{commit} with uncommitted changes"
