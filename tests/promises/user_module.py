"""A user's test module, written from the docs of 0.1.0. It must run unchanged for ever."""

import pytest
import requests
import testtools

from neutron_perf.testing import LabFixture, PerfFixture, assert_growth, budget, measure


def test_baseline(neutron_lab, perf):
    network = neutron_lab.admin.create("networks", name="blue")
    port = neutron_lab.admin.create("ports", network_id=network["id"])
    with perf.baseline():
        neutron_lab.admin.show("ports", port["id"])
    with perf.baseline("list"):
        neutron_lab.member.list("networks", name="blue")


class TestWithFixtures(testtools.TestCase):
    def test_baseline(self):
        lab = self.useFixture(LabFixture()).lab
        with self.useFixture(PerfFixture(self)).baseline():
            requests.get(f"{lab.url}/v2.0/ports", headers=lab.headers("member"))


def test_budget_and_growth(neutron_lab):
    admin = neutron_lab.admin

    def build(size):
        while len(admin.list("networks")) < size:
            admin.create("networks")

    assert_growth(build, lambda _: admin.list("networks"), statements=0, rows=None, objects=None)
    with pytest.raises(AssertionError), budget(statements=0, table="networks"):
        admin.list("networks")


def test_the_header(neutron_lab):
    headers = {**neutron_lab.headers(), "X-Neutron-Perf": "trace"}
    answer = requests.get(f"{neutron_lab.url}/v2.0/extensions/request-tracing", headers=headers)
    assert answer.ok
    assert len(answer.headers["X-Neutron-Perf-Trace-Id"]) == 32
    timings = {part.split(";")[0].strip() for part in answer.headers["Server-Timing"].split(",")}
    assert timings >= {"total", "cpu", "sql", "statements", "rows", "objects"}


def test_measure(neutron_lab):
    with measure() as cost:
        response = neutron_lab.admin.request("GET", "networks")
    assert (response.status, response.body) == (200, {"networks": []})
    assert cost.statements == cost.trace.costs.statements > 0
    assert (cost.rows, cost.objects) == (cost.trace.costs.rows, cost.trace.costs.objects)
    assert cost.seconds > 0
