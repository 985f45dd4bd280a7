"""What other projects own adds nothing to a list, a boot or an agent's call."""

from functools import partial

import pytest

from neutron_perf.explaining.detectors import scan
from neutron_perf.explaining.explanation import explain
from neutron_perf.lab.bodies import boot_fields, state_report
from neutron_perf.lab.client import Resource
from neutron_perf.lab.settings import SIMULATED
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.measuring import measure
from neutron_perf.testing.suite import building
from neutron_perf.testing.suite.runner import Operations, SuitePerf

CONSTANT = {"statements": 0, "rows": 0, "objects": 0, "ovsdb_commands": 0, "idl_rows": 0}
BOOT = "boot a server and delete it"
# OVN's driver looks through the DHCP options of every subnet, three times in a boot.
IDL_LIMITS = {BOOT: {"idl_rows": 3}}  # for each other project
INDEXED = ("id", "device_id", "network_id", "project_id")
# A scan examines at least one row for each further port. MariaDB scans any table of a few rows.
NO_SCAN, SCANS_COUNT_AT = {"examined": 0.5}, (12, 32)
SCANS_SHOW_FROM = 2000  # ports


def test_other_projects_cost_nothing(lab: CountedLab, perf: SuitePerf) -> None:
    lab.agent.pause()
    has_agents = lab.settings.backend == SIMULATED
    if has_agents:
        lab.agent.register("L3 agent")
    [network] = building.networks(lab.member, 1)
    # Only the unbound port keeps the lowest name, so that a sorted page always holds that one.
    port, _ = building.ports(lab.member, [network, network], name="0", device_id="wanted")
    port = lab.admin.update("ports", port["id"], name="1", **boot_fields(lab.agent.host))
    router = lab.member.create("routers")
    others: list[Resource] = []

    def build(size: int) -> None:
        for number in range(len(others), size):
            other = lab.admin.acting_as(lab.headers(f"member:other-{number}"))
            theirs = other.create("networks")
            other.create("subnets", **building.subnet_fields(theirs, 100 + number))
            others.append(other.create("ports", network_id=theirs["id"], name="theirs"))
            other.create("routers")

    operations = _lists(lab, port) | _boot(lab, port)
    if has_agents:
        operations |= _agents_calls(lab, port, router)
    perf.limit_growth(build, operations, CONSTANT, exceptions=IDL_LIMITS)


def test_lookups_examine_no_other_port(lab: CountedLab, perf: SuitePerf) -> None:
    """A filter that no index serves changes no other count."""
    [network], [theirs] = building.networks(lab.member, 1), building.networks(lab.admin, 1)
    [port] = building.ports(lab.member, [network], device_id="wanted")
    others: list[Resource] = []

    def build(size: int) -> None:
        others.extend(building.ports(lab.admin, [theirs] * (size - len(others))))

    operations: Operations = {
        f"find a port by {name}": partial(lab.admin.list, "ports", **{name: port[name]})
        for name in INDEXED
    }
    operations["find a port to show it"] = partial(lab.member.show, "ports", port["id"])
    perf.limit_growth(build, operations, NO_SCAN, SCANS_COUNT_AT)


def test_lookups_scan_nothing(lab: CountedLab, perf: SuitePerf) -> None:
    if lab.settings.fill < SCANS_SHOW_FROM:
        pytest.skip(f"it needs --fill {SCANS_SHOW_FROM} or more")
    [network] = building.networks(lab.member, 1)
    [port] = building.ports(lab.member, [network], device_id="wanted")
    for name in INDEXED:
        with measure(f"list ports by {name}") as measurement:
            lab.admin.list("ports", **{name: port[name]})
        findings = explain([measurement.trace]).findings
        perf.judged = True
        perf.faults += [
            f"list ports by {name}: {finding.summary}\n  {finding.where}"
            for finding in findings
            if finding.kind == scan.KIND.name
        ]


def _lists(lab: CountedLab, port: Resource) -> Operations:
    filters = {name: port[name] for name in ("mac_address", "binding:host_id", "security_groups")}
    filters["fixed_ips"] = f"ip_address={port['fixed_ips'][0]['ip_address']}"
    operations: Operations = {
        f"list ports by {name} as admin": partial(lab.admin.list, "ports", **{name: value})
        for name, value in filters.items()
    }
    for collection in ("ports", "networks", "subnets", "routers", "security-groups"):
        operations[f"list {collection} as member"] = partial(lab.member.list, collection)
    page = {"limit": 1, "sort_key": "name", "sort_dir": "asc", "fields": "id"}
    if not lab.settings.fill:  # whose nameless ports would come first
        operations["list a sorted page of ports"] = partial(lab.admin.list, "ports", **page)
    return operations


def _boot(lab: CountedLab, port: Resource) -> Operations:
    def boot_and_delete() -> None:
        made = lab.member.create("ports", network_id=port["network_id"])
        device = lab.admin.update("ports", made["id"], **boot_fields(lab.agent.host))["device_id"]
        lab.admin.list("ports", tenant_id=made["project_id"], device_id=device)
        lab.admin.list("floatingips", port_id=made["id"])
        lab.admin.delete("ports", made["id"])

    return {BOOT: boot_and_delete}


def _agents_calls(lab: CountedLab, port: Resource, router: Resource) -> Operations:
    [agent] = lab.admin.list("agents", host=lab.agent.host, binary="neutron-l3-agent")
    calls: dict[str, Resource] = {
        "get_device_details": {"device": port["id"]},
        "security_group_info_for_devices": {"devices": [port["id"]]},
        "get_network_info": {"network_id": port["network_id"]},
        "sync_routers": {"router_ids": [router["id"]]},
        "report_state": state_report(agent),
    }
    return {f"rpc {name}": partial(lab.agent.call, name, **given) for name, given in calls.items()}
