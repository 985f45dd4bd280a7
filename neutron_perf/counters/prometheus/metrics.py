"""Offers one host's counters to Prometheus. Neutron never imports this."""

from collections.abc import Callable, Iterator
from ipaddress import IPv4Address, IPv6Address
from itertools import accumulate
from pathlib import Path
from threading import Thread

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import BUCKETS_US, TABLES, UNKNOWN_IN, Table, Usage
from neutron_perf.counters.prometheus import names
from neutron_perf.counters.store.reader import CounterFolder

_BOUNDS = [*(str(bound / names.MICROSECONDS) for bound in BUCKETS_US), "+Inf"]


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
        for name in names.METRICS:
            yield from _families(name, totals.tables[name])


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


def _is_served(table: str, usage: Usage, count: str) -> bool:
    """Not a count that no call has.

    Calls that lack one are rare, so they get a series only then. But an operation's starts at 0,
    or the dashboard's rate() would miss the first.
    """
    if count in UNKNOWN_IN.values():
        return bool(getattr(usage, count)) or table == "operations"
    return bool(getattr(usage, count) or usage.calls_with(count) or not usage.calls)


def _families(name: str, table: Table) -> Iterator[Metric]:
    usages = [
        ([value.encode(errors="backslashreplace").decode() for value in key], Usage.from_row(row))
        for key, row in table.items()
    ]
    for metric in names.METRICS[name]:
        counter = CounterMetricFamily(metric.name, metric.help, labels=TABLES[name])
        for labels, usage in usages:
            if _is_served(name, usage, metric.fields[0]):
                counter.add_metric(labels, getattr(usage, metric.fields[0]) / metric.scale)
        yield counter
    if name == names.HISTOGRAM_TABLE:
        histogram = HistogramMetricFamily(
            names.HISTOGRAM, "How long requests took, by operation.", labels=TABLES[name]
        )
        for labels, usage in usages:
            if usage.histogram:
                buckets = list(zip(_BOUNDS, accumulate(usage.histogram), strict=True))
                histogram.add_metric(labels, buckets, usage.time_us / names.MICROSECONDS)
        yield histogram
