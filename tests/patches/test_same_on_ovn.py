"""Trunks on real OVN: patched Neutron does the same as stock, but in bulk."""

import re

import pytest

from neutron_perf.lab import LabSettings
from neutron_perf.trial.northbound import northbound
from tests.lab import backends
from tests.patches import fallbacks
from tests.patches.conftest import WITNESSED, witnessed_lab
from tests.patches.many_subports import ManySubports, costs_of_life, subport
from tests.patches.ovn_twins import REVISION, OvnTwins
from tests.patches.trunk_faults import planted

pytestmark = pytest.mark.slow

PORT = "Logical_Switch_Port"


@pytest.fixture(scope="module")
def twins():
    backends.skip_unless_it_can_run(LabSettings(backend="ovn"))
    plugins = [name for name in WITNESSED.service_plugins if name != "port_forwarding"]
    plugins.append("tests.patches.trunk_witness.OvnEvents")
    settings = {"backend": "ovn", "service_plugins": plugins, "plugin": True}
    with (
        witnessed_lab(**settings) as stock,
        witnessed_lab(**settings, patched=True) as patched,
        OvnTwins(stock, patched) as twins,
    ):
        yield twins


@pytest.fixture(scope="module")
def many(twins):
    return ManySubports(twins, 4, "geneve")


def attached(twins):
    ports = northbound(twins.labs[1])[PORT]
    return {port["name"] for port in ports if port["parent_name"]}


def ids(subports):
    return {subport["port_id"] for subport in subports}


def test_create_add_remove_and_delete(twins, many):
    subports = many.subports
    # A subport may have a binding of its own, with levels and a profile.
    binding = {"binding:host_id": twins.host, "binding:profile": {"own": "kept"}}
    assert twins.request("service", "PUT", f"ports/{subports[0]['port_id']}", {"port": binding})
    trunk = many.trunk(subports[:2])
    assert many.change(trunk, "add", subports[2:])
    assert attached(twins) == ids(subports)
    assert many.change(trunk, "remove", subports[::2])
    assert attached(twins) == ids(subports[1::2])
    many.delete(trunk)
    assert not attached(twins)


def test_bad_ports_do_not_fail_the_rest(twins, many):
    newer, missing = (subport(many.port(), vlan) for vlan in (50, 51))
    twins.nbctl("set", PORT, newer["port_id"], f'external_ids:"{REVISION}"=1000')
    twins.nbctl("lsp-del", missing["port_id"])
    first, *others = many.subports
    trunk = many.trunk([first, newer, others[0]])
    assert fallbacks.take(twins.labs[1])
    assert many.change(trunk, "add", [others[1], missing, others[2]])
    assert not fallbacks.take(twins.labs[1])  # OVN passes over a port that it lacks
    assert attached(twins) == ids(many.subports)
    many.delete(trunk)
    assert fallbacks.take(twins.labs[1])
    assert not attached(twins)


def test_costs(twins, many):
    parent = many.port()
    for lab in twins.labs:
        few, more = (costs_of_life(lab, parent, many.subports[:n]) for n in (2, 3))
        for name, (statements, commits) in more.items():
            per_subport = statements - few[name][0]
            assert per_subport <= 8 if lab.patches else per_subport > 8, name
            assert commits == (1 if lab.patches else 3), name


def test_more_than_one_chunk(twins, many):
    trunk = many.trunk(many.subports)
    assert attached(twins) == ids(many.subports)
    many.delete(trunk)
    assert not attached(twins)


def test_a_running_server(twins, many):
    def move(**binding):
        fields = {f"binding:{key}": value for key, value in binding.items()}
        fields |= {"device_owner": "compute:nova", "device_id": "server"}
        assert twins.request("service", "PUT", f"ports/{trunk['port_id']}", {"port": fields})

    def active():
        ports = twins.request("admin", "GET", "ports?status=ACTIVE&device_owner=trunk:subport")
        return {port["id"] for port in ports["ports"]}

    subports = many.subports
    trunk = many.trunk(subports[:2])
    twins.exact_revisions = False
    move(host_id=twins.host)
    assert many.change(trunk, "add", subports[2:])
    assert active() == ids(subports)
    move(profile={"migrating_to": "another-host"})
    assert many.change(trunk, "remove", subports[1:3])
    assert active() == ids(subports[::3])
    move(host_id="", profile={})
    many.delete(trunk)
    assert not attached(twins)


def test_the_comparison_sees_a_fault_that_only_ovn_shows(twins, many):
    """It comes last, because it leaves the twins different."""
    trunk, subports = many.trunk([]), [subport(many.port(), 7)]
    with planted(twins.labs[1], "wrong tag"), pytest.raises(AssertionError) as failure:
        many.change(trunk, "add", subports)
    _, *differences = str(failure.value).splitlines()
    only_the_tag = rf"/northbound/{PORT}/\d+/tag(_request)?: stock 7, changed 8"
    assert differences and all(re.fullmatch(only_the_tag, line) for line in differences)
