"""Which lines a change edits, and which of those the requests reached."""

import difflib
import filecmp
import json
import os
import re
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import compress, count
from pathlib import Path
from typing import NamedTuple

from neutron_perf.trial import diffs
from neutron_perf.trial.change import Build
from neutron_perf.trial.inside.marks import Marker

# The two sides start at once, and in Python 3.11 ast.parse fails if another thread is in it.
_PARSING = threading.Lock()
# What matters only when requests run side by side.
_GUARD = re.compile(
    rb"with_for_update|lock_for_update|synchronized|lockutils\.lock"
    rb"|retry_if_session_inactive|retry_db_errors|wrap_db_retry"
)


class Edit(NamedTuple):
    """The numbers of the lines of one file."""

    removed: frozenset[int]  # in the stock file
    added: frozenset[int]  # in the changed one


class Unreached(NamedTuple):
    file: str
    lines: list[int]  # none for a file that is not Python
    removed: bool  # They are the stock file's.


def edits(stock: Build, changed: Build) -> dict[str, Edit]:
    """By file, such as neutron/policy.py. Another release is not compared line by line."""
    if stock.neutron.python != changed.neutron.python:
        return {}
    found = {}
    for package in diffs.PACKAGES:
        roots = [build.path_of(package).parent for build in (stock, changed)]
        if roots[0] == roots[1]:
            continue
        for file in sorted({file for root in roots for file in _files(root, package)}):
            old, new = (root / file for root in roots)
            if not (old.exists() and new.exists() and filecmp.cmp(old, new)):
                found[file] = _edit(_lines(old), _lines(new))
    return found


def _files(root: Path, package: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root / package, followlinks=True):
        folders[:] = [name for name in folders if name not in ("__pycache__", "tests")]
        files = (str(Path(folder, name).relative_to(root)) for name in names)
        yield from filter(diffs.runs_in_server, files)


def _lines(file: Path) -> list[bytes]:
    return file.read_bytes().splitlines() if file.exists() else []


def _edit(old: list[bytes], new: list[bytes]) -> Edit:
    removed: set[int] = set()
    added: set[int] = set()
    for kind, *ends in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            removed.update(range(ends[0] + 1, ends[1] + 1))
            added.update(range(ends[2] + 1, ends[3] + 1))
    return Edit(frozenset(removed), frozenset(added))


class Watch:
    """The marks of one server."""

    def __init__(self, build: Build, files: Collection[str], folder: Path) -> None:
        self.listing = folder / "watched.json"
        self._sources = {file: build.path_of(file).resolve() for file in files}
        self._markers: dict[str, tuple[Marker, Path]] = {}
        self._at_start: dict[str, bytes] = {}
        self._forgotten: dict[str, set[int]] = {}  # the numbers of marks
        for number, (file, source) in enumerate(self._sources.items()):
            if file.endswith(".py") and source.exists():
                try:
                    with _PARSING:
                        marker = Marker(source.read_bytes())
                except SyntaxError:
                    continue  # The server will say so, if it imports the file.
                marks = folder / f"{number}.marks"
                marks.write_bytes(bytes(len(marker.marks) + 1))
                self._markers[file] = marker, marks
        listed = {str(self._sources[file]): str(its[1]) for file, its in self._markers.items()}
        self.listing.write_text(json.dumps(listed))

    def end_start_up(self) -> None:
        self._at_start = {file: _cleared(marks) for file, (_, marks) in self._markers.items()}

    def forget(self) -> None:
        """Only `reached` does. `covered` still knows."""
        for file, (_, marks) in self._markers.items():
            ran = compress(count(), _cleared(marks))
            self._forgotten.setdefault(file, set()).update(ran)

    def reached(self, models: Collection[tuple[str, str]]) -> dict[str, frozenset[int]]:
        """The lines that ran since `forget`, and those that declare a part of these models."""
        found = {}
        for file, (marker, marks) in self._markers.items():
            used = {name for path, name in models if path == str(self._sources[file])}
            ran: dict[int, bool] = {}
            for mark, byte in zip(marker.marks, marks.read_bytes(), strict=False):
                ran |= dict.fromkeys(mark.lines, mark.owner in used if mark.declares else byte > 0)
            found[file] = frozenset(line for line, has_run in ran.items() if has_run)
        return found

    def guards(self) -> Counter[str]:
        """How often the files name each kind of lock and retry."""
        lines = (line for file in self._markers for line in _lines(self._sources[file]))
        code = b"\n".join(line.partition(b"#")[0] for line in lines)
        return Counter(name.decode() for name in _GUARD.findall(code))

    def covered(self, models: Collection[tuple[str, str]]) -> dict[str, frozenset[int]]:
        """By file, the lines that ran or hold no code. `models` were loaded from the database.

        A declaration counts if a request used its class or, outside a class, its file.
        """
        found = {}
        for file, (marker, marks) in self._markers.items():
            source, later = self._sources[file], bytearray(marks.read_bytes())
            for number in self._forgotten.get(file, ()):
                later[number] = 1
            loaded = {name for path, name in models if path == str(source)}
            used = loaded | {
                m.owner for n, m in enumerate(marker.marks) if later[n] and not m.declares
            }
            ran: dict[int, bool] = {}
            for number, mark in enumerate(marker.marks):
                has_run = bool(later[number] or self._at_start[file][number])
                is_used = mark.owner in used if mark.owner else bool(used)
                ran |= dict.fromkeys(mark.lines, has_run and (is_used or not mark.declares))
            _take_back_unread(marker, ran, loaded)
            found[file] = frozenset(
                number
                for number, line in enumerate(_lines(source), 1)
                if ran.get(number, True)
                or number in marker.docstrings
                or line.lstrip()[:1] in (b"", b"#")
            )
        return found


def _take_back_unread(marker: Marker, ran: dict[int, bool], loaded: Collection[str]) -> None:
    """A constant counts only if a line that ran reads it, or else through its class alone."""
    for name, mark in reversed(marker.constants):  # One is read by those below it.
        readers = marker.readers[name].difference(mark.lines)
        by_its_class = mark.owner in loaded or (mark.owner and not readers)
        if not (by_its_class or any(map(ran.get, readers))):
            ran |= dict.fromkeys(mark.lines, False)


def _cleared(marks: Path) -> bytes:
    """What the file held."""
    with marks.open("r+b") as shared:
        held = shared.read()
        shared.seek(0)
        shared.write(bytes(len(held)))
    return held


def unreached(
    edited: Mapping[str, Edit], *covered: Mapping[str, frozenset[int]]
) -> Iterator[Unreached]:
    """`covered` is the stock side's, and then the changed side's.

    A check that was taken out is tried only if the stock server has been seen to apply it.
    """
    for file, edit in edited.items():
        if not file.endswith(".py"):
            yield Unreached(file, [], False)
            continue
        for lines, its, removed in zip(edit, covered, (True, False), strict=True):
            if missed := sorted(lines - its.get(file, frozenset())):
                yield Unreached(file, missed, removed)
