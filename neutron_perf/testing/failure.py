"""The text of a failed check, and its saved trace."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from neutron_perf.compare.fingerprints import OVSDB, Change, more_changes
from neutron_perf.results.model import noun_of
from neutron_perf.testing.measurement import Measurement
from neutron_perf.traces.formats import jaeger_writer

FOLDER_VARIABLE = "NEUTRON_PERF_FAILURES"
MOST_STATEMENTS = 10


def failure(
    verdict: Sequence[str], statements: Sequence[str], measurement: Measurement, *advice: str
) -> AssertionError:
    return AssertionError("\n".join([*verdict, "", *statements, "", *advice, _saved(measurement)]))


def listing(
    changes: Sequence[Change],
    *,
    compared: bool = True,
    places: Callable[[Change], Iterable[object]] = lambda change: filter(None, [change.where]),
) -> list[str]:
    """Unless `compared`, the changes are from nothing, and only their totals are shown."""
    lines = []
    for change in changes[:MOST_STATEMENTS]:
        figures = f"{change.kind}: {change.figures()}" if compared else _totals(change)
        lines += [f"  {change.fingerprint}", *(f"      {e}" for e in (figures, *places(change)))]
    if rest := changes[MOST_STATEMENTS:]:
        lines.append(f"  {more_changes(rest)}" if compared else f"  and {len(rest):,} more")
    return lines


def worst_first(changes: Sequence[Change], counts: Sequence[str]) -> list[Change]:
    """Those that raised one of the counts."""
    raised = [change for change in changes if any(change.increase([name]) > 0 for name in counts)]
    return sorted(raised, key=lambda change: -change.increase(counts))


def _totals(change: Change) -> str:
    counts = change.after.named | ({"examined": change.examined[1]} if any(change.examined) else {})
    if change.fingerprint.startswith(OVSDB):
        counts = {name: count for name, count in counts.items() if count}
    return ", ".join(f"{noun_of(name)} {count:,}" for name, count in counts.items())


def _saved(measurement: Measurement) -> str:
    folder = Path(os.environ.get(FOLDER_VARIABLE) or tempfile.gettempdir())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle, path = tempfile.mkstemp(".json", "neutron-perf-", folder)
        with open(handle, "wb") as stream:
            stream.writelines(jaeger_writer.encode(measurement.trace))
    except OSError as error:
        return f"The trace could not be saved in {folder}: {error.strerror}"
    return f"The trace is saved: neutron-perf explain {path}"
