"""Reads a fleet's counters back from Prometheus, as the tables that its hosts' folders hold.

A window's figures are differences between snapshots of each host's totals. PromQL's increase()
would not do: it extrapolates, misses a new series' first requests, and reads every sample.
"""

import math
import re
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from operator import sub
from typing import Final, NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.login import NO_LOGIN, Login
from neutron_perf.basics.times import format_time
from neutron_perf.counters.memory import by_worker
from neutron_perf.counters.model import (
    BUCKETS_US,
    MAX_STEPS,
    SCALARS,
    SLOW,
    TABLES,
    Example,
    Key,
    Load,
    Reading,
    Slow,
    Table,
    Unfinished,
    Where,
    Window,
    WorkerMemory,
    Workers,
)
from neutron_perf.counters.prometheus import names
from neutron_perf.counters.prometheus.query import Exemplar, Prometheus, Series, selector
from neutron_perf.counters.tally import add_to, sum_of

# Snapshots inside a window catch most of a series that ended or began again there.
STEPS: Final = 4
TIMELINE_STEPS: Final = 48
SHORTEST_STEP_SECONDS: Final = 60  # a common scrape interval
# A host's first and last scrape are looked for at so many points of the window.
SEARCH_STEPS: Final = 10_000

_BUCKET = f"{names.HISTOGRAM}_bucket"
_OUR_LABELS = frozenset({"__name__", "le", "probe", "wait", "fact"}).union(
    *TABLES.values(), names.UNFINISHED_LABELS
)

Host = frozenset[tuple[str, str]]  # the labels that Prometheus gives a target
Snapshots = dict[Host, dict[int, Table]]  # then by millisecond


class _Scraped(NamedTuple):
    """When a host has figures, in milliseconds."""

    on_grid: list[int]
    edges: list[int]  # its first and last scrape, where the window reaches beyond them

    @property
    def moments(self) -> list[int]:
        return sorted({*self.on_grid, *self.edges})


class PrometheusSource:
    """The Source for `top`. `labels`, each NAME=VALUE, narrow it to the targets that have them."""

    def __init__(self, url: str, labels: Sequence[str] = (), login: Login = NO_LOGIN) -> None:
        self._prometheus = Prometheus(url, login)
        self._labels: dict[str, list[str]] = {}
        for label in labels:
            match = re.fullmatch(r"([a-zA-Z]\w*)=(.*)", label.strip(), re.ASCII)
            if not match or match[1] in _OUR_LABELS:
                raise UserError(f"--label takes a label of a target, as job=east, not {label!r}")
            self._labels.setdefault(match[1], []).append(match[2].strip("\"'"))
        self._scraped: dict[range, dict[Host, _Scraped]] = {}
        self._warnings: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self._warnings, *self._prometheus.warnings]))

    def read(self, table: str, window: Window, where: Where) -> Reading:
        grid = _grid(window, STEPS)
        moments = [each.moments for each in self._hosts(grid).values()]
        if not moments:
            self._warnings.append(
                f"{self._prometheus.label} has no counters from {format_time(window.since)} to "
                f"{format_time(window.until)}; does it scrape `neutron-perf metrics`?"
            )
            return Reading(Window(window.until, window.until))
        first, last = min(each[0] for each in moments), max(each[-1] for each in moments)
        self._warn_of_gaps(self._hosts(grid), first, grid[-1])
        gains = (gain for _, _, gain in self._gains(table, grid, where))
        return Reading(Window(first / 1000, last / 1000), sum_of(gains))

    def timeline(
        self, table: str, window: Window, where: Where, most: int = MAX_STEPS
    ) -> list[Reading]:
        grid = _grid(
            window, min(TIMELINE_STEPS, most, int(window.seconds // SHORTEST_STEP_SECONDS) or 1)
        )
        steps: list[list[Table]] = [[] for _ in grid]
        for _, moment, gain in self._gains(table, grid, where):
            steps[bisect_left(grid, moment)].append(gain)
        return [
            Reading(Window(a / 1000, b / 1000), sum_of(gains))
            for (a, b), gains in zip(pairwise(grid), steps[1:], strict=True)
        ]

    def examples(self, window: Window) -> dict[Key, Example]:
        return {}

    def slow(self, window: Window) -> list[Slow]:
        if not self.read("events", window, {"event": [SLOW]}).rows:
            return []
        self._warnings.append(
            "Prometheus knows only some slow requests, without their client or main wait, and "
            "only if it runs with --enable-feature=exemplar-storage; the hosts' folders have more"
        )
        found = (
            _slow_of(bucket.series, each)
            for bucket in self._prometheus.exemplars(self._named(_BUCKET), _grid(window, 1))
            for each in bucket.exemplars
        )
        return sorted(set(found), key=lambda each: each.time_us, reverse=True)

    def unfinished(self) -> list[Unfinished]:
        now = round(time.time() * 1000)
        ages, starts = (
            {
                frozenset(each.metric.items()) - {("__name__", name)}: each
                for each in self._prometheus.query(self._named(name), range(now, now + 1))
            }
            for name in (names.UNFINISHED, names.UNFINISHED_SINCE)
        )
        found = []
        for key in ages.keys() & starts.keys():
            began, seconds = starts[key].values[0][1], ages[key].values[0][1]
            operation, project, request_id, trace_id, state = (
                dict(key).get(label, "") for label in names.UNFINISHED_LABELS
            )
            time_us = round(seconds * names.MICROSECONDS)
            request = Slow(began, time_us, operation, "", project, "", request_id, trace_id)
            runs = state == names.RUNNING
            found.append(Unfinished(request, _name(key), began + seconds, runs, is_lost=not runs))
        return found

    def workers(self, window: Window) -> list[Workers]:
        grid = _grid(window, STEPS)
        length = f"[{grid[-1] - grid[0]}ms]"
        facts: dict[tuple[Host, str], dict[str, int]] = defaultdict(dict)
        for function, name in (("last", names.FACT), ("max", names.LISTEN_PEAK)):
            expression = f"{function}_over_time({self._named(name)}{length})"
            for each in self._prometheus.query(expression, grid[-1:]):
                its = facts[_host(each), each.metric.get("worker_kind", "")]
                its[each.metric.get("fact", name)] = round(each.values[0][1])
        found = []
        for host, table in self._of_each_host("workers", grid).items():
            moments = self._hosts(grid)[host].moments
            for (kind,), row in sorted(table.items()):
                its = facts[host, kind]
                load = Load(its.pop(names.LISTEN_PEAK, 0), its.get("listen_limit", 0), *row[2:])
                found.append(
                    Workers(_name(host), kind, (moments[-1] - moments[0]) / 1000, load, its)
                )
        return found

    def memory(self, window: Window, most: int) -> list[WorkerMemory]:
        grid = _grid(window, min(most, int(window.seconds // SHORTEST_STEP_SECONDS) or 1))
        readings: dict[Host, list[tuple[Key, float, int, int]]] = defaultdict(list)
        for each in self._prometheus.query(self._named(names.MEMORY), grid):
            key = tuple(each.metric.get(column, "") for column in TABLES["memory"])
            readings[_host(each)] += [(key, at, int(size), int(size)) for at, size in each.values]
        return [each for host, its in readings.items() for each in by_worker(_name(host), its)]

    def by_host(self, table: str, window: Window) -> dict[str, Table]:
        hosts = self._of_each_host(table, _grid(window, STEPS))
        return {
            name: sum_of(hosts[h] for h in hosts if _name(h) == name) for name in map(_name, hosts)
        }

    def _of_each_host(self, table: str, grid: range) -> dict[Host, Table]:
        tables: dict[Host, Table] = defaultdict(dict)
        for host, _, gain in self._gains(table, grid, {}):
            add_to(tables[host], gain)
        return tables

    def _named(self, metric: str) -> str:
        return selector({**self._labels, "__name__": [metric]})

    def probes_off(self, window: Window) -> Counter[str]:
        grid = _grid(window, 1)
        reports = self._named(names.PROBE_OFF)
        # The second is an estimate, for a host that has no scrape at one end of the window.
        length = f"{grid.step}ms"
        risen = f"{reports} - {reports} offset {length} > 0 or increase({reports}[{length}]) > 0"
        found = self._prometheus.query(f"sum by (probe) ({risen})", grid[-1:])
        return Counter({each.metric["probe"]: math.ceil(each.values[0][1]) for each in found})

    def trace_stores(self) -> list[str]:
        return []

    def _hosts(self, grid: range) -> dict[Host, _Scraped]:
        if grid not in self._scraped:
            marker = self._named(names.LAST_COUNT)
            hosts: dict[Host, _Scraped] = defaultdict(lambda: _Scraped([], []))
            for series in self._prometheus.query(marker, grid):
                if clash := (series.metric.keys() & _OUR_LABELS) - {"__name__"}:
                    raise UserError(
                        f"{self._prometheus.label} gives its targets a label {min(clash)!r}, "
                        "which hides ours of that name; rename it in the scrape configuration"
                    )
                hosts[_host(series)].on_grid.extend(round(at * 1000) for at, _ in series.values)
            length = grid[-1] - grid[0]
            scrapes = f"timestamp({marker})[{length}ms:{max(length // SEARCH_STEPS, 1)}ms]"
            for function, end in (("min", grid[0]), ("max", grid[-1])):
                for series in self._prometheus.query(f"{function}_over_time({scrapes})", grid[-1:]):
                    scraped, edge = hosts[_host(series)], round(series.values[0][1] * 1000)
                    if end not in scraped.on_grid:
                        scraped.edges.append(max(edge, grid[0]))
            self._scraped[grid] = dict(hosts)
        return self._scraped[grid]

    def _warn_of_gaps(self, hosts: Mapping[Host, _Scraped], first: int, last: int) -> None:
        for host, scraped in hosts.items():
            missing = f"Prometheus has no counters of {_name(host)}"
            if scraped.moments[0] > first + SHORTEST_STEP_SECONDS * 1000:
                self._warnings.append(f"{missing} before {format_time(scraped.moments[0] / 1000)}")
            if scraped.moments[-1] < last:
                self._warnings.append(f"{missing} after {format_time(scraped.moments[-1] / 1000)}")

    def _gains(self, table: str, grid: range, where: Where) -> Iterator[tuple[Host, int, Table]]:
        """What a host counted between two snapshots, with the time of the later."""
        metrics = {metric.name for metric in names.METRICS[table]}
        if table == names.HISTOGRAM_TABLE:
            metrics.add(_BUCKET)
        wanted = {**self._labels, **where, "__name__": metrics}
        hosts = self._hosts(grid)
        snapshots = _snapshots(table, self._prometheus.query(selector(wanted), grid))
        for host, scraped in hosts.items():
            own = snapshots[host]
            for edge in scraped.edges:
                only = selector(wanted | {name: [value] for name, value in host})
                own |= _snapshots(table, self._prometheus.query(only, range(edge, edge + 1)))[host]
            first, *later = scraped.moments
            known = own[first]
            for moment in later:
                yield host, moment, _gain(known, own[moment])
                known |= own[moment]


def _grid(window: Window, steps: int) -> range:
    until = round(window.until * 1000)
    step = max(math.floor(window.seconds * 1000 / steps), 1)
    return range(until - steps * step, until + 1, step)


def _host(series: Series) -> Host:
    return frozenset(pair for pair in series.metric.items() if pair[0] not in _OUR_LABELS)


def _slow_of(series: Mapping[str, str], exemplar: Exemplar) -> Slow:
    ids = {field: exemplar.labels.get(label, "") for field, label in names.EXEMPLAR_LABELS.items()}
    return Slow(
        round(exemplar.timestamp - exemplar.value, 3),
        round(exemplar.value * names.MICROSECONDS),
        series.get("operation", ""),
        series.get("filters", ""),
        ids["project"],
        request_id=ids["request_id"],
        trace_id=ids["trace_id"],
    )


def _name(host: Host) -> str:
    return dict(host).get("instance", "a host")


def _snapshots(table: str, found: list[Series]) -> Snapshots:
    """Rows as in a folder, but with a cumulative histogram."""
    columns, fields = TABLES[table], names.fields_of(table)
    places = {
        (metric.name, metric.wait): ([fields.index(field) for field in metric.fields], metric.scale)
        for metric in names.METRICS[table]
    }
    width = len(fields) + (len(BUCKETS_US) + 1 if table == names.HISTOGRAM_TABLE else 0)
    snapshots: Snapshots = defaultdict(lambda: defaultdict(dict))
    for series in found:
        labels = series.metric
        if labels["__name__"] == _BUCKET:
            bound_us = round(min(float(labels["le"]), 1e9) * names.MICROSECONDS)
            indexes, scale = [SCALARS + bisect_left(BUCKETS_US, bound_us)], 1
        else:
            indexes, scale = places.get((labels["__name__"], labels.get("wait", "")), ([], 1))
        # Prometheus drops a label whose value is empty.
        key, own = tuple(labels.get(column, "") for column in columns), snapshots[_host(series)]
        for at, value in series.values:
            rows = own[round(at * 1000)]
            row = rows.get(key) or rows.setdefault(key, [0] * width)
            for index in indexes:
                row[index] = round(value * scale)
    return snapshots


def _gain(before: Table, after: Table) -> Table:
    gains = {}
    for key, row in after.items():
        gain = list(map(sub, row, before[key])) if key in before else row
        if min(gain) < 0:  # its folder was emptied, and it began again from zero
            gain = row
        if any(gain):
            cumulative = gain[SCALARS:]
            gains[key] = gain[:SCALARS] + list(map(sub, cumulative, [0, *cumulative]))
    return gains
