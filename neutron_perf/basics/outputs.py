"""Refuses an output that would destroy a measurement, an input or another output."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Final, overload

from neutron_perf.basics.errors import UserError

# What a run's folder holds.
RESULT_FILE: Final = "result.json"
REPORT_FILE: Final = "report.html"
TRACES: Final = "traces"
FLAMES: Final = "flames"
RUN_PARTS: Final = (RESULT_FILE, REPORT_FILE, TRACES, FLAMES)

# What is known by its name wherever it lies: results, traces, py-spy's samples and baselines.
_MEASURED = re.compile(
    r"result\.json|[0-9a-f]{32}(-[0-9a-f]{16})?\.json|flame\.svg|speedscope\.json"
    r"|.*\.samples|.*\.perf\.yaml"
)
# In a folder that a command reads, only these and hidden files are not its input.
_REPORTS = (".html", ".htm", ".md", ".xml")


class Outputs:
    """A command declares each output here before it starts to work.

    A flag that was not given is None, and passes. A path comes back with its links resolved.
    """

    def __init__(self, inputs: Iterable[Path | None] = ()) -> None:
        self._inputs = {_real(path) for path in inputs if path}
        self._runs: set[Path] = set()
        self._files: set[Path] = set()
        self._folders: set[Path] = set()

    def run_folder(self, flag: str, path: Path | None) -> None:
        """Where this command writes a run. Declare it first: its parts are then protected too."""
        if folder := self.folder(flag, path):
            self._runs.add(folder)

    def folder(self, flag: str, path: Path | None) -> Path | None:
        """A folder that gets new files. The command makes it, and those above it."""
        if path is None:
            return None
        folder = _real(path)
        self._protect_runs(flag, path, folder)
        for place in (folder, *folder.parents):
            if place in self._files or (place.exists() and not place.is_dir()):
                raise UserError(f"{flag} {path} needs a folder, and {place} is a file")
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise UserError(f"{flag} {path} needs a folder, and you may not write in {nearest}")
        self._folders.update((folder, *folder.parents))
        return folder

    @overload
    def file(self, flag: str, path: Path, *, in_place: bool = False) -> Path: ...
    @overload
    def file(self, flag: str, path: None, *, in_place: bool = False) -> None: ...
    def file(self, flag: str, path: Path | None, *, in_place: bool = False) -> Path | None:
        """A file that is replaced.

        `in_place` is for a writer that makes missing folders, and can write to /dev/stdout.
        """
        if path is None or (in_place and (path.is_char_device() or path.is_fifo())):
            return path
        file = _real(path)
        self._protect_runs(flag, path, file)
        if _MEASURED.fullmatch(file.name) and (file.exists() or file.name == RESULT_FILE):
            raise UserError(f"{flag} {path} would overwrite a measurement; give another name")
        is_skipped = file.suffix.lower() in _REPORTS or file.name.startswith(".")
        is_read = not is_skipped and not self._inputs.isdisjoint(file.parents)
        if file.is_file() and (file in self._inputs or is_read):
            raise UserError(f"{flag} {path} would overwrite an input; give another name")
        if file in self._files or file in self._folders:
            raise UserError(f"{flag} {path} would overwrite another output; give another name")
        has_folder = in_place or file.parent.is_dir() or file.parent in self._folders
        if not has_folder or (file.exists() and not file.is_file()):
            raise UserError(f"{flag} {path} must name a file in a folder that exists")
        self._files.add(file)
        return file

    def page(self, path: Path | None) -> Path | None:
        """The file that --html names."""
        if path and path.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"--html takes the name of the page to write, not {path}")
        return path and self.file("--html", path)

    def _protect_runs(self, flag: str, path: Path, real: Path) -> None:
        # Also as it was typed, since a run's traces/ may be a link to another disk.
        for spelling in (real, Path(os.path.abspath(path))):
            for part in (spelling, *spelling.parents):
                run = part.parent
                if part.name in RUN_PARTS and (run in self._runs or (run / RESULT_FILE).is_file()):
                    raise UserError(
                        f"{flag} {path} would overwrite part of the run in {run}; give another name"
                    )


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises at a loop of links
