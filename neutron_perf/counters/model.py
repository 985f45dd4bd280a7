"""Counters as plain data: what a request adds, the tables that sum it, and how they are read."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
    "code": ("code", "code_kind", "operation"),
    "events": ("event", "operation"),
    "workers": ("worker_kind",),  # its rows are a Load, not a Usage
    "memory": ("worker_id", "worker_program"),  # its rows are a Memory
    # What a worker found when it searched itself: the items and bytes gained in so much time.
    "leaks": ("leak_holder", "leak_line", "operation", "worker_program"),
}

# What a call can wait for. The queue comes before its time begins; the others are parts of it.
WAITS: Final = (
    "queue",
    "pool",
    "database",
    "token_cache",
    "keystone",
    "ovsdb",
    "rpc",
    "broker",
    "http",
    "locks",
    "command",
    "retry",
    "gil",
    "core",
)
QUEUE_WAIT: Final = "queue"
DATABASE_WAIT: Final = "database"
CPU: Final = "cpu"
REST: Final = "rest"  # of a call's time, after its CPU time and its named waits
# The events that the store itself counts.
SLOW, SLOW_DROPPED = "slow", "slow_dropped"
CODE_SAMPLES, CODE_WEIGHT = "code_samples", "code_weight"
# The events of OVSDB: those of a call, and those of the connection's thread.
COMMIT_CONFLICTS, FLOW_CONTROL_US = "commit_conflicts", "flow_control_us"
FAILOVERS = "database_failovers"
OVSDB_COMMANDS, IDL_ROWS, OVSDB_TRANSACTIONS = "ovsdb_commands", "idl_rows", "ovsdb_transactions"
OVSDB_CPU_US, OVSDB_QUEUE_US, OVSDB_RETRIES = "ovsdb_cpu_us", "ovsdb_queue_us", "ovsdb_retries"
IDL_UPDATES, OVSDB_RECONNECTS, UNOWNED = "idl_updates", "ovsdb_reconnects", "hash_ring_unowned"
# Code of these kinds is timed in a share of the calls, and the other kinds in every call.
SAMPLED_KINDS: Final = ("extender", "policy", "middleware")
MAX_STEPS: Final = 400  # of a timeline
FIRST_CALLS: Final = "first_calls"  # the event of a worker's first call of an operation
# A worker that has not reported its running requests for so long is taken to be dead.
SILENT_SECONDS: Final = 20

# Callers choose or shape these names, and a scrape repeats each one up to 31 times.
MAX_NAME_BYTES: Final = {
    "operation": 160,
    "filters": 128,
    "project": 100,
    "client": 100,
    "statement": 200,
    "code": 160,
    "code_kind": 20,
    "event": 40,
    "worker_kind": 20,
    "worker_id": 40,
    "worker_program": 60,
    "leak_holder": 200,
    "leak_line": 200,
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
# What a thread does outside any call is a row without calls: "background NAME". A thread that
# Python did not start has only the kernel's name: "background native NAME".
BACKGROUND, NATIVE, ENDED_THREADS = "background ", "native ", "threads that ended"
NO_CALLER: Final = "(background)"  # their project and client. No caller can have this name.
START_UP: Final = "start-up"
# An event: CPU time that nobody waited for, in seconds in which such work kept its worker busy.
BUSY_THREAD: Final = "busy_thread_us"
VERY_BUSY_THREAD: Final = "very_busy_thread_us"  # the part that is too much even if it is usual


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


def worker_kind(operation: str) -> str:
    """Which workers the operation keeps busy: "api", "rpc", or "" for work in the background."""
    if operation.startswith(("task ", "thread ", "ovsdb ", BACKGROUND, START_UP)):
        return ""
    return "rpc" if operation.startswith("rpc ") else "api"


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
    unknown: Collection[str] = ()  # the counts that this left too low, and the waits
    request_id: str = ""
    started_us: int = 0  # Unix time
    slow: bool = False
    dropped: bool = False  # it was slow enough to keep, but the budget had no room for its trace
    # Time off the CPU, by name in WAITS. One that is missing is 0, but a missing queue is unknown.
    waits_us: Mapping[str, int] | None = None
    events: Mapping[str, int] = {}  # the calls behind the waits, such as token_cache_misses
    code: Iterable[tuple[str, str, int, int]] = ()  # function, kind, calls, its own cpu_us
    code_weight: int = 0  # if it was timed for SAMPLED_KINDS, how many calls it stands for
    is_call: bool = True  # False for CPU time and events that come without one
    reported_cpu_us: int = 0  # the part of cpu_us that came that way while it ran


class Gauges(NamedTuple):
    """What the writer's thread asks of its process, every few seconds."""

    running: Callable[[], Sequence[Counted]] = tuple  # as far as they have come
    # The most that waited since it was last asked, and the most that can.
    listen_queue: Callable[[], tuple[int, int] | None] = lambda: None
    facts: Callable[[str], Mapping[str, int]] = lambda kind: {}
    background: Callable[[], Sequence[Counted]] = tuple  # since it was last asked
    memory: Callable[[], Mapping[str, "Table"]] = dict  # rows of "memory" and "leaks"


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
    calls_with_waits: int = 0  # older files have none
    waits: tuple[int, ...] = (0,) * len(WAITS)
    calls_without_wait: tuple[int, ...] = (0,) * len(WAITS)  # of those with waits
    histogram: tuple[int, ...] = ()  # calls in each bucket, not cumulative; () if unknown

    @classmethod
    def from_row(cls, row: "Row") -> "Usage":
        width = SCALARS + (len(BUCKETS_US) + 1) * (len(row) > SCALARS)
        full = (*row, *[0] * (width - len(row)))
        waits, without = full[FIRST_WAIT:FIRST_WITHOUT], full[FIRST_WITHOUT:SCALARS]
        return cls._make((*full[:FIRST_WAIT], waits, without, full[SCALARS:]))

    def to_row(self) -> "Row":
        return [*self[:-3], *self.waits, *self.calls_without_wait, *self.histogram]

    def calls_with_wait(self, name: str) -> int:
        if name == REST:
            return 0 if self.calls_without_cpu or not self.calls_with_waits else self.calls
        return self.calls_with_waits - self.calls_without_wait[WAITS.index(name)]

    @property
    def waits_us(self) -> dict[str, int | None]:
        """None if no call has it. What a call lacks is in the rest, so the parts add up."""
        rest = max(self.time_us - self.cpu_us - sum(self.waits[1:]), 0)
        named = zip((*WAITS, REST), (*self.waits, rest), strict=True)
        return {name: us if self.calls_with_wait(name) else None for name, us in named}

    def mean_wait(self, name: str) -> float | None:
        total = self.waits_us[name]
        return None if total is None else total / self.calls_with_wait(name)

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
FIELDS: Final = [
    *Usage._fields[:-3],
    *(f"wait_{name}_us" for name in WAITS),
    *(f"calls_without_wait_{name}" for name in WAITS),
]
SCALARS: Final = len(FIELDS)
FIRST_WAIT: Final = SCALARS - 2 * len(WAITS)
FIRST_WITHOUT: Final = SCALARS - len(WAITS)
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


class Slow(NamedTuple):
    """One slow request."""

    at: float  # when it began
    time_us: int
    operation: str
    filters: str = ""
    project: str = ""
    client: str = ""
    request_id: str = ""
    trace_id: str = ""  # only if it was kept
    wait: str = ""  # the largest part of its time: a wait, CPU or REST
    wait_us: int = 0
    queue_us: int | None = None


class Unfinished(NamedTuple):
    request: Slow
    host: str
    seen: float  # when its worker last reported it
    is_running: bool  # False if that worker has fallen silent
    is_lost: bool = False  # others on its host have not, as they all do in a copy of its folder


class Load(NamedTuple):
    """A row of "workers": the sum of a host's workers of one kind."""

    listen_peak: int = 0
    listen_limit: int = 0  # 0 if the listen queue cannot be seen
    full_us: int = 0  # for which a worker could hardly have taken more
    busy_us: int = 0  # the time of requests, counted as it passes
    cpu_us: int = 0  # of whole processes, while they had requests


class Memory(NamedTuple):
    """A row of "memory": readings of one process's resident memory."""

    peak_bytes: int = 0
    spare: int = 0  # Every row begins with two maxima.
    readings: int = 0
    sum_bytes: int = 0


class WorkerMemory(NamedTuple):
    host: str
    program: str
    pid: int
    started: int  # when it began to count
    points: list[tuple[float, int]]  # Unix seconds and resident bytes, oldest first
    peak_bytes: int


class Workers(NamedTuple):
    host: str
    kind: str
    seconds: float
    load: Load
    facts: Mapping[str, int]  # the latest of the window

    @property
    def at_once(self) -> float:
        """The mean number of requests in progress."""
        return self.load.busy_us / 1e6 / self.seconds

    @property
    def busy(self) -> float | None:
        """The share in use. A process with many threads runs out of CPU before it does of them."""
        if not (processes := self.facts.get("processes")):
            return None
        threads = self.at_once / (self.facts.get("threads") or 1)
        return min(max(threads, self.load.cpu_us / 1e6 / self.seconds) / processes, 1.0)

    @property
    def full_seconds(self) -> float | None:
        """How long the average worker was full."""
        processes = self.facts.get("processes")
        return self.load.full_us / 1e6 / processes if processes else None

    @property
    def listen_peak(self) -> int | None:
        return self.load.listen_peak if self.load.listen_limit else None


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

    def by_host(self, table: str, window: Window) -> dict[str, Table]: ...

    def timeline(
        self, table: str, window: Window, where: Where, most: int = MAX_STEPS
    ) -> list[Reading]:
        """The window in consecutive steps, oldest first: about `most` of them at most."""

    def examples(self, window: Window) -> dict[Key, Example]:
        """The costliest traced request of each series of "requests" that has one."""

    def slow(self, window: Window) -> list[Slow]:
        """The slowest first."""

    def unfinished(self) -> list[Unfinished]:
        """Requests that hang now, and those whose worker died under them."""

    def workers(self, window: Window) -> list[Workers]: ...

    def memory(self, window: Window, most: int) -> list[WorkerMemory]:
        """Each process's, in about `most` steps at most."""

    def probes_off(self, window: Window) -> Counter[str]:
        """How often in the window a worker has reported each probe as off."""

    def trace_stores(self) -> list[str]:
        """Where the servers send traces, as exporter URLs without secrets. Empty if unknown."""
