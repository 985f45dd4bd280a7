"""Applies our patches to Neutron and its libraries.

A *folder* is one that holds ``neutron/`` or a library's package: site-packages, or a checkout.
"""

import argparse
import importlib.metadata
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from neutron_perf.basics.errors import UserError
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
    answer = subprocess.run(command, capture_output=True, check=True, cwd="/")
    return [Path(origin).parents[1] for origin in json.loads(answer.stdout)]


def patched_copy(source: Path, destination: Path, series: Path | None = None) -> list[str]:
    """Copy a package from one folder to another and patch it there. Returns the patches' names.

    The series defaults to the one for the installed Neutron.
    """
    patches = read_series(series or _installed_series())
    package = patches[0].package
    patch_tree.require_package(source, package)
    copy = destination / package
    if copy.exists():
        raise UserError(f"{copy} exists already: choose another folder for the patched copy")
    shutil.copytree(source / package, copy)
    try:
        patch_tree.change(destination, patches, patches)
    except BaseException:
        shutil.rmtree(copy)
        raise
    return [patch.name for patch in patches]


def patched_libraries(sources: Sequence[Path], destination: Path) -> list[str]:
    """`patched_copy` for each library, from the first of the folders that holds it.

    Neutron's series does not need them, so one that cannot be patched only brings a warning.
    """
    names = []
    for series in library_series():
        try:
            names += patched_copy(_holder(sources, LIBRARIES[series.name]), destination, series)
        except UserError as error:
            _warn_of(series.name, error)
    return names


def apply(folder: Path, series: Path, *, only: str = "", skip: str = "") -> list[str]:
    """Patch a folder in place. Returns the names of the patches that it did not have yet.

    `only` and `skip` take numbers, such as "1,10-14". A patch comes with those that it needs.
    """
    patches = read_series(series)
    chosen = choose(patches, only, skip)
    return patch_tree.change(folder, patches, chosen).applied


def revert(folder: Path, series: Path, *, only: str = "", skip: str = "") -> list[str]:
    """Undo `apply`. Returns the names of the patches that the folder had."""
    patches = read_series(series)
    chosen = choose(patches, only, skip, reverse=True)
    return patch_tree.change(folder, patches, chosen, reverse=True).reverted


def _installed_series() -> Path:
    try:
        return series_for(importlib.metadata.version("neutron"))
    except importlib.metadata.PackageNotFoundError:
        raise UserError("Neutron is not installed here: name a series with --series") from None


def _holder(folders: Sequence[Path], package: str) -> Path:
    """Falls back on the first folder, for the error to name."""
    return next((folder for folder in folders if patch_tree.holds(folder, package)), folders[0])


def _warn_of(library: str, error: UserError) -> None:
    print(f"neutron-perf: {library} stays as it is: {error}", file=sys.stderr)


def _save(patches: Sequence[Patch], folder: Path) -> None:
    try:
        for patch in patches:
            (folder / patch.library).mkdir(parents=True, exist_ok=True)
            shutil.copy(patch.path, folder / patch.name)
    except OSError as error:
        raise UserError(f"cannot save the patches in {folder}: {error}") from error


def _run(args: argparse.Namespace) -> None:
    folders = [args.folder, *(library_folders(Path(sys.executable)) if args.libraries else ())]
    paths = [args.series] if args.series else [_installed_series(), *library_series()]
    all_series = [read_series(path) for path in paths]
    patches = [patch for series in all_series for patch in series]
    chosen = choose(patches, args.only, args.skip, reverse=args.reverse)
    state = "does not have the patches" if args.reverse else "has the patches already"
    for series in all_series:
        if not (its := [patch for patch in series if patch in chosen]):
            continue
        package = its[0].package
        folder = args.folder if package == NEUTRON else _holder(folders, package)
        try:
            reverted, applied = patch_tree.change(folder, series, its, reverse=args.reverse)
        except UserError as error:
            if package == NEUTRON or chosen[0].package != NEUTRON:
                raise
            _warn_of(its[0].library, error)
            continue
        lines = [
            *(f"Reverted {name}" for name in reverted),
            *(f"Applied {name}" for name in applied),
        ]
        print("\n".join(lines) or f"{folder / package} {state}")
        for patch in its:
            if patch.migrates and patch.name in (*reverted, *applied):
                print(f"{patch.name} {_MIGRATION_ADVICE[args.reverse]}")
        if args.save:
            _save(its, args.save)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m neutron_perf.lab.patching",
        description="Patch Neutron in place, and the libraries that the same folder holds. "
        "Each package gets all of the chosen patches or none.",
    )
    add = parser.add_argument
    add("folder", type=Path, help="the folder that holds neutron/")
    add("--series", type=Path, help="a folder of patches (default: ours for the installed Neutron)")
    add("--reverse", action="store_true", help="take the patches out again")
    add(
        "--only",
        default="",
        metavar="LIST",
        help="these patches and those that they need, such as 1,10-14,oslo.policy,neutron-lib/2",
    )
    add("--skip", default="", metavar="LIST", help="not these patches, nor those that need them")
    add(
        "--libraries",
        action="store_true",
        help="if the folder does not hold a library, patch the one that this Python imports",
    )
    add("--save", type=Path, metavar="DIR", help="keep the patches there, for a later --reverse")
    try:
        _run(parser.parse_args(argv))
    except UserError as error:
        print(f"neutron-perf: {error}", file=sys.stderr)
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main())
