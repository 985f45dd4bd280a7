"""Finds the Neutron frames beneath a statement or call, cheaply.

Stacks are nodes of one tree, so equal stacks are one object, and text is made only at export.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath
from types import CodeType, FrameType, TracebackType
from typing import Any

from neutron_perf.recording.loops import line_at, loop_around
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, format_stack
from neutron_perf.traces.model import Tags

MAX_FRAMES = 80
MAX_KNOWN_STACKS = 20_000
# Decorators put these between nearly every two frames that matter.
DECORATOR_NAMES = frozenset({"wrapper", "wrapped", "_wrapped", "inner", "decorator", "decorated"})

_packages: set[str] = set()
# By code file: its path below the import root, or "" if it is not Neutron's.
_files: dict[str, str] = {}


class Stack:
    __slots__ = ("callees", "caller", "code", "frame", "offset")

    def __init__(self, frame: Frame | None, caller: "Stack | None") -> None:
        self.frame = frame
        self.caller = caller
        self.code: CodeType | None = None
        self.offset = 0
        self.callees: dict[tuple[int, int], Stack] = {}

    def links(self) -> "Iterator[Stack]":
        """Itself and its callers, innermost first."""
        link: Stack | None = self
        while link is not None:
            yield link
            link = link.caller


# A running frame, its stack once a walk has needed that, and the anchor outside it.
# A walk that reaches the frame need go no further.
Anchor = list[Any]

EMPTY = Stack(None, None)
_known: list[Stack] = []


def watch_package(module_name: str) -> None:
    """Count this module's package as Neutron's, as for an out-of-tree plugin."""
    package = module_name.partition(".")[0]
    if package not in _packages and package != "neutron_perf":
        _packages.add(package)
        _files.clear()


@lru_cache(maxsize=2048)
def relative_file(filename: str, module_name: str) -> str:
    """The path of a module below its import root, which tells nothing of the machine."""
    depth = module_name.count(".") + 1 + filename.endswith("__init__.py")
    return "/".join(PurePath(filename).parts[-depth:]).lstrip("/")


def frame_of(frame: FrameType) -> Frame:
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    return Frame(relative_file(code.co_filename, module), frame.f_lineno or 0, code.co_name)


def _classify(frame: FrameType) -> str:
    module = str(frame.f_globals.get("__name__"))
    package = module.partition(".")[0]
    ours = package == "neutron_perf"
    watched = package in _packages or package.startswith(("neutron", "networking_"))
    filename = frame.f_code.co_filename
    generated = filename.startswith("<")
    file = relative_file(filename, module) if watched and not (ours or generated) else ""
    _files[filename] = file
    return file


def is_neutrons(frame: FrameType) -> bool:
    file = _files.get(frame.f_code.co_filename)
    return bool(_classify(frame) if file is None else file)


def stack_of(frame: FrameType | None, anchor: Anchor | None = None) -> Stack:
    stop = anchor[0] if anchor else None
    files = _files
    found = []
    while frame is not stop and frame is not None:
        code = frame.f_code
        file = files.get(code.co_filename)
        if file is None:
            file = _classify(frame)
        if file and code.co_name not in DECORATOR_NAMES:
            # Not f_lineno, which scans the function's line table.
            found.append((file, code, frame.f_lasti))
        frame = frame.f_back
    stack = _anchored(anchor) if anchor and frame is not None else EMPTY
    for file, code, offset in reversed(found):
        # A stack keeps its code alive, so no other takes its id.
        stack = stack.callees.get((id(code), offset)) or _add(stack, file, code, offset)
    return stack


def stack_of_error(traceback: TracebackType | None, caught_in: Stack) -> Stack:
    """From where an error was raised. `caught_in` is the stack outside the traceback."""
    offsets: dict[FrameType, int] = {}
    while traceback is not None:
        # A frame comes again if it raised the error anew. What lies between only did that.
        while traceback.tb_frame in offsets:
            offsets.popitem()
        offsets[traceback.tb_frame] = traceback.tb_lasti
        traceback = traceback.tb_next
    stack = caught_in
    for frame, offset in offsets.items():
        code = frame.f_code
        if (file := _classify(frame)) and code.co_name not in DECORATOR_NAMES:
            stack = stack.callees.get((id(code), offset)) or _add(stack, file, code, offset)
    return stack


def _anchored(anchor: Anchor) -> Stack:
    unwalked, known = [], anchor
    while known and known[1] is None:
        unwalked.append(known)
        known = known[2]
    # Outermost first, so that none of these walks comes back here for more than a look.
    for each in reversed(unwalked):
        each[1] = stack_of(each[0], each[2])
    stack: Stack = anchor[1]
    return stack


def _add(caller: Stack, file: str, code: CodeType, offset: int) -> Stack:
    if len(_known) >= MAX_KNOWN_STACKS:
        for stack in (EMPTY, *_known):
            stack.callees.clear()
        _known.clear()
    stack = Stack(Frame(file, line_at(code, offset), code.co_name), caller)
    stack.code, stack.offset = code, offset
    caller.callees[id(code), offset] = stack
    _known.append(stack)
    return stack


@lru_cache(maxsize=2048)
def stack_tags(stack: Stack) -> Tags:
    frames: list[Frame] = []
    loops = []
    link: Stack | None = stack
    while link is not None and link.frame and link.code and len(frames) < MAX_FRAMES:
        if line := loop_around(link.code, link.offset):
            loops.append(f"{len(frames)}:{line}")
        frames.append(link.frame)
        link = link.caller
    texts = {tag.STACK: format_stack(frames), tag.LOOPS: ",".join(loops)}
    return {key: text for key, text in texts.items() if text}
