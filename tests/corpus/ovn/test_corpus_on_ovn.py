"""`explain` names the place of each real fix, but for those that docs/results/corpus.md lists."""

import pytest

from neutron_perf.lab import LabSettings
from tests.corpus.ovn.bugs import BUGS, KINDS, RETRY
from tests.corpus.ovn.recording import OVN, lab_for, record, stock_server
from tests.corpus.ovn.scoring import score
from tests.corpus.scoring import FIRST, LATER, MISSED
from tests.lab.backends import skip_unless_it_can_run

NOT_NAMED = {"a gateway's port read again": MISSED, "a search ignores the index": MISSED}
IN_CI = {"a command for each deleted route", "a transaction for each IP version"}
ON_OVN = [
    pytest.param(bug, id=bug.name, marks=() if bug.name in IN_CI else pytest.mark.slow)
    for bug in BUGS
    if lab_for(bug) == OVN
]


@pytest.fixture(scope="module")
def ovn_lab():
    skip_unless_it_can_run(LabSettings(backend="ovn"))
    with stock_server(OVN) as lab:
        yield lab


def check(bug, lab, folder):
    record(bug, lab, folder)
    its = score(bug, folder)
    assert its.dearer, "the bug raises no count"
    # The order of findings rests on time, so a place that is named may come first or later.
    expected = [NOT_NAMED[bug.name]] if bug.name in NOT_NAMED else [FIRST, LATER]
    assert its.grade in expected, its.findings
    return its


@pytest.mark.parametrize("bug", ON_OVN)
def test_the_place_of_the_fix_is_named_on_ovn(bug, ovn_lab, tmp_path):
    its = check(bug, ovn_lab, tmp_path)
    if bug.name in IN_CI:
        assert not its.in_control


@pytest.mark.slow
@pytest.mark.parametrize("bug", [b for b in KINDS if lab_for(b) != OVN], ids=lambda bug: bug.name)
def test_the_place_of_a_hard_kind_is_named(bug, request, tmp_path):
    if bug is RETRY:
        request.getfixturevalue("database_url")
    with stock_server(lab_for(bug)) as lab:
        check(bug, lab, tmp_path)
