"""One file of counters: a zip of JSON, so that a table can be read, and checked, by itself."""

import contextlib
import io
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, Final

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.times import LAST_TIME
from neutron_perf.counters.model import (
    BUCKETS_US,
    FIELDS,
    TABLES,
    Example,
    Key,
    Row,
    Slow,
    Table,
    Where,
)
from neutron_perf.counters.tally import Tally

FORMAT_VERSION: Final = 1
MAX_BYTES: Final = 32 * 2**20  # of a file, and of each table in it when unpacked
# Left out of a file while they are empty. Older files lack them too.
_OPTIONAL: Final = ("code", "events", "workers", "memory", "leaks", "slow")
_PACKED_FROM_BYTES: Final = 1000  # below that, starting zlib costs much and saves no disk block
_SHORTEST_ROW: Final = FIELDS.index("time_us") + 1
_MAX_COUNT: Final = 10**30
_EMPTY: Final = b'{"keys":[],"rows":[]}'
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Damaged(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged")


@dataclass(slots=True)
class Header:
    host: str = ""
    first: int = LAST_TIME  # when the earliest request in the file ended, to within a slot
    # The latest batches that the file holds, so that none is added twice.
    merged: list[str] = field(default_factory=list)
    trace_stores: list[str] = field(default_factory=list)
    # [from, to] for which the disk refused counts. They were written afterwards.
    outages: list[list[int]] = field(default_factory=list)
    # [from, to] of each time that a worker saw the clock being set.
    clock_jumps: list[list[int]] = field(default_factory=list)
    facts: dict[str, dict[str, int]] = field(default_factory=dict)  # by the kind of worker
    # By worker: when it last looked, and what had then run for long. Not in the tiers' files.
    running: dict[str, tuple[float, list[Slow]]] = field(default_factory=dict)

    def add_running(self, more: "Header") -> None:
        for worker, report in more.running.items():
            self.running[worker] = max(report, self.running.get(worker, report), key=itemgetter(0))


def encode(header: Header, tally: Tally) -> bytes:
    layout = {"format": FORMAT_VERSION, "fields": FIELDS, "buckets_us": BUCKETS_US}
    own = {name: getattr(header, name) for name in header.__slots__}
    members: dict[str, object] = {"header": layout | own | {"probes_off": tally.probes_off}}
    tables: dict[str, dict[Key, Any]] = {**tally.tables, "examples": tally.examples}
    for name, table in tables.items():
        if table or name not in _OPTIONAL:
            members[name] = {"keys": list(table), "rows": list(table.values())}
    if tally.slow:
        members["slow"] = {"rows": tally.slow}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in members.items():
            text = _to_json(value)
            method = zipfile.ZIP_STORED if len(text) < _PACKED_FROM_BYTES else zipfile.ZIP_DEFLATED
            archive.writestr(f"{name}.json", text, method, compresslevel=3)
    return buffer.getvalue()


class CounterFile:
    """Reads the file once, so that its tables agree even if it is replaced meanwhile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._checking():
            if not 0 < path.stat().st_size <= MAX_BYTES:
                raise ValueError
            self._archive: zipfile.ZipFile | None = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
            stored = self._member("header")
            if stored["format"] > FORMAT_VERSION:
                raise UserError(newer_format(path, stored["format"]))
            self._fields = list(stored["fields"])
            self.header = Header(
                str(stored["host"]),
                _time(stored["first"]),
                list(map(str, stored["merged"])),
                list(map(str, stored["trace_stores"])),
                [[_time(start), _time(end)] for start, end in stored["outages"]],
                [[_time(start), _time(end)] for start, end in stored.get("clock_jumps", ())],
                {
                    kind: {name: int(value) for name, value in dict(facts).items()}
                    for kind, facts in dict(stored.get("facts", {})).items()
                },
                {
                    worker: (_moment(seen), list(map(_slow, requests)))
                    for worker, (seen, requests) in dict(stored.get("running", {})).items()
                },
            )
            self.is_early = "probes_off" not in stored  # written by release 0.1.0
            reports = dict(stored.get("probes_off", {}))
            self.probes_off = Counter({probe: int(count) for probe, count in reports.items()})

    def let_go(self) -> None:
        """For a file that servers no longer change. From now on each table is read from disk."""
        self._archive = None

    def table(self, name: str, where: Where | None = None) -> Table:
        columns = TABLES[name]
        with self._checking():
            keys, rows = _columns(self._text(name), lazily=bool(where))
            pairs: Iterable[Any] = zip(keys, rows, strict=True)
            for column, values in (where or {}).items():
                index = columns.index(column)
                pairs = [pair for pair in pairs if pair[0][index] in values]
            table = {tuple(key): row for key, row in pairs}
            if rows and isinstance(rows[0], bytes) and table:
                chosen = json.loads(b"[[%b]]" % b"],[".join(table.values()))
                table = dict(zip(table, chosen, strict=True))
            _check(table, len(columns))
            if self._fields != FIELDS and name not in ("workers", "memory"):
                return {key: self._in_our_order(row) for key, row in table.items()}
            return table

    def examples(self) -> dict[Key, Example]:
        with self._checking():
            stored = self._member("examples")
            return {
                tuple(map(str, key)): Example(str(trace), int(time_us), int(growth), _time(at))
                for key, (trace, time_us, growth, at, *_) in zip(
                    stored["keys"], stored["rows"], strict=True
                )
            }

    def slow(self) -> list[Slow]:
        with self._checking():
            return list(map(_slow, self._member("slow")["rows"]))

    def tally(self) -> Tally:
        tables = {name: self.table(name) for name in TABLES}
        return Tally(tables, self.examples(), self.probes_off.copy(), self.slow())

    def _member(self, name: str) -> Any:
        return json.loads(self._text(name))

    def _text(self, name: str) -> bytes:
        if self._archive:
            return _text_in(self._archive, name)
        try:
            with zipfile.ZipFile(self.path) as archive:
                return _text_in(archive, name)
        except FileNotFoundError:  # It has expired meanwhile.
            return _EMPTY
        except OSError:
            raise Damaged(self.path) from None

    def _in_our_order(self, row: Row) -> Row:
        """Another release may count more things, or fewer."""
        width = len(self._fields)
        if self._fields == FIELDS[:width]:  # quicker, for the files of an earlier release
            return row[:width] + [0] * (len(FIELDS) - width) + row[width:] if row[width:] else row
        named = dict(zip(self._fields, row, strict=False))
        return [named.get(name, 0) for name in FIELDS] + row[width:]

    @contextlib.contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            yield
        except (
            zipfile.BadZipFile,
            zlib.error,
            ArithmeticError,
            EOFError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ):
            raise Damaged(self.path) from None


def newer_format(path: Path, version: object) -> str:
    return f"{path} holds counters of format {version}; update neutron-perf to read them"


def _text_in(archive: zipfile.ZipFile, name: str) -> bytes:
    if name in _OPTIONAL and f"{name}.json" not in archive.NameToInfo:
        return _EMPTY
    member = archive.getinfo(f"{name}.json")
    if member.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
        raise ValueError  # other methods unpack without a limit, and fail in ways of their own
    with archive.open(member) as stream:
        return stream.read(MAX_BYTES)


def _columns(text: bytes, *, lazily: bool) -> tuple[list[Any], list[Any]]:
    """A table's keys and rows. Parsing numbers is most of a read, so rows may be left as text."""
    keys, _, rows = text.rpartition(b',"rows":[[') if lazily else (b"", b"", b"")
    if keys and rows.endswith(b"]]}") and b'"' not in rows:
        return json.loads(keys + b"}")["keys"], rows[:-3].split(b"],[")
    stored = json.loads(text)
    return stored["keys"], stored["rows"]


def _time(value: Any) -> int:
    if not 0 <= value <= LAST_TIME:
        raise ValueError
    return int(value)


def _moment(value: Any) -> float:
    _time(value)
    return float(value)


def _slow(row: list[Any]) -> Slow:
    at, time_us, *names, wait_us, queue_us = row[: len(Slow._fields)]
    times = [int(time_us), int(wait_us), int(queue_us or 0)]
    if not 0 <= min(times) <= max(times) < _MAX_COUNT:
        raise ValueError
    return Slow._make(
        (_moment(at), times[0], *map(str, names), times[1], None if queue_us is None else times[2])
    )


def _check(table: Table, width: int) -> None:
    rows = table.values()
    if table and not (
        set(map(len, table)) == {width}
        and set(map(type, chain.from_iterable(table))) == {str}
        and min(map(len, rows)) >= _SHORTEST_ROW
        # A sum is an int only if all its terms are.
        and isinstance(everything := sum(map(sum, rows)), int)
        and 0 <= everything < _MAX_COUNT
    ):
        raise ValueError
