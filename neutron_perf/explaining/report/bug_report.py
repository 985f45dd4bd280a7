"""Writes findings as Markdown that also reads well as plain text, as Launchpad shows it."""

import importlib.metadata
from collections.abc import Iterator, Sequence
from pathlib import Path

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.explanation import Explanation
from neutron_perf.explaining.finding import NOWHERE, Finding
from neutron_perf.explaining.report.findings import by_cause, other_operations, symptoms
from neutron_perf.explaining.report.profile import slow_request_sections
from neutron_perf.explaining.requests import Request, depth_first, split_requests
from neutron_perf.explaining.source_lines import NoSource, Source
from neutron_perf.render.markdown import fenced, inline, markdown_of
from neutron_perf.render.sections import Text
from neutron_perf.results.model import Result
from neutron_perf.results.report.tables import setting_lines
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, parse_stack
from neutron_perf.traces.model import Span, Trace
from neutron_perf.traces.neutron_code import describe

MOST_STATEMENTS = 3


def bug_report(
    explanation: Explanation,
    traces: Sequence[Trace],
    runs: Sequence[Result],
    checkout: Path | None,
    limit: int | None,
) -> str:
    is_changed = any(run.settings.patched or run.settings.checkout for run in runs)
    source = Source(checkout, ran_a_release=not is_changed)
    causes = by_cause(explanation.findings)
    wanted = {cause[0].trace_id for cause in causes[:limit]}
    worst: dict[str, Trace] = {}
    versions: dict[str, None] = {}
    for trace in traces:
        versions.update(dict.fromkeys(_versions(trace)))
        if trace.trace_id in wanted:
            worst[trace.trace_id] = trace
    versions.update(dict.fromkeys(line for run in runs for line in setting_lines(run)))
    versions[f"neutron-perf {importlib.metadata.version('neutron-perf')} wrote this report"] = None

    requests = counted(sum(row.timing.count for row in explanation.operations), "request")
    parts = [
        f"# {counted(len(causes), 'finding')} in {requests} to Neutron",
        inline(explanation.caveat),
        inline(explanation.near_miss),
        *(f"**Warning:** {inline(warning)}." for warning in explanation.warnings),
        "## Versions",
        _bullets(*map(inline, versions)),
    ]
    for number, (finding, *others) in enumerate(causes[:limit], 1):
        parts.append(f"## {number}. {inline(f'{finding.title} in {finding.operation}')}")
        parts += _finding(finding, others, worst[finding.trace_id], source)
    if hidden := len(causes) - len(causes[:limit]):
        parts.append(f"{hidden} more are left out. `neutron-perf explain --all` adds them.")
    for section in slow_request_sections(explanation, limit):
        parts.append(markdown_of(section.title, section.blocks).rstrip())
    return "\n\n".join(filter(None, parts)) + "\n"


def _versions(trace: Trace) -> Iterator[str]:
    """Without the names of hosts, since a bug report is public."""
    for process in {id(s.process): s.process for s in trace.spans if tag.LAYER in s.tags}.values():
        tags = process.tags
        version = describe(tags) or "of a version that the trace does not give"
        if tag.SOURCE in tags:
            yield f"{process.service or 'A service'} {version}, traced by {tags[tag.SOURCE]}"
        else:
            yield f"Neutron {version}, with {tags.get(tag.CONCURRENCY, 'threads or eventlet')}"
    for system in {span.tags.get(tag.DB_SYSTEM) for span in trace.spans} - {None}:
        yield f"Database: {system}"


def _finding(
    finding: Finding, others: list[Finding], trace: Trace, source: Source
) -> Iterator[str]:
    request, span = _request_of(finding, trace)
    yield f"{inline(finding.summary)}. {inline(finding.suggestion)}"
    declared = finding.declaration
    yield _bullets(
        declared and f"Change: {_place(declared.place)}, the {inline(str(declared))}",
        finding.where != NOWHERE
        and f"{'Runs at' if declared else 'Change'}: {_place(finding.where)}",
        finding.loop and f"Loop: {_place(finding.loop)}",
        *(
            f"Inside it: {_place(line)}, {counted(count, 'statement')}"
            for line, count in finding.inside
        ),
        *(f"Also: {_place(line)}" for line in finding.other_lines),
        *(inline(f"{each.title}: {each.summary}") for each in symptoms([finding, *others])),
        *(inline(f"Also in {operation}") for operation in other_operations([finding, *others])),
    )

    yield "### Evidence"
    yield _bullets(
        f"It shows in {counted(finding.requests, 'request')}, for {duration(finding.total_us)}",
        f"In the trace below, it takes {duration(finding.time_us)}",
        f"That request takes {duration(request.time_us)}, and runs "
        + request.counted(request.costs.statements, "statement"),
        *(inline(f"{key}: {value}") for key, value in finding.evidence.items()),
        inline(f"Trace: {finding.trace_id}" + (f" ({finding.step})" if finding.step else "")),
    )
    yield "### Growth"
    if growth := finding.growth:
        yield f"{inline(str(growth))}."
        rows = [("size", growth.measure), *((f"{size:,}", f"{n:,}") for size, n in growth.points)]
        yield fenced("\n".join(f"{size:>8} {count:>12}" for size, count in rows))
    else:
        yield "These traces show none. To show it takes this request at two sizes or more."

    if statements := list(_statements(finding, span, request)):
        yield "### Statements"
        yield from statements
        yield "### Plan"
        yield (
            fenced(finding.plan)
            if finding.plan
            else ("The trace has none. neutron-perf's `explain_slower_than_ms` records plans.")
        )
    yield "### Stack"
    marked = (f"{'>' if frame == finding.where else ' '} {frame}" for frame in finding.stack)
    yield (
        fenced("\n".join(["Innermost first:", *marked])) if finding.stack else "The trace has none."
    )
    if places := [
        at for at in (declared and declared.place, finding.where) if at and at != NOWHERE
    ]:
        yield "### Source"
        version = describe(span.process.tags)  # That of changed code equals no release's.
        own = (each for each in trace.spans if each.process == span.process)
        stacks = {each.text(tag.STACK) for each in own}
        ran = sorted({frame for stack in stacks for frame in parse_stack(stack)})
        for place in dict.fromkeys(places):
            try:
                yield f"{_place(place)}\n\n{fenced(source.excerpt(place, version, ran))}"
            except NoSource as reason:
                yield (
                    f"The lines at {_place(place)} are not shown: {inline(str(reason))}. "
                    "`--source DIR` names the checkout that ran."
                )

    if finding.try_command:
        yield "### Try a cure"
        yield "This writes the possible cures, and tries each. The best one comes as a diff."
        yield fenced(finding.try_command, "sh")


def _request_of(finding: Finding, trace: Trace) -> tuple[Request, Span]:
    """The request that the finding is about, and its span."""
    requests = list(split_requests([trace]))
    named = [each for each in requests if each.operation == finding.operation] or requests
    pairs = ((r, s) for r in named for s in r.spans if s.span_id == finding.span_id)
    return next(pairs, (named[0], named[0].root))


def _statements(finding: Finding, span: Span, request: Request) -> Iterator[str]:
    """Its own, or else the dearest of the call that it is about."""
    if finding.statement:
        yield fenced(finding.statement, "sql")
        return
    within = (each for each in depth_first([span], request.children) if tag.DB_TABLE in each.tags)
    runs = group_by(within, lambda each: str(each.tags.get(tag.DB_STATEMENT, each.name)))
    times = {t: sum(s.duration_us + s.count(tag.LOAD_US) for s in its) for t, its in runs.items()}
    for text in sorted(times, key=lambda text: -times[text])[:MOST_STATEMENTS]:
        calls = counted(sum(each.calls for each in runs[text]), "time")
        within_what = f"{counted(span.calls, 'call')} of {inline(span.name)}"
        yield f"In {within_what}, this runs {calls}, for {duration(times[text])}:"
        yield fenced(text, "sql")


def _place(frame: Frame) -> str:
    return inline(Text(str(frame), "place"))


def _bullets(*lines: object) -> str:
    return "\n".join(f"- {line}" for line in lines if line)
