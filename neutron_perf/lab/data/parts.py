"""Learns which rows Neutron writes for each part of a cloud, and makes copies of them.

A part is what a few requests add to the database, such as a network with its subnet. No table is
named here: a part has whatever rows this release of Neutron wrote.

Three kinds of value differ from copy to copy:

- A mark is a value that the requests chose, such as an address. Each copy is given its own.
- A UUID, MAC address or serial number that first appears in the part is made anew.
- One that first appeared in an earlier part becomes that of the earlier part's latest copy.
"""

import contextlib
import itertools
import random
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from neutron_perf.lab.backends.ovsdb import Ovsdb
from neutron_perf.lab.data import northbound, tables
from neutron_perf.lab.data.tables import Row, Shape
from neutron_perf.lab.services.database import snapshot

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
MAC = r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}"
MAC_PREFIX = "fa:16:3d"  # beside Neutron's own, so that no MAC is given out twice
MAC_STEP = 0x9E3779  # odd, so that it visits every number below 2 ** 24 once
NUMBER = "NUMBER"  # a mark in names: which copy of its part this is
# Neutron counts these again when they are missing, and a copy would be wrong.
RECOUNTED = ("quotausages", "reservations", "resourcedeltas")

# A mark's name, a UUID or MAC address of the sample, or a table with one of its serial numbers.
Key = str | tuple[str, int]
Values = dict[Key, Any]


@dataclass
class Part:
    fresh: list[Key] = field(default_factory=list)
    named: dict[str, str] = field(default_factory=dict)  # UUIDs of the sample that a caller wants
    inputs: list[Key] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # formats of the inputs
    # For each row: its constants, and what picks its cells from constants, inputs and texts.
    rows: dict[str, list[tuple[Row, Callable[[Row], Row]]]] = field(default_factory=dict)
    copies: list[Row] = field(default_factory=list)  # each one's inputs and texts


class Recorder:
    def __init__(
        self, database_url: str, settle: Callable[[], None], north: Ovsdb | None = None
    ) -> None:
        self._url, self._settle, self._north = database_url, settle, north
        self._shapes = {northbound.CELLS: northbound.SHAPE} if north else {}
        self._marks: dict[object, str] = {NUMBER: NUMBER}
        self._parts: dict[str, Part] = {}
        self._keys: dict[str, list[tuple[str, Row]]] = defaultdict(list)  # of each part's rows
        self.before = self._latest = snapshot(database_url, north)

    @contextlib.contextmanager
    def part(self, name: str, **marks: object) -> Iterator[dict[str, str]]:
        """The block makes the sample. It may name some of its UUIDs in the yielded dictionary."""
        part = self._parts[name] = Part()
        self._marks |= {value: mark for mark, value in marks.items()}
        yield part.named
        self._settle()
        earlier, self._latest = self._latest, snapshot(self._url, self._north)
        with tables.opened(self._url) as database:
            for table, rows in self._latest.items():
                if rows == earlier[table] or table in RECOUNTED:
                    continue
                if table not in self._shapes:
                    self._shapes[table] = database.shape(table)
                key_of = self._shapes[table].key_of
                known = set(map(key_of, earlier[table]))
                self._keys[name] += [(table, key) for key in map(key_of, rows) if key not in known]

    def parts(self) -> dict[str, Part]:
        """With each row as it is now, because a later request may have changed or deleted it."""
        final = {
            (table, shape.key_of(row)): row
            for table, shape in self._shapes.items()
            for row in self._latest[table]
        }
        compiler = _Compiler(self._marks, self._shapes)
        for name, part in self._parts.items():
            compiler.compile(
                part, [(key[0], final[key]) for key in self._keys[name] if key in final]
            )
        return self._parts


class _Compiler:
    def __init__(self, marks: dict[object, str], shapes: dict[str, Shape]) -> None:
        self._marks, self._shapes = marks, shapes
        texts = sorted((mark for mark in marks if isinstance(mark, str)), key=len, reverse=True)
        varying = "|".join([*map(re.escape, texts), UUID, MAC])
        self._varying = re.compile(f"({varying})")
        # OVN has numbers within its texts, such as a rule's port.
        numbers: dict[object, str] = {
            str(mark): name for mark, name in marks.items() if isinstance(mark, int)
        }
        self._in_text = {**marks, **numbers}
        or_number = "".join(rf"|\b{number}\b" for number in numbers)
        self._varying_in_ovn = re.compile(f"({varying}{or_number})")
        self._known: set[Key] = set(marks.values())

    def compile(self, part: Part, rows: list[tuple[str, Row]]) -> None:
        split = [
            (table, [self._split(table, row, n) for n in range(len(row))]) for table, row in rows
        ]
        keys = (key for _, cells in split for pieces in cells for key in pieces[1::2])
        part.inputs = list(dict.fromkeys(keys))
        part.fresh = [key for key in part.inputs if key not in self._known]
        self._known.update(part.fresh)
        for table, cells in split:
            constants = tuple(pieces[0] for pieces in cells)
            places = [
                n if len(pieces) == 1 else len(cells) + self._place(part, pieces)
                for n, pieces in enumerate(cells)
            ]
            pick = (
                itemgetter(*places) if places[1:] else itemgetter(slice(places[0], places[0] + 1))
            )
            part.rows.setdefault(table, []).append((constants, pick))

    def _split(self, table: str, row: Row, position: int) -> list[Any]:
        """Constants and keys in turn, with a constant at each end."""
        value, shape = row[position], self._shapes[table]
        if isinstance(value, str):
            pattern = self._varying_in_ovn if table == northbound.CELLS else self._varying
            pieces = pattern.split(value)
            pieces[1::2] = [self._in_text.get(piece, piece) for piece in pieces[1::2]]
            return pieces
        if not isinstance(value, int):
            return [value]
        if position in shape.references:
            return ["", (shape.references[position], value), ""]
        if value in self._marks:
            return ["", self._marks[value], ""]
        return ["", (table, value), ""] if shape.key == [position] else [value]

    def _place(self, part: Part, pieces: list[Any]) -> int:
        if len(pieces) == 3 and not pieces[0] and not pieces[2]:
            return part.inputs.index(pieces[1])
        text = "".join(
            f"{{{part.inputs.index(piece)}}}" if n % 2 else re.sub("([{}])", r"\1\1", piece)
            for n, piece in enumerate(pieces)
        )
        part.texts.append(text)
        return len(part.inputs) + len(part.texts) - 1


class Copier:
    """It remembers every copy, so that it can give their rows again."""

    def __init__(self, parts: dict[str, Part], seed: int) -> None:
        self.parts = parts
        self.serials: dict[str, int] = {
            key[0]: 0 for part in parts.values() for key in part.fresh if isinstance(key, tuple)
        }  # the last that each table has used
        self.ports = 0
        self._latest: Values = {}
        self._random_bits = random.Random(seed).getrandbits
        self._macs = itertools.count(MAC_STEP, MAC_STEP)

    def copy(self, name: str, **marks: object) -> Values:
        """Gives the copy's own values. A part that this Neutron cannot make is left out."""
        if not (part := self.parts.get(name)):
            return {}
        own: Values = {key: self._new(key) for key in part.fresh}
        own.update(marks.items())
        own[NUMBER] = len(part.copies) + 1
        latest = self._latest
        latest.update(own)
        inputs = [latest[key] for key in part.inputs]
        part.copies.append((*inputs, *(text.format(*inputs) for text in part.texts)))
        self.ports += len(part.rows.get("ports", ()))
        for alias, key in part.named.items():
            own[alias] = own[key]
        return own

    def share(self, values: Collection[object]) -> None:
        """All copies refer to these ids, which were there before the samples."""
        for part in self.parts.values():
            self._latest.update({key: key for key in part.fresh if key in values})
            part.fresh = [key for key in part.fresh if key not in values]

    def use(self, earlier: Values) -> None:
        """The next copies refer to this copy of its part, and not to the latest."""
        self._latest.update(earlier)

    def skip_used_serials(self, database: tables.Tables) -> None:
        self.serials = {table: database.last_serial(table) for table in self.serials}

    def counts(self) -> dict[str, int]:
        return {name: len(part.copies) for name, part in self.parts.items()}

    def tables(self) -> list[str]:
        return sorted({table for part in self.parts.values() for table in part.rows})

    def rows(self, table: str, since: dict[str, int] | None = None) -> Iterator[Row]:
        """Of all copies, or of those made since an earlier answer of `counts`."""
        for name, part in self.parts.items():
            for constants, pick in part.rows.get(table, ()):
                for values in part.copies[since[name] if since else 0 :]:
                    yield pick(constants + values)

    def _new(self, key: Key) -> object:
        if isinstance(key, tuple):
            self.serials[key[0]] += 1
            return self.serials[key[0]]
        if ":" in key:
            return f"{MAC_PREFIX}:{(next(self._macs) % 2**24).to_bytes(3, 'big').hex(':')}"
        digits = f"{self._random_bits(120):030x}"  # uuid.UUID takes five times as long
        return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-a{digits[15:18]}-{digits[18:]}"
