"""Findings, for the terminal."""

from collections.abc import Iterator, Sequence
from textwrap import shorten

from rich.console import Console

from neutron_perf.basics.groups import group_by
from neutron_perf.basics.words import counted, duration
from neutron_perf.explaining.blame import Function, function_of
from neutron_perf.explaining.explanation import Explanation
from neutron_perf.explaining.facts import query_plan
from neutron_perf.explaining.finding import NOWHERE, Finding
from neutron_perf.explaining.ranking import variant_of
from neutron_perf.render.sections import Block, Text
from neutron_perf.render.terminal import plain, print_blocks
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.statement_tree import where_clause

_OTHER_OPERATIONS = 3
_OTHER_LINES = 3
_SQL_LENGTH = 200
_OPENING_LENGTH = 60


def by_cause(findings: Sequence[Finding]) -> list[list[Finding]]:
    """One function's fault is one cause, with its symptoms there and its other operations.

    They are numbered in this order.
    """
    keys: dict[tuple[str, Function], object] = {}  # of the first finding in each place

    def key_of(finding: Finding) -> object:
        function, outer = function_of(finding.where), finding.counted_in
        is_placed = not (finding.declaration or "queue" in finding.evidence)
        key = function if is_placed else None, variant_of(finding)
        first = keys.setdefault((finding.operation, function), key)
        is_symptom = "part" in finding.evidence or (outer and function_of(outer.place) == function)
        return first if is_symptom and finding.where != NOWHERE and not finding.declaration else key

    return list(group_by(findings, key_of).values())


def symptoms(cause: Sequence[Finding]) -> list[Finding]:
    """The worst of each other kind."""
    return [same[0] for same in list(group_by(cause, variant_of).values())[1:]]


def other_operations(cause: Sequence[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.operation for finding in cause))[1:]


def share_of(finding: Finding) -> str:
    share, outer = f"{finding.share * 100:.0f} %", finding.counted_in
    if not outer:
        return share
    counted_in = f"counted in the {outer.kind} in {outer.place.function or outer.operation}"
    return f"{share}; the rest is {counted_in}" if finding.share >= 0.005 else counted_in


def print_findings(
    console: Console, explanation: Explanation, limit: int | None = 10, *, details: bool = False
) -> None:
    """`details` adds each finding's whole statement, plan and stack."""
    causes = by_cause(explanation.findings)
    requests = sum(row.timing.count for row in explanation.operations)
    verdict = counted(len(causes), "finding") if causes else "No findings"
    print_blocks(console, [Text(f"{verdict} in {counted(requests, 'request')}.", "strong")])
    if explanation.caveat:
        print_blocks(console, [Text(explanation.caveat, "warn")])
    if explanation.near_miss:
        print_blocks(console, [Text(explanation.near_miss)])
    for number, (finding, *others) in enumerate(causes[:limit], 1):
        heading = plain(f"{number}. {finding.title} in {finding.operation}", "bold")
        cost = f"   {duration(finding.time_us)} ({share_of(finding)})"
        console.print()
        console.print(heading + plain(cost, "not bold yellow"), soft_wrap=True)
        print_blocks(console, _body(finding, others, details), len(f"{number}. "))
    if hidden := len(causes) - len(causes[:limit]):
        more = Text(f"{hidden} more; `neutron-perf explain --all` shows them.", "muted")
        print_blocks(console, [Text(""), more])


def _body(finding: Finding, others: list[Finding], details: bool) -> Iterator[Block]:
    yield Text(f"{finding.summary}.")
    if declared := finding.declaration:
        yield Text(f"Change {declared.place}", "place")
        yield Text(f"It declares the {declared}.")
    elif finding.where != NOWHERE:
        yield Text(str(finding.where), "place")
    yield Text(finding.suggestion)
    if finding.try_command:
        yield Text(f"Try it: {finding.try_command}", "place")
    if declared and finding.where not in (NOWHERE, declared.place):
        yield Text(f"Runs at: {finding.where}", "aside")
    if finding.growth:
        yield Text(f"Growth: {finding.growth}.", "muted")
    if finding.loop:
        yield Text(f"Loop: {finding.loop}", "aside")
    inside = finding.inside[: None if details else _OTHER_LINES]
    yield from (Text(f"Inside it: {line}", "aside") for line in inside)
    for frame in finding.other_lines[: None if details else max(_OTHER_LINES - len(inside), 1)]:
        yield Text(f"Also: {frame}", "aside")
    for symptom in symptoms([finding, *others]):
        yield Text(f"{symptom.title}: {symptom.summary}. {symptom.suggestion}")
    if operations := other_operations([finding, *others]):
        names = operations[: None if details else _OTHER_OPERATIONS]
        more = f" and {len(operations) - len(names)} more" if operations != names else ""
        yield Text(f"Also in {', '.join(names)}{more}.", "muted")
    yield from (Text(line, "muted") for line in (_whole_sql if details else _guilty_sql)(finding))
    if details:
        yield Text("Stack, innermost first:", "muted")
        for frame in finding.stack:
            yield Text(f"{'>' if frame == finding.where else ' '} {frame}", "aside")
    elif callers := _callers(finding):
        yield Text(f"Called from {' < '.join(frame.function for frame in callers)}", "muted")
    if finding.slow_request:
        yield Text(f"Request {finding.slow_request}.", "aside")
    chosen = "One" if finding.growth else "Worst"  # Growth is shown at the largest size.
    seen = f"{chosen} of {finding.requests:,} requests: trace" if finding.requests > 1 else "Trace"
    yield Text(
        f"{seen} {finding.trace_id}" + (f" ({finding.step})" if finding.step else ""), "aside"
    )


def _whole_sql(finding: Finding) -> Iterator[str]:
    if finding.statement:
        yield finding.statement
    yield from (f"Plan: {step}" for step in (finding.plan or "").splitlines())


def _guilty_sql(finding: Finding) -> Iterator[str]:
    """The condition at fault, and the plan's step that reads most."""
    # A relationship says more than its long statement, unless the plan is at fault.
    declared = finding.declaration
    is_clear = declared and declared.suits and "examined" not in finding.evidence
    steps = [] if is_clear else query_plan.steps_of(finding.plan or "")
    if condition := finding.evidence.get("condition"):
        yield f"Condition: {_shortened(str(condition), _SQL_LENGTH)}"
    # A finding about the request as a whole has not yet named its statement.
    elif finding.statement and (steps or finding.subject == finding.operation):
        yield _outline(finding.statement)
    if steps:
        guilty = query_plan.guiltiest(steps) or steps[0]
        rest = f" (one of {len(steps)} steps; -v shows all)" if len(steps) > 1 else ""
        yield f"Plan: {_shortened(guilty.text, _SQL_LENGTH)}{rest}"


def _outline(statement: str) -> str:
    """Of a long statement, its opening and its condition."""
    if len(statement) > _SQL_LENGTH and (where := where_clause(statement)):
        statement = f"{_shortened(statement.partition(' WHERE ')[0], _OPENING_LENGTH)} {where}"
    return _shortened(statement, _SQL_LENGTH)


def _shortened(text: str, length: int) -> str:
    return shorten(text, length, placeholder=" ...")


def _callers(finding: Finding) -> list[Frame]:
    """The few functions above the line, each once."""
    if finding.where not in finding.stack:
        return []
    above = finding.stack[finding.stack.index(finding.where) :]
    return list({frame.function: frame for frame in above}.values())[1:6]
