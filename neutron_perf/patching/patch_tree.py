"""Puts patches into one package, or takes them out, all or nothing."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from neutron_perf.basics import programs
from neutron_perf.basics.errors import UserError
from neutron_perf.patching.patch_files import Patch

# No fuzz: a hunk whose context has changed needs a person to look at it.
_PATCH = ("patch", "-p1", "--force", "--fuzz=0", "--no-backup-if-mismatch", "--reject-file=-")


def holds(folder: Path, package: str) -> bool:
    return (folder / package / "__init__.py").is_file()


def require_package(folder: Path, package: str) -> None:
    if not holds(folder, package):
        raise UserError(f"{folder} does not hold the {package}/ package")


def change(
    folder: Path, series: Sequence[Patch], chosen: Collection[Patch], *, reverse: bool = False
) -> list[str]:
    """Returns the names of the patches that went in or came out. Others stay as they are."""
    require_package(folder, series[0].package)
    if not shutil.which("patch"):
        raise UserError("patch is not on PATH: install it, as with `apt-get install patch`")
    try:
        # On the folder's own file system, so that each file is replaced by a rename.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".patching-") as scratch:
            stage = _Stage(folder, Path(scratch, "wanted"), series)
            had = stage.take_out(series)
            # This also shows that a patch which did not come out is absent, and not altered.
            both = [patch for patch in series if patch in had or patch in chosen]
            stage.put_in(both, had)
            if reverse:
                stage.take_out(both)
                stage.put_in([patch for patch in both if patch not in chosen], had)
            changed = [patch for patch in both if patch in chosen and (patch in had) == reverse]
            files = stage.files_of(changed)
            _exchange(folder, stage.path, Path(scratch, "replaced"), files)
    except OSError as error:
        raise UserError(f"cannot patch {folder}: {error}") from error
    return [patch.name for patch in changed]


class _Stage:
    """Copies of the files that a series changes."""

    def __init__(self, folder: Path, path: Path, series: Sequence[Patch]) -> None:
        self.path = path
        self._is_checkout = (folder / "releasenotes/notes").is_dir()
        path.mkdir()
        for file in self.files_of(series):
            if (folder / file).exists():
                (path / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(folder / file, path / file)

    def files_of(self, patches: Sequence[Patch]) -> list[Path]:
        return sorted({file for patch in patches for file, _ in self._diffs(patch)})

    def take_out(self, patches: Sequence[Patch]) -> list[Patch]:
        """Returns those that were there."""
        return [
            patch
            for patch in reversed(patches)
            if not self._run(patch, "--reverse", "--dry-run") and not self._run(patch, "--reverse")
        ]

    def put_in(self, patches: Sequence[Patch], had: Sequence[Patch]) -> None:
        for patch in patches:
            if complaint := self._run(patch):
                raise UserError(_misfit(patch, complaint, len(had)))

    def _diffs(self, patch: Patch) -> list[tuple[Path, str]]:
        return [
            (file, diff)
            for file, diff in patch.diffs
            if self._is_checkout or file.parts[0] == patch.package
        ]

    def _run(self, patch: Patch, *options: str) -> str:
        """Returns what went wrong, if anything."""
        done = programs.run(
            [*_PATCH, *options],
            cwd=self.path,
            input="".join(diff for _, diff in self._diffs(patch)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "LC_ALL": "C"},
            encoding="utf-8",
            errors="surrogateescape",
        )
        return _first_complaint(done.stdout) if done.returncode else ""


def _misfit(patch: Patch, complaint: str, others: int) -> str:
    target = patch.library or "Neutron"
    message = f"{patch.name} does not fit this {target} ({complaint}); nothing was changed"
    if not others:
        return message
    return (
        f"{message}. It has {others} of these patches already: if they came from another version "
        "of the series, take them out first with --reverse --series THAT_VERSION"
    )


def _first_complaint(output: str) -> str:
    file = ""
    for line in output.splitlines():
        if line.startswith("patching file "):
            file = line.removeprefix("patching file ") + ": "
        elif line.startswith("can't find file") and (header := re.search(r"\|--- a/(\S+)", output)):
            return f"{header[1]} is missing"
        elif "succeeded" not in line:
            return file + line.rstrip(".")
    return "patch gave no reason"


def _exchange(folder: Path, stage: Path, replaced: Path, files: list[Path]) -> None:
    """Move the staged files into the folder, or put everything back."""
    moves: list[tuple[Path, Path]] = []
    try:
        for file in files:
            for old, new in ((folder / file, replaced / file), (stage / file, folder / file)):
                if old.exists():
                    new.parent.mkdir(parents=True, exist_ok=True)
                    old.replace(new)
                    moves.append((old, new))
    except BaseException:
        for old, new in reversed(moves):
            new.replace(old)
        raise
