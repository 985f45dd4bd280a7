"""The samples that `flame --keep` stores: one file for each round, up to a cap.

No file is changed once it has its name. So a reader needs no lock, and a kill damages nothing.
"""

import errno
import fcntl
import gzip
import itertools
import os
import re
import zlib
from collections import deque
from pathlib import Path
from typing import Annotated, Final, NamedTuple

import msgspec

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import write_whole
from neutron_perf.flame.sample_files import FORMAT_VERSION, Rate
from neutron_perf.flame.samples import Stack
from neutron_perf.results.model import Count
from neutron_perf.traces.frames import Frame

DEFAULT_STORE: Final = Path("/var/lib/neutron-perf/samples")
MAX_ROUND_MB: Final = 256  # unpacked
MAX_HELD_BYTES: Final = 32 * 2**20  # while the disk takes nothing
BLOCK_BYTES: Final = 4096

_NAME = re.compile(r"(\d{1,11})-(\d{1,11})-[0-9a-f]{8}\.samples")
_DRAFT = re.compile(rf"\.{_NAME.pattern}\.\d+\.tmp")


class Row(msgspec.Struct, array_like=True, gc=False):
    operation: str
    samples: Annotated[int, msgspec.Meta(ge=1, le=10**6)]
    stack: str  # places in the round's frames, outermost first. Most are never unpacked.


class Sampled(msgspec.Struct, omit_defaults=True):
    """One process in one round."""

    pid: int
    role: str
    rows: list[Row] = []
    unread: Count = 0  # samples
    problem: str = ""  # why it has no samples, or why they may mislead


class Round(msgspec.Struct):
    format: int
    host: str
    rate: Rate
    frames: list[Frame]
    processes: list[Sampled]

    def stack(self, row: Row) -> Stack:
        try:
            return tuple([self.frames[int(place)] for place in row.stack.split()])
        except IndexError as error:
            raise ValueError(error) from error


class _Versioned(msgspec.Struct):
    format: int


class RoundFile(NamedTuple):
    since: int  # Unix seconds
    until: int
    path: Path


def listing(folder: Path) -> list[RoundFile]:
    """Oldest first."""
    matches = filter(None, map(_NAME.fullmatch, os.listdir(folder)))
    return sorted(RoundFile(int(match[1]), int(match[2]), folder / match[0]) for match in matches)


def read_round(file: Path) -> Round:
    """ValueError if it is damaged."""
    try:
        with gzip.open(file) as stream:
            pieces = iter(lambda: stream.read(2**20), b"")
            data = b"".join(itertools.islice(pieces, MAX_ROUND_MB))
        if (version := msgspec.json.decode(data, type=_Versioned).format) > FORMAT_VERSION:
            raise UserError(f"{file}: format {version} is too new; upgrade neutron-perf")
        return msgspec.json.decode(data, type=Round)
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, RecursionError) as error:
        raise ValueError(error) from error


class StoreWriter:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._held: deque[tuple[str, bytes]] = deque()
        self._held_bytes = 0
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not os.access(folder, os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            self._lock = os.open(folder, os.O_RDONLY)
        except OSError as error:
            raise UserError(f"cannot keep samples in {folder}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise UserError(f"another `flame --keep` is writing to {folder}") from None
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):
            (folder / name).unlink()
        # New files join at the end, so a clock that is set back does not delete them first.
        self._files = deque((f.path, _on_disk(f.path.stat().st_size)) for f in listing(folder))
        self._bytes = sum(size for _, size in self._files)

    def close(self) -> None:
        os.close(self._lock)

    def add(self, since: int, until: int, samples: Round) -> None:
        """After an OSError, the round is held in memory, and is written before the next one."""
        data = gzip.compress(msgspec.json.encode(samples), 6)
        self._held.append((f"{since}-{until}-{os.urandom(4).hex()}.samples", data))
        self._held_bytes += len(data)
        while self._held_bytes > MAX_HELD_BYTES and len(self._held) > 1:
            self._held_bytes -= len(self._held.popleft()[1])
        while self._held:
            self._write(*self._held[0])
            self._held_bytes -= len(self._held.popleft()[1])

    def _write(self, name: str, data: bytes) -> None:
        size = _on_disk(len(data))
        while self._files and self._bytes + size > self._max_bytes:
            self._files[0][0].unlink(missing_ok=True)
            self._bytes -= self._files.popleft()[1]
        self._folder.mkdir(parents=True, exist_ok=True)  # Someone may have removed it.
        write_whole(self._folder / name, data)
        self._files.append((self._folder / name, size))
        self._bytes += size


def _on_disk(size: int) -> int:
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES
