"""Picks requests of several sizes from each operation, to set them side by side."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from neutron_perf.analysis.blame import Helpers
from neutron_perf.analysis.case import MEASURES, Case, Point, call_tree
from neutron_perf.analysis.folding import Node
from neutron_perf.analysis.holders import Holders
from neutron_perf.analysis.requests import Request, split_requests
from neutron_perf.model import tags as tag
from neutron_perf.model.result import Result
from neutron_perf.model.trace import Trace

MOST_POINTS = 8


class Step(NamedTuple):
    """What a workload was measuring when it made a trace."""

    name: str
    size: int
    of_cloud: bool = False  # the size counts the ports of other projects


class _Pick(NamedTuple):
    costs: tuple[int, ...]
    trace: int  # its place among the traces
    request: int  # and in its trace


def steps_of(*results: Result) -> dict[str, Step]:
    """By trace id. Of the samples that share a trace, the first names the step."""
    return {
        sample.trace_id: Step(sample.operation, sample.size, result.grows_the_cloud)
        for result in results
        for sample in reversed(result.samples)
        if sample.trace_id
    }


def statement_key(node: Node) -> Hashable:
    """What a statement has in common with itself at another size."""
    return node.name, node.span.tags.get(tag.STACK)


class Sizes:
    """Remembers where one request lies for each size of each operation."""

    def __init__(self, steps: Mapping[str, Step]) -> None:
        self._steps = steps
        self._picks: dict[Hashable, dict[int, _Pick]] = defaultdict(dict)

    def add(self, trace: int, requests: Iterable[Request]) -> None:
        dearest: dict[tuple[Hashable, int], _Pick] = {}
        for index, request in enumerate(requests):
            root = request.root
            if root.failed or root.tags.get(tag.PARTIAL) or request.has_only_counts:
                continue
            step = self._steps.get(request.trace_id)
            variant = step.name if step else root.tags.get(tag.QUERY_KEYS)
            key = (root.name, variant, bool(step)), step.size if step else _apparent_size(request)
            # The main call of its kind in a trace is the dearest.
            pick = _Pick(request.costs[:3], trace, index)
            dearest[key] = max(pick, dearest.get(key, pick))
        for (operation, size), pick in dearest.items():
            # Among repeats, the cheapest has warm caches.
            by_size = self._picks[operation]
            by_size[size] = min(pick, by_size.get(size, pick))

    def cases(
        self, traces: Sequence[Trace], helpers: Helpers, holders: Holders | None = None
    ) -> Iterator[Case]:
        """The largest request of each operation that came in several sizes."""
        for by_size in self._picks.values():
            if len(by_size) < 2:
                continue
            series = []
            for size in _spread(sorted(by_size)):
                pick = by_size[size]
                request = list(split_requests([traces[pick.trace]]))[pick.request]
                series.append(_point(size, request))
            by_answer = len(series) > 2 and all(point.size == point.items for point in series)
            step = self._steps.get(request.trace_id)
            known, of_cloud = by_answer or bool(step), bool(step and step.of_cloud)
            yield Case(
                request,
                helpers,
                series,
                holders=holders,
                sizes_are_known=known,
                cloud_grew=of_cloud,
            )


def _point(size: int, request: Request) -> Point:
    counts: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for node in call_tree(request):
        if node.is_sql:
            counts[statement_key(node)].update({name: getattr(node, name) for name in MEASURES})
            examined = sum(span.examined or 0 for span in node.spans)
            counts[statement_key(node)]["examined"] += examined + node.total(tag.FOLDED_EXAMINED)
    return Point(size, request.items, request.answer_bytes, dict(counts))


def _apparent_size(request: Request) -> int:
    if request.items > 1:
        return request.items
    return max([1] + [span.count(tag.ITEMS) for span in request.spans if tag.ITEMS in span.tags])


def _spread(sizes: list[int]) -> list[int]:
    """The largest, then downwards in steps large enough to show a slope."""
    kept = [sizes[-1]]
    for size in reversed(sizes[1:-1]):
        if size * 1.5 <= kept[-1] and len(kept) < MOST_POINTS - 1:
            kept.append(size)
    return [sizes[0], *reversed(kept)]
