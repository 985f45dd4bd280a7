"""Offers one host's counters to Prometheus. Neutron never imports this."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address
from itertools import accumulate
from pathlib import Path
from threading import Thread
from typing import Any

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.samples import Exemplar

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.memory import worker_id
from neutron_perf.counters.model import (
    BUCKETS_US,
    TABLES,
    UNKNOWN_IN,
    Key,
    Slow,
    Table,
    Usage,
    Window,
)
from neutron_perf.counters.prometheus import names
from neutron_perf.counters.store.layout import SLOTS
from neutron_perf.counters.store.reader import CounterFolder

_BOUNDS = [*(str(bound / names.MICROSECONDS) for bound in BUCKETS_US), "+Inf"]
PEAK_SECONDS = 70  # a little more than a common scrape interval
MEMORY_SECONDS = 90
# Each unfinished request is a series of its own.
MAX_UNFINISHED, NEVER_ENDED_SECONDS = 20, 86_400
MAX_EXEMPLAR_LENGTH = 128


class FolderCollector(Collector):
    """Reads the folder afresh for each scrape. The folder bounds the number of series."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._warn = warn
        self._problems: list[str] = []

    def collect(self) -> Iterator[Metric]:
        try:
            folder = CounterFolder(self._folder)
            totals, problems = folder.totals(), folder.warnings
            # The warnings of these reads are about a window, and not about damage.
            problems, gauges = (
                [*problems],
                [*_worker_gauges(folder), *_unfinished(folder), _memory(folder)],
            )
        except UserError as error:
            # No counters at all, because zeros would look like a restart.
            totals, problems = None, [str(error)]
        for problem in problems:
            if problem not in self._problems:
                self._warn(problem)
        self._problems = problems

        yield GaugeMetricFamily(
            names.PROBLEMS, "Damaged or unreadable files; the log names them.", len(problems)
        )
        if totals is None:
            return
        yield GaugeMetricFamily(
            names.LAST_COUNT, "When Neutron last stored counts; 0 if never.", folder.last
        )
        probes = CounterMetricFamily(
            names.PROBE_OFF, "Reports by workers that a probe was off.", labels=["probe"]
        )
        for probe in sorted({*names.COUNTING_PROBES, *totals.probes_off}):
            probes.add_metric([probe], totals.probes_off[probe])
        yield probes
        yield from gauges
        for name, table in totals.tables.items():
            yield from _counters(name, table)
        yield _histogram(totals.tables[names.HISTOGRAM_TABLE], totals.slow)


def serve(
    folder: Path, address: IPv4Address | IPv6Address, port: int, warn: Callable[[str], None]
) -> tuple[str, Thread]:
    """Starts the server, and gives its URL and its thread."""
    CounterFolder(folder)  # a folder that cannot be read stops it now, not at the first scrape
    registry = CollectorRegistry()
    registry.register(FolderCollector(folder, warn))
    host = f"[{address}]" if address.version == 6 else address
    try:
        server, thread = start_http_server(port, str(address), registry)
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return f"http://{host}:{server.server_port}/metrics", thread


def _is_served(table: str, usage: Usage, metric: names.Metric) -> bool:
    """Whether a figure that is 0 gets a series. Not if no call has that count.

    Waits and calls that lack a count would take too many series. But an operation's start at 0,
    or the dashboard's rate() would miss the first.
    """
    count = metric.fields[0]
    if metric.wait:
        is_time = count.endswith("_us")
        return table == "operations" and is_time and bool(usage.calls_with_wait(metric.wait))
    if count in (*UNKNOWN_IN.values(), "calls_with_waits"):
        return table == "operations"
    return bool(usage.calls_with(count) or not usage.calls)


def _labels(values: Iterable[str]) -> list[str]:
    return [value.encode(errors="backslashreplace").decode() for value in values]


def _counters(name: str, table: Table) -> Iterable[Metric]:
    fields = names.fields_of(name)
    rows = [(_labels(key), row, Usage.from_row(row)) for key, row in table.items()]
    families: dict[str, CounterMetricFamily] = {}
    for metric in names.METRICS[name]:
        wait, index = [metric.wait] if metric.wait else [], fields.index(metric.fields[0])
        columns = [*TABLES[name], *["wait"] * len(wait)]
        family = families.setdefault(
            metric.name, CounterMetricFamily(metric.name, metric.help, labels=columns)
        )
        for labels, row, usage in rows:
            value = row[index] if index < len(row) else 0
            if value or _is_served(name, usage, metric):
                family.add_metric(labels + wait, value / metric.scale)
    return families.values()


def _histogram(table: Table, slow: Sequence[Slow]) -> Metric:
    family = HistogramMetricFamily(
        names.HISTOGRAM,
        "How long requests took, by operation.",
        labels=TABLES[names.HISTOGRAM_TABLE],
    )
    exemplars: dict[tuple[Key, int], Exemplar] = {
        ((each.operation, each.filters), bisect_left(BUCKETS_US, each.time_us)): _exemplar(each)
        for each in slow
    }
    for key, row in table.items():
        usage = Usage.from_row(row)
        buckets: list[Any] = [
            (_BOUNDS[bucket], calls, exemplars.get((key, bucket)))
            for bucket, calls in enumerate(accumulate(usage.histogram))
        ]
        if buckets:
            family.add_metric(_labels(key), buckets, usage.time_us / names.MICROSECONDS)
    return family


def _exemplar(request: Slow) -> Exemplar:
    """Prometheus refuses a whole scrape for one exemplar that is too long."""
    labels, room = {}, MAX_EXEMPLAR_LENGTH
    for field, label in names.EXEMPLAR_LABELS.items():
        (value,) = _labels([getattr(request, field)])
        if value and len(label + value) <= room:
            labels[label], room = value, room - len(label + value)
    seconds = request.time_us / names.MICROSECONDS
    return Exemplar(labels, seconds, round(request.at + seconds, 3))


def _worker_gauges(folder: CounterFolder) -> Iterator[Metric]:
    facts = GaugeMetricFamily(names.FACT, "Settings of workers.", labels=["worker_kind", "fact"])
    peak = GaugeMetricFamily(
        names.LISTEN_PEAK, "The deepest listen queue of the last minute.", labels=["worker_kind"]
    )
    now = time.time()
    peaks = {w.kind: w.load.listen_peak for w in folder.workers(Window(now - PEAK_SECONDS, now))}
    for kind, its in folder.latest().facts.items():
        for name, value in its.items():
            facts.add_metric(_labels([kind, name]), value)
        if "listen_limit" in its:
            peak.add_metric(_labels([kind]), peaks.get(kind, 0))
    yield from (facts, peak)


def _memory(folder: CounterFolder) -> Metric:
    """A quiet worker reports once a minute, so one that has ended is served for a little longer."""
    family = GaugeMetricFamily(
        names.MEMORY, "Resident memory of a worker.", labels=TABLES["memory"]
    )
    now = time.time()
    starts = range(SLOTS.start_of(now - MEMORY_SECONDS), int(now), SLOTS.seconds)
    for each in folder.memory(Window(at, at + SLOTS.seconds) for at in starts):
        labels = _labels([worker_id(each.pid, each.started), each.program])
        family.add_metric(labels, each.points[-1][1])
    return family


def _unfinished(folder: CounterFolder) -> Iterator[Metric]:
    columns = names.UNFINISHED_LABELS
    age = GaugeMetricFamily(names.UNFINISHED, "How long a request has run.", labels=columns)
    since = GaugeMetricFamily(names.UNFINISHED_SINCE, "When that request began.", labels=columns)
    recent = [each for each in folder.unfinished() if each.seen > time.time() - NEVER_ENDED_SECONDS]
    recent.sort(key=lambda each: (each.is_running, each.request.time_us))
    series = {}
    for request, _, _, is_running, _ in recent[-MAX_UNFINISHED:]:
        state = names.RUNNING if is_running else names.NEVER_ENDED
        series[(*(getattr(request, column) for column in columns[:-1]), state)] = request
    for labels, request in series.items():
        age.add_metric(_labels(labels), request.time_us / names.MICROSECONDS)
        since.add_metric(_labels(labels), request.at)
    yield from (age, since)
