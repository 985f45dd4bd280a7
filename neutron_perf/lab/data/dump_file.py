"""Finds the tables and rows in a file from mysqldump. Nothing else in it is handed on."""

import bz2
import gzip
import lzma
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from neutron_perf.basics.errors import UserError

MAX_STATEMENT_MB = 64
MAX_DUMP_GB = 50
NEUTRON_TABLES = {"alembic_version", "networks", "ports", "subnets", "trunks"}

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# By a pattern for the first bytes: what the file is, and what to do.
_OTHER_FORMATS = {
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "is compressed with zstd; unpack it with unzstd",
    rb"\x04\x22\x4d\x18": "is compressed with lz4; unpack it with unlz4",
    b"|".join(_OPENERS): "is compressed twice; unpack it",
    rb"PK\x03\x04": "is a zip archive; take the dump out with unzip",
    rb"7z\xbc\xaf": "is a 7z archive; take the dump out with 7z x",
    rb".{257}ustar": "is a tar archive; take the dump out with tar xf",
    rb"\xff\xfe|\xfe\xff|.\0.\0|\0.\0.": "is in UTF-16; dump again with --result-file=FILE",
    rb"<\?xml": "is XML; dump again without --xml",
    rb"[ -~]*\r[ -~\r]": "has lines that end in CR alone; copy it again, without converting it",
    rb"SQLite format 3": "is an SQLite database, not a file from mysqldump",
    rb"XBSTCK": "is an xbstream backup; restore it to a server, and use mysqldump there",
    rb"PGDMP|--\s+-- PostgreSQL": "is from PostgreSQL, not from mysqldump",
}
_WANTED = re.compile(
    rb"(CREATE\s+TABLE(?:\s+IF\s+NOT\s+EXISTS)?|(?:INSERT(?:\s+IGNORE)?|REPLACE)\s+INTO"
    rb"|ALTER\s+TABLE)\s+`?([\w$-]*)`?\s*",
    re.IGNORECASE,
)
_USE = re.compile(rb"USE\s+`?([^`;]+)", re.IGNORECASE)
_NAMES = re.compile(rb"(?:/\*!\d+ )?SET NAMES (\w+)")
# What mysqldump writes round the data. Leaving it out loses nothing.
_ROUTINE = re.compile(
    rb"[\da-f-]{36}(:[\w-]+)+(,|';)$|"  # a further line of GTID_PURGED
    rb"$|--|/\*M!|(/\*!\d+ )?(SET|(UN)?LOCK|COMMIT|DROP|(CREATE|ALTER) DATABASE|ALTER .* KEYS)\b",
    re.IGNORECASE,
)
# Whichever of these opens a dump, a whole one has the other too.
_BRACKETS = (
    (re.compile(rb"-- \w+ dump "), re.compile(rb"-- Dump completed")),
    (re.compile(rb"/\*!\d+ SET @OLD_SQL_MODE="), re.compile(rb"/\*!\d+ SET SQL_MODE=@OLD")),
)


class Statement(NamedTuple):
    line: int
    database: str  # empty before any USE
    charset: str
    verb: str  # CREATE, INSERT, REPLACE or ALTER; or empty, for a line that is left out
    table: str = ""
    rest: bytes = b""  # after the table's name, without the semicolon


@dataclass(frozen=True)
class Dump:
    path: Path
    database: str

    def statements(self) -> Iterator[Statement]:
        return (found for found in _statements(self.path) if found.database == self.database)


def examine(path: Path) -> Dump:
    """Reads the whole file, so that a bad one is refused before any of it is loaded."""
    tables, migrated, faults = defaultdict(set), set(), {}
    for statement in _statements(path):
        if statement.verb == "CREATE":
            tables[statement.database].add(statement.table)
        elif statement.table == "alembic_version":
            migrated.add(statement.database)
        if statement.database not in faults and (fault := _fault(statement)):
            faults[statement.database] = f"{path}, line {statement.line}: {fault}"
    neutrons = [name for name, names in tables.items() if names >= NEUTRON_TABLES]
    if len(neutrons) > 1:
        raise UserError(f"{path} holds several Neutrons' databases ({', '.join(neutrons)})")
    if not tables and migrated:
        raise UserError(f"{path} has rows but no tables; dump again without --no-create-info")
    if fault := faults.get(neutrons[0]) if neutrons else next(iter(faults.values()), None):
        raise UserError(fault)
    if not neutrons:
        nearest = max(tables.values(), key=lambda names: len(names & NEUTRON_TABLES), default=set())
        raise UserError(
            f"{path} is not a whole mysqldump of Neutron's database: "
            f"it does not create {', '.join(sorted(NEUTRON_TABLES - nearest))}"
        )
    if neutrons[0] not in migrated:
        raise UserError(f"{path} has tables but no rows; dump again without --no-data")
    return Dump(path, neutrons[0])


def _fault(statement: Statement) -> str | None:
    """What the database would take without a word, or refuse for a reason that misleads."""
    if statement.verb == "CREATE":
        if statement.rest.startswith(b'"'):
            return "names are in double quotes; dump again without --compatible"
        counts = re.search(rb"(?i)\bAUTO_INCREMENT\b(?!=)", statement.rest)
        if statement.table == "standardattributes" and not counts:
            return (
                "the table lacks AUTO_INCREMENT, so Neutron could create nothing; dump again "
                "without --skip-opt, --skip-create-options or --compatible"
            )
    elif statement.charset.startswith("utf8") and not statement.rest.isascii():
        try:
            statement.rest.decode()
        except UnicodeError:
            return (
                "the rows are not in UTF-8, but perhaps in latin1; dump again with "
                "--default-character-set=utf8mb4 --hex-blob, and do not convert the file"
            )
    return None


def _statements(path: Path) -> Iterator[Statement]:
    database, charset, in_program = "", "utf8mb4", False
    unclosed: set[re.Pattern[bytes]] = set()
    lines = _lines(path)
    for number, line in lines:
        if line.upper().startswith(b"DELIMITER"):  # round triggers and stored programs
            in_program = line.split()[-1] != b";"
        elif not in_program and (wanted := _WANTED.match(line)):
            verb = wanted[1].split()[0].decode().upper()
            rest = _rest(path, number, line[wanted.end() :], lines)
            yield Statement(number, database, charset, verb, wanted[2].decode(), rest)
        elif not in_program and (use := _USE.match(line)):
            database = use[1].decode(errors="replace")
        elif names := _NAMES.match(line):
            charset = names[1].decode()
        elif in_program or not _ROUTINE.match(line):
            yield Statement(number, database, charset, "")
        else:
            unclosed |= {closing for opening, closing in _BRACKETS if opening.match(line)}
            unclosed = {closing for closing in unclosed if not closing.match(line)}
    if unclosed or in_program:
        raise UserError(f"{path} is cut short: it lacks the lines with which mysqldump ends")


def _rest(path: Path, number: int, first: bytes, lines: Iterator[tuple[int, bytes]]) -> bytes:
    """mysqldump escapes newlines in values, so a line that ends in ; ends a statement."""
    text = bytearray(first)
    while not text.endswith(b";"):
        if (following := next(lines, None)) is None:
            raise UserError(f"{path} is cut short: the statement on line {number} has no end")
        text += b"\n" + following[1]
        _require_short(path, number, len(text))
    return bytes(text[:-1])


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    if not path.is_file():
        raise UserError(f"{path} is not a file; a dump is read twice, so it cannot be a pipe")
    size = 0
    try:
        with _unpacked(path) as stream:
            head = stream.read(512)
            for pattern, cause in _OTHER_FORMATS.items():
                if re.match(pattern, head, re.DOTALL):
                    raise UserError(f"{path} {cause}")
            stream.seek(0)
            reading = iter(lambda: stream.readline(MAX_STATEMENT_MB * 2**20 + 1), b"")
            for number, line in enumerate(reading, 1):
                _require_short(path, number, len(line))
                if (size := size + len(line)) > MAX_DUMP_GB * 2**30:
                    raise UserError(f"{path} holds more than the limit of {MAX_DUMP_GB} GB")
                yield number, line.removeprefix(b"\xef\xbb\xbf").strip()
    except EOFError:
        raise UserError(f"{path} is cut short: its compressed data has no end") from None
    except (OSError, zlib.error, lzma.LZMAError) as error:  # bz2 has no error of its own
        cause = getattr(error, "strerror", None) or "its compressed data is damaged"
        raise UserError(f"cannot read {path}: {cause}") from None


def _unpacked(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        head = file.read(8)
    opener = next((each for magic, each in _OPENERS.items() if head.startswith(magic)), open)
    return opener(path, "rb")


def _require_short(path: Path, number: int, size: int) -> None:
    if size > MAX_STATEMENT_MB * 2**20:
        raise UserError(f"{path}, line {number}: longer than the limit of {MAX_STATEMENT_MB} MB")
