"""Adds up the stored samples of a window, and says what the window lacks."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.times import format_duration, format_time
from neutron_perf.basics.words import counted
from neutron_perf.flame.operations import matches
from neutron_perf.flame.samples import Profile, Stack, heading
from neutron_perf.flame.store import Round, RoundFile, listing, read_round
from neutron_perf.traces.frames import Frame

# With this many, a share is known to within one point. More would only take time and memory.
MOST_SAMPLES = 20_000
MOST_GAPS, MOST_PROBLEMS = 3, 5
LEAST_GAP_SECONDS = 3
# The latest round is not yet in the store, and the one before may still be ending.
WRITING_SECONDS = 15
NOTABLE_UNREAD_SHARE = 0.1
NOBODY = "no Neutron server was running"

Period = tuple[float, float]


@dataclass
class Past:
    profile: Profile
    period: Period  # from the first round's start to the last one's end
    seconds: float  # that were sampled, summed over the stores
    operations: Counter[str]  # samples, also of those that were not asked for
    warnings: list[str]

    def scaled_to(self, other: "Past") -> Profile:
        """As if it had been sampled for as long as the other."""
        scale = other.seconds / self.seconds
        times = {stack: round(us * scale) for stack, us in self.profile.time_us.items()}
        return Profile(self.profile.rate / scale, Counter(times))


@dataclass
class _Reading:
    """Keeps a fair draw of the samples, and their exact total."""

    operation: str | None
    drawn: list[tuple[Stack, int]] = field(default_factory=list)
    samples: int = 0
    time_us: int = 0
    unread: int = 0
    operations: Counter[str] = field(default_factory=Counter)
    frames: dict[Frame, Frame] = field(default_factory=dict)  # so that stacks share them
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    def add(self, stored: Round) -> None:
        sample_us = 10**6 // stored.rate
        for process in stored.processes:
            self.unread += process.unread
            for row in process.rows:
                self.operations[row.operation] += row.samples
                if not matches(row.operation, self.operation):
                    continue
                stack: Stack = ()
                for _ in range(row.samples):
                    self.samples += 1
                    is_full = self.samples > MOST_SAMPLES
                    place = (
                        int(self.chance.random() * self.samples) if is_full else self.samples - 1
                    )
                    if place < MOST_SAMPLES:
                        headings = heading(process.role), heading(row.operation)
                        frames = (*headings, *stored.stack(row))
                        stack = stack or tuple(map(self.frames.setdefault, frames, frames))
                        self.drawn[place : place + 1] = [(stack, sample_us)]
                self.time_us += row.samples * sample_us

    def profile(self) -> Profile:
        if not self.drawn:
            return Profile(1)
        profile = Profile(len(self.drawn) * 1e6 / self.time_us)
        scale = self.time_us / sum(us for _, us in self.drawn)
        for stack, time_us in self.drawn:
            profile.time_us[stack] += round(time_us * scale)
        return profile


def read_past(stores: Sequence[Path], window: Period, operation: str | None, now: float) -> Past:
    """UserError if nothing of the window was sampled."""
    reading, warnings, read = _Reading(operation), [], []
    listings = {store: _listing(store) for store in {s.resolve(): s for s in stores}.values()}
    for store, files in listings.items():
        problems: dict[str, list[RoundFile]] = {}
        whole, sampled = [], []
        for file in _within(files, window):
            try:
                stored = read_round(file.path)
                reading.add(stored)
            except FileNotFoundError:  # It has just made room for a newer one.
                continue
            except ValueError:
                found = {"the store's files are damaged"}
            else:
                found = {each.problem for each in stored.processes if each.problem}
                found |= set() if stored.processes else {NOBODY}
                if any(each.rows or not each.problem for each in stored.processes):
                    sampled.append(file)
            whole.append(file)
            for problem in sorted(found) if file.until > file.since else ():
                problems.setdefault(problem, []).append(file)
        said = [*_gaps(whole, files, window, now), *_problems(problems)]
        warnings += [f"{store}: {each}" if len(listings) > 1 else each for each in said]
        read += sampled
    if not (seconds := sum(file.until - file.since for file in read)):
        raise UserError(f"nothing was sampled {between(window)}: {'; '.join(warnings)}")
    if reading.unread > NOTABLE_UNREAD_SHARE * reading.operations.total():
        warnings.append(
            f"{counted(reading.unread, 'sample')} could not be read, beside "
            f"{reading.operations.total():,} that could; code that makes many calls looks narrower"
        )
    period = min(file.since for file in read), max(file.until for file in read)
    return Past(reading.profile(), period, seconds, reading.operations, warnings)


def between(period: Period) -> str:
    return f"from {format_time(period[0])} to {format_time(period[1])}"


def _listing(store: Path) -> list[RoundFile]:
    if files := listing(store) if store.is_dir() else None:
        return files
    raise UserError(
        f"{store} holds no samples. The service `neutron-perf flame --keep` stores them, from "
        "half a minute after it starts; --store names another folder"
    )


def _within(files: Sequence[RoundFile], window: Period) -> list[RoundFile]:
    """A round goes by its middle, so two windows that touch share none."""
    since, until = window
    inside = [file for file in files if since <= (file.since + file.until) / 2 < until]
    return inside or [file for file in files if file.since < until and file.until > since]


def _gaps(
    read: Sequence[RoundFile], files: Sequence[RoundFile], window: Period, now: float
) -> Iterator[str]:
    since, until = window
    gaps: list[Period] = []
    reached = since
    for file in files:
        if file.until > since and file.since < until:
            gaps.append((reached, file.since))
            reached = max(reached, file.until)
    newest = files[-1]
    is_being_written = now - newest.until < newest.until - newest.since + WRITING_SECONDS
    if not (read and reached == newest.until and is_being_written):
        gaps.append((reached, until))
    gaps = [gap for gap in gaps if gap[1] - gap[0] >= LEAST_GAP_SECONDS or not read]
    gaps.sort(key=lambda gap: gap[0] - gap[1])
    for gap in sorted(gaps[:MOST_GAPS]):
        cause = "the service was not running, or could not write"
        if gap[1] <= files[0].since:
            cause = f"the store begins at {format_time(files[0].since)}"
        elif gap[0] >= newest.until:
            cause = f"the store ends at {format_time(newest.until)}"
        yield f"no samples for {format_duration(gap[1] - gap[0])}, {between(gap)}: {cause}"
    if rest := gaps[MOST_GAPS:]:
        length = format_duration(sum(end - start for start, end in rest))
        yield f"no samples in {counted(len(rest), 'shorter gap')}, {length} in all"


def _problems(problems: dict[str, list[RoundFile]]) -> Iterator[str]:
    lengths = Counter({text: sum(f.until - f.since for f in its) for text, its in problems.items()})
    for text, seconds in lengths.most_common(MOST_PROBLEMS):
        period = problems[text][0].since, problems[text][-1].until
        yield f"for {format_duration(seconds)} {between(period)}, {text}"
    if len(problems) > MOST_PROBLEMS:
        yield f"and {counted(len(problems) - MOST_PROBLEMS, 'briefer problem')}"
