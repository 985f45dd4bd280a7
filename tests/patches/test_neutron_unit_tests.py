"""Neutron's own unit tests, with and without the series."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from neutron_perf.lab import patching

STOCK = Path(importlib.util.find_spec("neutron").origin).parents[1]
SERIES = patching.series_for("29")
PATCHES = sorted(SERIES.glob("*.patch"))
UNIT = "neutron/tests/unit"

TRUNK = ["services/trunk"]
WIDER = [
    *TRUNK,
    "agent/test_rpc.py",
    "api/v2/test_base.py",
    "db/test_db_base_plugin_common.py",
    "db/test_ipam_backend_mixin.py",
    "db/test_securitygroups_db.py",
    "db/test_segments_db.py",
    "extensions/test_segment.py",
    "extensions/test_address_group.py",
    "extensions/test_address_scope.py",
    "objects/db",
    "objects/qos/test_policy.py",
    "objects/qos/test_rule.py",
    "objects/test_rbac_db.py",
    "objects/test_securitygroup.py",
    "objects/test_network.py::NetworkDbObjectTestCase",
    "objects/test_ports.py::PortDbObjectTestCase",
    "objects/test_subnet.py::SubnetDbObjectTestCase",
    "objects/test_trunk.py",
    "plugins/ml2/test_ovo_rpc.py",
    "plugins/ml2/test_plugin.py::TestMl2PortBinding",
    "plugins/ml2/test_plugin.py::TestMl2PortsV2",
    "plugins/ml2/test_port_binding.py",
    "plugins/ml2/test_rpc.py",
    "services/qos/test_qos_plugin.py",
    "services/revisions",
    "test_policy.py",
]


def outcomes(folder, report, targets, *options):
    """Each test's name, and "passed", "skipped", "failure" or "error"."""
    command = [
        *(sys.executable, "-m", "pytest", "-q", "--tb=short", "--show-capture=no", "-Wignore"),
        *("--disable-plugin-autoload", "-pno:cacheprovider", f"--junitxml={report}"),
        *("--rootdir=.", "--config-file=/dev/null", "--continue-on-collection-errors"),
        *options,
        *(f"{UNIT}/{target}" for target in targets),
    ]
    subprocess.run(command, cwd=folder, check=False)
    return {
        f"{case.get('classname')}.{case.get('name')}": case[0].tag if len(case) else "passed"
        for case in ElementTree.parse(report).iter("testcase")
    }


def added_tests(*patches):
    """Their files and their names."""
    text = "".join(patch.read_text() for patch in patches)
    files = sorted(set(re.findall(rf"^\+\+\+ b/{UNIT}/(\S+)", text, re.MULTILINE)))
    return files, re.findall(r"^\+ +def (test_\w+)", text, re.MULTILINE)


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patched")
    patching.patched_copy(STOCK, folder, SERIES)
    return folder


def test_the_trunk_tests_and_the_new_ones_pass(patched, tmp_path):
    files, names = added_tests(*PATCHES)
    others = [file for file in files if not file.startswith(TRUNK[0])]
    selection = " or ".join(["(trunk and not test_trunk.py)", *names])
    found = outcomes(patched, tmp_path / "report.xml", [*TRUNK, *others], "-k", selection)
    assert {name: result for name, result in found.items() if result != "passed"} == {}
    assert {name.rpartition(".")[2] for name in found} > set(names)


@pytest.mark.slow
def test_the_wider_tests_end_as_they_did_before(patched, tmp_path):
    shutil.copytree(STOCK / "neutron", tmp_path / "neutron")
    before = outcomes(tmp_path, tmp_path / "before.xml", WIDER)
    after = outcomes(patched, tmp_path / "after.xml", WIDER)
    assert "passed" in before.values()
    assert {name: after.get(name) for name in before} == before


@pytest.mark.slow
def test_each_patch_has_a_test_that_fails_without_it(tmp_path):
    shutil.copytree(STOCK / "neutron", tmp_path / "neutron")
    for patch in PATCHES:
        files, names = added_tests(patch)
        found = []
        for part in ("--include", "--exclude"):
            subprocess.run(
                ["git", "apply", f"{part}=neutron/tests/*", patch], cwd=tmp_path, check=True
            )
            results = outcomes(tmp_path, tmp_path / "report.xml", files, "-k", " or ".join(names))
            found.append(set(results.values()))
        assert "failure" in found[0] and found[1] == {"passed"}, patch.name
