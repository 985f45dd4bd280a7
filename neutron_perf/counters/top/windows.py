"""Reads a query's window and the earlier one as rows, and knows what probes that were off hid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from neutron_perf.basics.times import format_duration, format_time
from neutron_perf.basics.words import counted, duration
from neutron_perf.counters.model import (
    BACKGROUND,
    BUSY_THREAD,
    NO_CALLER,
    OTHER,
    REPORT_SECONDS,
    Key,
    Source,
    Usage,
    Where,
    Window,
)
from neutron_perf.counters.top.change import Change
from neutron_perf.counters.top.selection import GROUPS, resolve, select
from neutron_perf.counters.top.trace_hints import TraceHint
from neutron_perf.traces.probes_off import unseen_work

# One worker that misses calls for this share of a window changes no verdict. It is still said.
BRIEF_SHARE = 0.01
# By the first word of an operation, the probes that count its calls. Any other is an API request.
_COUNTED_BY = {
    "background": set(),
    "rpc": {"rpc"},
    "task": {"tasks", "batches"},
    "ovsdb": {"ovsdb"},
    "thread": {"threads", "http", "rpc", "tasks", "ovsdb"},
}
_LACKS = {
    "statements": ("sql", "statements, rows and database time"),
    "objects": ("orm", "objects"),
    "cpu_us": ("runtime", "CPU time"),
}


class Sort(NamedTuple):
    usage_field: str
    noun: str
    title: str  # above the operation that comes first
    column: str = ""  # that it adds to the table, unless that has one for it already
    of_statements: bool = True  # False if it is counted only for requests


# By the value of --sort.
SORTS: Final = {
    "time": Sort("time_us", "time", "What costs most"),
    "calls": Sort("calls", "calls", "What is called most"),
    "errors": Sort("errors", "errors", "What fails most", of_statements=False),
    "cpu": Sort("cpu_us", "CPU time", "What uses most CPU", "All CPU", of_statements=False),
    "db": Sort("db_us", "database time", "What spends most time in the database", "All DB"),
    "statements": Sort("statements", "statements", "What runs most statements", "All SQL"),
    "rows": Sort("rows", "rows", "What fetches most rows", "All rows"),
    "objects": Sort("objects", "objects", "What loads most objects", "All objects"),
    "slowest": Sort("slowest_us", "slowest call", "What had the slowest call", "Slowest", False),
    "memory": Sort("memory_bytes", "memory growth", "What grows workers most", "Memory", False),
}


@dataclass(frozen=True)
class Query:
    window: Window
    by: str = "operation"
    patterns: Mapping[str, str] = field(default_factory=dict)  # by column
    against: float | None = None  # seconds earlier
    sort: str | None = None  # by default time, or with `against` the time gained
    limit: int | None = None
    is_brief: bool = False  # the lists below the table are cut short, to fit a screen

    @property
    def columns(self) -> tuple[str, ...]:
        """Code has rows of its own, beside those of the operations that call it."""
        return GROUPS.get(self.by, GROUPS["operation"])

    @property
    def of_statements(self) -> bool:
        """A call is then one run of a statement."""
        return self.by == "statement" or "statement" in self.patterns

    @property
    def by_gain(self) -> bool:
        return bool(self.against) and not self.sort

    def measure(self, entry: "Entry") -> float:
        """What the rows are ordered by."""
        return (
            (entry.usage.estimate(SORTS[self.sort].usage_field) or 0) if self.sort else entry.weight
        )


@dataclass(slots=True)
class Entry:
    names: dict[str, str]  # by column
    usage: Usage
    change: Change | None = None
    hint: TraceHint = field(default_factory=TraceHint)
    # A row without calls has no time. It weighs the CPU time with which it kept workers busy.
    busy_us: float = 0

    @property
    def weight(self) -> float:
        return self.busy_us + (self.change.time_us if self.change else self.usage.time_us)

    @property
    def is_background(self) -> bool:
        name = self.names.get("operation", "")
        return name.startswith(BACKGROUND) or NO_CALLER in self.names.values()

    @property
    def has_calls(self) -> bool:
        return bool(self.usage.calls or (self.change and self.change.before.calls))


class Windows:
    def __init__(self, source: Source, query: Query) -> None:
        self._source, self._query = source, query
        self.warnings: list[str] = []
        self._windows = [query.window]
        self.covered = source.read("clients", query.window, {}).covered
        self.earlier: Window | None = None  # None if nothing is compared
        self._scale = 1.0
        if query.against and self.covered.seconds:
            self._compare(Window(*(moment - query.against for moment in query.window)))
        self.where = resolve(source, query.patterns, self._windows)
        self._reports = [source.probes_off(window) for window in self._windows]
        self.probes_off = sorted(set().union(*self._reports))
        brief = BRIEF_SHARE * self.covered.seconds / REPORT_SECONDS
        self._long_off = {
            probe
            for reports in self._reports
            for probe, count in reports.items()
            if count > brief or not unseen_work([probe])
        }

    @property
    def asked_earlier(self) -> Window | None:
        return self._windows[1] if self.earlier else None

    def _compare(self, window: Window) -> None:
        reading = self._source.read("clients", window, {})
        if not (reading.rows and reading.covered.seconds):
            self.warnings.append(
                f"nothing was counted from {format_time(window.since)} to "
                f"{format_time(window.until)}, so nothing is compared"
            )
            return
        self._windows.append(window)
        self.earlier = reading.covered
        self._scale = self.covered.seconds / self.earlier.seconds
        if (shared := self.earlier.until - self.covered.since) >= 1:
            self.warnings.append(f"the two windows overlap by {format_duration(shared)}")

    def entries(self, columns: Sequence[str], where: Where, *, earlier: bool = True) -> list[Entry]:
        """The heaviest first."""
        windows = self._windows if earlier else self._windows[:1]
        now, *before = (select(self._source, columns, window, where) for window in windows)
        if where is self.where and now.undecided.calls:
            self.warnings.append(
                f"{counted(now.undecided.calls, 'call')} ({duration(now.undecided.time_us)}) "
                'are summed as "other" and left out, though some may match the filters'
            )
        old: dict[Key, Usage] = before[0].rows if before else {}
        found = []
        for key in sorted(now.rows.keys() | old.keys()):
            usage = now.rows.get(key, Usage())
            names = dict(zip(columns, key, strict=True))
            change = self.change(names, usage, old.get(key, Usage())) if before else None
            found.append(Entry(names, usage, change))
        if "operation" in columns:
            self._weigh_threads([each for each in found if not each.has_calls], windows)
        return sorted(found, key=lambda entry: entry.weight, reverse=True)

    def _weigh_threads(self, entries: Sequence[Entry], windows: Sequence[Window]) -> None:
        for window, scale in zip(windows if entries else (), (1, -self._scale), strict=False):
            rows = self._source.read("events", window, {"event": [BUSY_THREAD]}).rows
            for entry in entries:
                if row := rows.get((BUSY_THREAD, entry.names["operation"])):
                    entry.busy_us += scale * Usage.from_row(row).calls

    def change(self, names: Mapping[str, str], now: Usage, before: Usage) -> Change:
        operations = self.where.get("operation", ())
        only = {"operation": min(operations)} if len(operations) == 1 else {}
        return Change(now, before, self._scale, self.has_all_calls({**only, **names}))

    def has_all_calls(self, names: Mapping[str, str]) -> bool:
        """Whether every call of this row was counted."""
        operation = names.get("operation", OTHER)
        if self._query.of_statements and "sql" in self._long_off:
            return False
        if operation == OTHER:
            return not unseen_work(self._long_off)
        return _COUNTED_BY.get(operation.partition(" ")[0], {"http"}).isdisjoint(self._long_off)

    def missing_counts(self, total: Entry) -> Iterator[str]:
        """Warnings of what each window lacks."""
        usages = [total.usage, *([total.change.before] if total.change else [])]
        names = ("this window", "the earlier window")
        for usage, off, when in zip(usages, self._reports, names, strict=False):
            missed = [(probe, work) for probe in sorted(off) for work in unseen_work([probe])]
            if self._query.of_statements and "sql" in off:
                missed.append(("sql", "statements"))
            for probe, work in missed:
                yield f"the {probe} probe was off for a time in {when}, so {work} may be missing"
            for count, (probe, what) in _LACKS.items():
                if lacking := usage.calls - usage.calls_with(count):
                    yield (
                        f"the {probe} probe was off for {lacking:,} of "
                        f"{counted(usage.calls, 'call')} in {when}; their {what} are not known, "
                        "and are left out of the means"
                    )
