"""The patches that we ship, and trees that have some of them."""

import importlib.util
import shutil
from pathlib import Path

from neutron_perf.patching import applying, patch_files, patch_tree

STOCK = Path(importlib.util.find_spec("neutron").origin).parents[1]
SERIES = [
    patch_files.read_series(folder)
    for folder in (applying.series_for("29"), *applying.library_series())
]
PATCHES = [patch for series in SERIES for patch in series]


def short_name(patch):
    return f"{patch.library}/{patch.number}".lstrip("/")


def with_its_needs(patch):
    return patch_files.choose(PATCHES, short_name(patch))


def files_of(patches):
    return sorted({file for patch in patches for file, _ in patch.diffs})


def copy_packages(folder, patches):
    for package in {patch.package for patch in patches}:
        shutil.copytree(STOCK / package, folder / package)
    return folder


def copy_touched_files(folder, patches):
    """Enough of a checkout for the patches to apply."""
    (folder / "releasenotes/notes").mkdir(parents=True)
    for file in {*files_of(patches), *(Path(patch.package, "__init__.py") for patch in patches)}:
        if (STOCK / file).exists():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(STOCK / file, folder / file)
    return folder


def apply(folder, patches):
    for package in {patch.package for patch in patches}:
        its = [patch for patch in patches if patch.package == package]
        assert patch_tree.change(folder, its, its) == [patch.name for patch in its]
    return folder
