"""The audit's part of its page and of the terminal's text."""

from collections import defaultdict
from collections.abc import Sequence

from neutron_perf.basics.groups import group_by
from neutron_perf.explaining.finding import Finding
from neutron_perf.render.sections import Block, Cell, Section, Table, Text, TraceLink
from neutron_perf.results.model import OVSDB_COUNTS, Result, noun_of
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.audit.conclusions import WITH_INDEX, growing_operations, trials
from neutron_perf.workloads.driver.report import Report, growth_report


def report(result: Result, traces: Sequence[Trace], findings: Sequence[Finding]) -> Report:
    if not result.grows_the_cloud:
        return growth_report(result)
    sections = [_growing_section(result, traces)]
    if tried := _trials_section(result):
        sections.append(tried)
    return Report(title="What grows with the cloud", sections=sections)


def _examined(result: Result) -> str:
    return "SQLite steps" if result.settings.database.startswith("sqlite") else "rows examined"


def _worst_of(findings: Sequence[Finding]) -> list[Finding]:
    """The first in SQL, and the one that grew most in each of OVSDB's counts."""
    by_count = group_by(findings, lambda each: each.growth.measure if each.growth else "")
    in_ovsdb = [by_count.pop(count) for count in OVSDB_COUNTS if count in by_count]
    in_sql = [same[0] for same in by_count.values()][:1]
    return in_sql + [
        max(same, key=lambda each: each.growth.per_item if each.growth else 0) for same in in_ovsdb
    ]


def _growing_section(result: Result, traces: Sequence[Trace]) -> Section:
    found = growing_operations(result, traces)
    measured = {sample.operation for sample in result.samples if WITH_INDEX not in sample.operation}
    sizes = sorted({sample.size for sample in result.samples})
    by_line: dict[Frame, list[list[Cell]]] = defaultdict(list)
    for operation, worst in ((name, worst) for name, all_ in found for worst in _worst_of(all_)):
        assert worst.growth
        measure, counts = worst.growth.measure, dict(worst.growth.points)
        by_line[worst.where].append(
            [
                operation,
                _examined(result) if measure == "examined" else noun_of(measure),
                *(f"{counts[size]:,}" if size in counts else "" for size in (sizes[0], sizes[-1])),
                TraceLink(worst.trace_id, worst.span_id, worst.where),
            ]
        )
    summary = f"{len(found)} of {len(measured)} operations cost more when other projects own more."
    blocks: list[Block] = [Text(summary, "strong")]
    if found:
        blocks.append(Text("Each stands under the line where its count grew most.", "muted"))
    headings = ["Operation", "Count", f"{sizes[0]:,} ports", f"{sizes[-1]:,} ports", ""]
    for line, rows in sorted(by_line.items(), key=lambda pair: -len(pair[1])):
        blocks += [Text(""), Text(str(line), "place"), Table(headings, rows, words=(0, 1))]
    return Section("cloud", "Costs that follow the cloud", blocks)


def _trials_section(result: Result) -> Section | None:
    tried = list(trials(result))
    if not tried:
        return None
    cures = [trial for trial in tried if trial.cures]
    blocks: list[Block] = [
        Text(
            "The lab created each index alone in its own database, and measured again. "
            f"The figures are {_examined(result)}, for the whole operation.",
            "muted",
        )
    ]
    if cures:
        rows = [[t.column, t.operation, f"{t.before:,}", f"{t.after:,}"] for t in cures]
        blocks.append(Table(["Index", "Operation", "Without", "With"], rows, words=(0, 1)))
    if useless := sorted({trial.column for trial in tried} - {trial.column for trial in cures}):
        blocks.append(Text(f"Tried, and no cure: {', '.join(useless)}."))
    return Section("indexes", "Where an index is the cure", blocks)
