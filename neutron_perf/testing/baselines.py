"""Holds a test to the statements that it ran when its baseline was recorded."""

import contextlib
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import eq, gt, lt
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.words import counted
from neutron_perf.compare.fingerprints import Change, Counts, Use, changes, merge_rewrites
from neutron_perf.compare.statements import (
    executemany_note,
    extra_statements,
    lines_of,
    relationships_of,
)
from neutron_perf.testing.baseline_file import SUFFIX, Baseline, BaselineFile
from neutron_perf.testing.failure import failure, listing
from neutron_perf.testing.measurement import Measurement
from neutron_perf.testing.measuring import measure
from neutron_perf.traces.model import Span

UPDATE_VARIABLE = "NEUTRON_PERF_UPDATE"
# tox hides CI from the tests, but passes its value on under another name.
CI_VARIABLES = ("CI", "__TOX_ENVIRONMENT_VARIABLE_ORIGINAL_CI")
MOST_LINES = 5
NO_LINES = "Which line changed is not known: a baseline keeps only counts."


class BaselineWarning(UserWarning):
    """A baseline was recorded, or could be tighter."""


class NoBaseline(AssertionError):
    """There is nothing to compare with."""


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")


def file_beside(module: Path) -> BaselineFile:
    return BaselineFile(module.with_suffix(SUFFIX))


class Perf:
    """The baselines of one test."""

    def __init__(
        self,
        file: BaselineFile,
        test: str,
        *,
        update: bool = False,
        how_to_update: str = f"set {UPDATE_VARIABLE}=1",
        record_missing: bool = True,
    ) -> None:
        self._file = file
        self._test = test
        self._update = update or _is_set(UPDATE_VARIABLE)
        self._how_to_update = how_to_update
        self._record_missing = record_missing and not any(map(_is_set, CI_VARIABLES))
        self._used: Counter[str] = Counter()

    @contextlib.contextmanager
    def baseline(self, name: str = "") -> Iterator[Measurement]:
        """Raise AssertionError if a statement is new or dearer, and that is no part of a saving."""
        __tracebackhide__ = True
        with measure(self._full_name(name)) as measurement:
            yield measurement
        self.check(measurement, name)

    def check(self, measurement: Measurement, name: str = "") -> None:
        """The same for a finished measurement, such as one that assert_growth returned."""
        __tracebackhide__ = True
        name = self._full_name(name)
        self._used[name] += 1
        if self._used[name] > 1:
            name += f" #{self._used[name]}"
        platform = _platform(measurement.release, measurement.database)
        stored = self._file.read().get(name, {})
        # A block with no statements has no database, and its baseline holds on every one.
        expected = stored.get(platform, stored.get(_platform(measurement.release, "")))
        if expected is not None and not self._update:
            self._compare(name, expected, measurement)
            return
        what = f"{name!r} on {platform} in {self._file.path}"
        if not (self._update or self._record_missing):
            raise NoBaseline(
                f"There is no baseline for {what}. To record it, {self._how_to_update}."
            )
        try:
            self._file.record(name, platform, {k: u.counts for k, u in measurement.uses.items()})
        except OSError as error:
            raise UserError(f"cannot write {self._file.path}: {error.strerror}") from None
        if not self._update:
            warnings.warn(f"Recorded {what}; commit it.", BaselineWarning, stacklevel=2)

    def _full_name(self, name: str) -> str:
        return ": ".join(filter(None, [self._test, name]))

    def _compare(self, name: str, expected: Baseline, measurement: Measurement) -> None:
        __tracebackhide__ = True
        recorded = {key: Use(counts) for key, counts in expected.items()}
        found = _beyond_rewrites(changes(recorded, measurement.uses))
        if not found:
            return
        repeated = [c for c in map(_whole, _by_table(found)) if _is_repeated(c)]
        found = sorted(merge_rewrites(found), key=lambda c: (not c.is_worse, -c.increase()))
        before, after = _total(recorded), _total(measurement.uses)
        rose, fell, level = (_figures(before, after, way) for way in (gt, lt, eq))
        baseline = f"its baseline in {self._file.path.name}"
        same = [f"The same: {level}."] * bool(level)
        spans = measurement.trace.spans
        places = partial(_places, spans)
        if rose or repeated or not fell:
            if rose:
                said = f"exceeds {baseline}: {rose}."
            elif repeated:
                more = "; ".join(f"{each.fingerprint}: {each.figures()}" for each in repeated)
                said = f"repeats a statement more often than {baseline}: {more}."
            else:
                said = f"runs other statements than {baseline}, and saves nothing by it."
            verdict = " ".join([f"{name} {said}", *[f"Lower: {fell}."] * bool(fell), *same])
            advice = [NO_LINES, f"If that is intended, {self._how_to_update}."]
            extra = extra_statements(spans)
            added = after.statements - before.statements
            if 0 < (added if rose else sum(c.increase(["statements"]) for c in repeated)) <= extra:
                advice.insert(1, executemany_note(extra, "A baseline of 0.1.0"))
            raise failure([verdict], listing(found, places=places), measurement, *advice)
        keep = f"To keep the gain, {self._how_to_update}."
        lines = [" ".join([f"{name} costs less than {baseline}: {fell}.", *same, keep])]
        if any(change.is_worse for change in found):
            lines += ["These statements changed:", *listing(found, places=places)]
            lines.append(NO_LINES)
        warnings.warn("\n".join(lines), BaselineWarning, stacklevel=2)


def _figures(before: Counts, after: Counts, way: Callable[[int, int], bool]) -> str:
    """Of the counts that went that way."""
    return ", ".join(
        f"{name} {old:,}" + f" -> {new:,}" * (old != new)
        for name, old, new in zip(Counts._fields, before, after, strict=True)
        if way(new, old)
    )


def _places(spans: list[Span], change: Change) -> Iterator[str]:
    """Every line that runs a dearer statement, since any of them may be the new one."""
    if not change.is_worse:
        return
    for each in relationships_of(change, spans)[:MOST_LINES]:
        yield f"loads {each.name} ({each.setting}), declared at {each.place}"
    lines = lines_of(change, spans).most_common()
    for line, runs in lines[:MOST_LINES]:
        yield f"run {counted(runs, 'time')} by {line}"
    if rest := lines[MOST_LINES:]:
        yield f"and by {counted(len(rest), 'more line')}"


def _beyond_rewrites(found: list[Change]) -> list[Change]:
    """A statement may get other filters or joins, if its verb and table cost no more in all."""
    kept = []
    for group in _by_table(found):
        whole = _whole(group)
        if whole.is_worse or all(change.kind != "vanished" for change in group):
            kept += group
        elif whole.before != whole.after:
            kept.append(whole)
    return kept


def _is_repeated(change: Change) -> bool:
    """One more statement may be what replaces a loop. Two more may be a new loop."""
    return change.increase(["statements"]) > 1


def _verb_and_table(change: Change) -> str:
    return re.split(" by |, ", change.fingerprint)[0]


def _by_table(found: list[Change]) -> list[list[Change]]:
    groups: dict[str, list[Change]] = defaultdict(list)
    for change in found:
        groups[_verb_and_table(change)].append(change)
    return list(groups.values())


def _whole(group: list[Change]) -> Change:
    before = reduce(Counts.plus, (change.before for change in group))
    after = reduce(Counts.plus, (change.after for change in group))
    return Change(_verb_and_table(group[0]), before, after, group[0].text, group[0].where)


def _platform(release: str, database: str) -> str:
    return " ".join(filter(None, [release and f"neutron {release}", database])) or "any"


def _total(uses: dict[str, Use]) -> Counts:
    return reduce(Counts.plus, (use.counts for use in uses.values()), Counts())
