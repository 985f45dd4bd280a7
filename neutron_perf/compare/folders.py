"""Compares two folders of traces. Nobody chose their requests, so a dearer mix is no regression."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted, duration
from neutron_perf.compare.comparison import Comparison, Load, Operation, Row, Run, has_all, slower
from neutron_perf.compare.cpu import cpu_changes
from neutron_perf.compare.noise import CountChange, rank_shift, slack_of, time_change, values_of
from neutron_perf.compare.statements import counting_note, statement_changes
from neutron_perf.compare.traffic import Alike, TracedRequest, Traffic, alike
from neutron_perf.results.model import ALL_COUNTS, COUNTS, OVSDB_COUNTS, Result, Settings, noun_of

# With fewer requests on a side, nothing shows how much an operation's counts vary by themselves.
ENOUGH = 3
# One slow request is mentioned from this ratio and this many seconds.
OUTLIER, LEAST_OUTLIER_SECONDS = 10, 1
MOST_NAMES = 10


class _Values(NamedTuple):
    """One count in a group of like requests. Each side is sorted."""

    old: list[int]
    new: list[int]
    slack: float
    sizes: tuple[float, float]  # the most by which the after side is larger, and the before side

    @property
    def pairs(self) -> int:
        return min(len(self.old), len(self.new))

    def exceeds(self, way: int, old: float, new: float) -> bool:
        """Whether it rose (1) or fell (-1) by more than the sizes and the slack explain."""
        if way > 0:
            return new > old * self.sizes[0] + self.slack
        return old > new * self.sizes[1] + self.slack

    def median_moved(self, way: int) -> bool:
        return self.exceeds(way, median_low(self.old), median_low(self.new))

    def floor_moved(self, way: int) -> bool:
        """Another mix of the same requests moves the median, and not the cheapest."""
        return self.exceeds(way, self.old[0], self.new[0])

    def moved(self, way: int) -> bool:
        """The dearer side has nothing as cheap as the cheapest quarter of the other."""
        old = self.old[len(self.old) // 4 if way > 0 else 0]
        new = self.new[len(self.new) // 4 if way < 0 else 0]
        return self.median_moved(way) and self.exceeds(way, old, new)

    def is_apart(self, way: int, spread: float) -> bool:
        if way > 0:
            return self.exceeds(way, self.old[-1] * spread, self.new[0])
        return self.exceeds(way, self.old[0], self.new[-1] * spread)


def compare_folders(before: Traffic, after: Traffic) -> Comparison:
    old, new = (group_by(t.requests, lambda seen: seen.sample.operation) for t in (before, after))
    shared = [name for name in old if name in new]
    counted = any(seen.sample.idl_rows is not None for seen in after.requests)
    among = len(shared) * (len(ALL_COUNTS) - (0 if counted else len(OVSDB_COUNTS)))
    found = (_operation(name, before, after, Alike(old[name], new[name]), among) for name in shared)
    operations = [each for each in found if each.rows or each.directions != {0} or each.doubts]
    warnings = [*_flaws(before), *_flaws(after)]
    if not operations:
        what = "requests of a like size" if shared else "operation"
        raise UserError(
            " ".join([f"{before.name} and {after.name} have no {what} in common.", *warnings])
        )
    judged = {operation.name for operation in operations}
    unmatched = [name for name in old | new if name not in judged]
    warnings += _not_compared(before, after, operations, unmatched)
    return Comparison(_run(before), _run(after), operations, [], warnings, True, unmatched)


def _run(traffic: Traffic) -> Run:
    settings = Settings(neutron=" and ".join(sorted(traffic.versions - {""})))
    samples = [seen.sample for seen in traffic.requests]
    return Run(traffic.name, Result(workload="traces", settings=settings, samples=samples))


def _operation(name: str, before: Traffic, after: Traffic, sides: Alike, among: int) -> Operation:
    groups = list(alike(*([e for e in side if e.sample.outcome == "ok"] for side in sides)))
    counts: list[dict[str, CountChange]] = [{} for _ in groups]
    doubts: list[str] = []
    doubted: set[int] = set()
    for count in ALL_COUNTS:
        measured = {n: values for n, g in enumerate(groups) if (values := _values(count, g))}
        unmeasured = (side for n, g in enumerate(groups) if n not in measured for side in g)
        if count in COUNTS and any(count in each.unknown for side in unmeasured for each in side):
            doubts.append(f"{count.capitalize()} are not known, because a probe was off.")
        way, shift = _direction(list(measured.values()), among)
        for n, values in measured.items():
            direction = way if way and values.moved(way) else 0
            counts[n][count] = CountChange(
                median_low(values.old), median_low(values.new), direction
            )
        rose = _may_have_risen(count, measured, shift)
        if way <= 0 and rose:
            doubted.update(rose)
            at = max(rose, key=lambda n: (counts[n][count].after > counts[n][count].before, n))
            was, now, _ = counts[at][count]
            figure = noun_of(count, capital=True)
            if now <= was:
                figure, was, now = (
                    f"The fewest {noun_of(count)}",
                    measured[at].old[0],
                    measured[at].new[0],
                )
            doubts.append(
                f"{figure} went from {was:,} to {now:,} at "
                f"N = {_size(groups[at]):,}, but these requests cannot show that the "
                "code did it. The cause may be other data, or another mix of requests."
            )
    sizes = [_size(group) for group in groups]
    rows = [
        _row(group, changes, by_answer=sizes.count(size) > 1)
        for group, changes, size in zip(groups, counts, sizes, strict=True)
    ]
    doubts += slower(rows) or _slowest(rows)

    old, new = ([each.sample.outcome != "ok" for each in side] for side in sides)
    failed = sum(old) / len(old), sum(new) / len(new)
    if not rank_shift([(old, new)], among):
        if failed[1] > failed[0]:
            figures = f"{sum(old):,} of {len(old):,} to {sum(new):,} of {len(new):,}"
            doubts.append(f"Failures went from {figures} requests, which may be chance.")
        failed = 0.0, 0.0
    if not rows:
        return Operation(name, rows, {}, failed, [], None, doubts=doubts)

    def interest(n: int) -> tuple[bool, bool, bool, Load]:
        return 1 in rows[n].directions, n in doubted, -1 in rows[n].directions, rows[n].load

    n = max(range(len(rows)), key=interest)
    shown = counts[n]
    if n in doubted and 1 not in rows[n].directions:
        shown = {c: each._replace(direction=each.after > each.before) for c, each in shown.items()}
    count = next((count for count, change in shown.items() if change.direction), "statements")
    typical = [_typical(side, count, shown) for side in groups[n]]
    spans = before.spans(typical[0]), after.spans(typical[1])
    statements = statement_changes(shown, *spans)
    cpu = cpu_changes([(row.before, row.after) for row in rows], among)
    return Operation(
        name, rows, {}, failed, statements, rows[n].load, counting_note(*spans), doubts, cpu
    )


def _values(count: str, group: Alike) -> _Values | None:
    old, new = (values_of(count, (each.sample for each in side)) for side in group)
    units = {each.unit for side in group for each in side if each.sample.examined is not None}
    # SQLite's steps and MariaDB's rows are different things.
    if not (old and new) or (count == "examined" and len(units) > 1):
        return None
    is_steady = count != "objects" and min(len(old), len(new)) >= ENOUGH
    slack = slack_of(count, min(old[0], new[0]), is_steady=is_steady, unit=min(units, default=""))
    was, now = ([each.sample.size for each in side] for side in group)
    return _Values(old, new, slack, (max(max(now) / min(was), 1), max(max(was) / min(now), 1)))


def _direction(groups: Sequence[_Values], among: int) -> tuple[int, int]:
    """Which way the code moved a count, and which way the ranks of its values moved.

    A few requests do if they are further apart than like requests ever are within a folder.
    """
    shift = rank_shift((values[:2] for values in groups), among)
    spread = _spread(groups)
    for way in (1, -1):
        moved = [values for values in groups if values.moved(way)]
        is_opposed = any(values.moved(-way) for values in groups)
        is_apart = not is_opposed and any(values.is_apart(way, spread) for values in moved)
        # Another mix shifts the ranks too, and then moves some small group by chance.
        if is_apart or (shift == way and _are_most(moved, groups)):
            return way, shift
    return 0, shift


def _may_have_risen(count: str, groups: Mapping[int, _Values], shift: int) -> list[int]:
    """The groups that give cause for doubt. A few small ones among many rise by chance."""
    # The slack for having few requests spares a further statement the verdict, but not a mention.
    strict = {n: v._replace(slack=0) if count == "statements" else v for n, v in groups.items()}
    floors = [n for n, values in strict.items() if values.floor_moved(1)]
    if _are_most([groups[n] for n in floors], groups.values()):
        return floors
    spread = _spread(groups.values())
    return [
        n for n, v in groups.items() if v.is_apart(1, spread) or (shift > 0 and v.median_moved(1))
    ]


def _are_most(some: Iterable[_Values], groups: Iterable[_Values]) -> bool:
    return 2 * sum(values.pairs for values in some) > sum(values.pairs for values in groups)


def _spread(groups: Iterable[_Values]) -> float:
    """The largest ratio between like requests of one folder."""
    return max((max(s[-1], 1) / max(s[0], 1) for v in groups for s in (v.old, v.new)), default=1)


def _size(group: Alike) -> int:
    return median_low(each.sample.size for side in group for each in side)


def _row(group: Alike, counts: dict[str, CountChange], *, by_answer: bool) -> Row:
    old, new = ([each.sample for each in side] for side in group)
    answer_bytes = median_low(each.answer_bytes for side in group for each in side)
    load = Load(_size(group), 1, answer_bytes * by_answer)
    return Row(load, old, new, time_change(old, new, 1), counts, (0, 0))


def _typical(side: Sequence[TracedRequest], count: str, compared: Iterable[str]) -> TracedRequest:
    side = [each for each in side if has_all(each.sample, compared)] or side
    whole = [each for each in side if each.is_whole]
    ranked = sorted(whole or side, key=lambda each: getattr(each.sample, count) or 0)
    return ranked[(len(ranked) - 1) // 2]


def _slowest(rows: Sequence[Row]) -> Iterator[str]:
    if rows:
        was = max(sample.seconds for row in rows for sample in row.before)
        now = max(sample.seconds for row in rows for sample in row.after)
        if now > max(OUTLIER * was, LEAST_OUTLIER_SECONDS):
            yield f"The slowest request went from {duration(1e6 * was)} to {duration(1e6 * now)}."


def _flaws(traffic: Traffic) -> Iterator[str]:
    if broken := traffic.missing_data.broken:
        yield (
            f"Spans are missing from {counted(broken, 'trace')} in {traffic.name}, so counts and "
            "lines may be wrong. `neutron-perf explain` says what is missing."
        )
    if traffic.sources:
        yield (
            f"{traffic.name} has traces from {' and '.join(sorted(traffic.sources))}. Only their "
            "statements are compared, and a longer answer cannot be told from dearer code."
        )
    if blind := sum(bool(seen.unknown) for seen in traffic.requests):
        yield (
            f"A probe was off in {counted(blind, 'request')} in {traffic.name}. The counts that it "
            "missed are left out."
        )
    for reason, number in traffic.left_out.items():
        yield f"Left out of {traffic.name}: {counted(number, 'request')}, {reason}."


def _not_compared(
    before: Traffic, after: Traffic, operations: Sequence[Operation], unmatched: Sequence[str]
) -> Iterator[str]:
    rows = [row for operation in operations for row in operation.rows]
    for side, traffic in (("before", before), ("after", after)):
        total = sum(seen.sample.outcome == "ok" for seen in traffic.requests)
        if alone := total - sum(len(getattr(row, side)) for row in rows):
            requests = f"{alone:,} of the {counted(total, 'request')} in {traffic.name}"
            yield f"The other folder has nothing like {requests}."
    if unmatched:
        yield f"Not compared: {_some(unmatched)}."
    few = [
        operation.name
        for operation in operations
        if all(min(len(row.before), len(row.after)) < ENOUGH for row in operation.rows)
    ]
    if few:
        yield (
            f"With fewer than {ENOUGH} like requests on a side, other data can look like other "
            f"code: {_some(few)}."
        )


def _some(names: Sequence[str]) -> str:
    rest = len(names[MOST_NAMES:])
    return "; ".join(names[:MOST_NAMES]) + (f"; and {rest:,} more" if rest else "")
