"""Flamegraphs as SVG that needs no other file: callers above, time as width."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import takewhile
from typing import NamedTuple

from neutron_perf.basics.errors import printable
from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.blame import Function, function_of
from neutron_perf.flame.samples import Profile, Stack
from neutron_perf.render.page import render
from neutron_perf.traces.frames import Frame

MAX_BOXES = 2500
MAX_DEPTH = 250
MAX_NAME = 160
MAX_WARNINGS = 20
SMALLEST_SHARE = 0.0005
# Two counts of samples differ by chance within this many standard deviations, 19 times in 20.
CHANCE = 2
GREY = "#d5d8dc"
_ALL: Function = ("", "all")


@dataclass(slots=True)
class _Node:
    time_us: int = 0
    before_us: int = 0
    lines: Counter[int] = field(default_factory=Counter)
    children: dict[tuple[str, str], "_Node"] = field(default_factory=dict)  # by function, file


class _Box(NamedTuple):
    depth: int
    left: float  # per cent
    width: float
    label: str
    detail: str
    colour: str
    caller: int  # its place among the boxes
    frames: list[int]  # the numbers of its lines in the search index


class _Changes:
    """Each function's time in two profiles, whoever called it.

    A box's own times would call a function new as soon as one of its callers is another.
    """

    def __init__(self, before: Profile, after: Profile) -> None:
        self._sample_us = 1e6 / min(before.rate, after.rate)
        self._times: tuple[Counter[Function], ...] = Counter(), Counter()
        for times, profile in zip(self._times, (before, after), strict=True):
            for stack, time_us in profile.time_us.items():
                times.update(dict.fromkeys([_ALL, *map(function_of, stack)], time_us))

    def words(self, function: Function, node: _Node) -> str:
        old, new = (times[function] for times in self._times)
        whole = _before_and_after(old, new)
        if (old, new) == (node.before_us, node.time_us):
            return whole
        return f"{whole}, from all callers; here {_before_and_after(node.before_us, node.time_us)}"

    def colour(self, function: Function) -> str:
        old, new = (times[function] for times in self._times)
        if abs(new - old) <= CHANCE * math.sqrt((old + new) * self._sample_us):
            return GREY
        return f"hsl({5 if new > old else 215},85%,{94 - 28 * abs(new - old) / max(old, new):.0f}%)"


def flamegraph(
    profile: Profile,
    title: str,
    *,
    before: Profile | None = None,
    all_frames: bool = False,
    warnings: Sequence[str] = (),
) -> str:
    """With `before`, colour shows the change, and a box is as wide as its time in both together.

    So code that only one of the two ran is drawn too.
    """
    root = _Node()
    for source, earlier in ((profile, False), (before or Profile(1), True)):
        for stack, time_us in source.time_us.items():
            _add(root, stack if all_frames else _without_wrappers(stack), time_us, earlier)
    summary = f"{duration(root.time_us)} in about {profile.samples:,} samples."
    legend = "Orange is Neutron, blue the database layer, green other code, purple the profiler."
    if before:
        summary = f"{_before_and_after(root.before_us, root.time_us)}."
        legend = (
            "A red function takes longer after, counting all its callers, and a blue one less. "
            "Grey is within the chance of sampling. Width is the time of both together."
        )
    numbers, stacks = _search_index(before or Profile(1), profile)
    caution = profile.caution or (before.caution if before else "")
    said = [f"Warning: {warning}" for warning in warnings[:MAX_WARNINGS]]
    if rest := len(warnings[MAX_WARNINGS:]):
        said.append(f"And {counted(rest, 'more warning')}.")
    return render(
        __package__,
        "flamegraph.svg",
        title=_printable(title),
        summary=f"{summary} {legend}",
        warnings=[printable(each) for each in (caution.capitalize(), *said) if each],
        boxes=_boxes(root, numbers, _Changes(before, profile) if before else None),
        compared=before is not None,
        frames=[Frame(_printable(file), n, _printable(name)) for file, n, name in numbers],
        stacks=stacks,
    )


def step_differentials(before: dict[str, Profile], after: dict[str, Profile]) -> dict[str, str]:
    """One graph for each step that both runs have samples of."""
    return {
        step: flamegraph(profile, step, before=before[step])
        for step, profile in after.items()
        if step in before
    }


def _is_neutron(file: str) -> bool:
    return file.startswith("neutron/")


def _without_wrappers(stack: Stack) -> Stack:
    """Middleware and decorators between Neutron's frames would triple the height."""
    last = max((i for i, frame in enumerate(stack) if _is_neutron(frame.file)), default=0)
    callers = (frame for frame in stack[:last] if _is_neutron(frame.file) or not frame.file)
    return (*callers, *stack[last:])


def _add(root: _Node, stack: Stack, time_us: int, earlier: bool) -> None:
    path = [root]
    for frame in stack[:MAX_DEPTH]:
        children, key = path[-1].children, (frame.function, frame.file)
        if key not in children:
            children[key] = _Node()
        path.append(children[key])
        path[-1].lines[frame.line] += time_us
    for node in path:
        if earlier:
            node.before_us += time_us
        else:
            node.time_us += time_us


def _boxes(root: _Node, numbers: Mapping[Frame, int], changes: _Changes | None) -> list[_Box]:
    """The widest first, so that the limit costs only the narrowest."""
    total = root.time_us + root.before_us
    boxes: list[_Box] = []
    waiting = [(-total, 0, 0, ("all", ""), 0, root)] if total else []
    while waiting and len(boxes) < MAX_BOXES:
        negated, depth, left, (function, file), caller, node = heappop(waiting)
        share = -100 * negated / total
        label = _printable(function)
        place = f" ({_printable(file)}:{node.lines.most_common(1)[0][0]})" if file else ""
        if changes:
            cost, colour = changes.words((file, function), node), changes.colour((file, function))
        else:
            cost, colour = f"{duration(node.time_us)}, {share:.1f} %", _colour(function, file)
        frames = [numbers[Frame(file, line, function)] for line in node.lines]
        detail = f"{place}: {cost}"
        boxes.append(_Box(depth, 100 * left / total, share, label, detail, colour, caller, frames))
        for key, child in sorted(node.children.items()):
            width = child.time_us + child.before_us
            if width >= total * SMALLEST_SHARE:
                heappush(waiting, (-width, depth + 1, left, key, len(boxes) - 1, child))
            left += width
    return boxes


def _search_index(before: Profile, after: Profile) -> tuple[dict[Frame, int], list[str]]:
    """A number for each frame, and a row for each set of frames, drawn or not, for flamegraph.js.

    A row has its time before and after, how many numbers it shares with the start of the row
    above, and its other numbers. The commonest frames come first, so that neighbours share most.
    """
    times: dict[frozenset[Frame], list[int]] = defaultdict(lambda: [0, 0])
    for side, profile in enumerate((before, after)):
        for stack, time_us in profile.time_us.items():
            times[frozenset(stack)][side] += time_us
    uses = Counter(frame for frames in times for frame in frames)
    numbers = {each: n for n, each in enumerate(sorted(uses, key=lambda f: (-uses[f], f)))}
    lines = []
    above: list[int] = []
    for row, both in sorted((sorted(numbers[f] for f in key), t) for key, t in times.items()):
        pairs = zip(row, above, strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        lines.append(" ".join(map(str, (*both, shared, *row[shared:]))))
        above = row
    return numbers, lines


def _colour(function: str, file: str) -> str:
    lightness = 70 + zlib.crc32(ascii(function).encode()) % 12
    if not file:
        return GREY
    if file.startswith("neutron_perf/"):
        return f"hsl(275,45%,{lightness}%)"
    if file.startswith("neutron"):
        return f"hsl(30,95%,{lightness}%)"
    if file.startswith(("sqlalchemy/", "oslo_db/", "pymysql/")):
        return f"hsl(205,65%,{lightness}%)"
    return f"hsl(110,30%,{lightness}%)"


def _before_and_after(before_us: int, after_us: int) -> str:
    return f"{duration(before_us)} before, {duration(after_us)} after"


def _printable(text: str) -> str:
    """XML has no way to hold most control characters."""
    return "".join(c if c.isprintable() else "\ufffd" for c in text[:MAX_NAME])
