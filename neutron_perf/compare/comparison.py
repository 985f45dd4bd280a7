"""Sets two runs side by side by operation, and decides whether the later is a regression."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median, median_low
from typing import Literal, NamedTuple, get_args

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.groups import group_by
from neutron_perf.basics.growth import Fit
from neutron_perf.basics.words import duration
from neutron_perf.compare.cpu import CpuChange, cpu_changes
from neutron_perf.compare.fingerprints import Change
from neutron_perf.compare.noise import CountChange, TimeChange, slack_of, time_change, values_of
from neutron_perf.compare.statements import counting_note, statement_changes
from neutron_perf.explaining.requests import split_requests
from neutron_perf.results.calls import Split, split_of
from neutron_perf.results.model import ALL_COUNTS, COUNTS, OVSDB_COUNTS, Result, Sample
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span, Trace

Verdict = Literal["worse", "unclear", "better", "same"]

DEEPER_QUEUE = 1.5  # the wait, measured in handling times
# Time is judged only by reruns. But a rise of this ratio and this many seconds is not passed over.
SLOWER, LEAST_SLOWER_SECONDS = 2, 0.1
STEEPNESS = {"constant": 0, "linear": 1, "growing": 1, "quadratic": 2}


class Run(NamedTuple):
    name: str
    result: Result
    trace: Callable[[str], Trace | None] = lambda trace_id: None  # by id


class Load(NamedTuple):
    size: int
    concurrency: int
    answer_bytes: int = 0  # only where it tells requests of one size apart


@dataclass(frozen=True, slots=True)
class Row:
    """An operation at one load."""

    load: Load
    before: list[Sample]  # those that succeeded
    after: list[Sample]
    time: TimeChange
    counts: dict[str, CountChange]
    failures: tuple[int, int]  # before and after

    @property
    def splits(self) -> tuple[Split, Split] | None:
        before, after = split_of(self.before), split_of(self.after)
        return (before, after) if before and after else None

    @property
    def is_queueing(self) -> bool:
        """Whether most of the change in time lies outside the server's handling of the calls."""
        if not (self.time.direction and (splits := self.splits)):
            return False
        (old, new), sign = splits, self.time.direction
        queued, server = sign * (new.queued - old.queued), sign * (new.server - old.server)
        # Slower handling lengthens the wait in proportion, and is then itself the cause.
        slow, fast = (new, old) if sign > 0 else (old, new)
        deeper = slow.queued * fast.server > DEEPER_QUEUE * fast.queued * slow.server
        change = abs(self.time.after.centre - self.time.before.centre)
        return deeper and queued > max(server, change / 2)

    @property
    def directions(self) -> set[int]:
        return {self.time.direction, *(count.direction for count in self.counts.values())}

    @property
    def server_times(self) -> tuple[float, float] | None:
        """Seconds of CPU and SQL, before and after. The rest of a request's time is waiting."""
        sides = [
            [
                s.cpu_seconds + s.sql_seconds
                for s in side
                if s.cpu_seconds is not None and s.sql_seconds is not None
            ]
            for side in (self.before, self.after)
        ]
        return (median(sides[0]), median(sides[1])) if all(sides) else None


class GrowthChange(NamedTuple):
    before: Fit
    after: Fit
    direction: int


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    rows: list[Row]
    growth: dict[str, GrowthChange]  # by count
    failed: tuple[float, float]  # the share of samples, before and after
    statements: list[Change]  # those that matter most first
    statements_at: Load | None
    statements_note: str = ""
    doubts: Sequence[str] = ()  # what may have risen, where the evidence cannot settle it
    cpu: Sequence[CpuChange] = ()  # each one's group is its place in the rows

    @property
    def directions(self) -> set[int]:
        grown = (change.direction for change in self.growth.values())
        failing = (self.failed[1] > self.failed[0]) - (self.failed[1] < self.failed[0])
        cpu = (change.direction for change in self.cpu)
        return {failing, *grown, *cpu}.union(*(row.directions for row in self.rows))

    @property
    def verdict(self) -> Verdict:
        directions = self.directions
        if 1 in directions:
            return "worse"
        return "unclear" if self.doubts else "better" if -1 in directions else "same"


@dataclass(frozen=True, slots=True)
class Comparison:
    before: Run
    after: Run
    operations: list[Operation]  # regressions first
    lost: list[str]  # operations that a run which stopped early never reached
    warnings: list[str]
    of_traces: bool = False  # its samples are the requests in two folders of traces
    unmatched: Sequence[str] = ()  # the operations that have nothing to be set beside

    def __post_init__(self) -> None:
        self.operations.sort(key=lambda operation: get_args(Verdict).index(operation.verdict))

    @property
    def failed(self) -> bool:
        return bool(self.lost) or any(each.verdict == "worse" for each in self.operations)

    @property
    def is_load(self) -> bool:
        return self.before.result.is_load and self.after.result.is_load

    @property
    def judges_cpu(self) -> bool:
        sides = ((row.before, row.after) for each in self.operations for row in each.rows)
        return any(all(any(s.cpu_by_code for s in side) for side in both) for both in sides)

    @property
    def judges_time(self) -> bool:
        return any(row.time.noise is not None for each in self.operations for row in each.rows)


ByLoad = dict[Load, list[Sample]]


def compare(before: Run, after: Run) -> Comparison:
    old, new = _grouped(before.result), _grouped(after.result)
    shared = [name for name in old if name in new]
    if not shared:
        raise UserError(
            f"{before.name} ({before.result.workload}) and {after.name} "
            f"({after.result.workload}) have no operation in common"
        )
    among = sum(len(old[name].keys() & new[name].keys()) for name in shared)
    operations = [_operation(name, before, after, old[name], new[name], among) for name in shared]
    operations = [each for each in operations if each.rows or each.growth or any(each.failed)]
    if not operations:
        raise UserError(f"{before.name} and {after.name} have no size or concurrency in common")
    lost = [name for name in old if name not in new] if after.result.stopped else []
    warnings = [*_differences(before, after), *_missing_operations(before, after, old, new)]
    judged = {operation.name for operation in operations}
    if unmatched := [name for name in shared if name not in judged]:
        warnings.append(f"No size or concurrency in common: {'; '.join(unmatched)}.")
    return Comparison(before, after, operations, lost, warnings, unmatched=unmatched)


def _grouped(result: Result) -> dict[str, ByLoad]:
    return {
        name: group_by(samples, lambda sample: Load(sample.size, sample.concurrency))
        for name, samples in group_by(result.samples, lambda sample: sample.operation).items()
    }


def _operation(
    name: str, before: Run, after: Run, old: ByLoad, new: ByLoad, among: int
) -> Operation:
    exact = all(run.result.parameters.get("counts") == "exact" for run in (before, after))
    # SQLite's steps and MariaDB's rows are different things.
    sqlite = {run.result.settings.database.lower().startswith("sqlite") for run in (before, after)}
    compared = [count for count in ALL_COUNTS if count != "examined" or len(sqlite) == 1]
    unit = tag.SQLITE_STEPS if any(sqlite) else tag.ROWS_EXAMINED
    loads = sorted(old.keys() & new.keys())
    rows = []
    for load in loads:
        earlier, later = ([s for s in side[load] if s.outcome == "ok"] for side in (old, new))
        if earlier and later:
            changes = {c: _count_change(c, earlier, later, exact, unit) for c in compared}
            counts = {count: change for count, change in changes.items() if change}
            failures = len(old[load]) - len(earlier), len(new[load]) - len(later)
            time = time_change(earlier, later, among)
            rows.append(Row(load, earlier, later, time, counts, failures))
    growth = {}
    for count in (*COUNTS, *OVSDB_COUNTS):
        was, now = before.result.fit(name, count), after.result.fit(name, count)
        if was and now and min(was.sizes, now.sizes) > 1:
            growth[count] = _growth_change(count, was, now)
    failed = _failed_share(old, loads), _failed_share(new, loads)
    doubts = [*_counted_on_one_side(rows), *slower([r for r in rows if r.time.noise is None])]
    cpu = cpu_changes([(row.before, row.after) for row in rows], among)
    return Operation(name, rows, growth, failed, *_statements(rows, before, after), doubts, cpu)


def _counted_on_one_side(rows: Sequence[Row]) -> Iterator[str]:
    for count in COUNTS:
        if not any(count in row.counts for row in rows):
            for side in ("before", "after"):
                if any(getattr(s, count) is not None for r in rows for s in getattr(r, side)):
                    yield f"{count.capitalize()} were counted only {side}, and may have changed."


def slower(rows: Sequence[Row]) -> list[str]:
    """By the rows' medians, each weighed by its samples."""
    weights = [min(len(row.before), len(row.after)) for row in rows]
    was = sum(row.time.before.centre * n for row, n in zip(rows, weights, strict=True))
    now = sum(row.time.after.centre * n for row, n in zip(rows, weights, strict=True))
    if now <= max(SLOWER * was, was + LEAST_SLOWER_SECONDS * sum(weights)):
        return []
    old, new = (duration(1e6 * total / sum(weights)) for total in (was, now))
    return [f"Like requests went from {old} to {new}. A busier host or database can do that too."]


def _failed_share(samples: ByLoad, loads: Sequence[Load]) -> float:
    failed = [sample.outcome != "ok" for load in loads for sample in samples[load]]
    return sum(failed) / len(failed) if failed else 0.0


def _count_change(
    count: str, before: Sequence[Sample], after: Sequence[Sample], exact: bool, unit: str
) -> CountChange | None:
    old, new = values_of(count, before), values_of(count, after)
    if not (old and new):
        return None
    # Only a sample of one request or handler has a status or a span's name.
    alone = all(sample.request or sample.status for sample in (before[0], after[0]))
    # Among other clients, a list's length and the retries are a matter of chance.
    steady = exact or (alone and count != "objects" and before[0].concurrency == 1)
    slack = slack_of(count, min(old[0], new[0]), is_steady=steady, unit=unit)
    direction = (new[0] > old[-1] + slack) - (new[-1] < old[0] - slack)
    return CountChange(median_low(old), median_low(new), direction)


def _growth_change(count: str, before: Fit, after: Fit) -> GrowthChange:
    """A steeper shape counts only where it also costs more, at the largest size measured."""
    direction = 0
    shapes = {before.shape, after.shape}
    # What is only known to grow may be quadratic too.
    if shapes <= STEEPNESS.keys() and shapes != {"growing", "quadratic"}:
        steeper = STEEPNESS[after.shape] - STEEPNESS[before.shape]
        size = max(before.largest, after.largest)
        old, new = before.at(size), after.at(size)
        if steeper * (new - old) > 0 and abs(new - old) > slack_of(count, old):
            direction = 1 if steeper > 0 else -1
    return GrowthChange(before, after, direction)


def _statements(
    rows: Sequence[Row], before: Run, after: Run
) -> tuple[list[Change], Load | None, str]:
    """From the traces of the largest load that shows the operation's change."""
    for row in sorted(rows, key=lambda row: (1 in row.directions, row.load), reverse=True):
        sides = ((row.before, before), (row.after, after))
        old, new = (_spans([s for s in side if has_all(s, row.counts)], run) for side, run in sides)
        if old and new:
            return statement_changes(row.counts, old, new), row.load, counting_note(old, new)
    return [], None, ""


def has_all(sample: Sample, counts: Iterable[str]) -> bool:
    return all(getattr(sample, count) is not None for count in counts if count in COUNTS)


def _spans(samples: Sequence[Sample], run: Run) -> list[Span]:
    """A trace may hold more than its sample measured: all that the request set off."""
    for sample in samples:
        if trace := sample.trace_id and run.trace(sample.trace_id):
            if not sample.request:
                return trace.spans
            named = (each for each in split_requests([trace]) if each.operation == sample.request)
            return [span for request in named for span in request.spans]
    return []


def _differences(before: Run, after: Run) -> Iterator[str]:
    old, new = (
        {"workload": run.result.workload}
        | dataclasses.asdict(run.result.settings)
        | run.result.parameters
        for run in (before, after)
    )
    differing = [
        f"{name} ({_shown(old.get(name))} -> {_shown(new.get(name))})"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
    if differing:
        yield f"The runs' settings differ: {'; '.join(differing)}."


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "unset" if value in (None, "") else str(value)


def _missing_operations(
    before: Run, after: Run, old: dict[str, ByLoad], new: dict[str, ByLoad]
) -> Iterator[str]:
    for run, own, other in ((before, old, new), (after, new, old)):
        if run.result.stopped:
            yield f"{run.name} ended early: {run.result.stopped}."
        if alone := [name for name in own if name not in other]:
            yield f"Only {run.name} has: {'; '.join(alone)}."
