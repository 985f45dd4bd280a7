"""Cuts a stream of JSON into documents that are small enough to decode one by one."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Final, TypeVar

import msgspec

from neutron_perf.basics.errors import UserError

T = TypeVar("T")

WINDOW_BYTES: Final = 8 * 2**20
MAX_DOCUMENT_BYTES: Final = 2 * 2**30

_SPACE = re.compile(rb"\s*")
_SPACE_OR_COMMA = re.compile(rb"\s*(,\s*)?")
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_skip = msgspec.json.Decoder(msgspec.Raw).decode


class Documents:
    """Documents may follow each other, as in JSON lines.

    A large one that opens with a list named in `lists`, as in {"data": [A, B]}, comes as one
    document for each entry: {"data": [A]}, then {"data": [B]}.
    """

    def __init__(self, stream: IO[bytes], lists: Iterable[str]) -> None:
        self._stream = stream
        names = "|".join(lists).encode()
        self._list = re.compile(rb'(\{\s*"\w+"\s*:\s*)?\{\s*"(%b)"\s*:\s*\[(?=\s*\{)' % names)
        self._text, self._at, self._lines = b"", 0, 1

    @property
    def line(self) -> int:
        """Where the current document begins."""
        return self._lines + self._text.count(b"\n", 0, self._at)

    def decoded(self, decode: Callable[[bytes | memoryview], T]) -> Iterator[T]:
        self._text = self._stream.read(WINDOW_BYTES)
        try:
            whole = decode(self._text)  # Most files are one small document.
        except ValueError:
            pass
        else:
            yield whole
            self._at = len(self._text)
        yield from map(decode, self._cut())

    def _cut(self) -> Iterator[bytes | memoryview]:
        opening = closing = b""  # of the list that is being cut
        while True:
            gap = (_SPACE_OR_COMMA if opening else _SPACE).match(self._text, self._at)
            self._at = gap.end() if gap else self._at
            rest = memoryview(self._text)[self._at :]
            if opening and rest[:1] == b"]":  # What follows is a document with an empty list.
                self._refill(opening + rest)
                opening = b""
            elif rest and (length := _first_length(rest)):
                yield opening + rest[:length] + closing if opening else rest[:length]
                self._at += length
            elif not opening and len(rest) >= WINDOW_BYTES and (start := self._list.match(rest)):
                opening, closing = bytes(start[0]), b"]}}" if start[1] else b"]}"
                self._at += start.end()
            elif len(rest) > MAX_DOCUMENT_BYTES:
                raise UserError(f"it has a trace larger than {MAX_DOCUMENT_BYTES >> 30} GiB")
            elif more := self._stream.read(max(WINDOW_BYTES, len(rest) // 2)):
                self._refill(bytes(rest) + more)
            elif rest or opening:
                raise UserError("it is truncated")
            else:
                return

    def _refill(self, text: bytes) -> None:
        self._lines = self.line
        self._text, self._at = text, 0


def _first_length(text: memoryview) -> int:
    """Of the first JSON value, or 0 if it goes on. Only msgspec's errors tell where one ends."""
    try:
        _skip(text)
    except msgspec.DecodeError as error:
        if trailing := _TRAILING.search(str(error)):
            return int(trailing[1]) - 1
        if "truncated" in str(error):
            return 0
        raise
    return len(text)
