"""Source locations, and the text form that stacks have in a tag."""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

# The file of a frame that is no function's: its name is that of the operation that runs below it.
OPERATION_FILE = "<neutron-perf operation>"


class Frame(NamedTuple):
    """A line of code. The file is relative to its import root: neutron/db/api.py."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"


def format_stack(frames: Iterable[Frame]) -> str:
    """One frame a line, innermost first."""
    return "\n".join(map(str, frames))


@lru_cache(maxsize=8192)
def parse_stack(text: str) -> tuple[Frame, ...]:
    """The inverse of format_stack. Lines in another form are left out."""
    frames = []
    for row in text.splitlines():
        place, _, function = row.rpartition(" in ")
        file, _, line = place.rpartition(":")
        if file and line.isdecimal() and len(line) < 10:
            frames.append(Frame(file, int(line), function))
    return tuple(frames)


class Seen(str, Enum):
    """What a sample proves of the innermost line of its stack. Its callers are certain."""

    RUNNING = "running"
    WAITING = "waiting"
    WITHIN = "within"  # only that it was in the loop or function which starts at that line
    LANDED = ""  # an earlier neutron-perf did not weigh its samples, and favoured system calls

    __str__ = str.__str__  # as in StrEnum, which Python 3.10 lacks


def format_samples(counts: Mapping[str, int]) -> str:
    """Formatted stacks, commonest first. Each follows its count, and may start with a Seen."""
    ranked = sorted(counts.items(), key=lambda entry: -entry[1])
    return "\n\n".join(f"{count}\n{stack}".strip() for stack, count in ranked)


def parse_weighed_samples(text: str) -> list[tuple[int, Seen, tuple[Frame, ...]]]:
    """The inverse of format_samples. A sample's frames may be none."""
    blocks = (block.partition("\n") for block in text.split("\n\n"))
    known = {seen.value: seen for seen in Seen}
    return [
        (int(count), known.get(rest.partition("\n")[0], Seen.LANDED), parse_stack(rest))
        for count, _, rest in blocks
        if count.isdecimal() and len(count) < 10
    ]
