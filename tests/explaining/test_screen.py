"""A finding fits a screen, however long its statement and its plan."""

import dataclasses
import io
from pathlib import Path

import pytest
from rich.console import Console

from neutron_perf.explaining.detectors import DETECTORS
from neutron_perf.explaining.explanation import Explanation, explain
from neutron_perf.explaining.report.findings import by_cause, print_findings
from neutron_perf.traces.trace_reader import read_traces
from tests.explaining.synthetic import findings, request, sql

WIDTH, HEIGHT = 80, 24
RECORDED = [Path(__file__).parents[2] / "traces/stock", *Path(__file__).parent.glob("recorded/*")]
JOINS = " ".join(f"LEFT OUTER JOIN t{n} ON ports.id = t{n}.port_id" for n in range(40))
CONDITION = "ports.mac_address IN (...)"
STATEMENT = f"SELECT ports.id, ports.`name` FROM ports {JOINS} WHERE {CONDITION}"
GUILTY = "table=ports type=ALL rows=9000"
PLAN = "\n".join([*(f"table=t{n} type=ref key=PRIMARY rows=1" for n in range(40)), GUILTY])


def printed(cause, **options):
    console = Console(file=io.StringIO(), width=WIDTH)
    print_findings(console, Explanation(cause, [], [], []), **options)
    return console.file.getvalue().partition("\n\n")[2]


def height(text):
    return sum(len(line) // WIDTH + 1 for line in text.splitlines())


def scan(statement=STATEMENT):
    tags = {"rows": 1, "rows_examined": 9000, "db_plan": PLAN, "db_statement": statement}
    [found] = findings(request(sql("SELECT ports", ["neutron/x.py:1 in f"], **tags)))
    return found


def test_a_scan_shows_its_condition_and_step_and_leaves_the_rest_to_verbose():
    brief, whole = printed([scan()]), " ".join(printed([scan()], details=True).split())
    assert height(brief) <= HEIGHT
    assert f"Condition: {CONDITION}\n" in brief and "JOIN" not in brief
    assert brief.count("Plan:") == 1 and GUILTY in brief
    assert STATEMENT in whole and whole.count("Plan:") == len(PLAN.splitlines())


@pytest.mark.parametrize("kind", [detector.KIND.name for detector in DETECTORS])
@pytest.mark.parametrize("plan", [PLAN, None], ids=["planned", "about the request"])
def test_no_kind_prints_a_whole_statement_or_plan(kind, plan):
    found = scan()
    found = dataclasses.replace(found, kind=kind, evidence={}, plan=plan, subject=found.operation)
    text = printed([found])
    assert height(text) <= HEIGHT
    assert f"WHERE {CONDITION}" in " ".join(text.split())
    assert (GUILTY in text) == bool(plan)


@pytest.mark.parametrize("tail", [" AND (cut ...", " OR ports.name = ?" * 300])
def test_a_statement_that_is_cut_or_has_a_long_condition_fits_too(tail):
    assert height(printed([scan(STATEMENT + tail)])) <= HEIGHT


def test_findings_in_recorded_traces_fit():
    causes = [c for path in RECORDED for c in by_cause(explain(read_traces([path])).findings)]
    assert len(causes) >= 4
    assert [text for text in map(printed, causes) if height(text) > HEIGHT] == []
