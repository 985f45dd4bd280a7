"""The lines of one configuration file that set our options, followed as the file changes."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.server import config_file, options
from neutron_perf.server.config_file import Entries


class Line(NamedTuple):
    place: tuple[int, str, int]  # of two lines for one option, the later one counts
    text: str
    finished: bool  # False if the file ends where the value could go on
    read_at: int  # the check that first found this text here. One that comes back is not new.


class WatchedFile:
    def __init__(self, path: Path, rank: int, *, may_vanish: bool) -> None:
        self.entries: Entries = {}
        self.lines: dict[str, Line] = {}  # the last for each option
        self._path = path
        self._rank = rank
        self._may_vanish = may_vanish
        self._stamp: object = ()
        self._last_finished: dict[tuple[str, int], Line] = {}

    def refresh(self, check: int) -> str | None:
        """Reads the file if it has changed. Returns why it cannot, once for each version."""
        try:
            status = self._path.stat()
            stamp: object = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        except OSError:
            stamp = None
        if stamp != self._stamp:
            self._stamp = stamp
            try:
                deleted = stamp is None and self._may_vanish
                self._take("" if deleted else config_file.read_text(self._path), check)
            except UserError as error:
                return str(error)
        return None

    def _take(self, text: str, check: int) -> None:
        assignments = config_file.parse(self._path, text)
        self.entries, self.lines = config_file.entries_of(assignments), {}
        ends_line = text.rstrip(" \t").endswith("\n")
        repeats: Counter[str] = Counter()
        for section, name, value, ends_file in assignments:
            if section != options.GROUP:
                continue
            repeats[name] += 1
            before = self._last_finished.get((name, repeats[name]))
            goes_on = value.endswith(",") or (before and before.text.startswith(f"{value}\n"))
            line = self.lines[name] = Line(
                (self._rank, self._path.name, repeats[name]),
                value,
                finished=not ends_file or (ends_line and not goes_on),
                read_at=before.read_at if before and before.text == value else check,
            )
            if line.finished:
                self._last_finished[name, repeats[name]] = line
