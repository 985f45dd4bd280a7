"""A test is written only if it has failed without the change, and passed with it."""

import subprocess
import sys
from pathlib import Path

import pytest

from neutron_perf.trial.change import Change, apply
from neutron_perf.trial.cures import regression
from neutron_perf.trial.cures.candidate import LOADS, ROWS, Lead
from neutron_perf.trial.requests import shapes
from neutron_perf.trial.requests.model import Request
from tests.trial import changes

RULES = Lead("SecurityGroupRule.default_security_group", "GET /v2.0/security-group-rules")
JOINED_GROUPS = (
    "neutron/db/models/securitygroup.py",
    "orm.backref('default_security_group')",
    "orm.backref('default_security_group', lazy='joined')",
)
SMALL = """\
import pathlib, unittest, neutron

class Test(unittest.TestCase):
    def test(self):
        models = pathlib.Path(neutron.__file__).parent / 'db/models/securitygroup.py'
        is_cured = "group', lazy='joined')," in models.read_text().partition("'default_sec")[2]
        {}
"""


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cured")
    change = Change(diffs=[changes.write_diff(folder / "my.diff", JOINED_GROUPS)])
    return changes.stock(), apply(changes.stock(), change, folder / "copy")


def script(shape, path):
    shape = shapes.SHAPES[shape]
    return regression.Script(shape, list(shapes.build(shape)), Request(shape.member, "GET", path))


def test_a_test_for_a_lazy_load(builds):
    test = regression.for_cost(RULES, LOADS, script("usual", "security-group-rules"), *builds)
    # One for each rule that the shape makes. In Neutron's suite, a new group has no rules.
    assert test.evidence == "It fails without the change (3 loads), and passes with it (0)."
    assert "neutron_perf" not in test.code and "routers" not in test.code


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("pass", "passes without the change too"),
        ("self.assertLessEqual(1, 0, 'too many')", "fails with the change too"),
        ("self.assertEqual(1, 1 / is_cured)", "another reason: ZeroDivisionError"),
        (
            "self.skipTest('') if is_cured else self.assertLessEqual(1, 0, 'too many')",
            "fails with the change too",
        ),
        ("pass\nimport no_such_tool", "needs no_such_tool; install"),
    ],
)
def test_a_test_that_shows_nothing_is_refused(builds, line, reason):
    with pytest.raises(regression.NoTest, match=reason):
        regression._require_contrast(SMALL.format(line), *builds, regression._TOO_MANY)


def test_cures_for_two_operations_add_two_files():
    leads = (Lead("Port.fixed_ips", f"GET /v2.0/{path}") for path in ("ports", "ports/{id}"))
    assert [Path(regression._file(lead, LOADS)).name for lead in leads] == [
        "test_port_fixed_ips_loads_get_ports.py",
        "test_port_fixed_ips_loads_get_ports_id.py",
    ]


def test_neutrons_style_check_passes(tmp_path):
    folder = tmp_path / regression.FOLDER
    folder.mkdir(parents=True)
    whole = script("crowded", "ports/$port")
    for measure in (LOADS, ROWS):
        code = regression.code_of(RULES, measure, whole, changes.stock(), 1)
        (folder / f"test_{measure}.py").write_text(code)
    config = Path(__file__).parents[2] / "patches/neutron_flake8.ini"
    command = [sys.executable, "-m", "flake8", "--jobs=1", f"--config={config}", "neutron"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.slow
def test_the_fullest_data_can_be_made_in_neutrons_suite():
    code = regression.code_of(RULES, ROWS, script("crowded", "ports"), changes.stock(), 10**6)
    assert regression.run(code, changes.stock()) == ""
