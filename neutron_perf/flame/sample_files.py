"""The files that keep py-spy's samples: a run's steps, a recording's timeline, and speedscope's."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Final, TypeVar

import msgspec

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import read_at_most, write_whole
from neutron_perf.basics.outputs import FLAMES
from neutron_perf.flame.samples import Numbering, Profile, Slice, Stack, Timeline
from neutron_perf.results.model import Count
from neutron_perf.traces.frames import Frame

FORMAT_VERSION: Final = 1
STEPS_FILE: Final = f"{FLAMES}/steps.samples"  # in a run's folder
TIMELINE_FILE: Final = "timeline.samples"  # in the folder that `flame` writes
SPEEDSCOPE_FILE: Final = "speedscope.json"
MAX_FILE_MB: Final = 512

Rate = Annotated[int, msgspec.Meta(ge=1, le=10**6)]
T = TypeVar("T")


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


def write_steps(steps: dict[str, Profile], run_folder: Path) -> None:
    stacks: Numbering[Stack] = Numbering()
    rows = {
        name: (int(step.rate), {stacks[stack]: us for stack, us in step.time_us.items()})
        for name, step in steps.items()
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


def write_timeline(timeline: Timeline, folder: Path) -> None:
    stacks: Numbering[Stack] = Numbering()
    rows = [
        (pid, thread, [(start, end, stacks[stack]) for start, end, stack in slices])
        for (pid, thread), slices in timeline.threads.items()
    ]
    frames, table = _tables(stacks)
    stored = _Timeline(FORMAT_VERSION, frames, table, timeline.rate, timeline.clock_error_us, rows)
    write_whole(folder / TIMELINE_FILE, msgspec.json.encode(stored))


def read_timeline(folder: Path) -> Timeline:
    file = folder / TIMELINE_FILE
    stored = _read(file, _Timeline)
    used = (row[2] for _, _, rows in stored.threads for row in rows)
    stacks = stored.expand(file, max(used, default=-1))
    threads = {
        (pid, thread): [Slice(start, end, stacks[index]) for start, end, index in sorted(rows)]
        for pid, thread, rows in stored.threads
    }
    return Timeline(stored.rate, stored.clock_error_us, threads)


def speedscope(profiles: Mapping[str, Profile]) -> bytes:
    """In the file format of that viewer, with every frame and line."""
    frames: Numbering[Frame] = Numbering()
    sampled = [
        {
            "type": "sampled",
            "name": name,
            "unit": "microseconds",
            "startValue": 0,
            "endValue": profile.time_us.total(),
            "samples": [[frames[frame] for frame in stack] for stack in profile.time_us],
            "weights": list(profile.time_us.values()),
        }
        for name, profile in profiles.items()
    ]
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": "neutron-perf",
        "profiles": sampled,
        "shared": {
            "frames": [{"name": f.function, "file": f.file, "line": f.line} for f in frames]
        },
    }
    return json.dumps(document, separators=(",", ":")).encode()


def _tables(stacks: Numbering[Stack]) -> tuple[list[Frame], list[list[int]]]:
    frames: Numbering[Frame] = Numbering()
    table = [[frames[frame] for frame in stack] for stack in stacks]
    return list(frames), table


def _read(file: Path, kind: type[T]) -> T:
    if not file.is_file():
        raise UserError(f"{file}: no such file; `flame --traces` and `run --flame` write samples")
    data = read_at_most(file, MAX_FILE_MB)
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
