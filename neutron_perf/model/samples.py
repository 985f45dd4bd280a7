"""py-spy's samples as plain data, and the files that keep them."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Final, NamedTuple, TypeVar

import msgspec

from neutron_perf.model.errors import UserError
from neutron_perf.model.frames import Frame
from neutron_perf.model.result import Count, write_whole

FORMAT_VERSION: Final = 1
STEPS_FILE: Final = "flames/steps.samples"  # in a run's folder
MAX_FILE_BYTES: Final = 512 * 2**20
# With 100 samples, a share of a half is known to 10 points either way, 19 times in 20.
ENOUGH_SAMPLES: Final = 100

Stack = tuple[Frame, ...]  # outermost first
Rate = Annotated[int, msgspec.Meta(ge=1)]
T = TypeVar("T")


def heading(name: str) -> Frame:
    """Stands above stacks to group them, by process or by operation."""
    return Frame("", 0, name)


@dataclass(slots=True)
class Profile:
    """Microseconds by stack."""

    rate: int  # samples a second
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


@dataclass
class _Versioned:
    format: int


@dataclass
class _Tables(_Versioned):
    frames: list[Frame]
    stacks: list[list[Count]]

    def expand(self, file: Path, highest_used: int) -> list[Stack]:
        highest_frame = max((max(stack, default=-1) for stack in self.stacks), default=-1)
        if highest_used >= len(self.stacks) or highest_frame >= len(self.frames):
            raise UserError(f"{file}: damaged samples: it names a stack or frame that it lacks")
        return [tuple(self.frames[index] for index in stack) for stack in self.stacks]


@dataclass
class _Steps(_Tables):
    steps: dict[str, tuple[Rate, dict[Count, Count]]]


@dataclass
class _Timeline(_Tables):
    rate: Rate
    clock_error_us: Count
    threads: list[tuple[int, int, list[tuple[int, int, Count]]]]


class Numbering(dict[T, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: T) -> int:
        self[key] = len(self)
        return self[key]


def write_steps(steps: dict[str, Profile], run_folder: Path) -> None:
    stacks: Numbering[Stack] = Numbering()
    rows = {
        name: (profile.rate, {stacks[stack]: us for stack, us in profile.time_us.items()})
        for name, profile in steps.items()
    }
    stored = _Steps(FORMAT_VERSION, *_tables(stacks), rows)
    write_whole(run_folder / STEPS_FILE, msgspec.json.encode(stored))


def read_steps(run_folder: Path) -> dict[str, Profile]:
    """Empty for a run without --flame."""
    file = run_folder / STEPS_FILE
    if not file.exists():
        return {}
    stored = _read(file, _Steps)
    used = (index for _, times in stored.steps.values() for index in times)
    stacks = stored.expand(file, max(used, default=-1))
    return {
        name: Profile(rate, Counter({stacks[index]: us for index, us in times.items()}))
        for name, (rate, times) in stored.steps.items()
    }


def write_timeline(timeline: Timeline, file: Path) -> None:
    stacks: Numbering[Stack] = Numbering()
    rows = [
        (pid, thread, [(start, end, stacks[stack]) for start, end, stack in slices])
        for (pid, thread), slices in timeline.threads.items()
    ]
    frames, table = _tables(stacks)
    stored = _Timeline(FORMAT_VERSION, frames, table, timeline.rate, timeline.clock_error_us, rows)
    write_whole(file, msgspec.json.encode(stored))


def read_timeline(file: Path) -> Timeline:
    stored = _read(file, _Timeline)
    used = (row[2] for _, _, rows in stored.threads for row in rows)
    stacks = stored.expand(file, max(used, default=-1))
    threads = {
        (pid, thread): [Slice(start, end, stacks[index]) for start, end, index in sorted(rows)]
        for pid, thread, rows in stored.threads
    }
    return Timeline(stored.rate, stored.clock_error_us, threads)


def _tables(stacks: Numbering[Stack]) -> tuple[list[Frame], list[list[int]]]:
    frames: Numbering[Frame] = Numbering()
    table = [[frames[frame] for frame in stack] for stack in stacks]
    return list(frames), table


def _read(file: Path, kind: type[T]) -> T:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{file}: larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
    data = file.read_bytes()
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > FORMAT_VERSION:
            raise UserError(
                f"{file}: format {version} is newer than this neutron-perf reads "
                f"({FORMAT_VERSION}); upgrade neutron-perf"
            )
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UserError(f"{file}: not samples as neutron-perf wrote them: {error}") from error
