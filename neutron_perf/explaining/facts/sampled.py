"""The line that the server's samples of a stack show, and how exactly they show it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from neutron_perf.explaining.blame import Function, code_of, frames_of, function_of
from neutron_perf.explaining.facts.folding import Node
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, Seen, format_stack, parse_weighed_samples
from neutron_perf.traces.model import Span

NOT_EXACT = "The samples cannot tell which line within that takes the time"


class Sample(NamedTuple):
    times: int
    seen: Seen
    stack: tuple[Frame, ...]

    @property
    def exact_lines(self) -> tuple[Frame, ...]:
        return self.stack[1:] if self.seen == Seen.WITHIN else self.stack


class Steady(NamedTuple):
    stack: tuple[Frame, ...] = ()
    # The innermost line, if that is only the start of the loop or function that holds the work.
    start: Frame | None = None


def samples_of(span: Span, key: str = tag.STACK_SAMPLES) -> list[Sample]:
    """Commonest first."""
    samples = parse_weighed_samples(span.text(key))
    return [Sample(n, seen, frames_of(format_stack(stack))) for n, seen, stack in samples if n]


def own_samples(nodes: Sequence[Node], *, on_cpu: bool = False) -> list[Sample]:
    """Of calls of one function."""
    code = code_of(nodes[0].span)
    return [
        # The loop round a short call says nothing of where that call spends its time.
        sample._replace(stack=()) if code and _stops_outside(sample, code) else sample
        for sample in _taken_in(nodes)
        if not (on_cpu and sample.seen == Seen.WAITING)
    ]


def loop_round(nodes: Sequence[Node]) -> tuple[Frame, ...]:
    """Where the samples show the loop that makes these short calls, and then its callers."""
    code = code_of(nodes[0].span)
    samples = [each for each in _taken_in(nodes) if code and _stops_outside(each, code)]
    return steady(samples, least=1).stack  # A busy machine may leave only one.


def _taken_in(nodes: Sequence[Node]) -> list[Sample]:
    spans = (span for node in nodes for span in (*node.spans, *node.within))
    sampled = (span for span in spans if tag.OWN_SAMPLES in span.tags)
    return [sample for span in sampled for sample in samples_of(span, tag.OWN_SAMPLES)]


def _is_inexact(sample: Sample) -> bool:
    return sample.seen == Seen.WITHIN and bool(sample.stack)


def _stops_outside(sample: Sample, code: Frame) -> bool:
    return sample.seen == Seen.WITHIN and function_of(code) not in map(function_of, sample.stack)


def steady(samples: Sequence[Sample], least: int = 2) -> Steady:
    """The functions that are in half of the samples, and in `least`, each at its commonest line."""
    lines: Counter[Frame] = Counter()
    starts: Counter[Frame] = Counter()
    functions: Counter[Function] = Counter()
    for sample in samples:
        lines.update(dict.fromkeys(sample.exact_lines, sample.times))
        starts.update(dict.fromkeys(sample.stack[: sample.seen == Seen.WITHIN], sample.times))
        functions.update(dict.fromkeys(map(function_of, sample.stack), sample.times))
    enough = max(sum(sample.times for sample in samples) / 2, least)
    chains = ([f for f in map(function_of, s.stack) if functions[f] >= enough] for s in samples)
    chain = max(chains, key=len, default=[])
    if not chain:
        return Steady()
    commonest = {
        function_of(at): at for at, _ in [*starts.most_common()[::-1], *lines.most_common()[::-1]]
    }
    stack = tuple(commonest[function] for function in chain)
    # A line is named only if it would lead whichever line the inexact samples were at.
    first, second, *_ = [n for at, n in lines.most_common() if function_of(at) == chain[0]] + [0, 0]
    its_starts = [at for at, _ in starts.most_common() if function_of(at) == chain[0]]
    if its_starts and first - second <= sum(starts[at] for at in its_starts):
        return Steady((its_starts[0], *stack[1:]), its_starts[0])
    return Steady(stack)


def caveat(nodes: Sequence[Node], line: Frame, *, on_cpu: bool = False) -> str:
    """To follow a summary, if the line that Facts.busy_lines gave is not exact."""
    samples = own_samples(nodes, on_cpu=on_cpu)
    found = steady(samples)
    starts = [found.start] if found.stack else [s.stack[0] for s in samples if _is_inexact(s)]
    if line not in starts:
        return ""
    return f". That is in the loop or function which starts at this line. {NOT_EXACT}"
