"""Finds a port's steps in the folders of any number of hosts."""

import contextlib
import gzip
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.times import LAST_TIME
from neutron_perf.counters.store.reader import SEARCH_DEPTH, USUAL_FOLDERS
from neutron_perf.ports.steps import FOLDER, FORMAT_VERSION, LATEST, PACKED, Did, State, Step

MAX_FILE_BYTES = 16 * 2**20  # unpacked; a server writes about 1 MB
_OF_NO_PORT = tuple(f'"did":"{did}"'.encode() for did in (Did.LOST, Did.IDS_OFF))


class _Line(msgspec.Struct):
    format: int
    time: Annotated[float, msgspec.Meta(ge=0, lt=LAST_TIME)]
    did: str
    port: str = ""
    detail: str = ""
    code: str = ""
    state: dict[str, int | str | bool] | None = None
    operation: str = ""
    request: str = ""
    host: str = ""
    pid: int = 0


@dataclass
class Record:
    port: str
    steps: list[Step] = field(default_factory=list)  # earliest first
    notices: list[Step] = field(default_factory=list)  # of no port
    begins: dict[str, float] = field(default_factory=dict)  # each host's oldest step
    problems: list[str] = field(default_factory=list)


def find_folders(paths: Sequence[Path]) -> list[Path]:
    """At or below the paths, or beside a trace folder. Without paths, this host's."""
    found: set[Path] = set()
    for path in paths or USUAL_FOLDERS:
        with contextlib.suppress(OSError):
            below = (path.glob("*/" * depth + FOLDER) for depth in range(SEARCH_DEPTH + 1))
            places = [path, *(place for places in below for place in places)]
            if path.resolve().name == "traces":
                places.append(path.resolve().parent / "counters" / FOLDER)
            found |= {place.resolve() for place in places if place.is_dir() and _files(place)}
    return sorted(found)


def read_record(folders: Sequence[Path], port_id: str) -> Record:
    record, steps = Record(port_id.lower()), set[Step]()
    for folder in folders:
        # The latest first: if it is packed meanwhile, the listing then has it.
        for file in _latest_then_packed(folder):
            try:
                with (gzip.open if file.name != LATEST else open)(file, "rb") as stream:
                    data = stream.read(MAX_FILE_BYTES)
            except FileNotFoundError:
                continue
            except (OSError, EOFError, zlib.error) as error:
                cause = getattr(error, "strerror", None) or "it is damaged"
                record.problems.append(f"cannot read {file}: {cause}")
                continue
            if first := next(_parsed(file, data.split(b"\n", 8)[:8]), None):
                earliest = record.begins.get(first.host, first.time)
                record.begins[first.host] = min(earliest, first.time)
            for text in (record.port.encode(), *_OF_NO_PORT):
                steps.update(_parsed(file, _lines_with(text, data)))
    for step in sorted(steps, key=lambda step: (step.time, step.did)):
        if step.port in (record.port, ""):
            (record.steps if step.port else record.notices).append(step)
    return record


def _files(folder: Path) -> list[Path]:
    return [*folder.glob(LATEST), *folder.glob(f"*{PACKED}")]


def _latest_then_packed(folder: Path) -> Iterator[Path]:
    yield folder / LATEST
    yield from folder.glob(f"*{PACKED}")


def _lines_with(text: bytes, data: bytes) -> Iterator[bytes]:
    end = 0
    while (place := data.find(text, end)) >= 0:
        start, end = data.rfind(b"\n", 0, place) + 1, data.find(b"\n", place) + 1 or len(data)
        yield data[start:end]


def _parsed(file: Path, lines: Sequence[bytes] | Iterator[bytes]) -> Iterator[Step]:
    """A line that was cut short is left out."""
    for text in lines:
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            fields = msgspec.structs.asdict(msgspec.json.decode(text, type=_Line))
            if (version := fields.pop("format")) > FORMAT_VERSION:
                raise UserError(f"{file}: format {version} is too new; upgrade neutron-perf")
            if (known := fields["state"]) is not None:
                values = [known.get(name, usual) for name, usual in State._field_defaults.items()]
                fields["state"] = msgspec.convert(values, State)
            yield Step(**fields)
