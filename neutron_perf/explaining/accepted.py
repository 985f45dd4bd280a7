"""The file of findings that a team has accepted. It holds no line numbers, which shift."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Final, NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import read_at_most, write_whole
from neutron_perf.explaining.finding import Finding

DEFAULT_FILE: Final = Path(".neutron-perf-accepted")
FORMAT_VERSION: Final = 1
MAX_MB: Final = 1

_HEADER = f"""\
# Findings that neutron-perf leaves out: KIND FILE:FUNCTION [OPERATION] [| FAULT]  # reason
format {FORMAT_VERSION}
"""
_FORMAT = re.compile(r"format\s+(\d{1,9})")
_ENTRY = re.compile(r"(\S+)\s+([^\s:]*):(\S*)(?: (?!\| )(.+?))??(?: \| (.+))?")


class Acceptance(NamedTuple):
    """Each part is a shell pattern."""

    kind: str
    file: str
    function: str
    operation: str
    fault: str = "*"

    def covers(self, finding: Finding) -> bool:
        """Whether it is about the finding's kind, operation and function."""
        return any(
            fnmatchcase(kind, self.kind)
            and fnmatchcase(_one_line(operation), self.operation)
            and fnmatchcase(line.file, self.file)
            and fnmatchcase(line.function, self.function)
            for kind, operation, line in finding.identities
        )


def unaccepted_faults(finding: Finding, entries: Iterable[Acceptance]) -> frozenset[str]:
    """The finding is accepted if there is none."""
    patterns = [entry.fault for entry in entries if entry.covers(finding)]
    return frozenset(
        fault
        for fault in finding.faults
        if not any(fnmatchcase(_one_line(fault), pattern) for pattern in patterns)
    )


def read_accepted(file: Path, kinds: Sequence[str]) -> list[Acceptance]:
    entries = []
    for number, line in enumerate(_text(file).splitlines(), 1):
        if not (line := _one_line(line.partition("#")[0])):
            continue
        place = f"{file}: line {number}"
        if version := _FORMAT.fullmatch(line):
            if int(version[1]) > FORMAT_VERSION:
                raise UserError(f"{place}: format {version[1]} is newer; upgrade neutron-perf")
        elif not (entry := _ENTRY.fullmatch(line)):
            raise UserError(f"{place}: expected KIND FILE:FUNCTION [OPERATION] [| FAULT]")
        elif not any(fnmatchcase(kind, entry[1].lower()) for kind in kinds):
            raise UserError(f"{place}: {entry[1]!r} is not one of {', '.join(kinds)}")
        elif entry[3].isdecimal():
            raise UserError(f"{place}: give the function's name in place of the line number")
        else:
            kind, *patterns = entry.groups(default="*")
            entries.append(Acceptance(kind.lower(), *patterns))
    return entries


def add_accepted(file: Path, findings: Iterable[Finding]) -> None:
    """Appends to the file, so its comments and order stay."""
    text = _text(file) if file.exists() else _HEADER
    if text and not text.endswith("\n"):
        text += "\n"
    for finding in findings:
        place = ":".join(_literal(part, " :") for part in finding.where[::2])
        operation = _literal(_one_line(finding.operation), "|") or "*"
        for fault in sorted(finding.faults):
            its = _literal(_one_line(fault), "") or "*"
            text += f"{finding.kind} {place} {operation} | {its}\n"
    try:
        write_whole(Path(os.path.realpath(file)), text.encode())
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _literal(name: str, separators: str) -> str:
    """A pattern for this name that cannot be read as a comment or as another entry."""
    return "".join(
        c if c.isprintable() and c not in f"#{separators}" else "?" for c in glob.escape(name)
    )


def _text(file: Path) -> str:
    try:
        return read_at_most(file, MAX_MB).decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    except UnicodeError as error:
        raise UserError(f"{file}: not UTF-8 text; save it as UTF-8") from error
