"""Chooses the line to change from a stack, rather than the helper beneath it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby, pairwise

from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, parse_stack
from neutron_perf.traces.model import Span

# A function with this many callers, or a line with this many callees, serves everybody.
SHARED_BY = 3

# The frameworks for data access and for running commands, which know no resource.
_LIBRARY = (
    *("neutron_lib/", "neutron/objects/base.py", "neutron/objects/db/"),
    "neutron/agent/linux/utils.py",
    # Those that our patches add.
    *("neutron/db/visibility.py", "neutron/db/sparse_loading.py", "neutron/db/port_batch.py"),
)
_WRAPPER = re.compile(r"_*(wrap(per|ped)?|inner|decorat(or|ed)(_function)?|func|fn|transaction)")
# Such a function does the one thing that it is asked to; how often is its caller's choice.
_READER = re.compile(r"_*(get|find|count|list|load|fetch|is|has)(_|$)")
_WRITER = re.compile(r"_*(create|update|delete|add)(_|$)")

Function = tuple[str, str]


def function_of(frame: Frame) -> Function:
    return frame.file, frame.function


@lru_cache(maxsize=8192)
def frames_of(stack: str) -> tuple[Frame, ...]:
    """A stack tag's frames. A comprehension or lambda takes the name of its function."""
    frames = list(parse_stack(stack))
    for index in reversed(range(len(frames) - 1)):
        frame, caller = frames[index], frames[index + 1]
        if frame.function.endswith(">") and frame.file == caller.file:
            frames[index] = frame._replace(function=caller.function)
    return tuple(frames)


def stack_of(span: Span) -> tuple[Frame, ...]:
    return frames_of(span.text(tag.STACK))


def code_of(span: Span) -> Frame | None:
    """Where the function that the span covers is defined."""
    if tag.CODE_FILE not in span.tags:
        return None
    function = str(span.tags.get(tag.CODE_FUNCTION, span.name)).rpartition(".")[2]
    return Frame(str(span.tags[tag.CODE_FILE]), span.count(tag.CODE_LINE), function)


class Helpers:
    """What a body of stacks shows about the functions that unrelated code has in common."""

    def __init__(self, stacks: Iterable[Sequence[Frame]] = ()) -> None:
        calls = {call for stack in stacks for call in pairwise(stack)}
        callers: dict[Function, set[Function]] = defaultdict(set)
        callees: dict[Frame, set[Function]] = defaultdict(set)
        for callee, caller in calls:
            if function_of(callee) != function_of(caller):
                callers[function_of(callee)].add(function_of(caller))
                callees[caller].add(function_of(callee))
        self._shared = {function for function, its in callers.items() if len(its) >= SHARED_BY}
        self._reused = {function for function, its in callers.items() if len(its) > 1}
        self._dispatching = {line for line, its in callees.items() if len(its) >= SHARED_BY}

    def is_plumbing(self, frame: Frame) -> bool:
        """A library, a decorator, or a line that calls whatever it is given."""
        return _is_library(frame) or (
            frame in self._dispatching and function_of(frame) in self._shared
        )

    def _serves_others(self, frame: Frame) -> bool:
        """An accessor that reads for a second caller cannot be changed to suit one of them."""
        return bool(_READER.match(_name(frame))) and function_of(frame) in self._reused

    def issuer(self, stack: Sequence[Frame]) -> Frame:
        """The line that builds a statement, or touches the attribute that loads it."""
        own = (frame for frame in stack if not self.is_plumbing(frame))
        return next(own, stack[0] if stack else NOWHERE)

    def asker(self, stack: Sequence[Frame]) -> Frame:
        """The line that decides to run a statement or call. It looks no further than the stack.

        An accessor is passed over if it is called from another file, or reads for a second caller.
        """
        own = [frame for frame in stack if not self.is_plumbing(frame)]
        visits = [list(frames) for _, frames in groupby(own, key=lambda frame: frame.file)]
        for visit in visits:
            if visit is visits[-1] or not _is_accessor(visit[-1]):
                return next((frame for frame in visit if not self._serves_others(frame)), visit[-1])
        return stack[0] if stack else NOWHERE

    def sender(self, stack: Sequence[Frame]) -> Frame | None:
        """The line that sends a message. The innermost file is an RPC client, which only obeys."""
        own = [frame for frame in stack if not self.is_plumbing(frame)]
        return next((frame for frame in own if frame.file != own[0].file), None)


def _name(frame: Frame) -> str:
    return frame.function.rpartition(".")[2]


def _is_accessor(frame: Frame) -> bool:
    return bool(_READER.match(_name(frame)) or _WRITER.match(_name(frame)))


@lru_cache(maxsize=8192)
def _is_library(frame: Frame) -> bool:
    return frame.file.startswith(_LIBRARY) or bool(_WRAPPER.fullmatch(_name(frame)))
