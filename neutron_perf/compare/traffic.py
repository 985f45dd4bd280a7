"""The requests in a folder of traces, and which of two folders' requests are alike."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from neutron_perf.basics.groups import group_by
from neutron_perf.compare.known import cpu_by_code, unknown_figures
from neutron_perf.explaining.missing_data import MissingData
from neutron_perf.explaining.requests import Request, split_requests
from neutron_perf.results.model import ALL_COUNTS, Sample
from neutron_perf.traces import neutron_code
from neutron_perf.traces import tags as tag
from neutron_perf.traces.examined import unit_of
from neutron_perf.traces.model import Span, Trace

# Sizes, and lengths of answers, are alike up to this ratio.
NEAR = 1.25


class TracedRequest(NamedTuple):
    """A request, without its spans."""

    sample: Sample
    answer_bytes: int
    unit: str  # of its rows examined
    place: tuple[int, int]  # among the traces, and in its trace
    is_whole: bool  # no span of its trace was lost
    unknown: frozenset[str]  # the counts that a probe missed


class Alike(NamedTuple):
    before: list[TracedRequest]
    after: list[TracedRequest]


class Traffic:
    """It keeps only each request's totals, so a folder may be of any size."""

    def __init__(self, name: str, traces: Sequence[Trace]) -> None:
        self.name = name
        self.requests: list[TracedRequest] = []
        self.left_out: Counter[str] = Counter()  # by reason
        self.versions: set[str] = set()
        self.sources: set[str] = set()  # the other tracers that recorded them
        self.missing_data = MissingData()
        self._traces = traces
        for index, trace in enumerate(traces):
            broken = self.missing_data.broken
            self.missing_data.add(trace)
            is_whole = self.missing_data.broken == broken
            for number, request in enumerate(split_requests([trace])):
                if reason := _why_left_out(request):
                    self.left_out[reason] += 1
                    continue
                unit, place = unit_of(request.threads), (index, number)
                unknown = unknown_figures(request.threads, ("threads",)).intersection(ALL_COUNTS)
                blanks: dict[str, Any] = dict.fromkeys(unknown)
                sample = replace(_sample(request), **blanks)
                self.requests.append(
                    TracedRequest(sample, request.answer_bytes, unit, place, is_whole, unknown)
                )
                process = request.root.process.tags
                self.versions.add(neutron_code.describe(process))
                if tag.SOURCE in process:
                    self.sources.add(str(process[tag.SOURCE]))

    def spans(self, seen: TracedRequest) -> list[Span]:
        index, number = seen.place
        return list(split_requests([self._traces[index]]))[number].spans


def alike(before: Sequence[TracedRequest], after: Sequence[TracedRequest]) -> Iterator[Alike]:
    """Groups of one operation's requests, smallest first. What has no match is left out."""
    shared = {each.sample.size for each in before} & {each.sample.size for each in after}
    sizes = {each.sample.size for each in (*before, *after)}
    near = _classes(sorted(sizes - shared), chained=False) | {size: size for size in shared}
    for group in _split(Alike(list(before), list(after)), lambda each: near[each.sample.size]):
        # If no lengths meet, the answer itself has changed, as it may in a new release.
        yield from _by_answer(group) or [group]


def _by_answer(group: Alike) -> list[Alike]:
    """One port is not like another if its answer is three times as long."""
    lengths = _classes(sorted(each.answer_bytes for side in group for each in side), chained=True)
    return _split(group, lambda each: lengths[each.answer_bytes])


def _classes(values: Sequence[int], *, chained: bool) -> dict[int, int]:
    """Each value's class, named by its least. A chained class ends only at a gap."""
    classes = {}
    least = previous = 0
    for value in values:
        if value > NEAR * (previous if chained else least):
            least = value
        classes[value], previous = least, value
    return classes


def _split(group: Alike, key: Callable[[TracedRequest], int]) -> list[Alike]:
    old, new = (group_by(side, key) for side in group)
    return [Alike(old[each], new[each]) for each in sorted(old.keys() & new.keys())]


def _why_left_out(request: Request) -> str:
    root = request.root
    if request.has_only_counts:
        return "reported only for being slow or large"
    if root.parent_id and not root.tags.get(tag.ENTRY):
        return "cut off from a lost caller"
    if root.tags.get(tag.PARTIAL):
        return "unfinished"
    return "refused with a 4xx status" if 400 <= root.count(tag.HTTP_STATUS) < 500 else ""


def _sample(request: Request) -> Sample:
    root, costs = request.root, request.costs
    keys = str(root.tags.get(tag.QUERY_KEYS, "")).replace(",", "&")
    examined = [thread.examined or 0 for thread in request.threads]
    ovsdb = Trace("", request.threads).ovsdb_counts
    is_ours = tag.SOURCE not in root.process.tags
    return Sample(
        operation=f"{request.operation}?{keys}" if keys else request.operation,
        size=request.items,
        seconds=root.duration_us / 1e6,
        outcome="error" if root.failed else "ok",
        statements=costs.statements,
        rows=costs.rows if is_ours else None,
        objects=costs.objects if is_ours else None,
        examined=None if root.examined is None else sum(examined),
        ovsdb_commands=ovsdb.get("ovsdb_commands"),
        idl_rows=ovsdb.get("idl_rows"),
        cpu_by_code=cpu_by_code(request.spans),
    )
