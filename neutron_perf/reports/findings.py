"""Findings, for the terminal."""

import re
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from neutron_perf.analysis.blame import function_of
from neutron_perf.analysis.case import counted, duration
from neutron_perf.analysis.explain import Explanation
from neutron_perf.model.finding import NOWHERE, Finding
from neutron_perf.model.frames import Frame

PROSE_WIDTH = 100
_OTHER_OPERATIONS = 3
_OTHER_LINES = 3
_COLUMNS = re.compile(r"^SELECT .{60,}? FROM ", re.DOTALL)


def plain(text: object, style: str = "") -> Text:
    """Text from a trace: neither rich's markup nor the terminal's escapes take effect."""
    printable = (c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
    return Text("".join(printable), style)


def short_statement(statement: str) -> str:
    """Without the long list of columns that an ORM selects."""
    return _COLUMNS.sub("SELECT ... FROM ", " ".join(statement.split()))


def by_cause(findings: Sequence[Finding]) -> list[list[Finding]]:
    """One function's fault in several operations is one cause. They are numbered in this order."""
    causes: dict[object, list[Finding]] = defaultdict(list)
    for finding in findings:
        place = finding.operation if finding.where == NOWHERE else function_of(finding.where)
        causes[finding.kind, place].append(finding)
    return list(causes.values())


def print_findings(
    console: Console, explanation: Explanation, limit: int | None = 10, *, details: bool = False
) -> None:
    """`details` adds each finding's statement and whole stack."""
    causes = by_cause(explanation.findings)
    requests = sum(row.timing.count for row in explanation.operations)
    verdict = counted(len(causes), "finding") if causes else "No findings"
    console.print(Text(f"{verdict} in {counted(requests, 'request')}.", "bold"))
    for number, cause in enumerate(causes[:limit], 1):
        console.print()
        _print_cause(console, number, cause, details)
    if hidden := len(causes) - len(causes[:limit]):
        console.print(Text(f"\n{hidden} more; `neutron-perf explain --all` shows them.", "dim"))


def _print_cause(console: Console, number: int, cause: list[Finding], details: bool) -> None:
    finding, *others = cause
    indent = len(f"{number}. ")
    width = min(console.width, PROSE_WIDTH)

    def prose(text: str, style: str = "") -> None:
        for row in plain(text).wrap(console, max(width - indent, 20)):
            line(row.plain.rstrip(), style)

    def line(text: str, style: str = "") -> None:
        """Unwrapped, so that it can be copied and clicked."""
        console.print(plain(" " * indent + text, style), soft_wrap=True)

    cost = f"{duration(finding.time_us)} ({finding.share * 100:.0f} %)"
    heading = plain(f"{number}. {finding.title} in {finding.operation}", "bold")
    console.print(heading + Text(f"   {cost}", "not bold yellow"), soft_wrap=True)
    prose(f"{finding.summary}.")
    if finding.where != NOWHERE:
        line(str(finding.where), "cyan")
    prose(finding.suggestion)
    if finding.growth:
        prose(f"Growth: {finding.growth}.", "dim")
    if finding.loop:
        line(f"Loop: {finding.loop}", "dim")
    for frame in finding.also[: None if details else _OTHER_LINES]:
        line(f"Also: {frame}", "dim")
    if others:
        names = [other.operation for other in others[: None if details else _OTHER_OPERATIONS]]
        more = f" and {len(others) - len(names)} more" if len(others) > len(names) else ""
        prose(f"Also in {', '.join(names)}{more}.", "dim")
    if finding.statement and (details or finding.plan):
        prose(short_statement(finding.statement), "dim")
    for row in (finding.plan or "").splitlines():
        prose(f"Plan: {row}", "dim")
    if details:
        line("Stack, innermost first:", "dim")
        for frame in finding.stack:
            line(f"{'>' if frame == finding.where else ' '} {frame}", "dim")
    elif callers := _callers(finding):
        prose(f"Called from {' < '.join(frame.function for frame in callers)}", "dim")
    seen = f"Worst of {finding.requests:,} requests: trace" if finding.requests > 1 else "Trace"
    line(f"{seen} {finding.trace_id}" + (f" ({finding.step})" if finding.step else ""), "dim")


def _callers(finding: Finding) -> list[Frame]:
    """The few functions above the line, each once."""
    if finding.where not in finding.stack:
        return []
    above = finding.stack[finding.stack.index(finding.where) :]
    return list({frame.function: frame for frame in above}.values())[1:6]
