"""A change, and the private copy of Neutron that has it."""

import dataclasses
import functools
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import LabSettings, config, releases
from neutron_perf.lab.settings import Config
from neutron_perf.patching import applying, patch_files, patch_tree
from neutron_perf.patching.patch_files import NEUTRON
from neutron_perf.trial import diffs


@dataclass(frozen=True, kw_only=True)
class Change:
    """Its parts are applied in this order."""

    release: str | None = None
    checkout: Path | None = None  # Its neutron/ replaces the one there was.
    revision: str | None = None  # of the checkout. Without one, its files are taken as they are.
    patched: bool = False
    only: str = ""  # With it, the indexes are left out.
    skip: str = ""
    diffs: Sequence[Path] = ()
    config: Config = field(default_factory=dict)


@dataclass(frozen=True)
class Build:
    """A Neutron that is ready to run."""

    settings: LabSettings
    has_indexes: bool = False
    untried: tuple[str, ...] = ()  # changed files that no lab reads
    revision: str | None = None  # of the checkout that it was taken from

    @functools.cached_property
    def neutron(self) -> releases.Installation:
        return releases.find(self.settings)

    @functools.cached_property
    def _holders(self) -> list[Path]:
        first = [self.neutron.folder] if self.settings.source else []
        libraries = applying.library_folders(self.neutron.python)
        return [*first, *self.settings.python_path, *libraries, self.neutron.folder]

    def path_of(self, file: str) -> Path:
        """Where a file such as neutron/policy.py or neutron_lib/rpc.py is, if it exists."""
        package = file.partition("/")[0]
        if package == NEUTRON:
            return self.neutron.folder / file
        return next(each for each in self._holders if patch_tree.holds(each, package)) / file


def apply(base: Build, change: Change, folder: Path) -> Build:
    """All that it writes is in the folder, which it makes. The base stays as it is."""
    replace = dataclasses.replace
    settings = replace(base.settings, config=config.merge(base.settings.config, change.config))
    if change.release:
        settings = replace(settings, release=change.release, python=None, source=None)
        base = Build(settings)
    if not (change.checkout or change.patched or change.diffs):
        return replace(base, settings=settings, untried=())

    def fetch(package: str) -> None:
        if not (folder / package).exists():
            _copy(base.path_of(package), folder / package)

    folder.mkdir(parents=True)
    untried: list[str] = []
    if change.checkout:
        patch_tree.require_package(change.checkout, NEUTRON)
        _copy(change.checkout / NEUTRON, folder / NEUTRON)
        if change.revision:
            _take_back_edits(change.checkout, change.revision, folder)
        elif base.revision:
            edited = edited_files(change.checkout, base.revision)
            untried += [file for file in edited if not diffs.is_test_or_document(file)]
    for package in diffs.PACKAGES:  # The base's own copies come along.
        if package == NEUTRON or (settings.source and patch_tree.holds(settings.source, package)):
            fetch(package)
    if change.patched:
        folders = [applying.series_for(base.neutron.version), *applying.library_series()]
        all_series = [patch_files.read_series(each) for each in folders]
        everything = [patch for series in all_series for patch in series]
        chosen = patch_files.choose(everything, change.only, change.skip)
        for series in all_series:
            if its := [patch for patch in series if patch in chosen]:
                fetch(its[0].package)
                patch_tree.change(folder, series, its)
    for diff in change.diffs:
        untried += diffs.apply(diff, folder, fetch)
    has_indexes = base.has_indexes or (change.patched and not change.only.strip())
    return Build(replace(settings, source=folder), has_indexes, tuple(untried), change.revision)


def edited_files(checkout: Path, revision: str) -> list[str]:
    """Those that differ from the revision, with the new ones of neutron/ that Git lacks."""
    patch_tree.require_package(checkout, NEUTRON)
    if not (checkout / ".git").exists():
        raise UserError(f"{checkout} is not a Git checkout, so its edits are unknown; use --diff")
    try:
        commit = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        name = diffs.git(checkout, *commit).decode().strip()
    except UserError as error:
        raise UserError(f"{checkout} has no revision {revision} ({error})") from None
    # By default, Git would write its index. --name-only would now list files that were touched.
    counting = ("-c", "diff.autoRefreshIndex=false", "diff", "--numstat", "--no-renames", "-z")
    counted = diffs.git(checkout, *counting, name, "--").split(b"\0")
    listed = b"\0".join(entry.split(b"\t", 2)[-1] for entry in counted)
    listed += diffs.git(checkout, "ls-files", "--others", "--exclude-standard", "-z", NEUTRON)
    files = (os.fsdecode(file) for file in listed.split(b"\0") if file)
    return [file for file in files if "__pycache__" not in file]


def _take_back_edits(checkout: Path, revision: str, folder: Path) -> None:
    edited = [each for each in edited_files(checkout, revision) if each.startswith(f"{NEUTRON}/")]
    listed = diffs.git(checkout, "ls-tree", "-r", "--name-only", "-z", revision, NEUTRON)
    existed = set(map(os.fsdecode, listed.split(b"\0")))
    for file in edited:
        (folder / file).unlink(missing_ok=True)
        if file in existed:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(
                diffs.git(checkout, "cat-file", "blob", f"{revision}:{file}")
            )


def _copy(package: Path, destination: Path) -> None:
    """Links become files, so nothing leads back. Times are kept, so the bytecode stays valid."""
    shutil.copytree(package, destination, ignore_dangling_symlinks=True)
