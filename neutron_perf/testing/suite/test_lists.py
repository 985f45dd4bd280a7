"""A list costs the same number of statements however long, and nothing for what it leaves out."""

from neutron_perf.lab.client import Resource
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.suite import building
from neutron_perf.testing.suite.runner import SuitePerf


def test_ports_with_a_qos_policy(lab: CountedLab, perf: SuitePerf) -> None:
    policy = lab.admin.create("qos/policies", name="no rules")
    made: list[Resource] = []
    own = {"project_id": lab.project_id()} if lab.settings.fill else {}

    def build(size: int) -> None:
        networks = [{"qos_policy_id": policy["id"]}] * (size - len(made))
        made.extend(building.ports(lab.admin, lab.admin.create_many("networks", networks)))

    perf.growth(
        "list ports whose networks share a QoS policy",
        build,
        lambda _: lab.admin.list("ports", **own),
        statements=0,
        ovsdb_commands=0,
        idl_rows=0,
    )


def test_filter_skips_other_ports(lab: CountedLab, perf: SuitePerf) -> None:
    network = lab.member.create("networks")
    building.ports(lab.member, [network], device_id="wanted")
    others: list[Resource] = []

    def build(size: int) -> None:
        others.extend(building.ports(lab.member, [network] * (size - len(others))))

    perf.growth(
        "list one device's ports among others",
        build,
        lambda _: lab.member.list("ports", device_id="wanted"),
        statements=0,
        rows=0,
        objects=0,
        ovsdb_commands=0,
        idl_rows=0,
    )
