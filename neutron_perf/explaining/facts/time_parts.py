"""A slow request's time in parts, each with a line."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable
from typing import Any, NamedTuple

from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.facts.breakdown import collection_labels
from neutron_perf.explaining.facts.core import Facts
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.explaining.facts.services import waited_for
from neutron_perf.explaining.facts.slices import STALLS, Activity, Slice, slices_of
from neutron_perf.explaining.finding import NOWHERE, Which
from neutron_perf.explaining.requests import OUTSIDE
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame

LEAST_SHARE = 0.03  # for a row of its own
LARGE_SHARE = 0.2  # for a finding of its own
MANY_OBJECTS = 1000


class Part(NamedTuple):
    words: str
    time_us: int
    activity: Activity
    nodes: list[Node]  # dearest first


class Row(NamedTuple):
    part: str
    time_us: int
    where: Frame = NOWHERE


class SlowRequest(NamedTuple):
    operation: str
    trace_id: str
    span_id: str
    rows: list[Row]  # largest first, and then the rest
    which: Which = Which()

    @property
    def time_us(self) -> int:
        return sum(row.time_us for row in self.rows)

    def in_short(self) -> str:
        part, time_us, where = self.rows[0]
        words = f"{self.operation} takes {duration(self.time_us)}"
        if core_us := self.which.core_wait_us:
            words += f", and waits {duration(core_us)} of that for a free CPU core"
        words += f". Its largest part is {part}, with {duration(time_us)}"
        return words if where == NOWHERE else f"{words}, at {where}"

    def to_json(self) -> dict[str, Any]:
        parts = [{**row._asdict(), "where": row.where._asdict()} for row in self.rows]
        ids = {"trace_id": self.trace_id, "span_id": self.span_id, **self.which.to_json()}
        return {"operation": self.operation, **ids, "time_us": self.time_us, "parts": parts}


class SlowestRequests:
    """Keeps the parts of each operation's slowest slow request, and of the slowest of all."""

    def __init__(self) -> None:
        self._slowest: dict[str, tuple[int, SlowRequest]] = {}
        self.of_all: SlowRequest | None = None
        self._longest = False, 0

    def add(self, facts: Facts) -> None:
        request = facts.request
        if request.is_slow and request.waited_us > self._slowest.get(request.operation, (0,))[0]:
            self._slowest[request.operation] = request.waited_us, _slow_request(facts)
        # A start is longer than any request, and says nothing about them.
        length = not request.is_start_up, request.waited_us
        if request.time_us and length > self._longest:
            self._longest, self.of_all = length, _slow_request(facts)

    def slowest_first(self) -> list[SlowRequest]:
        return [each for _, each in sorted(self._slowest.values(), reverse=True)]


def parts_of(facts: Facts, without: Container[Slice] = ()) -> list[Part]:
    """Largest first. A function's calls are one part, and so are a line's statements."""
    groups: dict[tuple[Activity, Hashable], Counter[Node]] = defaultdict(Counter)
    for (node, activity), time_us in slices_of(facts).of(facts.nodes).items():
        if (node, activity) not in without:
            key: Hashable = node.name
            if activity in STALLS:
                key = None
            elif node.is_sql and node.stack:
                key = facts.place(node)
            groups[activity, key][node] += time_us
    parts = []
    for (activity, _), times in groups.items():
        nodes = [node for node, _ in times.most_common()]
        parts.append(Part(_words(facts, activity, nodes), times.total(), activity, nodes))
    return sorted(parts, key=lambda part: -part.time_us)


def line_of(facts: Facts, part: Part) -> Frame:
    """A stall falls on any line. Only for collections can one be to blame, by loading much."""
    node = part.nodes[0]
    if part.activity in STALLS:
        loader = max(facts.statements, key=lambda each: each.objects, default=None)
        is_to_blame = part.activity == Activity.GC and loader and loader.objects >= MANY_OBJECTS
        return facts.place(loader) if loader and is_to_blame else NOWHERE
    if node.is_sql or node.layer in OUTSIDE:
        return facts.place(node)
    return facts.busy_lines(part.nodes)[0]


def _words(facts: Facts, activity: Activity, nodes: list[Node]) -> str:
    node = nodes[0]
    if activity in (Activity.GC, Activity.GC_OFF_CPU):
        on_cpu, off_cpu = collection_labels(facts.request)
        return on_cpu if activity == Activity.GC else off_cpu
    if activity == Activity.GIL:
        return "waiting for the GIL"
    if node.is_sql:
        more = f" and {counted(len(nodes) - 1, 'other statement')}" if len(nodes) > 1 else ""
        work = "the database running" if activity == Activity.DATABASE else "loading the rows of"
        return f"{work} {node.name}{more}"
    if activity == Activity.DATABASE:
        return f"the database, within {node.name}"
    if not facts.request.knows("statements") and node.layer not in OUTSIDE:
        return f"{node.name}, with any SQL that was not recorded"
    if facts.request.has_only_counts or tag.CPU_US not in facts.request.root.tags:
        return f"{node.name}, outside SQL" if node.parent else "outside SQL, not traced"
    calls = sum(each.calls for each in nodes)
    name = waited_for(node) if node.parent else "the request's own code"
    return name + (f", {calls:,} calls" if calls > 1 else "")


def _slow_request(facts: Facts) -> SlowRequest:
    request, parts = facts.request, parts_of(facts)
    least_us = LEAST_SHARE * (request.time_us + request.queue_us)
    large = [part for part in parts if part.time_us >= least_us or part is parts[0]]
    rows = [Row(part.words, part.time_us, line_of(facts, part)) for part in large]
    small = [part.time_us for part in parts[len(large) :]]
    if request.queue_us >= least_us:
        rows.append(Row("waiting in the queue", request.queue_us))
    elif request.queue_us > 0:
        small.append(request.queue_us)
    rows.sort(key=lambda row: -row.time_us)
    if small:
        rows.append(Row(counted(len(small), "smaller part"), sum(small)))
    return SlowRequest(
        request.operation, request.trace_id, request.root.span_id, rows, request.which
    )
