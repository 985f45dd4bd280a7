"""Picks requests of several sizes from each operation, to set them side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from neutron_perf.explaining.facts.core import call_tree
from neutron_perf.explaining.facts.series import MEASURES, Key, Series, SizeCounts, statement_key
from neutron_perf.explaining.requests import Request, split_requests
from neutron_perf.results.model import Result
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span, Trace

MOST_SIZES = 8


class Step(NamedTuple):
    """What a workload was measuring when it made a trace."""

    name: str
    size: int
    of_cloud: bool = False  # the size counts the ports of other projects


class _Comparable(NamedTuple):
    """The requests that can be set side by side."""

    operation: str
    variant: object  # the workload's step, or the query's keys
    by: str  # what a size is: one of the three below


_STEP, _ITEMS, _INNER_LIST = "step", "items", "inner list"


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


class Sizes:
    """Remembers where one request lies for each size of each operation."""

    def __init__(self, steps: Mapping[str, Step]) -> None:
        self._steps = steps
        self._picks: dict[_Comparable, dict[int, _Pick]] = defaultdict(dict)

    def add(self, trace: int, requests: Iterable[Request]) -> None:
        dearest: dict[tuple[_Comparable, int], _Pick] = {}
        for index, request in enumerate(requests):
            root = request.root
            if root.failed or root.tags.get(tag.PARTIAL) or request.has_only_counts:
                continue
            if not request.unknown.isdisjoint(MEASURES) and request.probes_off:
                continue
            # The main call of its kind in a trace is the dearest.
            pick = _Pick(request.costs[:3], trace, index)
            for key in self._sizes(request):
                dearest[key] = max(pick, dearest.get(key, pick))
        for (operation, size), pick in dearest.items():
            # Among repeats, the cheapest has warm caches.
            by_size = self._picks[operation]
            by_size[size] = min(pick, by_size.get(size, pick))

    def _sizes(self, request: Request) -> Iterator[tuple[_Comparable, int]]:
        name, keys = request.operation, request.root.tags.get(tag.QUERY_KEYS)
        if step := self._steps.get(request.trace_id):
            yield _Comparable(name, step.name, _STEP), step.size
        elif not request.is_empty_list:
            yield _Comparable(name, keys, _ITEMS), request.items
            if request.items == 1:
                yield (
                    _Comparable(name, keys, _INNER_LIST),
                    max(map(_length, _lists(request)), default=0),
                )

    def largest(self, traces: Sequence[Trace]) -> Iterator[tuple[Request, Series]]:
        """The largest request of each operation that came in several sizes."""

        def read(pick: _Pick) -> Request:
            return list(split_requests([traces[pick.trace]]))[pick.request]

        for (*_, by), by_size in self._picks.items():
            if len(by_size) < 2:
                continue
            *smaller, top = _spread(sorted(by_size))
            largest = read(by_size[top])
            inner = max(_lists(largest), key=_length, default=None) if by == _INNER_LIST else None
            counts = {top: _counts(top, largest)._replace(is_largest=True)}
            for size in smaller:
                request = read(by_size[size])
                # Its own longest list may be quite another one.
                its_size = _length_like(inner, request) if inner else size
                if its_size is not None:
                    counts.setdefault(its_size, _counts(its_size, request))
            if len(counts) > 1:
                step = self._steps.get(largest.trace_id)
                yield (
                    largest,
                    Series(
                        [counts[size] for size in sorted(counts)],
                        is_proof=by == _STEP or (by == _ITEMS and len(counts) > 2),
                        of_cloud=bool(step and step.of_cloud),
                        size_of=inner.name if inner else "",
                    ),
                )


def _counts(size: int, request: Request) -> SizeCounts:
    counts: dict[Key, Counter[str]] = defaultdict(Counter)
    for node in call_tree(request):
        if node.is_sql:
            counts[statement_key(node)].update({name: getattr(node, name) for name in MEASURES})
            examined = sum(span.examined or 0 for span in node.spans)
            counts[statement_key(node)]["examined"] += examined + node.total(tag.FOLDED_EXAMINED)
        elif node.layer == tag.Layer.OVSDB_COMMAND:
            counts[statement_key(node)]["ovsdb_commands"] += node.calls
        elif node.layer == tag.Layer.OVSDB_SCAN:
            counts[statement_key(node)]["idl_rows"] += node.total(tag.IDL_ROWS)
    return SizeCounts(size, request.items, request.answer_bytes, dict(counts))


def _lists(request: Request) -> list[Span]:
    return [span for span in request.spans if tag.ITEMS in span.tags]


def _length(span: Span) -> int:
    return span.count(tag.ITEMS) // span.calls


def _length_like(wanted: Span, request: Request) -> int | None:
    """How many results the same call has in this request, if it is made."""
    named = (span for span in _lists(request) if span.name == wanted.name)
    same = (span for span in named if span.tags.get(tag.STACK) == wanted.tags.get(tag.STACK))
    return max(map(_length, same), default=None)


def _spread(sizes: list[int]) -> list[int]:
    """The largest, then downwards in steps large enough to show a slope."""
    kept = [sizes[-1]]
    for size in reversed(sizes[1:-1]):
        if size * 1.5 <= kept[-1] and len(kept) < MOST_SIZES - 1:
            kept.append(size)
    return [sizes[0], *reversed(kept)]
