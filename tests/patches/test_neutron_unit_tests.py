"""The unit tests of Neutron and its libraries, with and without the patches."""

import ast
import dataclasses
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.patches import shipped
from tests.patches.shipped import PATCHES, STOCK

RUNNER = Path(__file__).with_name("run_unit_tests.py")
# They test changed code, but do not mirror a changed file's path.
ALSO_AFFECTED = [
    "neutron.tests.unit.extensions.test_l3",
    "neutron.tests.unit.plugins.ml2.test_port_binding",
    "neutron.tests.unit.services.revisions.test_revision_plugin",
]
# Of the tests that name no changed function, one in this many runs.
EVERY = os.environ.get("NEUTRON_PERF_TEST_EVERY", "10")
NAMED_EVERYWHERE = {"create", "get", "get_networks", "get_object", "get_objects", "network"}


def outcomes(folder, targets, *options):
    """Each test as MODULE:.CLASS.NAME, with "passed", "skipped" or what went wrong."""
    report = folder / "report.jsonl"
    command = [sys.executable, "-Wignore", RUNNER, report, *targets, *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(map(json.loads, report.read_text().splitlines()))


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


def functions_in(file):
    nodes = ast.walk(ast.parse(file.read_text()))
    return [node for node in nodes if isinstance(node, ast.FunctionDef)]


def changed_functions(patched):
    """A test that calls or mocks one of these by name is the likeliest to break."""
    names = set()
    for file in shipped.files_of(PATCHES):
        if file.suffix == ".py" and "tests" not in file.parts and (STOCK / file).exists():
            now = set(map(ast.dump, functions_in(patched / file)))
            names |= {each.name for each in functions_in(STOCK / file) if ast.dump(each) not in now}
    return names - NAMED_EVERYWHERE


def unrelated_groups():
    """Patches that have the same needs and share no file. They can share one start of Python."""
    groups = []
    for patch in PATCHES:
        files = set(shipped.files_of([patch]))
        for group in groups:
            alike = (group[0].package, group[0].needs) == (patch.package, patch.needs)
            if alike and files.isdisjoint(shipped.files_of(group)):
                group.append(patch)
                break
        else:
            groups.append([patch])
    return groups


def part_of(patch, *, tests):
    diffs = tuple(each for each in patch.diffs if ("tests" in each[0].parts) == tests)
    return dataclasses.replace(patch, diffs=diffs)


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
    sample = ("--every", EVERY, "--naming", ",".join(changed_functions(patched)))
    found = outcomes(patched, [*modules, *ALSO_AFFECTED], *sample)
    assert list(found.values()).count("passed") > 300

    again = {}
    for test in failures(found):
        module, _, name = test.partition(":")
        again.setdefault(module, []).append(name.partition("(")[0].rpartition(".")[2])
    # With all these modules imported, stock Neutron refuses a member's port delete too.
    on_patched = failures(outcomes(patched, targets(again)))
    on_stock = failures(outcomes(shipped.copy_packages(tmp_path, PATCHES), targets(again)))
    assert {test: end for test, end in on_patched.items() if test not in on_stock} == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "group", unrelated_groups(), ids=lambda group: ",".join(map(shipped.short_name, group))
)
def test_a_patch_passes_its_tests_with_what_it_needs_and_fails_them_without_itself(group, tmp_path):
    *needed, _ = shipped.with_its_needs(group[0])
    tests, code = ([part_of(patch, tests=wanted) for patch in group] for wanted in (True, False))
    their_tests = targets(added_tests(group))
    shipped.apply(shipped.copy_packages(tmp_path, group), [*needed, *tests])
    failed = {test.partition(":")[0] for test in failures(outcomes(tmp_path, their_tests))}
    assert [patch.name for patch in group if failed.isdisjoint(added_tests([patch]))] == []
    found = outcomes(shipped.apply(tmp_path, code), their_tests)
    assert found and failures(found) == {}
