"""Several runs as one offline page, build by build."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from neutron_perf.basics.errors import UserError
from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted
from neutron_perf.compare.comparison import Load, Run, compare
from neutron_perf.compare.report.comparison import headline, reasons, verdict_of
from neutron_perf.compare.report.tables import load_name
from neutron_perf.render.page import page_of
from neutron_perf.render.sections import Block, Card, Cell, Chart, Section, Series, Table, Text
from neutron_perf.results.calls import CallStatistics, call_statistics
from neutron_perf.results.model import COUNTS, Result
from neutron_perf.results.report.tables import (
    CLIENT_HEADINGS,
    client_cells,
    figure,
    setting_lines,
    sla_lines,
    warnings,
)

# These keep the page quick to open. It says what it leaves out.
MOST_OPERATIONS = 60
MOST_LOADS = 3
MOST_ROWS = 20
METHOD = (
    "Builds are numbered in the order in which they started. "
    "Each is judged against the one before, as `compare` does."
)


class Build(NamedTuple):
    """It keeps no samples, so that hundreds of runs fit in memory."""

    number: int
    name: str
    started: str
    settings: str
    problems: list[str]
    calls: list[CallStatistics]
    headline: Text  # against the build before
    changes: dict[str, tuple[Text, str]]  # each changed operation's verdict and reasons


def follow(results: Iterable[tuple[str, Result]]) -> Iterator[Build]:
    previous = None
    for number, (name, result) in enumerate(results, 1):
        met, sla = sla_lines(result)
        problems = warnings(result) + ([] if met else sla)
        settings, calls = "; ".join(setting_lines(result)), list(call_statistics(result.samples))
        run = Run(name, result)
        yield Build(number, name, result.started, settings, problems, calls, *_judge(previous, run))
        previous = run


def _judge(before: Run | None, after: Run) -> tuple[Text, dict[str, tuple[Text, str]]]:
    if before is None:
        return Text("Nothing came before.", "muted"), {}
    try:
        found = compare(before, after)
    except UserError:
        return Text("Nothing in common with the build before.", "muted"), {}
    caveat = "" if found.judges_time else " Time is not judged: that needs reruns."
    if before.result.settings != after.result.settings:
        caveat += " The settings differ."
    changed = (each for each in found.operations if each.verdict != "same")
    changes = {each.name: (verdict_of(each), " ".join(reasons(each))) for each in changed}
    return Text(headline(found).text + caveat, "bad" if found.failed else "muted"), changes


def html(builds: Sequence[Build]) -> bytes:
    rows: list[list[Cell]] = [
        [str(b.number), Text(b.name, "strong"), b.started, Text(b.settings, "muted"), b.headline]
        for b in builds
    ]
    headings = ["", "build", "started", "settings", "against the build before"]
    overview: list[Block] = [Table(headings, rows, words=(1, 3, 4))]
    overview += [Text(f"{b.name}: {problem}", "warn") for b in builds for problem in b.problems]

    worse = {name for b in builds for name, (v, _) in b.changes.items() if v.text == "worse"}
    calls = ((build.number, each) for build in builds for each in build.calls)
    by_operation = group_by(calls, lambda pair: pair[1].operation)
    names = sorted(by_operation, key=lambda name: name not in worse)
    cards: list[Block] = [
        _card(name, by_operation[name], builds, folded=index >= 3)
        for index, name in enumerate(names[:MOST_OPERATIONS])
    ]
    if left_out := len(names[MOST_OPERATIONS:]):
        note = f"{left_out} more operations are left out. Those that got worse come first."
        cards.append(Text(note, "muted"))
    sections = [Section("builds", "Builds", overview), Section("operations", "Operations", cards)]
    page = page_of(f"Trend over {counted(len(builds), 'build')}", sections, [Text(METHOD, "muted")])
    return page.encode(errors="backslashreplace")


def _card(
    operation: str,
    calls: list[tuple[int, CallStatistics]],
    builds: Sequence[Build],
    *,
    folded: bool,
) -> Card:
    """`calls` have their builds' numbers. It shows the heaviest of the loads measured most."""
    by_load = group_by(calls, lambda pair: Load(pair[1].size, pair[1].concurrency))
    loads = sorted(by_load, key=lambda load: (len(by_load[load]), load))[-MOST_LOADS:]
    points = by_load[loads[-1]]
    changes = [(build, *build.changes[operation]) for build in builds if operation in build.changes]
    blocks: list[Block] = [Text(f"{b.name}: {why}", verdict.tone) for b, verdict, why in changes]
    for title, field in (("Median", "median"), ("99th percentile", "p99")):
        lines = {
            f"N = {load_name(load)}": [
                (n, getattr(e.times, field)) for n, e in by_load[load] if e.times
            ]
            for load in loads
        }
        blocks.append(_chart(title, lines, "s"))
    counts = {c: [(n, float(e.counts[c])) for n, e in points if c in e.counts] for c in COUNTS}
    blocks.append(_chart(f"Counts at N = {load_name(loads[-1])}", counts, ""))

    tones = {build.number: verdict.tone for build, verdict, _ in changes}
    rows: list[list[Cell]] = [
        [
            str(number),
            Text(builds[number - 1].name, tones.get(number, "")),
            *client_cells(each),
            *(figure(count, each.counts.get(count)) for count in COUNTS),
        ]
        for number, each in points[-MOST_ROWS:]
    ]
    latest = f"latest builds, at N = {load_name(loads[-1])}"
    blocks.append(Table(["", latest, *CLIENT_HEADINGS, *COUNTS], rows, words=(1,)))
    badges = [Text(f"{v.text} in build {build.number}", v.tone) for build, v, _ in changes[-5:]]
    return Card(operation, blocks, badges=badges, folded=folded)


def _chart(title: str, lines: dict[str, list[tuple[int, float]]], unit: str) -> Chart:
    return Chart(title, [Series(name, points) for name, points in lines.items()], unit, "build")
