"""A fill and a dump on real OVN, judged by Neutron's own comparison of its database with OVN's."""

import contextlib
import dataclasses
import re
import subprocess

import pytest
import sqlalchemy

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.client import Client
from neutron_perf.lab.data import northbound
from neutron_perf.lab.inside import MAINTENANCE
from tests.lab.backends import skip_unless_it_can_run, tool

SETTINGS = LabSettings(backend="ovn", fill=40)
# It warns of every host and of every port with a QoS policy, without looking into OVN.
# The tool also loads the PVLAN plugin, which the lab does not.
ALWAYS = "New host |Host |Port QoS policy missing|pvlan_pg"
COMPLAINT = re.compile(rf" (?:WARNING|ERROR) \S+ovn_db_sync \[.*?\] (?!{ALWAYS})(.*)")


@pytest.fixture(scope="module")
def filled():
    skip_unless_it_can_run(SETTINGS)
    with Lab(SETTINGS) as lab:
        lab.fill(120)
        yield lab


@pytest.fixture
def admin(filled):
    with contextlib.closing(Client(filled.url, filled.headers())) as client:
        yield client


def servers(client):
    return client.list("ports", device_owner=["compute:nova", "trunk:subport"])


def ports_up_in_ovn(lab):
    find = ("--bare", "--columns=name", "find", "Logical_Switch_Port", "up=true")
    return set(tool(lab, "ovn-nbctl", *find).split())


def test_every_server_is_up_on_a_living_chassis(filled, admin):
    ports = servers(admin)
    assert {port["device_owner"] for port in ports} == {"compute:nova", "trunk:subport"}
    assert {port["status"] for port in ports} == {"ACTIVE"}
    assert {port["id"] for port in ports} <= ports_up_in_ovn(filled)
    alive = {agent["host"] for agent in admin.list("agents") if agent["alive"]}
    assert alive == {filled.agent.host, *(host.name for host in filled.cloud.hosts)}


def test_each_port_has_its_own_addresses_and_groups_in_ovn(filled, admin):
    """Neutron's sync compares neither, nor the QoS rules."""
    north = filled.agent.north
    rows = {row["name"]: row for row in north.select("Logical_Switch_Port")}
    members = {row["name"]: str(row["ports"]) for row in north.select("Port_Group")}
    ports = servers(admin)
    limited = {dict(row["external_ids"][1])["neutron:port_id"] for row in north.select("QoS")}
    assert limited
    assert limited == {port["id"] for port in ports if port["qos_policy_id"]}
    assert any(port["fixed_ips"][1:] for port in ports)
    assert any(port["allowed_address_pairs"] for port in ports)
    for port in ports:
        row = rows[port["id"]]
        addresses = (
            each["ip_address"] for each in port["fixed_ips"] + port["allowed_address_pairs"]
        )
        assert set(row["port_security"].split()) == {port["mac_address"], *addresses}
        groups = {f"pg_{group.replace('-', '_')}" for group in port["security_groups"]}
        holders = {name for name, held in members.items() if row["_uuid"][1] in held}
        assert holders == {"neutron_pg_drop", *groups}


def test_a_reset_brings_back_what_was_deleted(filled, admin):
    before = set(northbound.read(filled.agent.north))
    admin.delete("ports", admin.list("floatingips")[0]["port_id"])
    admin.create("networks")
    assert set(northbound.read(filled.agent.north)) != before
    filled.reset()
    assert set(northbound.read(filled.agent.north)) == before


def test_neutrons_sync_finds_only_what_was_taken_out(filled, admin):
    [network] = admin.list("networks", name="storage")
    tool(filled, "ovn-nbctl", "ls-del", f"neutron-{network['id']}")
    complaints = COMPLAINT.findall(filled.sync_ovn())
    filled.reset()
    assert complaints
    assert [each for each in complaints if network["id"] not in each] == []


@pytest.mark.slow
def test_the_maintenance_worker_finds_nothing_to_repair(filled):
    with filled.running_background(MAINTENANCE):
        log = filled.logs[MAINTENANCE].read_text()
    assert "Maintenance task thread has started" in log
    assert COMPLAINT.findall(log) == []
    assert "bumped revision number" not in log


@pytest.mark.slow
def test_a_dump_gets_a_northbound_database(database_url, tmp_path):
    skip_unless_it_can_run(SETTINGS)
    settings, file = dataclasses.replace(SETTINGS, database=database_url), tmp_path / "dump.sql"
    with Lab(settings) as lab:
        url = sqlalchemy.make_url(lab.database_url)
        login = [f"-h{url.host}", f"-P{url.port or 3306}", f"-u{url.username}"]
        login.append(f"--password={url.password or ''}")
        subprocess.run(["mysqldump", *login, f"--result-file={file}", url.database], check=True)
    with Lab(dataclasses.replace(settings, fill=0, from_dump=file)) as lab:
        ports = servers(Client(lab.url, lab.headers()))
        assert {port["status"] for port in ports} == {"ACTIVE"}
        assert {port["id"] for port in ports} <= ports_up_in_ovn(lab)
        assert COMPLAINT.findall(lab.sync_ovn()) == []
