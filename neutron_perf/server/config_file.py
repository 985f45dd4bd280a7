"""One configuration file, parsed as oslo.config does it. No error here quotes a line."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from oslo_config import iniparser

from neutron_perf.basics.errors import UserError

MAX_FILE_MB = 8

# The text of each option by section and name.
Entries = dict[tuple[str, str], str]


class Assignment(NamedTuple):
    section: str
    name: str
    text: str
    ends_file: bool


def read_text(file: Path) -> str:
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


def parse(file: Path, text: str) -> list[Assignment]:
    parser = _Parser()
    try:
        parser.parse(parser.lines_of(text))
    except iniparser.ParseError as error:
        marked = text.startswith("\N{BYTE ORDER MARK}")
        cause = "it starts with a byte-order mark" if marked else error.msg
        raise UserError(f"Neutron cannot read {file}, line {error.lineno}: {cause}") from None
    return parser.assignments


def entries_of(assignments: Iterable[Assignment]) -> Entries:
    return {(each.section, each.name): each.text for each in assignments}


def read(file: Path) -> Entries:
    return entries_of(parse(file, read_text(file)))


class _Parser(iniparser.BaseParser):
    def __init__(self) -> None:
        self.assignments: list[Assignment] = []
        self._section = ""
        self._at_end = False

    def lines_of(self, text: str) -> Iterator[str]:
        yield from text.rstrip(" \t").removesuffix("\n").split("\n")
        self._at_end = True

    def new_section(self, section: str) -> None:
        self._section = section if section == "DEFAULT" else section.lower()

    def assignment(self, key: str, value: list[str]) -> None:
        if not self._section:
            raise iniparser.ParseError("Section must be started before assignment", self.lineno, "")
        self.assignments.append(Assignment(self._section, key, "\n".join(value), self._at_end))
