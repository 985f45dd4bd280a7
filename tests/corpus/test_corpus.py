"""`explain` names the place of each real fix, but for those that docs/results/corpus.md lists."""

import ast
from collections import Counter

import pytest

from neutron_perf import read_traces
from tests.corpus.bugs import BUGS
from tests.corpus.growing import NOT_SLOW
from tests.corpus.planting import lines_of, planted_source, stock_source
from tests.corpus.recording import ASKED, KEPT, record, record_slow, slow_folder, stock_server
from tests.corpus.scoring import (
    FIRST,
    LATER,
    MENTIONED,
    findings_by_counts,
    line_to_change,
    score,
    score_slow,
)

# The order of findings rests on time, so a place that is named may come first or later.
NOT_NAMED = {
    "hidden fields worked out for each item": MENTIONED,
    "each subport's port loaded for its MAC": MENTIONED,
}


@pytest.fixture(scope="module")
def stock_lab():
    with stock_server() as lab:
        yield lab


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("corpus")


@pytest.mark.slow
def test_each_bug_can_be_planted_and_has_its_place():
    for bug in BUGS:
        planted, stock = planted_source(bug), stock_source(bug)
        assert ast.dump(ast.parse(planted)) != ast.dump(ast.parse(stock)), bug.name
        assert lines_of(bug.places, planted), bug.name


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_the_place_of_the_fix_is_named(bug, stock_lab, folder):
    record(bug, stock_lab, folder)
    its = score(bug, folder)
    assert its.dearer, "the bug raises no count"
    expected = [NOT_NAMED[bug.name]] if bug.name in NOT_NAMED else [FIRST, LATER]
    if bug.name == "hidden fields worked out for each item":
        expected.append(FIRST)  # if the samples show only the loop, which is the place of the fix
    assert its.grade in expected, its.first_finding


def causes(bug, folder, call):
    found = findings_by_counts(read_traces([slow_folder(bug, folder, call)]))
    return [
        (each.kind, line_to_change(each).function) for each in found if each.kind != "memory-jump"
    ]


# A statement in an extender, one large read, and CPU time in an RPC handler.
@pytest.mark.parametrize(
    "name",
    [
        "QoS rules read for each port of a list",
        "every subnet loaded to check a range",
        "members' addresses searched in a list",
    ],
)
def test_a_kept_trace_names_the_place_and_adds_no_finding(name, stock_lab, folder):
    [bug] = (each for each in BUGS if each.name == name)
    record_slow(bug, stock_lab, folder)
    assert score_slow(bug, folder, KEPT).grade in (FIRST, LATER)
    assert not Counter(causes(bug, folder, KEPT)) - Counter(causes(bug, folder, ASKED))


@pytest.mark.slow
def test_kept_traces_score_within_two_bugs_of_those_asked_for(stock_lab, tmp_path):
    unnamed = {KEPT: [], ASKED: []}
    for bug in (each for each in BUGS if each.scene not in NOT_SLOW):
        record_slow(bug, stock_lab, tmp_path)
        for call, names in unnamed.items():
            if score_slow(bug, tmp_path, call).grade not in (FIRST, LATER):
                names.append(bug.name)
    assert len(unnamed[ASKED]) <= 3, unnamed
    assert len(unnamed[KEPT]) <= len(unnamed[ASKED]) + 2, unnamed
