"""`explain` names the place of each real fix, but for those that docs/results/corpus.md lists."""

import ast

import pytest

from tests.corpus.bugs import BUGS
from tests.corpus.growing import NOT_SLOW
from tests.corpus.planting import lines_of, planted_source, stock_source
from tests.corpus.recording import ASKED, KEPT, record, record_slow, stock_server
from tests.corpus.scoring import FIRST, LATER, MENTIONED, MISSED, score, score_slow

# The order of findings rests on time, so a place that is named may come first or later.
NOT_NAMED = {
    "hidden fields worked out for each item": MENTIONED,
    "each subport's port loaded for its MAC": MENTIONED,
    "a subnet read again to update it": MISSED,
    "a network read again to delete it": MISSED,
    "a subnet brings its network": MISSED,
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
