"""The frame above a piece of work. It bears the work's name, and has room for all its frames.

py-spy reads the name with the rest of the stack, so each of its samples tells its operation.

From 3.11, CPython keeps frames in 16 kB chunks, and unmaps a chunk as soon as it is empty. A
loop whose calls cross a chunk's end maps and faults in a new one each time, at about 200
times the cost of the call. Neutron's stacks are deep, and cross several such ends.
"""

import sys
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any, TypeVar

from neutron_perf.traces.frames import OPERATION_FILE

Result = TypeVar("Result")

# A chunk's size is a power of two. This frame just overflows 128 kB, so it gets 256 kB, and its
# callees get the other half. Pages that nothing touches cost nothing.
FRAME_SLOTS = 2**14


def with_room(work: Callable[[], Result]) -> Result:
    return work()


with_room.__code__ = with_room.__code__.replace(co_stacksize=FRAME_SLOTS)


def run_named(name: str, work: Callable[[], Result], *, room: bool = True) -> Result:
    """`name` is the work's row in the counters."""
    result: Result = _named(name, room)(work)
    return result


@lru_cache(maxsize=2048)
def _named(name: str, room: bool) -> Callable[..., Any]:
    code = with_room.__code__.replace(
        co_name=name, co_filename=OPERATION_FILE, co_stacksize=FRAME_SLOTS if room else 8
    )
    if sys.version_info >= (3, 11):  # py-spy prefers this name
        code = code.replace(co_qualname=name)
    return FunctionType(code, globals())
