"""Estimates each patch's share of a saving, from the lines that each request reached."""

import functools
import operator
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from neutron_perf.patching import applying, patch_files
from neutron_perf.patching.patch_files import Patch
from neutron_perf.trial.change import Build, Change
from neutron_perf.trial.costs import Pair
from neutron_perf.trial.like.mix import Mix
from neutron_perf.trial.lines import Edit

PASSES = 30
DEPTH = 3  # A request that runs half of a patch's lines counts for an eighth.
MOST, MAX_FEW = 0.8, 10  # The few give this share of the saving, unless that takes more patches.

Authors = dict[str, dict[int, Patch]]  # by file and line


def label(patch: Patch) -> str:
    """As --only takes it."""
    return f"{patch.library}/{patch.number}".lstrip("/")


def applied(stock: Build, change: Change) -> list[Patch]:
    folders = [applying.series_for(stock.neutron.version), *applying.library_series()]
    everything = [patch for folder in folders for patch in patch_files.read_series(folder)]
    return patch_files.choose(everything, change.only, change.skip)


def authors(patches: Sequence[Patch], changed: Build, edits: Mapping[str, Edit]) -> Authors:
    """A new line is known by its text. One that several patches add to a file is nobody's."""
    adders: dict[tuple[str, str], set[Patch]] = {}
    for patch in patches:
        for path, diff in patch.diffs:
            lines = diff.splitlines()
            removed = {line[1:].strip() for line in lines if line.startswith("-")}
            for text in {line[1:].strip() for line in lines if line.startswith("+")} - removed:
                if text.startswith("#"):  # It would count as soon as its function is entered.
                    continue
                adders.setdefault((str(path), text), set()).add(patch)
    found: Authors = {}
    for file, edit in edits.items():
        source = changed.path_of(file).read_text(errors="replace").split("\n") if edit.added else []
        its = {number: adders.get((file, source[number - 1].strip()), ()) for number in edit.added}
        found[file] = {number: next(iter(who)) for number, who in its.items() if len(who) == 1}
    return found


def estimate(mix: Mix, written: Authors) -> dict[Patch, float]:
    """The microseconds of the cloud's CPU time that each saves, the most first.

    Each patch is taken to save one fraction of every request that runs all of it, and far less of
    one that only passes its first checks. So one that is also run by requests which gained nothing
    gets little of the others' gain.
    """
    lines = {
        (rebuilt.demand.name, number): _reached(pair, written)
        for rebuilt in mix.rebuilt
        for number, pair in enumerate(rebuilt.pairs)
    }
    gains = [_gain(pair, each.speed) for each in mix.rebuilt for pair in each.pairs]
    most = functools.reduce(operator.or_, lines.values(), Counter[Patch]())
    reached = {
        request: {patch: (count / most[patch]) ** DEPTH for patch, count in its.items()}
        for request, its in lines.items()
    }
    requests = {patch: sum(its.get(patch, 0) for its in reached.values()) for patch in most}
    strength = dict.fromkeys(requests, 1.0)

    def split(amount: float, depths: Mapping[Patch, float], into: dict[Patch, float]) -> None:
        whole = sum(strength[patch] * depth for patch, depth in depths.items())
        for patch, depth in depths.items() if whole else ():
            into[patch] += amount * strength[patch] * depth / whole

    for _ in range(PASSES):
        credit = dict.fromkeys(requests, 0.0)
        for gain, patches in zip(gains, reached.values(), strict=True):
            split(gain, patches, credit)
        strength = {patch: credit[patch] / requests[patch] for patch in requests}

    saved = dict.fromkeys(requests, 0.0)
    for each in mix.rebuilt:
        for number, share in each.parts:
            stock, changed = each.pairs[number].cpu_us
            amount = each.cpu_us * share * (stock - changed / each.speed) / each.lab_cpu_us[0]
            split(amount, reached[each.demand.name, number], saved)
    return dict(sorted(saved.items(), key=lambda item: (-item[1], item[0].name)))


def few(patches: Sequence[Patch], saved: Mapping[Patch, float]) -> list[Patch]:
    """Those that give most for their number, with all that they need."""
    whole, chosen = sum(max(each, 0) for each in saved.values()), set[Patch]()

    def worth(some: Collection[Patch]) -> float:
        return sum(saved.get(patch, 0) for patch in some)

    with_needs = [set(patch_files.choose(patches, label(patch))) for patch in saved]
    while worth(chosen) < MOST * whole:
        offers = [more - chosen for more in with_needs if len(more | chosen) <= MAX_FEW]
        if not (offers := [more for more in offers if worth(more) > 0]):
            break
        chosen |= max(offers, key=lambda more: worth(more) / len(more))
    return [patch for patch in patches if patch in chosen]


def _reached(pair: Pair, written: Authors) -> Counter[Patch]:
    """How many lines of each."""
    return Counter(
        written[file][line]
        for file, lines in pair.changed.reached.items()
        for line in lines & written.get(file, {}).keys()
    )


def _gain(pair: Pair, speed: float) -> float:
    """Counts are steady, but miss a gain in CPU time alone. So this is the mean of both."""
    stock, changed = pair.cpu_us
    in_counts = -pair.added_work / pair.work if pair.work else 0
    return max(min(in_counts, 1) + 1 - changed / speed / stock, 0) / 2
