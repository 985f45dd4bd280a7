"""py-spy's samples as plain data."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Final, NamedTuple, TypeVar

from neutron_perf.traces.frames import Frame

# With 100 samples, a share of a half is known to 10 points either way, 19 times in 20.
ENOUGH_SAMPLES: Final = 100

Stack = tuple[Frame, ...]  # outermost first
T = TypeVar("T")


def heading(name: str) -> Frame:
    """Stands above stacks to group them, by process or by operation."""
    return Frame("", 0, name)


@dataclass(slots=True)
class Profile:
    """Microseconds by stack."""

    rate: float  # samples a second
    time_us: Counter[Stack] = field(default_factory=Counter)

    @property
    def samples(self) -> int:
        return round(self.time_us.total() * self.rate / 1e6)

    @property
    def caution(self) -> str:
        if self.samples >= ENOUGH_SAMPLES:
            return ""
        return f"too few samples to trust the widths: about {self.samples}, not {ENOUGH_SAMPLES}"


class Slice(NamedTuple):
    """From the sample that first saw a stack to the first that saw another. Unix microseconds."""

    start_us: int
    end_us: int
    stack: Stack


@dataclass(slots=True)
class Timeline:
    """What each thread was in and when, whether it ran or waited."""

    rate: int
    clock_error_us: int = 0  # times may be early by up to this
    threads: dict[tuple[int, int], list[Slice]] = field(default_factory=dict)  # by pid, thread id


class Numbering(dict[T, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: T) -> int:
        self[key] = len(self)
        return self[key]
