"""A worker's memory over time, and whether it grows as a leak does."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median
from typing import Final, NamedTuple

from neutron_perf.counters.model import Key, Window, WorkerMemory

MEGABYTE: Final = 2**20
# A leak adds this much. A new worker fills its caches, so at first it must add more.
LEAST_BYTES, WHEN_NEW_BYTES, NEW_SECONDS = 32 * MEGABYTE, 128 * MEGABYTE, 1800
LEAST_SECONDS = 600
PARTS = 5  # of the time. Each must lie above the one before, which one jump does not do.
LEAST_OF_MEAN = 1 / 3  # the rise from each part to the next
LEAST_OF_EARLIER = 0.7  # the later rises. Warm-up slows down.
SHORTER = 0.75  # each stretch that is tried, than the one before

Point = tuple[float, int]  # Unix seconds, and resident bytes


class SteadyGrowth(NamedTuple):
    window: Window
    bytes_a_second: float


def steady_growth(
    points: Sequence[Point], started: float, *, ease: float = 1
) -> SteadyGrowth | None:
    """The longest stretch up to the last point in which it grew steadily, if there is one."""
    until = points[-1][0] if points else 0
    seconds = until - points[0][0] if points else 0
    while seconds >= LEAST_SECONDS:
        newness = min(max(1 - (until - seconds - started) / NEW_SECONDS, 0), 1)
        least = LEAST_BYTES + newness * (WHEN_NEW_BYTES - LEAST_BYTES)
        window = Window(until - seconds, until)
        if (rate := _steady_rate(points, window)) * seconds * ease >= least:
            return SteadyGrowth(window, rate)
        seconds = max(seconds * SHORTER, LEAST_SECONDS * (seconds > LEAST_SECONDS))
    return None


def _steady_rate(points: Sequence[Point], window: Window) -> float:
    parts: list[list[Point]] = [[] for _ in range(PARTS)]
    for at, size in points:
        if at >= window.since:
            place = int((at - window.since) / window.seconds * PARTS)
            parts[min(place, PARTS - 1)].append((at, size))
    if not all(parts):
        return 0
    levels = [[median(column) for column in zip(*part, strict=True)] for part in parts]
    rates = [(high - low) / (late - early) for (early, low), (late, high) in pairwise(levels)]
    mean, half = sum(rates) / len(rates), len(rates) // 2
    slows_down = sum(rates[half:]) < LEAST_OF_EARLIER * sum(rates[:half])
    return 0 if slows_down or min(rates) < LEAST_OF_MEAN * mean else mean


def worker_id(pid: int, started: float) -> str:
    """A process id is used again, and in a container at every restart."""
    return f"{pid}@{int(started)}"


def by_worker(host: str, readings: Iterable[tuple[Key, float, int, int]]) -> list[WorkerMemory]:
    """Each reading has a key of the table "memory", a time, and the mean and the most bytes."""
    found: dict[Key, WorkerMemory] = {}
    for (name, program), at, size, peak in sorted(readings):
        pid, _, started = name.partition("@")
        if pid.isdecimal() and started.isdecimal():  # not the sum that a full table calls "other"
            new = WorkerMemory(host, program, int(pid), int(started), [], 0)
            worker = found.get((name, program), new)
            worker.points.append((max(at, worker.started), size))
            found[name, program] = worker._replace(peak_bytes=max(worker.peak_bytes, peak))
    return list(found.values())
