"""What a flamegraph's search adds up: which lines were in each stack, drawn or not."""

from collections import Counter, defaultdict
from itertools import takewhile
from typing import NamedTuple

from neutron_perf.flame.samples import Profile
from neutron_perf.traces.frames import Frame


class SearchIndex(NamedTuple):
    numbers: dict[Frame, int]
    # A row for each set of frames: its time before and after, how many numbers it shares
    # with the start of the row above, and its other numbers. flamegraph.js reads them.
    stacks: list[str]


def search_index(before: Profile, after: Profile) -> SearchIndex:
    """The commonest frames come first, so that neighbours share most of their numbers."""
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
    return SearchIndex(numbers, lines)
