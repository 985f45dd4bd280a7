"""Totals over many requests, by operation and by statement."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from neutron_perf.explaining.blame import Helpers, frames_of
from neutron_perf.explaining.facts.breakdown import add_breakdown
from neutron_perf.explaining.facts.remote_work import RemoteWork, known_costs, with_all_receivers
from neutron_perf.explaining.facts.stalls import database_us, statement_us
from neutron_perf.explaining.requests import Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Costs, Span
from neutron_perf.traces.statement_names import fingerprint
from neutron_perf.traces.tags import Layer


class Timing(NamedTuple):
    """Percentiles are by nearest rank. Calls that share a span count at their mean."""

    count: int  # type: ignore[assignment]
    total_us: int
    median_us: int
    p95_us: int
    p99_us: int


class OperationRow(NamedTuple):
    name: str
    timing: Timing
    costs: Costs  # medians, of the requests that have each count
    breakdown: dict[str, int]  # total microseconds by label, largest first
    slowest_trace_id: str
    remote_work: RemoteWork  # in all, by those of its requests that no other set off
    unknown: frozenset[str] = frozenset()  # the costs that none of them has

    @property
    def counts(self) -> dict[str, int | None]:
        """The costs by name. None is not known."""
        return known_costs(self.costs, self.unknown)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **self.timing._asdict(),
            **self.counts,
            "breakdown": self.breakdown,
            "slowest_trace_id": self.slowest_trace_id,
            "set_off": self.remote_work.to_json(),
        }


class StatementRow(NamedTuple):
    name: str
    text: str
    timing: Timing  # with the loading of its rows
    rows: int
    objects: int
    where: Frame  # the line that issues it most often
    lines: dict[Frame, int]  # calls by line
    database_us: int  # the part of the total that is the database's
    unknown: frozenset[str] = frozenset()  # the counts that one of its requests lacks

    @property
    def counts(self) -> dict[str, int | None]:
        """Its rows and objects. None is not known."""
        return {k: None if k in self.unknown else getattr(self, k) for k in ("rows", "objects")}

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "text": self.text,
            **self.timing._asdict(),
            "database_us": self.database_us,
            **self.counts,
            "where": self.where._asdict(),
            "lines": [{**line._asdict(), "count": calls} for line, calls in self.lines.items()],
        }


class SamplingRow(NamedTuple):
    reason: str  # why the server traced them; empty if it did not say
    sample_rate: float | None  # its setting at that time
    requests: int


class Tables:
    """It counts how often each value came, so it grows with their variety and not their number."""

    def __init__(self) -> None:
        self._operations: dict[str, _Operation] = defaultdict(_Operation)
        self._statements: dict[tuple[str, object], _Statement] = defaultdict(_Statement)
        self._sampling: Counter[tuple[str, float | None]] = Counter()

    def add(self, request: Request) -> None:
        root = request.root.tags
        rate = root.get(tag.SAMPLE_RATE)
        rate = float(rate) if isinstance(rate, int | float) and 0 <= rate <= 1 else None
        self._sampling[str(root.get(tag.REASON, "")), rate] += 1
        self._operations[request.operation].add(request)
        for span in request.spans:
            tags = span.tags
            if tags.get(tag.LAYER) == Layer.SQL and not tags.get(tag.FOLDED):
                totals = self._statements[span.name, tags.get(tag.DB_STATEMENT, span.name)]
                totals.add(span)
                if request.unknown:
                    totals.unknown |= request.unknown

    def operations(self) -> list[OperationRow]:
        """Most total time first."""
        rows = [totals.row(name) for name, totals in self._operations.items()]
        return sorted(rows, key=lambda row: -row.timing.total_us)

    def statements(self) -> list[StatementRow]:
        """Most total time first."""
        rows = [totals.row(name, str(text)) for (name, text), totals in self._statements.items()]
        return sorted(rows, key=lambda row: -row.timing.total_us)

    def sampling(self) -> list[SamplingRow]:
        """Commonest first."""
        return [SamplingRow(*key, requests) for key, requests in self._sampling.most_common()]


class _Operation:
    def __init__(self) -> None:
        self.times: Counter[int] = Counter()
        self.costs: dict[str, Counter[int]] = {name: Counter() for name in Costs._fields}
        self.breakdown: dict[str, int] = defaultdict(int)
        self.slowest = (-1, "")
        self.remote_work = RemoteWork()

    def add(self, request: Request) -> None:
        time_us = request.root.duration_us
        self.times[time_us] += 1
        for (name, values), cost in zip(self.costs.items(), request.costs, strict=True):
            if name not in request.unknown:
                values[cost] += 1
        add_breakdown(self.breakdown, request)
        if request.receivers and not request.sender:
            self.remote_work.add(with_all_receivers(request.receivers))
        if time_us > self.slowest[0]:
            self.slowest = time_us, request.trace_id

    def row(self, name: str) -> OperationRow:
        timing = _timing(self.times, sum(time_us * n for time_us, n in self.times.items()))
        medians = Costs(*(percentiles(each)[0] if each else 0 for each in self.costs.values()))
        unknown = frozenset(name for name, values in self.costs.items() if not values)
        breakdown = dict((+Counter(self.breakdown)).most_common())
        return OperationRow(
            name, timing, medians, breakdown, self.slowest[1], self.remote_work, unknown
        )


class _Statement:
    def __init__(self) -> None:
        self.times: dict[int, int] = defaultdict(int)
        self.stacks: dict[object, int] = defaultdict(int)
        self.total_us = self.database_us = self.rows = self.objects = 0
        self.unknown: frozenset[str] = frozenset()

    def add(self, span: Span) -> None:
        self.database_us += database_us(span)
        if tag.FOLDED_US in span.tags:
            self.database_us += span.count(tag.FOLDED_US)
        for calls, time_us, rows, objects in work_of(span):
            self.times[time_us // calls] += calls
            self.stacks[span.tags.get(tag.STACK, "")] += calls
            self.total_us += time_us
            self.rows += rows
            self.objects += objects

    def row(self, name: str, text: str) -> StatementRow:
        lines: Counter[Frame] = Counter()
        for stack, calls in self.stacks.items():
            lines[Helpers().issuer(frames_of(str(stack)))] += calls
        ranked = dict(lines.most_common())
        name, timing = fingerprint(name, text), _timing(self.times, self.total_us)
        figures = timing, self.rows, self.objects
        where = next(iter(ranked))
        return StatementRow(name, text, *figures, where, ranked, self.database_us, self.unknown)


def work_of(span: Span) -> list[tuple[int, int, int, int]]:
    """A SQL span's own calls, time, rows and objects; then those of its folded runs."""
    count = span.count
    work = [(span.calls, statement_us(span), count(tag.ROWS), count(tag.OBJECTS))]
    if tag.FOLDED_CALLS in span.tags and (calls := count(tag.FOLDED_CALLS)) > 0:
        time_us = count(tag.FOLDED_US) + count(tag.FOLDED_LOAD_US)
        work.append((calls, time_us, count(tag.FOLDED_ROWS), count(tag.FOLDED_OBJECTS)))
    return work


def _timing(times: Mapping[int, int], total_us: int) -> Timing:
    return Timing(sum(times.values()), total_us, *percentiles(times))


def percentiles(counts: Mapping[int, int]) -> list[int]:
    values = sorted(counts)
    ranks = list(accumulate(counts[value] for value in values))
    return [values[bisect_left(ranks, ranks[-1] * percent / 100)] for percent in (50, 95, 99)]
