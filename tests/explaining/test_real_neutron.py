"""The analysis on traces of real Neutron: healthy, as released, and with faults planted."""

import dataclasses
import io
import shutil
from pathlib import Path

import pytest
from rich.console import Console

from neutron_perf.explaining.explanation import Explanation, explain
from neutron_perf.explaining.report.findings import print_findings
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.client import Client
from tests.lab.traces import whole_trace

# These rest on time, which a busy or slow machine stretches. CPU time is no exception: the
# policy checks for a list of 20 ports fall on either side of cpu-bound's threshold.
TIMED = {"wait", "slow-statement", "timeout-risk", "long-transaction", "cpu-bound"}
TIMED |= {"lock-wait", "slow-request"}


class Examiner:
    def __init__(self, lab, role="admin"):
        self.lab = lab
        self.client = Client(lab.url, lab.headers(role))

    def trace(self, method, path, body=None, **query):
        return self.client.request(method, path, body, query=query, trace=True)

    def findings(self, *trace_ids, once_it_has=(), without=TIMED):
        self.lab.agent.wait_until_idle()
        traces = [whole_trace(self.lab, trace_id, *once_it_has) for trace_id in trace_ids]
        return [found for found in explain(traces).findings if found.kind not in without]

    def of_list(self, path, without=TIMED, **query):
        self.client.list(path, **query)
        return self.findings(self.trace("GET", path, **query).trace_id, without=without)

    def source(self, frame):
        """The line, with the next: a statement may take two."""
        lines = (Path(self.lab.neutron_folder) / frame.file).read_text().splitlines()
        return " ".join(lines[frame.line - 1 : frame.line + 1])

    def networks(self, count, **fields):
        return [net["id"] for net in self.client.create_many("networks", [fields] * count)]


@pytest.mark.parametrize("role", ["admin", "member"])
def test_ordinary_requests_give_no_false_finding(clean_lab, role):
    examiner = Examiner(clean_lab, role)
    [network] = examiner.networks(1)
    examiner.client.create("subnets", network_id=network, ip_version=4, cidr="10.0.0.0/24")
    examiner.client.create_many("ports", [{"network_id": network}] * 12)
    examiner.networks(8)
    resources = {
        "network": {},
        "subnet": {"network_id": network, "ip_version": 4, "cidr": "10.1.0.0/24"},
        "port": {"network_id": network},
        "router": {},
        "security_group": {"name": "web"},
    }
    for _ in ("cold", "warm"):
        answers = []
        for key, fields in resources.items():
            path = f"{key.replace('_', '-')}s"
            answers.append(examiner.trace("POST", path, {key: fields}))
            one = f"{path}/{answers[-1].body[key]['id']}"
            answers.append(examiner.trace("GET", one))
            answers.append(examiner.trace("GET", path))
            answers.append(examiner.trace("PUT", one, {key: {"name": "renamed"}}))
            answers.append(examiner.trace("DELETE", one))
    # Neutron shuffles all of the lab's 10,000 free tunnel ids to choose one.
    [found] = examiner.findings(*(answer.trace_id for answer in answers))
    assert (found.kind, found.operation) == ("scan", "POST /v2.0/networks")
    assert found.evidence["table"] == "ml2_vxlan_allocations"
    assert "random()" in found.statement.lower()


def test_the_three_trunk_effects(clean_lab):
    examiner = Examiner(clean_lab)
    client = examiner.client
    clean_lab.agent.pause()
    [network] = examiner.networks(1)
    parent, *ports = client.create_many("ports", [{"network_id": network}] * 14)
    *subports, last = (
        {"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": vlan}
        for vlan, port in enumerate(ports, 1)
    )
    trunk = client.create("trunks", port_id=parent["id"], sub_ports=subports)
    device = client.update("ports", parent["id"], **boot_fields(clean_lab.agent.host))["device_id"]

    bind = clean_lab.agent.call("update_subport_bindings", parent_port_id=parent["id"])
    findings = examiner.findings(bind.trace_id, once_it_has=["rpc update_subport_bindings"])
    [cascade] = [found for found in findings if found.kind == "cascade"]
    assert (cascade.operation, cascade.evidence["repeats"]) == ("rpc update_subport_bindings", 12)
    assert "core_plugin.update_port(" in examiner.source(cascade.where)
    assert "for port_id in port_ids" in examiner.source(cascade.loop)
    costs = [line.statements for line in cascade.inside]
    assert costs == sorted(costs, reverse=True)
    assert cascade.evidence["statements"] / 3 < sum(costs) < cascade.evidence["statements"]
    assert {"update_port", "dispatch_event"} <= {line.place.function for line in cascade.inside}

    add = examiner.trace("PUT", f"trunks/{trunk['id']}/add_subports", {"sub_ports": [last]})
    for [found] in (examiner.findings(add.trace_id), examiner.of_list("ports", device_id=device)):
        assert (found.kind, found.where.file) == ("over-fetch", "neutron/services/trunk/plugin.py")
        assert "get_ports(" in examiner.source(found.where)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "is_slow"), [("26", True), ("27", False)])
def test_the_qos_port_list_before_and_after_its_fix(release, is_slow):
    with Lab(LabSettings(release=release)) as lab:
        examiner = Examiner(lab)
        policy = examiner.client.create("qos/policies", name="no rules")["id"]
        networks = examiner.networks(20, qos_policy_id=policy)
        examiner.client.create_many("ports", [{"network_id": network} for network in networks])
        found = examiner.of_list("ports")
    expected = [("n-plus-one", "neutron/services/qos/qos_plugin.py", 20)] if is_slow else []
    assert [(f.kind, f.where.file, f.evidence.get("repeats")) for f in found] == expected


FAULTS = [
    (
        "db/models/allowed_address_pair.py",
        'lazy="selectin", cascade="delete"',
        'lazy="select", cascade="delete"',
    ),
    (
        "db/db_base_plugin_v2.py",
        "        return [\n            self._make_subnet_dict(",
        "        for each in subnet_objs:\n"
        "            self._get_network(context, each.network_id)\n"
        "        return [\n            self._make_subnet_dict(",
    ),
    (
        "db/l3_db.py",
        "        marker_obj = lib_db_utils.get_marker_obj(\n            self, context, 'router',",
        "        sum(number * number for number in range(30_000_000))\n"  # for several samples
        "        marker_obj = lib_db_utils.get_marker_obj(\n            self, context, 'router',",
    ),
    ("db/extra_dhcp_opt/models.py", "lazy='selectin'", "lazy='joined'"),
    ("db/models/tag.py", "lazy='selectin'", "lazy='joined'"),
]
POLICY = {"get_subnet": "rule:network_owner or rule:shared or role:admin"}


def planted(lab, copy, faults):
    """A copy of the lab's Neutron, with these changes."""
    ignore = shutil.ignore_patterns("tests", "locale")
    shutil.copytree(Path(lab.neutron_folder) / "neutron", copy / "neutron", ignore=ignore)
    for name, sound, broken in faults:
        file = copy / "neutron" / name
        assert sound in file.read_text(), name
        file.write_text(file.read_text().replace(sound, broken, 1))
    return copy


@pytest.fixture(scope="module")
def faulty(lab, lab_settings, tmp_path_factory):
    source = planted(lab, tmp_path_factory.mktemp("faulty"), FAULTS)
    with Lab(dataclasses.replace(lab_settings, source=source, policy=POLICY)) as running:
        yield Examiner(running)


def test_a_planted_lazy_load(faulty):
    [network] = faulty.networks(1)
    faulty.client.create_many("ports", [{"network_id": network}] * 8)
    [found] = faulty.of_list("ports", network_id=network)
    assert (found.kind, found.evidence["relationship"]) == (
        "n-plus-one",
        "Port.allowed_address_pairs",
    )
    assert "allowed_address_pairs" in faulty.source(found.where)
    assert found.also[0].file == "neutron/db/models/allowed_address_pair.py"
    assert 'lazy="select"' in faulty.source(found.also[0])


def test_a_planted_loop_is_named_rather_than_its_helper(faulty):
    subnet = {"ip_version": 4, "cidr": "10.0.0.0/24", "enable_dhcp": False}
    faulty.client.create_many("subnets", [{"network_id": n, **subnet} for n in faulty.networks(6)])
    [found] = faulty.of_list("subnets")
    assert found.kind == "n-plus-one"
    assert "self._get_network(context, each.network_id)" in faulty.source(found.where)


def test_planted_busy_python(faulty):
    [found] = faulty.of_list("routers", without=TIMED - {"cpu-bound"})
    assert (found.kind, found.where.function) == ("cpu-bound", "get_routers")


def test_a_planted_join(faulty):
    [network] = faulty.networks(1)
    options = [{"opt_name": f"option-{number}", "opt_value": "1"} for number in range(8)]
    groups = faulty.client.create_many("security-groups", [{"name": "web"}] * 8)
    port = faulty.client.create(
        "ports",
        network_id=network,
        extra_dhcp_opts=options,
        security_groups=[group["id"] for group in groups],
    )
    [found] = faulty.of_list("ports", id=port["id"])
    assert (found.kind, found.evidence["rows"]) == ("row-explosion", 64)
    assert "extradhcpopts" in found.evidence["joins"]


def test_the_backref_that_multiplies_is_the_line_to_change(faulty):
    [network] = faulty.networks(1)
    groups = [group["id"] for group in faulty.client.create_many("security-groups", [{}] * 5)]
    ports = [{"network_id": network, "security_groups": groups}] * 2
    for port in faulty.client.create_many("ports", ports):
        tags = {"tags": [f"tag-{number}" for number in range(50)]}
        faulty.client.request("PUT", f"ports/{port['id']}/tags", tags)
    [found] = faulty.of_list("ports", network_id=network)
    assert (found.kind, found.where.function) == ("row-explosion", "get_ports")
    assert found.evidence["multipliers"] == "StandardAttribute.tags, Port.security_groups"
    assert found.to_json()["also"][0]["file"] == "neutron/db/models/tag.py"
    assert faulty.source(found.also[0]).strip().startswith("backref=orm.backref('tags', lazy=")
    assert found.declaration[3:] == ("lazy='joined'", "lazy='selectin'")
    console = Console(file=io.StringIO(), width=200)
    print_findings(console, Explanation([found], [], [], []))
    assert f"Change {found.also[0]}" in console.file.getvalue()


def test_a_rule_that_loads_a_parent_is_named_in_the_operators_file_or_in_the_defaults(faulty):
    member = Examiner(faulty.lab, "member")
    networks = faulty.networks(6, shared=True)
    subnet = {"ip_version": 4, "cidr": "10.0.0.0/24", "enable_dhcp": False}
    faulty.client.create_many("subnets", [{"network_id": n, **subnet} for n in networks])

    def rules(path):
        # Once only: Neutron keeps a parent's owner for five seconds.
        every = member.findings(member.trace("GET", path).trace_id)
        return [f for f in every if f.declaration and f.declaration.what == "policy rule"]

    [found] = rules("subnets")
    assert (found.kind, found.also[0].file) == ("n-plus-one", "policy.yaml")
    assert found.declaration.name == "get_subnet"
    assert "%(network:" in found.declaration.setting
    [file] = Path(faulty.lab.folder).rglob("policy.yaml")
    assert "get_subnet" in file.read_text().splitlines()[found.also[0].line - 1]
    assert found.also[1][::2] == ("neutron/conf/policies/base.py", "network_owner")
    assert "%(network:" in faulty.source(found.also[1])


@pytest.mark.releases
def test_work_for_fields_that_were_left_out(clean_lab):
    examiner = Examiner(clean_lab)
    [network] = examiner.networks(1)
    examiner.client.create_many("ports", [{"network_id": network}] * 40)
    assert examiner.of_list("ports") == []
    [found] = examiner.of_list("ports", fields=["id", "tags"])
    assert (found.kind, found.where.function) == ("unused-fields", "get_ports")
    left_out = found.evidence["left_out"].split(", ")
    assert "security_groups" in left_out and "tags" not in left_out
    assert "eager load" not in found.summary  # Which one gives `tags` is not known.
    [found] = examiner.of_list("ports", fields="id")
    assert "eager load" in found.summary
