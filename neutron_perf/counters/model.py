"""Counters as plain data: what a request adds, the tables that sum it, and how they are read."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Final, NamedTuple, Protocol

# The name under which light series are summed once a table is full.
OTHER: Final = "other"

# Upper bounds of the latency histogram, inclusive. One more bucket holds what is slower.
BUCKETS_US: Final = tuple(
    ms * 1000
    for ms in (5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000)
)

# Each table's key. The first three stay exact long after the joint ones have to fold.
TABLES: Final = {
    "operations": ("operation", "filters"),
    "projects": ("project",),
    "clients": ("client",),
    "requests": ("operation", "filters", "project", "client"),
    "statements": ("statement", "operation", "filters"),
}

# Callers choose or shape these names, and a scrape repeats each one up to 31 times.
MAX_NAME_BYTES: Final = {
    "operation": 160,
    "filters": 128,
    "project": 100,
    "client": 100,
    "statement": 200,
}
MANY_FILTERS: Final = "{many}"

# Counts that a probe makes, each with the count of the calls for which that probe was off.
UNKNOWN_IN: Final = {
    "db_us": "calls_without_sql",
    "statements": "calls_without_sql",
    "rows": "calls_without_sql",
    "objects": "calls_without_objects",
    "cpu_us": "calls_without_cpu",
}
# A worker reports so often that a probe is off, while that makes it miss calls.
REPORT_SECONDS: Final = 5
# Work that a request hands on is named "thread FUNCTION for OPERATION".
HANDED_BY: Final = " for "


def bounded(column: str, name: str) -> str:
    """The name as it is kept. A part of a list of filters would pass for a whole one."""
    limit = MAX_NAME_BYTES[column]
    if len(name) <= limit and name.isascii():
        return name
    encoded = name.encode(errors="backslashreplace")
    if len(encoded) <= limit:
        return name
    if column == "filters":
        return MANY_FILTERS
    return encoded[: limit - 3].decode(errors="ignore") + "..."


class Counted(NamedTuple):
    """One finished request, RPC handler or task. A name that is unknown or withheld is ""."""

    operation: str  # its span's name
    filters: str = ""  # sorted names, comma-separated
    project: str = ""
    client: str = ""
    errors: int = 0  # 1 for a 5xx answer or an exception
    client_errors: int = 0  # 1 for a 4xx answer
    time_us: int = 0
    cpu_us: int = 0
    db_us: int = 0
    statements: int = 0
    rows: int = 0
    objects: int = 0
    items: int = 0
    memory_bytes: int = 0  # how much the worker grew, or 0
    trace_id: str = ""  # only if its trace was exported
    # Iterated once, off the request's thread, so it may be lazy. A fingerprint may repeat.
    sql: Iterable[tuple[str, int, int, int, int]] = ()  # fingerprint, calls, db_us, rows, objects
    probes_off: tuple[str, ...] = ()  # at any time while it ran
    unknown: Collection[str] = ()  # the counts that this left too low, by their names above


class Usage(NamedTuple):
    """The sum of many requests. For a statement, a call is one run of it."""

    slowest_us: int = 0
    largest_growth_bytes: int = 0
    calls: int = 0
    time_us: int = 0
    db_us: int = 0
    statements: int = 0
    rows: int = 0
    objects: int = 0
    cpu_us: int = 0
    items: int = 0
    errors: int = 0
    client_errors: int = 0
    memory_bytes: int = 0
    # These calls add nothing to the counts that they lack.
    calls_without_sql: int = 0
    calls_without_objects: int = 0
    calls_without_cpu: int = 0
    histogram: tuple[int, ...] = ()  # calls in each bucket, not cumulative; () if unknown

    @classmethod
    def from_row(cls, row: "Row") -> "Usage":
        histogram = row[SCALARS:]
        padding = [0] * (len(BUCKETS_US) + 1 - len(histogram)) if histogram else []
        return cls(*row[:SCALARS])._replace(histogram=(*histogram, *padding))  # type: ignore[arg-type]

    def to_row(self) -> "Row":
        return [*self[:-1], *self.histogram]

    def calls_with(self, count: str) -> int:
        """The number of calls that this count is the sum of."""
        return self.calls - (getattr(self, UNKNOWN_IN[count]) if count in UNKNOWN_IN else 0)

    def total_of(self, count: str) -> int | None:
        """None unless it is known of every call."""
        return getattr(self, count) if self.calls_with(count) == self.calls else None

    def mean_of(self, count: str) -> float | None:
        """Of the calls that have this count. None if there are none."""
        calls = self.calls_with(count)
        return getattr(self, count) / calls if calls > 0 else None

    def estimate(self, count: str) -> float | None:
        """The total, with the mean of the other calls for each call that lacks the count."""
        total, mean = self.total_of(count), self.mean_of(count)
        return total if total is not None or mean is None else mean * self.calls

    def percentile_us(self, share: float) -> int | None:
        """An estimate that takes each bucket to be evenly filled. None without a histogram."""
        wanted, low = math.ceil(share * sum(self.histogram)), 0
        slowest = self.slowest_us or BUCKETS_US[-1]
        for calls, bound in zip(self.histogram, (*BUCKETS_US, slowest), strict=False):
            if calls and wanted <= calls:
                high = max(min(bound, slowest), low)
                return round(low + (high - low) * wanted / calls)
            wanted, low = wanted - calls, bound
        return None


# A Usage laid flat, with the histogram last. Zeros at its end may be left off.
Row = list[int]
SCALARS: Final = len(Usage._fields) - 1
MAXIMA: Final = 2  # the leading numbers that combine by max; the rest add up
Key = tuple[str, ...]
Table = dict[Key, Row]
# Keeps the rows whose value in each of these columns is one of those given.
Where = Mapping[str, Collection[str]]


class Window(NamedTuple):
    """Unix seconds, from `since` up to but not including `until`."""

    since: float
    until: float

    @property
    def seconds(self) -> float:
        return self.until - self.since


class Example(NamedTuple):
    """A request that was traced."""

    trace_id: str
    time_us: int
    memory_bytes: int
    at: int


@dataclass(slots=True)
class Reading:
    """One table summed over a window, and over every host."""

    covered: Window  # what the rows really cover, which may differ from what was asked for
    rows: Table = field(default_factory=dict)


class Source(Protocol):
    """Where `top` gets its figures: hosts' folders, or Prometheus."""

    @property
    def warnings(self) -> list[str]:
        """What the user must be told about the data. It grows as the source is read."""

    def read(self, table: str, window: Window, where: Where) -> Reading: ...

    def timeline(self, table: str, window: Window, where: Where) -> list[Reading]:
        """The window in consecutive steps, oldest first: at most a few hundred of them."""

    def examples(self, window: Window) -> dict[Key, Example]:
        """The costliest traced request of each series of "requests" that has one."""

    def probes_off(self, window: Window) -> Counter[str]:
        """How often in the window a worker has reported each probe as off."""

    def trace_stores(self) -> list[str]:
        """Where the servers send traces, as exporter URLs without secrets. Empty if unknown."""
