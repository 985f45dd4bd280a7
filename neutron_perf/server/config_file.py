"""One configuration file: parsed as oslo.config does it, and followed as it changes.

No error here quotes a line.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from oslo_config import iniparser

from neutron_perf.basics.errors import UserError
from neutron_perf.server import options

MAX_FILE_MB = 8

# The text of each option by section and name.
Entries = dict[tuple[str, str], str]


class Line(NamedTuple):
    """What sets one of our options."""

    name: str
    text: str
    place: tuple[int, str, int]  # of two lines for one option, the later one counts
    finished: bool  # False if the file ends where the value could go on


def read(file: Path) -> Entries:
    return _Parser(file, _read_text(file)).entries


class WatchedFile:
    def __init__(self, path: Path, rank: int, *, may_vanish: bool) -> None:
        self.entries: Entries = {}
        self.lines: list[Line] = []
        self.new_lines: list[Line] = []  # at the last refresh. One that comes back is not new.
        self._path = path
        self._rank = rank
        self._may_vanish = may_vanish
        self._stamp: object = ()
        self._finished_texts: dict[tuple[str, int], str] = {}  # the last in each place

    def refresh(self) -> None:
        """Reads the file if it has changed. Raises UserError once for each bad version."""
        self.new_lines = []
        try:
            status = self._path.stat()
            stamp: object = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        except OSError:
            stamp = None
        if stamp != self._stamp:
            self._stamp = stamp
            self._take("" if stamp is None and self._may_vanish else _read_text(self._path))

    def _take(self, content: str) -> None:
        parsed = _Parser(self._path, content)
        self.entries, self.lines = parsed.entries, []
        ends_line = content.rstrip(" \t").endswith("\n")
        repeats: Counter[str] = Counter()
        for name, text, ends_file in parsed.ours:
            repeats[name] += 1
            before = self._finished_texts.get((name, repeats[name]))
            goes_on = text.endswith(",") or (before or "").startswith(f"{text}\n")
            finished = not ends_file or (ends_line and not goes_on)
            line = Line(name, text, (self._rank, self._path.name, repeats[name]), finished)
            self.lines.append(line)
            if finished and text != before:
                self._finished_texts[name, repeats[name]] = text
                self.new_lines.append(line)


def _read_text(file: Path) -> str:
    try:
        if file.is_dir():
            raise UserError(f"{file} is a folder; give it with --config-dir")
        if not file.exists():
            raise UserError(f"{file} does not exist")
        if not file.is_file() or file.stat().st_size > MAX_FILE_MB * 2**20:
            raise UserError(f"{file} is not a regular file of at most {MAX_FILE_MB} MB")
        return file.read_text()
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}; run as Neutron's user") from None
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8, or the locale is not; Neutron needs both") from None


class _Parser(iniparser.BaseParser):
    def __init__(self, file: Path, text: str) -> None:
        self.entries: Entries = {}
        self.ours: list[tuple[str, str, bool]] = []  # name, text, and whether it ends the file
        self._section = ""
        self._at_end = False
        try:
            self.parse(self._lines_of(text))
        except iniparser.ParseError as error:
            marked = text.startswith("\N{BYTE ORDER MARK}")
            cause = "it starts with a byte-order mark" if marked else error.msg
            raise UserError(f"Neutron cannot read {file}, line {error.lineno}: {cause}") from None

    def _lines_of(self, text: str) -> Iterator[str]:
        yield from text.rstrip(" \t").removesuffix("\n").split("\n")
        self._at_end = True

    def new_section(self, section: str) -> None:
        self._section = section if section == "DEFAULT" else section.lower()

    def assignment(self, key: str, value: list[str]) -> None:
        if not self._section:
            raise iniparser.ParseError("Section must be started before assignment", self.lineno, "")
        text = self.entries[self._section, key] = "\n".join(value)
        if self._section == options.GROUP:
            self.ours.append((key, text, self._at_end))
