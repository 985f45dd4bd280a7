"""Reads what py-spy writes."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from neutron_perf.basics.groups import group_by
from neutron_perf.flame.samples import Slice, Stack, heading
from neutron_perf.traces.frames import OPERATION_FILE, Frame

_RAW_FRAME = re.compile(r"(.*?) \((.*?)(?::(\d+))?\)")
_RAW_OPERATION = re.compile(rf"(.*) \({re.escape(OPERATION_FILE)}(?::\d+)?\)")
# A stack that changes while it is read can lead py-spy to any text in the worker's memory.
_SOURCE = re.compile(r".*\.py|<.*>|\.{0,2}/[\w./-]+")
_FUNCTION = re.compile(r"(?:[\w.]|<[\w ]+>)+")
UNREADABLE = Frame("?", 0, "(unreadable)")
_IMPORT_ROOTS = (
    re.compile(r".*/(?:site|dist)-packages/"),
    re.compile(r".*/lib(?:64)?/python[\d.]+/"),
    re.compile(r".*/(?=neutron(?:_\w+)?/)"),
    re.compile(r"/(?:.*/)?"),
)


class _Place(msgspec.Struct, gc=False):
    filename: str
    line: int | None = None


class _Event(msgspec.Struct, gc=False):
    args: _Place
    name: str
    ph: str
    tid: int
    ts: int


@lru_cache(maxsize=8192)
def short_path(file: str) -> str:
    """From the import root, or the bare name: the rest describes only the machine."""
    for root in _IMPORT_ROOTS:
        if match := root.match(file):
            return file[match.end() :]
    return file


def raw_counts(file: Path) -> Counter[Stack]:
    """An operation's frame becomes a heading."""
    counts: Counter[Stack] = Counter()
    for row in file.read_text(errors="replace").split("\n"):
        stack, _, count = row.rpartition(" ")
        if stack and count.isdecimal():
            counts[tuple(map(_raw_frame, stack.split(";")))] += int(count)
    return counts


def chrome_slices(file: Path, origin_us: int) -> dict[int, list[Slice]]:
    """By thread id. `origin_us` is the Unix time at which py-spy's clock read zero."""
    everything = msgspec.json.decode(file.read_bytes(), type=list[_Event])
    threads = group_by(everything, lambda event: event.tid)
    return {thread: list(_slices(events, origin_us)) for thread, events in threads.items()}


def _slices(events: list[_Event], origin_us: int) -> Iterator[Slice]:
    frames: list[Frame] = []
    since = 0
    for event in events:
        if frames and event.ts > since:
            stack = tuple(frame for frame in frames if frame.file != OPERATION_FILE)
            yield Slice(origin_us + since, origin_us + event.ts, stack)
        since = event.ts
        if event.ph == "B":
            frames.append(_frame(event.args.filename, event.args.line or 0, event.name))
        else:
            del frames[-1:]


@lru_cache(maxsize=65536)
def _frame(file: str, line: int, function: str) -> Frame:
    if file != OPERATION_FILE and not (_SOURCE.fullmatch(file) and _FUNCTION.fullmatch(function)):
        return UNREADABLE
    return Frame(short_path(file), line, function)


@lru_cache(maxsize=65536)
def _raw_frame(text: str) -> Frame:
    if operation := _RAW_OPERATION.fullmatch(text):
        return heading(operation[1])
    match = _RAW_FRAME.fullmatch(text)
    return _frame(match[2], int(match[3] or 0), match[1]) if match else UNREADABLE
