"""Follows each operation through a row of runs, and judges each run against the one before."""

from dataclasses import dataclass, field
from typing import NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.compare.comparison import Comparison, Load, Run, compare
from neutron_perf.results.calls import CallStatistics, call_statistics
from neutron_perf.results.model import Result


class Point(NamedTuple):
    build: int  # counted from 1
    statistics: CallStatistics


@dataclass
class Trend:
    """It keeps no samples, so that hundreds of runs fit in memory."""

    points: dict[str, dict[Load, list[Point]]] = field(default_factory=dict)  # by operation
    builds: int = 0
    _previous: Run | None = None

    def add(self, name: str, result: Result) -> Comparison | None:
        """Returns the comparison with the run before, if they have anything in common."""
        self.builds += 1
        for each in call_statistics(result.samples):
            by_load = self.points.setdefault(each.operation, {})
            load = Load(each.size, each.concurrency)
            by_load.setdefault(load, []).append(Point(self.builds, each))
        previous, self._previous = self._previous, Run(name, result, lambda trace_id: None)
        try:
            return compare(previous, self._previous) if previous else None
        except UserError:
            return None
