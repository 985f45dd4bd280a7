import importlib.metadata
import shlex
import sys

import pytest
from packaging.requirements import Requirement

from neutron_perf.lab import LabSettings, releases, requirements

LINES = [
    "# a comment",
    "Oslo.Config>=99 # Apache-2.0",
    "oslo.service[threading]>=1.0",
    "never-made>=1;sys_platform!='win32'",
    "only-for-old-pythons;python_version<'3.9'",
    "-c constraints.txt",
]


@pytest.mark.parametrize("text", ["\n".join(LINES), "\ufeff" + "\r\n".join(LINES[1:]) + "\r\n"])
def test_a_checkout_is_told_what_to_install(tmp_path, capsys, text):
    (tmp_path / "neutron").mkdir()
    (tmp_path / "neutron/__init__.py").touch()
    (tmp_path / "requirements.txt").write_bytes(text.encode())
    for _ in range(2):
        releases.find(LabSettings(source=tmp_path))
    [line] = capsys.readouterr().err.splitlines()
    assert f"Oslo.Config>=99 (installed: {importlib.metadata.version('oslo.config')})" in line
    command = shlex.split(line.partition("Run: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", "Oslo.Config>=99", "never-made>=1"]


def test_a_library_from_its_own_master_is_new_enough(tmp_path):
    (tmp_path / "requirements.txt").write_text("neutron-lib>=5.2.0\n")
    assert not requirements.unmet(tmp_path, {"neutron_lib": "5.3.0.dev4"}, "3.14.0")
    assert requirements.unmet(tmp_path, {"neutron_lib": "5.1.0"}, "3.14.0")


def test_installing_us_keeps_a_checkout_of_master():
    setup = (releases.PACKAGE.parent / "setup.cfg").read_text().split()
    [wanted] = [Requirement(word) for word in setup if word.startswith("neutron>")]
    for version in ("26.0.0", "30.0.0.0b2.dev5", "40.0.0"):
        assert wanted.specifier.contains(version, prereleases=True)
