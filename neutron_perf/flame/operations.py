"""Tells a sample's operation from its stack, in which the server has put the name."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from neutron_perf.basics.errors import UserError
from neutron_perf.flame.samples import Stack

MAIN_THREAD = "background main thread"
UNNAMED_THREAD = "background (unnamed)"
MOST_NAMES = 12


def operation_of(stack: Stack) -> tuple[str, Stack]:
    """The innermost name, as in the counters, and the frames below it."""
    for index in reversed(range(len(stack))):
        if not stack[index].file:
            return stack[index].function, stack[index + 1 :]
    is_main = not stack[0].file.endswith(("threading.py", "runtime/threads.py"))
    return MAIN_THREAD if is_main else UNNAMED_THREAD, stack


def matches(operation: str, pattern: str | None) -> bool:
    return pattern is None or operation == pattern or fnmatchcase(operation, pattern)


def no_such_operation(pattern: str, known: Collection[str]) -> UserError:
    """`known` has the busiest first."""
    names = ", ".join(map(repr, list(known)[:MOST_NAMES])) + ", ..." * (len(known) > MOST_NAMES)
    others = f"only {names}" if known else "or any other: the processes were idle, or waiting"
    return UserError(f"no sample met the operation {pattern!r}, {others}")
