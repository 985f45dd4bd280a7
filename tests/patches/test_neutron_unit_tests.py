"""The unit tests of Neutron and its libraries, with and without the patches."""

import dataclasses
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.patches import shipped
from tests.patches.shipped import PATCHES

RUNNER = Path(__file__).with_name("run_unit_tests.py")
# They test changed code, but do not mirror a changed file's path.
ALSO_AFFECTED = [
    "neutron.tests.unit.extensions.test_l3",
    "neutron.tests.unit.plugins.ml2.test_port_binding",
    "neutron.tests.unit.services.revisions.test_revision_plugin",
]


def outcomes(folder, targets):
    """Each test as MODULE:.CLASS.NAME, with "passed", "skipped" or what went wrong."""
    report = folder / "report.json"
    command = [sys.executable, "-Wignore", RUNNER, report, *targets]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(report.read_text())


def failures(found):
    return {test: end for test, end in found.items() if end not in ("passed", "skipped")}


def module_of(file):
    return ".".join(file.with_suffix("").parts)


def added_tests(patches):
    """Their names, by module."""
    added = {}
    for file, diff in (each for patch in patches for each in patch.diffs):
        if names := re.findall(r"^\+ +def (test_\w+)", diff, re.MULTILINE):
            added.setdefault(module_of(file), []).extend(names)
    return added


def targets(tests):
    return [f"{module}:{','.join(names)}" for module, names in tests.items()]


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    return shipped.apply(shipped.copy_packages(tmp_path_factory.mktemp("all"), PATCHES), PATCHES)


def test_the_tests_that_the_patches_add_pass(patched):
    added = added_tests(PATCHES)
    found = outcomes(patched, targets(added))
    assert failures(found) == {}
    passed = " ".join(test for test, end in found.items() if end == "passed")
    assert [name for names in added.values() for name in names if f".{name}" not in passed] == []


@pytest.mark.slow
def test_no_test_of_a_changed_module_fails_unless_it_fails_on_stock(patched, tmp_path):
    files = set()
    for file in shipped.files_of(PATCHES):
        package, *folders, name = file.parts
        mirrors = (Path(package, top, *folders, f"test_{name}") for top in ("tests/unit", "tests"))
        files |= {each for each in (file, *mirrors) if each.match("test_*.py")}
    modules = [module_of(file) for file in sorted(files) if (patched / file).exists()]
    found = outcomes(patched, [*modules, *ALSO_AFFECTED])
    assert list(found.values()).count("passed") > 1000

    again = {}
    for test in failures(found):
        module, _, name = test.partition(":")
        again.setdefault(module, []).append(name.partition("(")[0].rpartition(".")[2])
    on_stock = failures(outcomes(shipped.copy_packages(tmp_path, PATCHES), targets(again)))
    assert {test: end for test, end in failures(found).items() if test not in on_stock} == {}


@pytest.mark.slow
@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.name)
def test_a_patch_passes_its_tests_with_only_what_it_needs_and_fails_them_without(patch, tmp_path):
    *needed, _ = shipped.with_its_needs(patch)
    tests, code = (
        dataclasses.replace(
            patch, diffs=tuple(each for each in patch.diffs if ("tests" in each[0].parts) == wanted)
        )
        for wanted in (True, False)
    )
    its_tests = targets(added_tests([patch]))
    shipped.apply(shipped.copy_packages(tmp_path, [patch]), [*needed, tests])
    assert failures(outcomes(tmp_path, its_tests))
    found = outcomes(shipped.apply(tmp_path, [code]), its_tests)
    assert found and failures(found) == {}
