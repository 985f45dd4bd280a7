"""Neutron's own Open vSwitch and DHCP agents, in the lab's namespace."""

import os

import psutil
import pytest

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.traces.tags import Layer
from tests.conftest import new_vhost
from tests.lab import backends
from tests.lab.backends import plugged_ports, timeline_of, tool
from tests.lab.client import Api
from tests.lab.traces import eventually, in_layer, whole_trace

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ovs(database_url):
    with new_vhost() as transport:
        settings = LabSettings(
            backend="ovs",
            dhcp_agent=True,
            follow_ports=True,
            database=database_url,
            transport=transport,
            api_workers=1,
            release=os.environ.get("NEUTRON_PERF_TEST_RELEASE") or None,
        )
        backends.skip_unless_it_can_run(settings)
        devices = set(psutil.net_if_stats())
        with Lab(settings) as lab:
            yield lab
            assert set(psutil.net_if_stats()) == devices
            namespace = namespace_of(lab.pids["agent"][0])
        eventually(lambda: namespace not in map(namespace_of, psutil.pids()))
        assert not [each for each in command_lines() if str(lab.folder) in each]


def namespace_of(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/net")
    except OSError:
        return None


def command_lines():
    return [" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])]


def test_the_switch_and_the_agents_share_a_namespace_of_their_own(ovs):
    namespaces = {namespace_of(ovs.pids[name][0]) for name in ("agent", "dhcp", "ovs-vswitchd")}
    assert len(namespaces) == 1
    assert namespaces.isdisjoint({namespace_of(os.getpid()), None})


def test_a_boot_passes_both_blocks(ovs):
    api = Api(ovs, traced=True)
    network = api.port_on_new_network()["network_id"]
    port = api.boot(api.create("port", network_id=network, device_owner="compute:nova")["id"])
    assert Api(ovs).show("port", port["id"])["status"] == "ACTIVE"
    assert port["mac_address"] in tool(ovs, "ovs-ofctl", "-OOpenFlow13", "dump-flows", "br-int")
    assert any("dnsmasq" in each and port["network_id"] in each for each in command_lines())

    story = ("details fetched", "reported up", "L2 block lifted", "DHCP block lifted", "ACTIVE")
    events = timeline_of(ovs, port["id"], *story, "Nova notified").events
    assert events["details fetched"].service == "neutron-openvswitch-agent"
    assert events["L2 block lifted"].service == "neutron-rpc-server"
    loop = whole_trace(ovs, events["details fetched"].trace_id, "rpc update_device_list")
    assert loop.roots[0].name == "task OVSNeutronAgent.process_network_ports"
    assert in_layer(loop, Layer.OVSDB)[0].name == "ovsdb transaction Open_vSwitch"

    api.succeed("DELETE", f"ports/{port['id']}")
    eventually(lambda: port["id"] not in plugged_ports(ovs))


def test_the_agent_wires_a_trunk(ovs):
    api = Api(ovs)
    parent, subport = api.port_on_new_network(), api.subport(7)
    trunk = api.create("trunk", port_id=parent["id"], sub_ports=[subport])
    api.boot(parent["id"])
    assert api.show("trunk", trunk["id"])["status"] == "ACTIVE"
    assert api.show("port", subport["port_id"])["status"] == "ACTIVE"
    assert ovs.agent.failures() == []
