import difflib
import subprocess
import sys
from pathlib import Path

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import patching
from neutron_perf.patching import applying


def apply(folder, series, **choice):
    lines = applying.in_place(folder, series, **choice)
    return [line.removeprefix("Applied ") for line in lines if line.startswith("Applied ")]


def revert(folder, series, **choice):
    lines = applying.in_place(folder, series, reverse=True, **choice)
    return [line.removeprefix("Reverted ") for line in lines if line.startswith("Reverted ")]


def diff(file, before, after):
    names = (f"a/{file}" if before else "/dev/null", f"b/{file}" if after else "/dev/null")
    return "".join(difflib.unified_diff(before.splitlines(True), after.splitlines(True), *names))


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


@pytest.fixture
def folder(tmp_path):
    package = tmp_path / "a checkout" / "neutron"
    package.mkdir(parents=True)
    for name, text in {"__init__": "", "a": "one\ntwo\n", "old": "old\n"}.items():
        (package / f"{name}.py").write_text(text)
    return package.parent


@pytest.fixture
def series(tmp_path):
    series = tmp_path / "series"
    series.mkdir()
    first = diff("neutron/a.py", "one\ntwo\n", "one\n2\n") + diff("neutron/new.py", "", "new\n")
    second = diff("neutron/a.py", "one\n2\n", "1\n2\n") + diff("neutron/old.py", "old\n", "")
    (series / "0001-first.patch").write_text(first)
    (series / "0002-second.patch").write_text(second)
    return series


NAMES = ["0001-first.patch", "0002-second.patch"]
PATCHED = {
    "neutron": None,
    "neutron/__init__.py": "",
    "neutron/a.py": "1\n2\n",
    "neutron/new.py": "new\n",
}


def test_apply_and_revert_twice(folder, series):
    before = contents(folder)
    assert [apply(folder, series) for _ in range(2)] == [NAMES, []]
    assert contents(folder) == PATCHED
    assert [revert(folder, series) for _ in range(2)] == [NAMES, []]
    assert contents(folder) == before


def test_a_copy_leaves_the_source_and_its_hard_links_alone(folder, series, tmp_path):
    before = contents(folder)
    assert applying.patched_copy(folder, tmp_path / "copy", series) == NAMES
    assert (contents(tmp_path / "copy"), contents(folder)) == (PATCHED, before)
    with pytest.raises(UserError, match="exists already"):
        applying.patched_copy(folder, tmp_path / "copy", series)

    cached = tmp_path / "cached.py"  # as uv installs files
    cached.hardlink_to(folder / "neutron/a.py")
    apply(folder, series)
    assert cached.read_text() == "one\ntwo\n"


def test_a_misfit_is_named_and_changes_nothing(folder, series, tmp_path):
    (series / "0003-misfit.patch").write_text(diff("neutron/a.py", "x\ny\n", "x\nz\n"))
    before = contents(folder)
    message = r"^0003-misfit.patch does not fit .*neutron/a.py: Hunk #1 FAILED"
    with pytest.raises(UserError, match=message):
        apply(folder, series)
    with pytest.raises(UserError, match=message):
        applying.patched_copy(folder, tmp_path / "copy", series)
    assert (contents(folder), contents(tmp_path / "copy")) == (before, {})


def test_a_missing_file_is_named(folder, series):
    (folder / "neutron/a.py").unlink()
    with pytest.raises(UserError, match=r"^0001-first.patch does not fit .*neutron/a.py"):
        apply(folder, series)


def test_an_edit_since_patching_stops_the_revert(folder, series):
    apply(folder, series)
    (folder / "neutron/new.py").write_text("mine\n")
    before = contents(folder)
    with pytest.raises(UserError, match=r"0001-first\.patch"):
        revert(folder, series)
    assert contents(folder) == before


def test_a_failure_while_replacing_puts_everything_back(folder, series, monkeypatch):
    before, replace = contents(folder), Path.replace

    def refuse_one(source, target):
        if source == folder / "neutron/old.py":
            raise PermissionError(13, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse_one)
    with pytest.raises(UserError, match="Permission denied"):
        apply(folder, series)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not a unified diff"),
        (diff("neutron/a.py", "1\n", "2\n").encode("utf-16"), "not a unified diff"),
        (diff("setup.py", "", "x\n").encode(), "outside neutron/"),
        (diff("neutron/../x.py", "", "x\n").encode(), "outside neutron/"),
    ],
)
def test_a_bad_patch_is_refused(folder, series, text, message):
    (series / "0003-bad.patch").write_bytes(text)
    with pytest.raises(UserError, match=f"0003-bad.patch .*{message}"):
        apply(folder, series)


def test_patches_saved_on_windows_apply(folder, series):
    for patch in series.iterdir():
        patch.write_bytes(b"\xef\xbb\xbf" + patch.read_bytes().replace(b"\n", b"\r\n"))
    apply(folder, series)
    assert contents(folder) == PATCHED


def test_wrong_folders_and_releases(folder, series):
    with pytest.raises(UserError, match="does not hold the neutron/ package"):
        apply(folder / "neutron", series)
    with pytest.raises(UserError, match=r"holds no \*.patch files"):
        apply(folder, folder)
    with pytest.raises(UserError, match=r"no patches for Neutron 26\.0\.0, only for Neutron 29"):
        applying.series_for("26.0.0")


def add_patch(series, name, text, needs=""):
    series.mkdir(exist_ok=True)
    (series / f"{name}.patch").write_text(f"Subject: {name}\n\n{needs}\n---\n{text}")


@pytest.fixture
def chain(series):
    """3 needs 2, which needs 1. 4 stands alone."""
    second = series / NAMES[1]
    second.write_text("Needs: 0001\n" + second.read_text())
    add_patch(series, "0003-third", diff("neutron/a.py", "1\n2\n", "1\n3\n"), "Needs: 0002")
    add_patch(series, "0004-alone", diff("neutron/alone.py", "", "alone\n"))
    return series


def numbers(names):
    return [int(name[:4]) for name in names]


@pytest.mark.parametrize(
    ("choice", "applied", "reverted"),
    [
        ({"only": "3"}, [1, 2, 3], [3]),
        ({"only": "0002, 4"}, [1, 2, 4], [2, 3, 4]),
        ({"skip": "2"}, [1, 4], [3, 4]),
        ({"only": "3-9", "skip": "4"}, [1, 2, 3], [3]),
    ],
)
def test_no_patch_is_left_without_what_it_needs(folder, chain, choice, applied, reverted):
    before = contents(folder)
    assert numbers(apply(folder, chain, **choice)) == applied
    assert sorted(applied + numbers(apply(folder, chain))) == [1, 2, 3, 4]
    assert numbers(revert(folder, chain, **choice)) == reverted
    assert sorted(reverted + numbers(revert(folder, chain))) == [1, 2, 3, 4]
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"only": "9"}, "9 names no patch"),
        ({"skip": "one"}, "one names no patch"),
        ({"only": "3", "skip": "1"}, "0003-third.patch, which depends on what --skip names"),
        ({"skip": "neutron"}, "leaves no patch"),
    ],
)
def test_a_bad_choice_is_refused(folder, chain, choice, message):
    with pytest.raises(UserError, match=message):
        apply(folder, chain, **choice)


def test_a_needed_patch_must_be_in_the_series(folder, chain):
    (chain / NAMES[0]).unlink()
    with pytest.raises(UserError, match=r"0002-second\.patch needs patch 1"):
        apply(folder, chain)


@pytest.mark.parametrize("change", [apply, revert])
def test_another_version_of_the_series_is_recognised(folder, chain, change):
    apply(folder, chain)
    add_patch(chain, "0004-alone", diff("neutron/alone.py", "", "revised\n"))
    before = contents(folder)
    with pytest.raises(UserError, match=r"has 3 of these .* another version .* --reverse"):
        change(folder, chain)
    assert contents(folder) == before


def test_skipping_a_number_that_no_patch_has_is_refused(folder, chain):
    (chain / "0003-third.patch").unlink()
    for number in "35":
        with pytest.raises(UserError, match=f"{number} names no patch"):
            apply(folder, chain, skip=number)
    assert numbers(apply(folder, chain, skip="3-4")) == [1, 2]


@pytest.mark.parametrize("checkout", [False, True])
def test_documents_go_only_into_a_checkout(folder, series, checkout):
    note = "releasenotes/notes/fast.yaml"
    add_patch(series, "0003-noted", diff(note, "", "fast\n") + diff("neutron/b.py", "", "b\n"))
    if checkout:
        (folder / note).parent.mkdir(parents=True)
    before = contents(folder)
    apply(folder, series)
    assert (folder / "neutron/b.py").exists()
    assert (folder / note).exists() == (folder / "releasenotes").exists() == checkout
    revert(folder, series)
    assert contents(folder) == before


@pytest.fixture
def library(folder, series, monkeypatch):
    """A file of oslo.policy beside Neutron. The small series stand in for the shipped ones."""
    file = folder / "oslo_policy/__init__.py"
    file.parent.mkdir()
    file.write_text("slow\n")
    change = diff("oslo_policy/__init__.py", "slow\n", "fast\n")
    add_patch(series.with_name("oslo.policy"), "0001-fast", change)
    monkeypatch.setattr(applying, "_SHIPPED", series.parent)
    monkeypatch.setattr(applying, "_installed_series", lambda: series)
    return file


def test_a_library_beside_neutron_is_patched_too(folder, library):
    for options, text in [
        (["--skip", "oslo.policy"], "slow\n"),
        ([], "fast\n"),
        (["--reverse", "--only", "2"], "fast\n"),
        (["--reverse", "--only", "oslo.policy/1"], "slow\n"),
    ]:
        assert patching.main([str(folder), *options]) == 0
        assert library.read_text() == text


def test_a_library_is_copied_from_the_first_folder_that_holds_it(folder, library, tmp_path):
    names = applying.patched_libraries([tmp_path, folder], tmp_path / "copy")
    assert names == ["oslo.policy/0001-fast.patch"]
    assert (tmp_path / "copy/oslo_policy/__init__.py").read_text() == "fast\n"
    assert library.read_text() == "slow\n"


def test_another_version_of_a_library_is_left_with_a_warning(folder, library, tmp_path, capsys):
    library.write_text("other\n")
    assert applying.patched_libraries([folder], tmp_path / "copy") == []
    assert patching.main([str(folder)]) == 0
    assert capsys.readouterr().err.count("oslo.policy stays as it is") == 2
    assert (folder / "neutron/new.py").exists()
    assert patching.main([str(folder), "--only", "oslo.policy"]) == 2


def test_a_migration_is_pointed_out(folder, series, capsys):
    add_patch(series, "0003-index", diff("neutron/alembic_migrations/index.py", "", "index\n"))
    for options, advice in (([], "adds a migration"), (["--reverse"], "had a migration")):
        assert patching.main([str(folder), "--series", str(series), *options]) == 0
        assert f"0003-index.patch {advice}" in capsys.readouterr().out


def test_the_command(folder, series):
    def run(*arguments):
        command = [sys.executable, "-m", patching.__name__, *arguments, folder]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, (done.stdout + done.stderr).splitlines()

    assert run("--series", series) == (0, [f"Applied {name}" for name in NAMES])
    assert run("--series", series, "--reverse") == (0, [f"Reverted {name}" for name in NAMES])
    status, [line] = run()
    assert status == 2 and line.startswith("neutron-perf: 0001-")
