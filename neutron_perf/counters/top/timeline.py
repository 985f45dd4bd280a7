"""A ranking's rows step by step through its window."""

import math
from typing import NamedTuple

from neutron_perf.counters.model import Reading, Source, Usage, Window
from neutron_perf.counters.tally import sum_of
from neutron_perf.counters.top.ranking import Entry, Ranking
from neutron_perf.counters.top.selection import GROUPS, combined, grouped, table_for

MAX_STEPS = 120
MAX_SERIES = 7


class Step(NamedTuple):
    window: Window
    usages: list[Usage]  # of each entry, and last of all the rest


class Timeline(NamedTuple):
    entries: list[Entry]
    steps: list[Step]


def timeline_of(source: Source, ranking: Ranking, window: Window) -> Timeline:
    columns = GROUPS[ranking.query.by]
    table = table_for(columns, ranking.where)
    readings = source.timeline(table, window, ranking.where)
    entries = ranking.entries[:MAX_SERIES]
    size = max(math.ceil(len(readings) / MAX_STEPS), 1)
    steps = []
    for start in range(0, len(readings), size):
        parts = readings[start : start + size]
        covered = Window(parts[0].covered.since, parts[-1].covered.until)
        rows = sum_of(part.rows for part in parts)
        usages = grouped(table, Reading(covered, rows), columns)
        own = [usages.pop(tuple(entry.names.values()), Usage()) for entry in entries]
        steps.append(Step(covered, [*own, combined(usages.values())]))
    return Timeline(entries, steps)
