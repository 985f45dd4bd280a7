"""Ranks operations, projects, clients or statements, and follows the worst to its caller."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, NamedTuple

from neutron_perf.basics.times import format_duration, format_time
from neutron_perf.basics.words import counted, duration
from neutron_perf.counters.model import OTHER, Key, Source, Usage, Where, Window
from neutron_perf.counters.top.change import Change
from neutron_perf.counters.top.leads import Lead, Leads, TraceStore
from neutron_perf.counters.top.selection import GROUPS, combined, resolve, select, table_for
from neutron_perf.counters.top.unseen import has_all_calls, lasting, warnings_of

# The values of --sort, and the measure of each.
SORTS: Final = {
    "time": "time_us",
    "calls": "calls",
    "errors": "errors",
    "cpu": "cpu_us",
    "db": "db_us",
    "statements": "statements",
    "rows": "rows",
    "objects": "objects",
    "slowest": "slowest_us",
    "memory": "memory_bytes",
}
NOT_OF_STATEMENTS: Final = ("errors", "cpu", "slowest", "memory")
MEMORY_JUMP_BYTES = 32 * 2**20
MAX_JUMPS = 5
# A row that does more work is blamed before one that only waits, if it gained this share as much.
CULPRIT_SHARE = 0.25


@dataclass(frozen=True)
class Query:
    window: Window
    by: str = "operation"
    patterns: Mapping[str, str] = field(default_factory=dict)  # by column
    against: float | None = None  # seconds earlier
    sort: str | None = None  # by default time, or with `against` the time gained
    limit: int | None = None

    @property
    def of_statements(self) -> bool:
        """A call is then one run of a statement."""
        return self.by == "statement" or "statement" in self.patterns

    @property
    def by_gain(self) -> bool:
        return bool(self.against) and not self.sort


@dataclass(slots=True)
class Entry:
    names: dict[str, str]  # by column
    usage: Usage
    change: Change | None = None
    lead: Lead = field(default_factory=Lead)

    @property
    def weight(self) -> float:
        return self.change.time_us if self.change else self.usage.time_us


class Caller(NamedTuple):
    name: str
    share: float  # of the operation's measure, or of the time that its callers gained
    unnamed_share: float = 0.0  # of calls without such a name, or summed as "other"

    @property
    def is_main(self) -> bool:
        return self.share > 0.5


class Story(NamedTuple):
    """The operation that comes first in the order asked for, and who calls it."""

    operation: Entry
    project: Caller | None
    client: Caller | None
    lead: Lead
    passed_over: Entry | None = None  # it gained more, but mostly waits


@dataclass(slots=True)
class Ranking:
    query: Query
    where: Where
    covered: Window
    earlier: Window | None  # None if nothing is compared
    total: Entry
    entries: list[Entry]
    left_out: int
    story: Story | None
    jumps: list[Entry]  # operations that made a worker grow at once
    warnings: list[str]
    probes_off: list[str]  # in either window
    long_off: set[str]  # those that may have changed a verdict
    folded_leads: bool  # calls that are summed as "other" would come before the story's


def rank(source: Source, query: Query, stores: Sequence[TraceStore] = ()) -> Ranking:
    columns = GROUPS[query.by]
    table_for(columns, query.patterns)
    notes = []
    if query.of_statements and query.sort in NOT_OF_STATEMENTS:
        notes.append(f"statements cannot be sorted by {query.sort}, which is counted for requests")
        query = replace(query, sort=None)
    reader = _Reader(source, query)
    entries = reader.entries(columns, reader.where)
    overall = Entry({}, combined(entry.usage for entry in entries))
    if reader.earlier:
        before = combined(entry.change.before for entry in entries if entry.change)
        overall.change = reader.change({}, overall.usage, before)
    notes += reader.unseen(overall)
    if reader.earlier and any(OTHER in entry.names.values() for entry in entries):
        notes.append('some calls are summed as "other", so a light row may only seem to change')
    shown = sorted(entries, key=_measure(query.sort), reverse=True)[: query.limit]

    leads = Leads(source.examples(query.window), stores, reader.where)
    _lead_on(shown, query.by, reader, leads)
    operations, jumps = [], []
    if not query.of_statements:
        if query.by == "operation":
            operations, jumps = entries, _jumps(entries, leads)
        elif reader.earlier:
            operations = reader.entries(GROUPS["operation"], reader.where)
    suspects = _suspects(operations, query)
    story = _story([each for each in suspects if OTHER not in each.names.values()], reader, leads)
    warnings = list(dict.fromkeys([*source.warnings, *reader.warnings, *notes]))
    left_out = len(entries) - len(shown)
    return Ranking(
        query,
        reader.where,
        reader.covered,
        reader.earlier,
        overall,
        shown,
        left_out,
        story,
        jumps,
        warnings,
        sorted(reader.probes_off),
        reader.long_off,
        bool(suspects) and OTHER in suspects[0].names.values(),
    )


class _Reader:
    """Reads the query's window, and the earlier one beside it."""

    def __init__(self, source: Source, query: Query) -> None:
        self.source, self.query = source, query
        self.warnings: list[str] = []
        self._windows = [query.window]
        self.covered = source.read("clients", query.window, {}).covered
        self.earlier: Window | None = None
        self.scale = 1.0
        if query.against and self.covered.seconds:
            self._compare(Window(*(moment - query.against for moment in query.window)))
        self.where = resolve(source, query.patterns, self._windows)
        self._off = [source.probes_off(window) for window in self._windows]
        self.probes_off = {probe for reports in self._off for probe in reports}
        self.long_off = {probe for each in self._off for probe in lasting(each, self.covered)}

    def _compare(self, window: Window) -> None:
        reading = self.source.read("clients", window, {})
        if not (reading.rows and reading.covered.seconds):
            self.warnings.append(
                f"nothing was counted from {format_time(window.since)} to "
                f"{format_time(window.until)}, so nothing is compared"
            )
            return
        self._windows.append(window)
        self.earlier = reading.covered
        self.scale = self.covered.seconds / self.earlier.seconds
        if (shared := self.earlier.until - self.covered.since) >= 1:
            self.warnings.append(f"the two windows overlap by {format_duration(shared)}")

    def change(self, names: Mapping[str, str], now: Usage, before: Usage) -> Change:
        operations = self.where.get("operation", ())
        only = {"operation": min(operations)} if len(operations) == 1 else {}
        statements = self.query.of_statements
        known = has_all_calls({**only, **names}, self.long_off, statements=statements)
        return Change(now, before, self.scale, known)

    def unseen(self, total: Entry) -> list[str]:
        usages = [total.usage, *([total.change.before] if total.change else [])]
        windows = zip(usages, self._off, ("this window", "the earlier window"), strict=False)
        statements = self.query.of_statements
        return [text for each in windows for text in warnings_of(*each, statements=statements)]

    def entries(self, columns: Sequence[str], where: Where, *, earlier: bool = True) -> list[Entry]:
        """The heaviest first."""
        windows = self._windows if earlier else self._windows[:1]
        now, *before = (select(self.source, columns, window, where) for window in windows)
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
        return sorted(found, key=_measure(None), reverse=True)


def _measure(sort: str | None) -> Callable[[Entry], float]:
    return lambda entry: (estimate(entry.usage, SORTS[sort]) or 0) if sort else entry.weight


def estimate(usage: Usage, count: str) -> float | None:
    """The total, with the mean of the other calls for each call that lacks the count."""
    total, mean = usage.total_of(count), usage.mean_of(count)
    return total if total is not None or mean is None else mean * usage.calls


def _lead_on(entries: Sequence[Entry], by: str, reader: _Reader, leads: Leads) -> None:
    """A statement or a client cannot be sampled, but its costliest operation can."""
    for entry in entries:
        entry.lead = leads.to(entry.names, grew=_least_growth(reader.query, entry))
    rest = {e.names[by]: e for e in entries if not e.lead.trace_id and e.names[by] != OTHER}
    if by in ("statement", "client") and rest:
        where = {**reader.where, by: rest.keys()}
        for use in reader.entries((by, *GROUPS["operation"]), where, earlier=False):
            if use.names["operation"] != OTHER and (first := rest.pop(use.names[by], None)):
                first.lead = leads.to(use.names)


def _jumps(operations: Sequence[Entry], leads: Leads) -> list[Entry]:
    large = [each for each in operations if each.usage.largest_growth_bytes >= MEMORY_JUMP_BYTES]
    large.sort(key=lambda entry: entry.usage.largest_growth_bytes, reverse=True)
    return [
        Entry(entry.names, entry.usage, lead=leads.to(entry.names, grew=MEMORY_JUMP_BYTES))
        for entry in large[:MAX_JUMPS]
    ]


def _least_growth(query: Query, entry: Entry) -> int:
    """A trace shows where memory went only if its own call grew."""
    return max(entry.usage.largest_growth_bytes // 2, 1) if query.sort == "memory" else 0


def _suspects(operations: Sequence[Entry], query: Query) -> list[Entry]:
    """Those that have any of what the order is by, the first first."""
    measure = _measure(query.sort)
    found = (
        entry
        for entry in operations
        if (entry.change.has_grown if entry.change and query.by_gain else measure(entry))
    )
    return sorted(found, key=measure, reverse=True)


def _story(suspects: Sequence[Entry], reader: _Reader, leads: Leads) -> Story | None:
    query, measure = reader.query, _measure(reader.query.sort)
    if not suspects:
        return None
    first = suspects[0]
    working = (
        entry
        for entry in suspects
        if entry.weight >= CULPRIT_SHARE * first.weight
        and not (entry.change and entry.change.mostly_waits)
    )
    operation = next(working, first) if query.by_gain else first
    where = {**reader.where, **{column: {name} for column, name in operation.names.items()}}
    callers = reader.entries(("project", "client"), where)
    if query.sort == "slowest":  # maxima have no shares, so follow that one call
        callers = [each for each in callers if measure(each) == measure(operation)][:1]
    project = _main_caller(callers, "project", measure)
    names = dict(operation.names)
    if project and project.is_main:
        names["project"] = project.name
        callers = [entry for entry in callers if entry.names["project"] == project.name]
    client = _main_caller(callers, "client", measure)
    lead = leads.to(names, grew=_least_growth(query, operation))
    return Story(operation, project, client, lead, None if operation is first else first)


def _main_caller(
    callers: Sequence[Entry], column: str, measure: Callable[[Entry], float]
) -> Caller | None:
    weights: dict[str, float] = defaultdict(float)
    for entry in callers:
        weights[entry.names[column]] += measure(entry)
    gains = {name: weight for name, weight in weights.items() if weight > 0}
    named = [name for name in gains if name not in ("", OTHER)]
    if not named:
        return None
    name, whole = max(named, key=gains.__getitem__), sum(gains.values())
    return Caller(name, gains[name] / whole, (gains.get("", 0) + gains.get(OTHER, 0)) / whole)
