"""The workers' whole CPU time and their memory, in a line and on the page."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from neutron_perf.counters.memory import MEGABYTE
from neutron_perf.counters.model import Window, WorkerMemory
from neutron_perf.counters.top.ranking import Ranking
from neutron_perf.counters.top.report.figures import long_duration, percent, size
from neutron_perf.render.sections import Chart, Section, Series, Table

CHARTED = 7


def process_lines(ranking: Ranking) -> Iterator[str]:
    said = []
    if background_us := ranking.background.usage.cpu_us:
        whole_us = ranking.total.usage.cpu_us + background_us
        share = percent(background_us / whole_us)
        said.append(f"CPU: {long_duration(whole_us)}, {share} in the background.")
    if workers := ranking.memory:
        largest = max(each.peak_bytes for each in workers)
        said.append(f"Memory: up to {size(largest)} a worker.")
    if said:
        yield " ".join(said)


def memory_section(workers: Sequence[WorkerMemory], window: Window | None = None) -> list[Section]:
    """With a window, it has a chart of those that grew most."""
    if not workers:
        return []
    ordered = sorted(workers, key=_gain, reverse=True)
    rows = [
        [_name(w), w.program, *map(size, (w.points[0][1], w.points[-1][1], w.peak_bytes))]
        for w in ordered
    ]
    table = Table(["Worker", "Program", "First", "Last", "Most"], rows, words=(0, 1))
    return [Section("worker-memory", "Memory of each worker", [*_chart(ordered, window), table])]


def _chart(workers: Sequence[WorkerMemory], window: Window | None) -> Iterator[Chart]:
    if window:
        series = [
            Series(
                _name(each),
                [(round(max(at - window.since, 0) / 60, 2), n / MEGABYTE) for at, n in each.points],
            )
            for each in workers[:CHARTED]
        ]
        began = datetime.fromtimestamp(window.since).strftime("%a %H:%M")
        yield Chart("Resident memory, MB", series, x_title=f"Minutes from {began}")


def _gain(worker: WorkerMemory) -> int:
    return worker.points[-1][1] - worker.points[0][1]


def _name(worker: WorkerMemory) -> str:
    return f"{worker.host} pid {worker.pid}"
