"""The list of a folder's trace files, oldest first, which all its writers share.

It keeps the folder under its cap at a constant cost per file. Listing the folder would
not do: in a busy server, each system call queues for the interpreter lock.
"""

import contextlib
import fcntl
import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from neutron_perf.export.base import ExportError

_MAGIC, _VERSION = b"npledger", 1
_HEADER = struct.Struct("<8sQQQQ")  # magic, version, first record, end of records, bytes used
_RECORD = struct.Struct(">Q16sQ")  # big-endian, so that packed records sort by age
_NAME = re.compile(r"([0-9a-f]{32})-([0-9a-f]{16})\.json")
_BLOCK_BYTES = 4096
_COPY_BYTES = 2**16


class TraceFile(NamedTuple):
    stamp: int  # Unix nanoseconds
    trace_id: bytes
    size: int

    @property
    def name(self) -> str:
        return f"{self.trace_id.hex()}-{self.stamp:016x}.json"

    @property
    def disk_size(self) -> int:
        return -(-self.size // _BLOCK_BYTES) * _BLOCK_BYTES


def admit(path: Path, folder: Path, files: Sequence[TraceFile], max_bytes: int) -> None:
    """Records files that are about to appear, and deletes the oldest to make room."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        index = _Index(descriptor, folder)
        index.shrink_to(max_bytes - sum(file.disk_size for file in files))
        index.append(files)
        index.save()
    finally:
        # Closing is not enough if the process has forked meanwhile.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


class _Index:
    def __init__(self, descriptor: int, folder: Path) -> None:
        self._descriptor = descriptor
        self._folder = folder
        header = os.pread(descriptor, _HEADER.size, 0).ljust(_HEADER.size)
        magic, version, self._first, self._end, self._used = _HEADER.unpack(header)
        if magic != _MAGIC:
            self._rebuild()
        elif version > _VERSION:
            raise ExportError("a newer neutron-perf writes to this folder")

    def append(self, files: Sequence[TraceFile]) -> None:
        self._end += self._write(b"".join(_RECORD.pack(*file) for file in files), self._end)
        self._used += sum(file.disk_size for file in files)

    def shrink_to(self, max_bytes: int) -> None:
        while self._used > max_bytes and self._first < self._end:
            record = os.pread(self._descriptor, _RECORD.size, self._first)
            if len(record) < _RECORD.size:  # cut short by a power failure
                self._rebuild()
                continue
            oldest = TraceFile(*_RECORD.unpack(record))
            (self._folder / oldest.name).unlink(missing_ok=True)
            self._first += _RECORD.size
            self._used -= oldest.disk_size
        if self._first == self._end:
            self._used = 0

    def save(self) -> None:
        self._write_header()
        live = self._end - self._first
        # The copy overwrites only dead records, so a crash during it loses nothing.
        if self._first - _HEADER.size >= max(live, _COPY_BYTES):
            for offset in range(0, live, _COPY_BYTES):
                size = min(_COPY_BYTES, live - offset)
                records = os.pread(self._descriptor, size, self._first + offset)
                self._write(records, _HEADER.size + offset)
            self._first, self._end = _HEADER.size, _HEADER.size + live
            self._write_header()
            os.ftruncate(self._descriptor, self._end)

    def _rebuild(self) -> None:
        self._first = self._end = _HEADER.size
        self._used = 0
        records = sorted(_RECORD.pack(*file) for file in _scan(self._folder))
        for start in range(0, len(records), 1000):
            self.append([TraceFile(*_RECORD.unpack(r)) for r in records[start : start + 1000]])

    def _write_header(self) -> None:
        self._write(_HEADER.pack(_MAGIC, _VERSION, self._first, self._end, self._used), 0)

    def _write(self, data: bytes, offset: int) -> int:
        if os.pwrite(self._descriptor, data, offset) < len(data):
            raise ExportError("No space left on device")
        return len(data)


def _scan(folder: Path) -> Iterator[TraceFile]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if (match := _NAME.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError):
                    size = entry.stat().st_size
                    yield TraceFile(int(match[2], 16), bytes.fromhex(match[1]), size)
