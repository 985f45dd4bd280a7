"""Source locations, and the text form that stacks have in a tag."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple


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
