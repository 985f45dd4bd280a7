"""The fixture inside Neutron's own ML2 unit tests, under stestr."""

import os
import subprocess
import sys

import pytest

MODULE = """
import unittest

from neutron.tests.unit.plugins.ml2 import test_plugin as ml2

from neutron_perf.testing import PerfFixture, assert_growth, budget


class TestPorts(ml2.TestMl2PortsV2):
    def test_perf(self):
        perf = self.useFixture(PerfFixture(self))
        network = self._make_network(self.fmt, "n", True)["network"]["id"]
        ports = []

        def build(size):
            while len(ports) < size:
                ports.append(self._make_port(self.fmt, network))

        assert_growth(build, lambda _: self._list("ports"), sizes=[1, 3], rows=None, objects=None)
        with perf.baseline():
            self._list("ports")
        with self.assertRaisesRegex(AssertionError, r"neutron/\\S+:\\d+ in"):
            with budget(rows=2, table="ports"):
                self._list("ports")

    @budget(statements=10_000)
    def test_perf_changes_no_outcome(self):
        self.test_update_port_status_build()

    def test_perf_leaves_later_tests_alone(self):
        self.test_update_port_status_build()


def suite():
    return unittest.TestSuite(TestPorts(name) for name in vars(TestPorts) if "_perf" in name)
"""


@pytest.mark.usefixtures("outside_ci")
def test_under_stestr(tmp_path):
    (tmp_path / "test_ports.py").write_text(MODULE)
    (tmp_path / ".stestr.conf").write_text("[DEFAULT]\ntest_path=.\n")
    done = subprocess.run(
        [sys.executable, "-m", "stestr", "run", "--serial", "--no-discover", "test_ports.suite"],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Passed: 3" in done.stdout
    recorded = (tmp_path / "test_ports.perf.yaml").read_text()
    assert "  TestPorts.test_perf:\n" in recorded and "SELECT ports" in recorded
