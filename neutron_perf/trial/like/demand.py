"""What a cloud was asked to do, from its counters."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from neutron_perf.basics import times
from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import Row, Usage, Window
from neutron_perf.counters.store.layout import SLOTS
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.counters.tally import total
from neutron_perf.workloads.audit.operations import RESOURCES

USUAL_SECONDS = 86_400
LISTS = {f"GET /v2.0/{collection}": collection for collection in RESOURCES.values()}


class Demand(NamedTuple):
    """One operation. A list of resources is a demand for each set of filters."""

    operation: str
    filters: str
    usage: Usage

    @property
    def name(self) -> str:
        return self.operation + f"?{self.filters}" * bool(self.filters)

    @property
    def items(self) -> float:
        return self.usage.items / max(self.usage.calls, 1)


class Load(NamedTuple):
    window: Window
    demands: list[Demand]  # the most time first
    warnings: list[str]


def read(folders: Sequence[Path], since: str | None = None, until: str | None = None) -> Load:
    """By default the last day that has counts, because a copy of a folder may be old."""
    source, now = CounterFolders(folders), time.time()
    start, end = times.parse_window(since, until, now)
    last = max(folder.last for folder in source.folders) + SLOTS.seconds
    end = last if end is None else min(last, end)
    start = max(end - USUAL_SECONDS, 0) if start is None else start
    reading = source.read("operations", Window(start, end), {})
    rows: dict[tuple[str, str], list[Row]] = {}
    for (operation, filters), row in reading.rows.items():
        rows.setdefault((operation, filters if operation in LISTS else ""), []).append(row)
    demands = [Demand(*key, Usage.from_row(total(its))) for key, its in rows.items()]
    if not any(demand.usage.time_us for demand in demands):
        when = " in that time" if since or until else ""
        raise UserError(f"the counters in {', '.join(map(str, folders))} hold no calls{when}")
    demands.sort(key=lambda demand: (-demand.usage.time_us, demand.name))
    return Load(reading.covered, demands, source.warnings)
