"""Finds the functions whose CPU time changed, on machines that may differ in speed.

A slower machine slows all of a request's code alike. So each function is measured against the
rest of the same request.
"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from neutron_perf.compare.noise import rank_shift, slack_of, values_of
from neutron_perf.results.model import COUNTS, Sample
from neutron_perf.traces.own_cpu import LOGGING, REST, SQL

LEAST_RATIO = 1.5
LEAST_US = 300
LEAST_GAIN = 0.05  # of the whole
LEAST_PAIRS = 3
# All later requests but this share must be dearer than was usual, by this ratio.
STRAYS, CLEARLY = 0.02, 1.25
# No function has more say than this in what the machine's speed is, so that a large one is judged.
MOST_WEIGHT = 0.1

Parts = Mapping[str, int]
Sides = tuple[Sequence[Sample], Sequence[Sample]]


class CpuChange(NamedTuple):
    function: str
    before_us: float
    after_us: float
    direction: int  # 1 if dearer, -1 if cheaper
    share: float  # the difference over the cheaper side's whole CPU time, at one speed
    group: int  # the last of the groups that show it


class _Side:
    """Like requests of one run."""

    def __init__(self, requests: Sequence[Parts]) -> None:
        self._requests = requests
        self._totals = [sum(parts.values()) for parts in requests]
        self.typical = {name: median(self.shares(name)) for name in set().union(*requests)}

    def __len__(self) -> int:
        return len(self._requests)

    def shares(self, name: str) -> list[float]:
        pairs = zip(self._requests, self._totals, strict=True)
        return sorted(parts.get(name, 0) / total for parts, total in pairs)

    def cpu_us(self, name: str) -> float:
        return median(parts.get(name, 0) for parts in self._requests)


def cpu_changes(groups: Sequence[Sides], among: int) -> list[CpuChange]:
    """Of one operation's groups of like requests, the largest first. `among` operations."""
    known = {n: sides for n, group in enumerate(groups) if (sides := _sides(group))}
    changes = []
    for way in (1, -1):
        turned = {n: (old, new) if way > 0 else (new, old) for n, (old, new) in known.items()}
        for name, n, share in _dearer(turned, among):
            old, new = known[n]
            changes.append(CpuChange(name, old.cpu_us(name), new.cpu_us(name), way, share, n))
    return sorted(changes, key=lambda change: (-change.share, change.function))


def _sides(group: Sides) -> tuple[_Side, _Side] | None:
    """None unless both did the same work. More work shows in the counts, and may be the data's."""
    group = [s for s in group[0] if s.cpu_by_code], [s for s in group[1] if s.cpu_by_code]
    for count in COUNTS:
        old, new = (values_of(count, side) for side in group)
        if old and new and abs(median(new) - median(old)) > slack_of(count, median(old)):
            return None
    sides = [[dict(sample.cpu_by_code or {}) for sample in side] for side in group]
    requests = [parts for side in sides for parts in side]
    if not all(LOGGING in parts for parts in requests):
        for parts in requests:
            parts.pop(LOGGING, None)
    before, after = (_Side([parts for parts in side if any(parts.values())]) for side in sides)
    return (before, after) if before and after else None


def _dearer(
    groups: Mapping[int, tuple[_Side, _Side]], among: int
) -> Iterator[tuple[str, int, float]]:
    gains = {n: dict(_gains(*sides)) for n, sides in groups.items()}
    pairs = {n: min(map(len, sides)) for n, sides in groups.items()}
    for name in set().union(*gains.values()):
        shown = [n for n in groups if name in gains[n]]
        shares = {n: (groups[n][0].shares(name), groups[n][1].shares(name)) for n in shown}
        tests = among * len(groups[shown[0]][1].typical)
        evidence = sum(pairs[n] for n in shown)
        # Among many small groups, a few stray by chance.
        is_most = evidence >= LEAST_PAIRS and 2 * evidence > sum(pairs.values())
        is_apart = all(new[0] > old[-1] for old, new in shares.values())
        if not (is_most and (is_apart or rank_shift(shares.values(), tests) > 0)):
            shown = [n for n in shown if rank_shift([shares[n]], tests * len(groups)) > 0]
        if shown:
            yield name, shown[-1], gains[shown[-1]][name]


def _gains(old: _Side, new: _Side) -> Iterator[tuple[str, float]]:
    """The functions that are dearer by enough, each with its gain as a share of the old whole."""
    if not (unchanged := _ratio_of_unchanged_code(old, new)):
        return
    gains = {
        name: new.typical.get(name, 0) / unchanged - old.typical.get(name, 0)
        for name in old.typical | new.typical
    }
    for name, gain in gains.items():
        # A small gain may only have moved here from another function, but not to logging.
        is_large = name == LOGGING or min(gain, sum(gains.values())) > LEAST_GAIN
        if (
            name in (SQL, REST)
            or not is_large
            or gain < (LEAST_RATIO - 1) * old.typical.get(name, 0)
        ):
            continue
        # Where most other code got cheaper, its share has grown but its time has not.
        was, now = old.cpu_us(name), new.cpu_us(name)
        # Another mix of requests leaves some as cheap as was usual.
        least, usual = new.shares(name)[int(STRAYS * len(new))], old.typical.get(name, 0)
        is_always = least * (1 - usual) > CLEARLY * usual * (1 - least)
        if is_always and now > max(LEAST_RATIO * was, was + LEAST_US):
            yield name, gain


def _ratio_of_unchanged_code(old: _Side, new: _Side) -> float:
    """How the share of most code changed: a weighted median. 0 if there is too little to tell."""
    ratios = sorted(
        (new.typical[name] / share, min(share, MOST_WEIGHT))
        for name, share in old.typical.items()
        if share and new.typical.get(name) and name != LOGGING
    )
    remaining = sum(weight for _, weight in ratios) / 2
    for ratio, weight in ratios:
        if (remaining := remaining - weight) < 0:
            return ratio
    return 0
