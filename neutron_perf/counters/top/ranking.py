"""Ranks operations, projects, clients or statements, and follows the worst to its caller."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from neutron_perf.counters.model import (
    CPU,
    OTHER,
    START_UP,
    Slow,
    Source,
    Unfinished,
    WorkerMemory,
    Workers,
    worker_kind,
)
from neutron_perf.counters.top.code import CodeRow, code_rows
from neutron_perf.counters.top.health import events_in, matching, unfinished_in
from neutron_perf.counters.top.ovn import OVN_EVENTS, Ovn, ovn_in
from neutron_perf.counters.top.selection import GROUPS, combined, table_for
from neutron_perf.counters.top.trace_hints import TraceHint, TraceHints, TraceStore
from neutron_perf.counters.top.windows import SORTS, Entry, Query, Windows

MEMORY_JUMP_BYTES = 32 * 2**20
MAX_JUMPS = 5
MEMORY_STEPS = 12
NOTABLE_BUSY_US = 1_000_000  # for a row without calls to be in a short table
CODE = "code"
# A row that does more work is blamed before one that only waits, if it gained this share as much.
CULPRIT_SHARE = 0.25


class Caller(NamedTuple):
    name: str
    share: float  # of the operation's measure, or of the time that its callers gained
    unnamed_share: float = 0.0  # of calls without such a name, or summed as "other"

    @property
    def is_main(self) -> bool:
        return self.share > 0.5


class Culprit(NamedTuple):
    """The operation that comes first in the order asked for, and who calls it."""

    operation: Entry
    project: Caller | None
    client: Caller | None
    hint: TraceHint
    passed_over: Entry | None = None  # it gained more, but mostly waits


@dataclass(slots=True)
class Ranking:
    query: Query
    windows: Windows
    total: Entry
    entries: list[Entry]
    left_out: int
    culprit: Culprit | None
    jumps: list[Entry]  # operations that made a worker grow at once
    warnings: list[str]
    other_is_first: bool  # calls that are summed as "other" would come before the culprit's
    hints: TraceHints
    kinds: dict[str, Entry]  # the sum of the API's operations, and that of RPC's
    workers: list[Workers]
    slow: list[Slow]
    unfinished: list[Unfinished]
    events: Counter[str]
    ovn: Ovn | None
    code: list[CodeRow]  # with --by code, or else of a culprit that uses more CPU
    background: Entry  # CPU time outside any call. It is not in `total`, whose means are of calls.
    memory: list[WorkerMemory]

    @property
    def dearer_code(self) -> CodeRow | None:
        return next((row for row in self.code if row.is_dearer), None)


def rank(source: Source, query: Query, stores: Sequence[TraceStore] = ()) -> Ranking:
    columns = query.columns
    table_for(columns, query.patterns)
    notes = []
    if query.of_statements and query.sort and not SORTS[query.sort].of_statements:
        notes.append(f"statements cannot be sorted by {query.sort}, which is counted for requests")
        query = replace(query, sort=None)
    if query.by == CODE and query.sort not in (None, "cpu"):
        notes.append(f"code cannot be sorted by {query.sort}; it is in the order of CPU time")
    windows = Windows(source, query)
    window, earlier, where = query.window, windows.asked_earlier, windows.where
    code = code_rows(source, window, earlier, where) if query.by == CODE else []
    entries = windows.entries(columns, where)
    overall = _sum_of([each for each in entries if not each.is_background], windows)
    notes += windows.missing_counts(overall)
    if windows.earlier and any(OTHER in entry.names.values() for entry in entries):
        notes.append('some calls are summed as "other", so a light row may only seem to change')
    is_short = query.is_brief and query.limit and query.sort != "cpu" and not query.patterns
    listed = [each for each in entries if _stands_out(each)] if is_short else entries
    shown = sorted(listed, key=query.measure, reverse=True)[: query.limit]

    slow = [] if query.of_statements else matching(source.slow(window), where)
    hints = TraceHints(source.examples(window), slow, stores, where)
    _add_hints(shown, query, windows, hints)
    operations, jumps = [], []
    if not query.of_statements:
        if columns == GROUPS["operation"]:
            operations, jumps = entries, _jumps(entries, hints)
        else:
            operations = windows.entries(GROUPS["operation"], where)
    is_followed = query.by == "operation" or (earlier and query.by != CODE)
    suspects = _suspects(operations, query) if is_followed else []
    named = [each for each in suspects if OTHER not in each.names.values()]
    culprit = _culprit(named, query, windows, hints)
    if culprit and (change := culprit.operation.change) and CPU in change.main_parts:
        only = {"operation": {culprit.operation.names["operation"]}}
        code = code_rows(source, window, earlier, only)
    events = events_in(source, window, where)
    return Ranking(
        query,
        windows,
        overall,
        shown,
        left_out=len(entries) - len(shown),
        culprit=culprit,
        jumps=jumps,
        other_is_first=bool(suspects) and OTHER in suspects[0].names.values(),
        hints=hints,
        kinds=_by_kind(operations, windows),
        workers=source.workers(window),
        slow=slow,
        unfinished=unfinished_in(source, window, where),
        events=events,
        ovn=ovn_in(source, window, where) if events.keys() & OVN_EVENTS else None,
        code=code,
        background=_sum_of([each for each in entries if each.is_background], windows),
        memory=[] if query.patterns else source.memory(window, MEMORY_STEPS),
        warnings=list(dict.fromkeys([*source.warnings, *windows.warnings, *notes])),
    )


def _stands_out(entry: Entry) -> bool:
    return entry.has_calls or entry.busy_us >= NOTABLE_BUSY_US


def _sum_of(entries: Sequence[Entry], windows: Windows) -> Entry:
    whole = Entry({}, combined(entry.usage for entry in entries))
    if windows.earlier:
        before = combined(entry.change.before for entry in entries if entry.change)
        whole.change = windows.change({}, whole.usage, before)
    return whole


def _by_kind(operations: Sequence[Entry], windows: Windows) -> dict[str, Entry]:
    kinds: dict[str, list[Entry]] = defaultdict(list)
    for entry in operations:
        kinds[worker_kind(entry.names["operation"])].append(entry)
    return {kind: _sum_of(kinds[kind], windows) for kind in sorted(kinds) if kind}


def _add_hints(entries: Sequence[Entry], query: Query, windows: Windows, hints: TraceHints) -> None:
    """A statement or a client cannot be sampled, but its costliest operation can."""
    by = query.columns[0]
    entries = [entry for entry in entries if entry.has_calls]
    for entry in entries:
        entry.hint = hints.to(entry.names, grew=_least_growth(query, entry))
    rest = {e.names[by]: e for e in entries if not e.hint.trace_id and e.names[by] != OTHER}
    if by in ("statement", "client") and rest:
        where = {**windows.where, by: rest.keys()}
        for pair in windows.entries((by, *GROUPS["operation"]), where, earlier=False):
            if pair.names["operation"] != OTHER and (first := rest.pop(pair.names[by], None)):
                first.hint = hints.to(pair.names)


def _jumps(operations: Sequence[Entry], hints: TraceHints) -> list[Entry]:
    started = (each for each in operations if not each.names["operation"].startswith(START_UP))
    large = [each for each in started if each.usage.largest_growth_bytes >= MEMORY_JUMP_BYTES]
    large.sort(key=lambda entry: entry.usage.largest_growth_bytes, reverse=True)
    return [
        Entry(entry.names, entry.usage, hint=hints.to(entry.names, grew=MEMORY_JUMP_BYTES))
        for entry in large[:MAX_JUMPS]
    ]


def _least_growth(query: Query, entry: Entry) -> int:
    """A trace shows where memory went only if its own call grew."""
    return max(entry.usage.largest_growth_bytes // 2, 1) if query.sort == "memory" else 0


def _suspects(operations: Sequence[Entry], query: Query) -> list[Entry]:
    """Those that have any of what the order is by, the first first."""

    def is_suspect(entry: Entry) -> bool:
        if not query.sort and not entry.has_calls:
            return _stands_out(entry)
        if not (query.sort or query.patterns) and entry.names["operation"].startswith(START_UP):
            return False
        is_gain = entry.change and query.by_gain
        return bool(entry.change.has_grown if is_gain and entry.change else query.measure(entry))

    return sorted(filter(is_suspect, operations), key=query.measure, reverse=True)


def _culprit(
    suspects: Sequence[Entry], query: Query, windows: Windows, hints: TraceHints
) -> Culprit | None:
    measure = query.measure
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
    # Calls that wait for a busy thread take longer than it does.
    least_us = max(CULPRIT_SHARE * operation.weight, operation.usage.cpu_us)
    if not query.sort and operation.has_calls:
        operation = next((each for each in suspects if each.busy_us > least_us), operation)
    passed_over = None if operation is first else first
    if not operation.has_calls:
        return Culprit(operation, None, None, TraceHint(), passed_over)
    where = {**windows.where, **{column: {name} for column, name in operation.names.items()}}
    callers = windows.entries(("project", "client"), where)
    if query.sort == "slowest":  # maxima have no shares, so follow that one call
        callers = [each for each in callers if measure(each) == measure(operation)][:1]
    project = _main_caller(callers, "project", measure)
    names = dict(operation.names)
    if project and project.is_main:
        names["project"] = project.name
        callers = [entry for entry in callers if entry.names["project"] == project.name]
    client = _main_caller(callers, "client", measure)
    hint = hints.to(names, grew=_least_growth(query, operation))
    is_one_call = operation.change and operation.change.comes_from_one_call
    if (
        is_one_call or query.sort == "slowest"
    ) and 0 < hint.time_us < operation.usage.slowest_us / 2:
        hint = TraceHint()  # a healthy call would explain nothing
    return Culprit(operation, project, client, hint, passed_over)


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
