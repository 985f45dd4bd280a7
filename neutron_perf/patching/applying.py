"""Applies our patches to Neutron and its libraries.

A *folder* is one that holds ``neutron/`` or a library's package: site-packages, or a checkout.
"""

import importlib.metadata
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from neutron_perf.basics import programs
from neutron_perf.basics.errors import UserError
from neutron_perf.basics.messages import warn
from neutron_perf.patching import patch_tree
from neutron_perf.patching.patch_files import LIBRARIES, NEUTRON, Patch, choose, read_series

_SHIPPED = Path(__file__).with_name("series")
_MIGRATION_ADVICE = {
    False: "adds a migration: run neutron-db-manage upgrade heads",
    True: "had a migration: if the database has it, see docs/how-to/patches.md#upgrading",
}
_FIND_PACKAGES = """
import importlib.util, json, sys
specs = map(importlib.util.find_spec, sys.argv[1:])
print(json.dumps([spec.origin for spec in specs if spec and spec.origin]))
"""


def series_for(version: str) -> Path:
    """The shipped series for a Neutron version, such as "29.0.0"."""
    known = sorted(path.name for path in _SHIPPED.iterdir() if path.name.isdigit())
    if (major := version.partition(".")[0]) not in known:
        raise UserError(
            f"there are no patches for Neutron {version}, only for Neutron {', '.join(known)}"
        )
    return _SHIPPED / major


def library_series() -> list[Path]:
    """The shipped series for Neutron's libraries."""
    return [_SHIPPED / name for name in LIBRARIES if (_SHIPPED / name).is_dir()]


def library_folders(python: Path) -> list[Path]:
    """Where that Python finds the libraries that we patch."""
    command: list[str | Path] = [python, "-c", _FIND_PACKAGES, *LIBRARIES.values()]
    answer = programs.run(command, capture_output=True, check=True, cwd="/")
    return [Path(origin).parents[1] for origin in json.loads(answer.stdout)]


def patched_copy(source: Path, destination: Path, series: Path) -> list[str]:
    """Copy a package from one folder to another and patch it there. Returns the patches' names."""
    patches = read_series(series)
    package = patches[0].package
    patch_tree.require_package(source, package)
    copy = destination / package
    if copy.exists():
        raise UserError(f"{copy} exists already: choose another folder for the patched copy")
    shutil.copytree(source / package, copy)
    try:
        return patch_tree.change(destination, patches, patches)
    except BaseException:
        shutil.rmtree(copy)
        raise


def patched_libraries(sources: Sequence[Path], destination: Path) -> list[str]:
    """`patched_copy` for each library, from the first of the folders that holds it.

    Neutron's series does not need them, so one that cannot be patched only brings a warning.
    """
    names = []
    for series in library_series():
        try:
            names += patched_copy(_holder(sources, LIBRARIES[series.name]), destination, series)
        except UserError as error:
            warn(f"{series.name} stays as it is: {error}")
    return names


def in_place(
    folder: Path,
    series: Path | None = None,
    *,
    only: str = "",
    skip: str = "",
    reverse: bool = False,
    libraries: bool = False,
    save: Path | None = None,
) -> Iterator[str]:
    """Patch a folder, or undo that, and yield what was done. The arguments are the command's."""
    folders = [folder, *(library_folders(Path(sys.executable)) if libraries else ())]
    paths = [series] if series else [_installed_series(), *library_series()]
    all_series = [read_series(path) for path in paths]
    chosen = choose([patch for each in all_series for patch in each], only, skip, reverse=reverse)
    for patches in all_series:
        if not (its := [patch for patch in patches if patch in chosen]):
            continue
        package = its[0].package
        holder = folder if package == NEUTRON else _holder(folders, package)
        try:
            changed = patch_tree.change(holder, patches, its, reverse=reverse)
        except UserError as error:
            if package == NEUTRON or chosen[0].package != NEUTRON:
                raise
            warn(f"{its[0].library} stays as it is: {error}")
            continue
        yield from (f"{'Reverted' if reverse else 'Applied'} {name}" for name in changed)
        if not changed:
            state = "does not have the patches" if reverse else "has the patches already"
            yield f"{holder / package} {state}"
        for patch in its:
            if patch.migrates and patch.name in changed:
                yield f"{patch.name} {_MIGRATION_ADVICE[reverse]}"
        if save:
            _save(its, save)


def _installed_series() -> Path:
    try:
        return series_for(importlib.metadata.version("neutron"))
    except importlib.metadata.PackageNotFoundError:
        raise UserError("Neutron is not installed here: name a series with --series") from None


def _holder(folders: Sequence[Path], package: str) -> Path:
    """Falls back on the first folder, for the error to name."""
    return next((folder for folder in folders if patch_tree.holds(folder, package)), folders[0])


def _save(patches: Sequence[Patch], folder: Path) -> None:
    try:
        for patch in patches:
            (folder / patch.library).mkdir(parents=True, exist_ok=True)
            shutil.copy(patch.path, folder / patch.name)
    except OSError as error:
        raise UserError(f"cannot save the patches in {folder}: {error}") from error
