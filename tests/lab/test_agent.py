import dataclasses
import shutil

import pytest

from neutron_perf.lab import AgentError, Lab
from neutron_perf.traces.tags import Layer
from tests.lab.client import Api
from tests.lab.traces import in_layer, whole_trace

pytestmark = pytest.mark.releases

SLOW_BINDING = """
import time
_bind = TrunkSkeleton.update_subport_bindings
def _bind_slowly(self, context, subports):
    ports = _bind(self, context, subports)
    time.sleep(4)
    return ports
TrunkSkeleton.update_subport_bindings = _bind_slowly
"""


@pytest.fixture
def api(clean_lab):
    return Api(clean_lab, traced=True)


def make_trunk(api, size):
    subports = [api.subport(vlan + 1) for vlan in range(size)]
    return api.create("trunk", port_id=api.port_on_new_network()["id"], sub_ports=subports)


def statuses(api, trunk):
    """Of the trunk, its parent and its subports."""
    api.lab.agent.wait_until_idle()
    trunk = api.show("trunk", trunk["id"])
    ports = [api.show("port", each["port_id"]) for each in (trunk, *trunk["sub_ports"])]
    return [each["status"] for each in (trunk, *ports)]


def calls_handled(api):
    """The agent's calls in the last request's trace, but for the filling of its cache."""
    trace = whole_trace(api.lab, api.trace_id, "rpc update_device_list")
    names = [span.name.removeprefix("rpc ") for span in in_layer(trace, Layer.RPC_HANDLER)]
    return [name for name in names if name not in ("push", "bulk_pull")]


def test_boot_wires_a_trunk_in_the_real_order_and_in_one_trace(api):
    trunk = make_trunk(api, 2)
    api.boot(trunk["port_id"])
    assert calls_handled(api) == [
        "pull",
        "update_subport_bindings",
        "update_trunk_status",
        "update_device_list",
    ]
    assert statuses(api, trunk) == ["ACTIVE"] * 4
    assert api.lab.agent.failures() == []


def test_subports_follow_adds_removes_and_the_unbinding(api):
    trunk = make_trunk(api, 1)
    api.boot(trunk["port_id"])
    subport = api.subport(9)
    api.succeed("PUT", f"trunks/{trunk['id']}/add_subports", {"sub_ports": [subport]})
    assert calls_handled(api) == [
        "update_subport_bindings",
        "update_trunk_status",
        "update_device_list",
    ]
    assert statuses(api, trunk) == ["ACTIVE"] * 4

    api.succeed("PUT", f"trunks/{trunk['id']}/remove_subports", {"sub_ports": [subport]})
    assert statuses(api, trunk) == ["ACTIVE"] * 3
    assert api.show("port", subport["port_id"])["status"] == "DOWN"

    api.update("port", trunk["port_id"], **{"binding:host_id": ""})
    assert statuses(api, trunk) == ["DOWN"] * 3
    assert api.lab.agent.failures() == []


def test_a_port_follows_its_admin_state(api):
    port_id = api.boot(api.port_on_new_network()["id"])["id"]
    for up, status in ((False, "DOWN"), (True, "ACTIVE")):
        api.update("port", port_id, admin_state_up=up)
        api.lab.agent.wait_until_idle()
        assert api.show("port", port_id)["status"] == status


def test_a_paused_agent_listens_and_plugs_nothing(api):
    api.lab.agent.pause()
    api.lab.agent.record()
    trunk = make_trunk(api, 1)
    api.boot(trunk["port_id"])
    assert statuses(api, trunk) == ["DOWN"] * 3
    pushed = {
        (push["resource_type"], push["resources"][0].get("id"))
        for push in api.lab.agent.notifications()
    }
    assert pushed >= {("Trunk", trunk["id"]), ("Port", trunk["port_id"])}


def test_each_call_is_answered_in_a_trace_of_its_own(api):
    agent = api.lab.agent
    agent.register("L3 agent")
    trunk = make_trunk(api, 1)
    port = api.boot(trunk["port_id"])
    router = api.create("router")
    port_id, network_id = port["id"], port["network_id"]
    devices = {"devices": [port_id]}
    calls = [
        ("get_device_details", {"device": port_id}, network_id),
        ("get_devices_details_list", devices, network_id),
        ("get_devices_details_list_and_failed_devices", devices, network_id),
        ("get_network_details", {"network": network_id}, network_id),
        ("update_device_down", {"device": port_id}, port_id),
        ("update_device_list", {"devices_up": [port_id], "devices_down": []}, port_id),
        ("security_group_info_for_devices", devices, port["security_groups"][0]),
        ("security_group_rules_for_devices", devices, port["security_groups"][0]),
        ("bulk_pull", {"resource_type": "Port", "filter_kwargs": {"id": [port_id]}}, network_id),
        ("get_network_info", {"network_id": network_id}, port_id),
        ("get_active_networks_info", {}, port_id),
        ("get_router_ids", {}, router["id"]),
        ("sync_routers", {"router_ids": [router["id"]]}, router["id"]),
        ("update_subport_bindings", {"parent_port_id": port_id}, trunk["sub_ports"][0]["port_id"]),
    ]
    for method, arguments, expected in calls:
        answer = agent.call(method, **arguments)
        assert expected in str(answer.result), method
        trace = whole_trace(api.lab, answer.trace_id, f"rpc {method}")
        assert trace.roots[0].name == f"agent {method}"


def test_an_unknown_call_lists_the_known(lab):
    with pytest.raises(AgentError, match="choose get_device_details"):
        lab.agent.call("get_device_detail")


@pytest.mark.slow
def test_a_checkout_that_outlasts_the_rpc_timeout_leaves_the_trunk_unwired(lab, tmp_path):
    skipped = shutil.ignore_patterns("tests", "locale")
    shutil.copytree(lab.neutron_folder / "neutron", tmp_path / "neutron", ignore=skipped)
    with (tmp_path / "neutron/services/trunk/rpc/server.py").open("a") as source:
        source.write(SLOW_BINDING)
    # Neutron 26 sets a trunk ACTIVE with its parent, whatever became of the subports.
    trunk_status = "ACTIVE" if lab.neutron_version.startswith("26.") else "BUILD"
    with Lab(dataclasses.replace(lab.settings, source=tmp_path, rpc_response_timeout=3)) as slow:
        api = Api(slow)
        trunk = make_trunk(api, 1)
        api.boot(trunk["port_id"])
        assert statuses(api, trunk) == [trunk_status, "ACTIVE", "DOWN"]
        assert slow.agent.failures() == [
            {
                "call": "update_subport_bindings",
                "error": "MessagingTimeout",
                "resource": trunk["id"],
            }
        ]
