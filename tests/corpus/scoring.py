"""Sees whether a bug made its trigger dearer, and whether `explain` names the place of its fix."""

from typing import NamedTuple

from neutron_perf import explain, read_traces
from neutron_perf.explaining.facts.series import MEASURES
from neutron_perf.explaining.requests import split_requests
from tests.corpus.comparisons import COUNTERS
from tests.corpus.planting import lines_of_fix, planted_source, stock_source
from tests.corpus.recording import CONTROL, planted_folder, slow_folder, stock_folder

FIRST, LATER, MENTIONED, MISSED = GRADES = "first", "later", "mentioned", "missed"
# Traced calls and SQLite's steps vary a little. The other counts repeat exactly.
LEAST_RATIOS = {
    "statements": 1.0,
    "rows": 1.0,
    "objects": 1.0,
    "calls": 1.2,
    "steps": 1.2,
    "comparisons": 1.0,
}
# A busy machine gives these to any request.
BY_THE_CLOCK = {"slow-request", "slow-statement", "wait", "long-transaction", "timeout-risk"}
# On a slow machine stock is CPU-bound at some places too. So many times its CPU is still the bug's.
FAR_MORE_CPU = 5


class Score(NamedTuple):
    dearer: dict[str, float]  # how many times stock's cost, for each measure that rose
    grade: str  # one of GRADES
    first_finding: str


def line_to_change(finding):
    return finding.declaration.place if finding.declaration else finding.where


def _is_at_place(bug, source):
    lines = lines_of_fix(bug, source)
    return lambda at: at is not None and at.line in lines.get(at.file, ())


def kinds_at_place(bug, findings, source):
    is_there = _is_at_place(bug, source)
    return {each.kind for each in findings if is_there(line_to_change(each))}


def grade(bug, findings, stock_findings):
    """A kind of finding that stock Neutron has at the place does not count."""
    is_there = _is_at_place(bug, planted_source(bug))
    cpu_us = max((_cpu_us(each) for each in findings if is_there(line_to_change(each))), default=0)
    alike = [each for each in stock_findings if not 0 < _cpu_us(each) * FAR_MORE_CPU <= cpu_us]
    anyway = kinds_at_place(bug, alike, stock_source(bug))
    named = [each.kind not in anyway and is_there(line_to_change(each)) for each in findings]
    if any(named):
        return FIRST if named[0] else LATER
    new = (each for each in findings if each.kind not in anyway)
    shown = (frame for each in new for frame in (each.where, each.loop, *each.also))
    return MENTIONED if any(map(is_there, shown)) else MISSED


def _cpu_us(finding):
    return finding.evidence["cpu_us"] if finding.kind == "cpu-bound" else 0


def findings_by_counts(traces):
    return [finding for finding in explain(traces) if finding.kind not in BY_THE_CLOCK]


def costs_of(traces):
    requests = list(split_requests(traces))
    threads = [thread for request in requests for thread in request.threads]
    return {
        **{name: sum(getattr(each.costs, name) for each in requests) for name in MEASURES},
        "calls": sum(span.calls for request in requests for span in request.spans),
        "steps": sum(thread.examined or 0 for thread in threads),
    }


def score(bug, parent):
    return _score(bug, planted_folder(bug, parent), stock_folder(bug, parent))


def score_slow(bug, parent, call):
    return _score(bug, slow_folder(bug, parent, call), slow_folder(bug, parent, CONTROL))


def _score(bug, *folders):
    planted, stock = (read_traces([folder]) for folder in folders)
    with_bug, without = costs_of(planted), costs_of(stock)
    if count := COUNTERS.get(bug.name):
        with_bug["comparisons"] = count(planted_source(bug))
        without["comparisons"] = count(stock_source(bug))
    ratios = {measure: with_bug[measure] / max(without[measure], 1) for measure in with_bug}
    findings = findings_by_counts(planted)
    return Score(
        {measure: ratio for measure, ratio in ratios.items() if ratio > LEAST_RATIOS[measure]},
        grade(bug, findings, findings_by_counts(stock)),
        f"{findings[0].kind} at {line_to_change(findings[0])}" if findings else "no finding",
    )
