"""Holds a test to the statements that it ran when its baseline was recorded."""

import contextlib
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from operator import eq, gt, lt
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.compare.fingerprints import (
    OTHER_JOINS,
    Change,
    Counts,
    StatementCost,
    changes,
    fingerprinted,
    merge_rewrites,
    ovsdb_line,
    total,
)
from neutron_perf.explaining.blame import Helpers, stack_of
from neutron_perf.results.model import noun_of
from neutron_perf.testing.baseline_file import SUFFIX, WITHOUT_RETURNING, Baseline, BaselineFile
from neutron_perf.testing.failure import failure, listing
from neutron_perf.testing.measurement import Measurement
from neutron_perf.testing.measuring import measure
from neutron_perf.traces import tags as tag
from neutron_perf.traces.declared import parse_declared
from neutron_perf.traces.frames import Frame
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
        # MySQL needs its own only where it differs from MariaDB. A block with no statements has no
        # database, and its baseline holds on every one.
        fitting = (
            platform,
            platform.replace(WITHOUT_RETURNING, ""),
            _platform(measurement.release, ""),
        )
        expected = next((stored[each] for each in fitting if each in stored), None)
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
        recorded = {key: StatementCost(counts) for key, counts in expected.items()}
        found = _beyond_rewrites(changes(recorded, measurement.uses))
        if not found:
            return
        by_table = group_by(found, _verb_and_table).values()
        repeated = list(filter(_is_repeated, map(_whole, by_table)))
        found = sorted(merge_rewrites(found), key=lambda c: (not c.is_worse, -c.increase()))
        before, after = total(expected.values()), total(u.counts for u in measurement.uses.values())
        rose, fell, level = (_figures(before, after, way) for way in (gt, lt, eq))
        baseline = f"its baseline in {self._file.path.name}"
        same = [f"The same: {level}."] * bool(level)
        places = partial(_places, measurement.trace.spans)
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
        f"{noun_of(name)} {old:,}" + f" -> {new:,}" * (old != new)
        for name, old, new in zip(Counts._fields, before, after, strict=True)
        if way(new, old) and name in before.plus(after).named
    )


def _places(spans: list[Span], change: Change) -> Iterator[str]:
    """Every line that runs a dearer statement, since any of them may be the new one."""
    if not change.is_worse:
        return
    # A change that merges rewrites stands for its statement with any joins.
    its_spans = [
        span
        for name, span in fingerprinted(spans)
        if change.fingerprint in (name, name.partition(", ")[0] + OTHER_JOINS)
    ]
    paths = (parse_declared(str(span.tags.get(tag.LOADED_BY, ""))) for span in its_spans)
    relationships = {path[-1].name: path[-1] for path in paths if path}
    for each in list(relationships.values())[:MOST_LINES]:
        yield f"loads {each.name} ({each.setting}), declared at {each.place}"
    helpers = Helpers(map(stack_of, spans))
    line_in = helpers.issuer if change.is_builders_doing else helpers.asker
    by_line: Counter[Frame] = Counter()
    for span in filter(stack_of, its_spans):
        line = (ovsdb_line(change.fingerprint) or line_in)(stack_of(span))
        by_line[line] += span.calls + span.count(tag.FOLDED_CALLS)
    lines = by_line.most_common()
    for line, runs in lines[:MOST_LINES]:
        yield f"run {counted(runs, 'time')} by {line}"
    if rest := lines[MOST_LINES:]:
        yield f"and by {counted(len(rest), 'more line')}"


def _beyond_rewrites(found: list[Change]) -> list[Change]:
    """A statement may get other filters or joins, if its verb and table cost no more in all."""
    kept = []
    for group in group_by(found, _verb_and_table).values():
        whole = _whole(group)
        if whole.is_worse or all(change.kind != "vanished" for change in group):
            kept += group
        elif whole.before != whole.after:
            kept.append(whole)
    return kept


def _is_repeated(change: Change) -> bool:
    """One more statement may be what replaces a loop. Two more may be a new loop."""
    return change.increase(["statements", "ovsdb_commands"]) > 1


def _verb_and_table(change: Change) -> str:
    return re.split(" by |, ", change.fingerprint)[0]


def _whole(group: list[Change]) -> Change:
    before, after = total(c.before for c in group), total(c.after for c in group)
    return Change(_verb_and_table(group[0]), before, after, group[0].text, group[0].where)


def _platform(release: str, database: str) -> str:
    return " ".join(filter(None, [release and f"neutron {release}", database])) or "any"
