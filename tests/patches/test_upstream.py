"""The patches pass the checks that Neutron's reviewers and its pep8 job would make."""

import collections
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.environments import CHECKOUT
from tests.patches import shipped
from tests.patches.shipped import PATCHES, STOCK

NEUTRON = [patch for patch in PATCHES if not patch.library]
NOTE_SECTIONS = {"features", "issues", "upgrade", "deprecations", "security", "fixes", "other"}

# These settings are those of Neutron's pyproject.toml and tox.ini, which its wheel leaves out.
RUFF = (
    *("ruff", "check", "--isolated", "--no-cache", "--preview", "--output-format=concise"),
    *("--line-length=79", "--target-version=py311", "--select=C90,E,F,G,S,UP,W"),
    *("--ignore=S104,S404,UP031,UP032", "--config=lint.mccabe.max-complexity=37"),
    "--config=lint.per-file-ignores={'**/tests/**' = ['S101', 'S105', 'S108', 'S110', 'S311']}",
)
FLAKE8 = ("flake8", "--jobs=1", "--config", str(Path(__file__).with_name("neutron_flake8.ini")))


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = shipped.copy_touched_files(tmp_path_factory.mktemp("checkout"), PATCHES)
    return shipped.apply(folder, PATCHES)


def complaints(tool, folder, files):
    """The lines of the tool's report, by file and rule."""
    found = collections.defaultdict(list)
    if files := [file for file in files if (folder / file).exists()]:
        command = [sys.executable, "-P", "-m", *tool, *files]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        for line in re.finditer(r"^(\S+\.py):\d+:\d+: ([\w-]+).*", done.stdout, re.MULTILINE):
            found[line[1], line[2]].append(line[0])
        assert done.returncode == bool(found), done.stdout + done.stderr
    return found


@pytest.mark.parametrize(
    "tool", [RUFF, pytest.param(FLAKE8, marks=pytest.mark.slow)], ids=lambda tool: tool[0]
)
def test_neutrons_style_checks_find_nothing_new(checkout, tool):
    canary = Path("neutron/canary.py")
    (checkout / canary).write_text("import six\n")
    files = [file for file in shipped.files_of(NEUTRON) if file.suffix == ".py"]
    after = complaints(tool, checkout, [canary, *files])
    rules = {rule for file, rule in after if file == str(canary)}
    assert rules and (tool is RUFF or rules >= {"F401", "N348"})

    before = complaints(tool, STOCK, {file for file, _ in after})
    new = [lines for key, lines in after.items() if len(lines) > len(before[key])]
    new = [line for lines in new for line in lines if not line.startswith(str(canary))]
    assert not new, "\n".join(new)


def test_each_new_test_module_mirrors_a_module_of_neutron(checkout):
    def mirrored(file):
        module = Path("neutron", *file.parts[3:-1], file.name.removeprefix("test_"))
        paths = (module, module.with_suffix(""))
        return any((root / path).exists() for root in (STOCK, checkout) for path in paths)

    new = [file for file in shipped.files_of(NEUTRON) if not (STOCK / file).exists()]
    tests = [file for file in new if file.parts[1:3] == ("tests", "unit") and file.match("test_*")]
    assert tests and [str(file) for file in tests if not mirrored(file)] == []


def test_the_release_notes_are_as_reno_reads_them(checkout):
    notes = sorted((checkout / "releasenotes/notes").iterdir())
    assert notes
    for note in notes:
        assert re.fullmatch(r".+-[0-9a-f]{16}\.yaml", note.name)
        sections = yaml.safe_load(note.read_text())
        assert sections and sections.keys() <= NOTE_SECTIONS, note.name
        for entries in sections.values():
            assert isinstance(entries, list) and {type(each) for each in entries} == {str}
        assert max(map(len, note.read_text().splitlines())) <= 79, note.name


@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.name)
def test_a_patch_applies_with_only_those_that_it_needs(patch, tmp_path):
    patches = shipped.with_its_needs(patch)
    assert patches[-1] is patch
    shipped.apply(shipped.copy_touched_files(tmp_path, patches), patches)
    added = "".join(diff for _, diff in patch.diffs)
    for package, name in re.findall(r"^\+from (neutron[\w.]*) import (\w+)", added, re.MULTILINE):
        module = Path(*package.split("."), f"{name}.py")
        if module in shipped.files_of(PATCHES):
            assert (tmp_path / module).exists() or (STOCK / module).exists(), f"needs {module}"


@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.name)
def test_a_patch_says_what_it_gains_and_brings_a_test(patch):
    assert re.search(r"^Measured effect[^@]*\n---\n", patch.path.read_text(), re.MULTILINE)
    assert any(file.match("test_*.py") for file, _ in patch.diffs)


def test_the_page_has_a_row_for_each_patch_with_what_it_needs():
    page = (CHECKOUT / "docs/how-to/patches.md").read_text()
    rows = re.findall(r"^\| ([\w./-]*\d) \|.*\|([\d, ]*)\|$", page, re.MULTILINE)
    listed = {name: set(map(int, re.findall(r"\d+", needs))) for name, needs in rows}
    assert listed == {shipped.short_name(patch): patch.needs for patch in PATCHES}


def test_no_patch_changes_the_schema():
    """Stock neutron-db-manage refuses a database that has a revision which it does not know."""
    assert [patch.name for patch in PATCHES if patch.migrates] == []
    schema = re.compile(r"^\+.*(index=True|\b(Index|Column|UniqueConstraint)\()", re.MULTILINE)
    diffs = [each for patch in PATCHES for each in patch.diffs if "tests" not in each[0].parts]
    assert [str(file) for file, diff in diffs if schema.search(diff)] == []
