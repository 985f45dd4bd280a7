"""Real Neutron on real OVN: databases, ovn-northd, ovn-controller and a switch."""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.lab import AgentError, Lab, LabSettings
from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.serving import instructions
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer
from tests.lab import accounting, backends
from tests.lab.backends import nova_events, plugged_ports, timeline_of, tool
from tests.lab.client import Api
from tests.lab.traces import eventually, in_layer, whole_trace

STORY = [
    "created",
    "binding requested",
    "bound",
    "reported up",
    "report taken",
    "L2 block lifted",
    "ACTIVE",
    "Nova notified",
]


@pytest.fixture(scope="module")
def ovn_settings():
    release = os.environ.get("NEUTRON_PERF_TEST_RELEASE") or None
    settings = LabSettings(backend="ovn", follow_ports=True, release=release)
    backends.skip_unless_it_can_run(settings)
    return settings


@pytest.fixture(scope="module")
def ovn(ovn_settings):
    devices = set(psutil.net_if_stats())
    with Lab(ovn_settings) as lab:
        assert set(psutil.net_if_stats()) == devices
        yield lab
        pids = [pid for pids in lab.pids.values() for pid in pids]
    assert not any(map(psutil.pid_exists, pids))
    assert not lab.switch_folder.exists()


@pytest.fixture(scope="module")
def network(ovn):
    return Api(ovn).port_on_new_network()["network_id"]


@pytest.fixture(scope="module")
def booted(ovn, network):
    """A port's id, and the traces of its creation and its boot."""
    api = Api(ovn, traced=True)
    port_id = api.create("port", network_id=network, name="s3cret-name")["id"]
    creation = api.trace_id
    # OVN's event for the new row blocks the port again. Let it pass, as Nova's pace does.
    eventually(lambda: handled(ovn, port_id, "LogicalSwitchPortCreateEvent"))
    api.boot(port_id)
    return port_id, creation, api.trace_id


def handled(lab, port_id, event):
    roots = (trace.roots[0] for trace in backends.all_traces(lab))
    events = (root for root in roots if root.name == f"ovsdb event {event}")
    return next((root for root in events if root.tags.get(tag.PORT_ID) == port_id), None)


def test_the_chassis_claims_a_booted_port_and_nova_hears_of_it(ovn, booted):
    port_id = booted[0]
    assert Api(ovn).show("port", port_id)["status"] == "ACTIVE"
    chassis = tool(ovn, "ovn-sbctl", "get", "Chassis", ovn.agent.host, "_uuid")
    assert tool(ovn, "ovn-sbctl", "get", "Port_Binding", port_id, "chassis") == chassis
    eventually(lambda: "network-vif-plugged" in nova_events(ovn, port_id))
    assert ovn.agent.failures() == []


def test_a_transaction_shows_its_commands_and_no_value(ovn, booted):
    port_id, creation, _ = booted
    trace = whole_trace(ovn, creation, "ovsdb transaction OVN_Northbound")
    span = in_layer(trace, Layer.OVSDB)[0]
    assert span.tags[tag.OVSDB_COMMANDS].startswith("AddLSwitchPortCommand=1,PgAddPortCommand=2")
    assert "in create_port" in span.tags[tag.STACK]
    assert 0 <= span.tags[tag.OVSDB_WAIT_US] <= span.duration_us
    parts = {each.name: each for each in trace.spans if each.parent_id == span.span_id}
    command = parts["ovsdb command AddLSwitchPortCommand"]
    assert "create_port" in command.tags[tag.STACK].splitlines()[1]
    assert span.costs.cpu_us >= command.costs.cpu_us + parts["ovsdb client"].costs.cpu_us > 0
    assert trace.ovsdb_counts["ovsdb_commands"] >= span.tags[tag.COMMANDS_RUN] >= 3
    assert tag.ERROR not in span.tags

    timeline_of(ovn, port_id, *STORY)
    port = Api(ovn).show("port", port_id)
    exported = "".join(file.read_text() for file in ovn.trace_folder.glob("*.json"))
    in_ovn = tool(ovn, "ovn-nbctl", "list", "Logical_Switch_Port", port_id)
    for value in (port["name"], port["mac_address"], port["fixed_ips"][0]["ip_address"]):
        assert value in in_ovn
        assert value not in exported


def test_the_event_of_ovn_continues_the_story_of_the_port(ovn, booted):
    port_id, creation, boot = booted
    events = timeline_of(ovn, port_id, *STORY).events
    assert set(events) == set(STORY)
    assert (events["created"].trace_id, events["bound"].trace_id) == (creation, boot)
    times = [events[name].time_us for name in STORY[:-1]]
    assert times == sorted(times)
    handler = handled(ovn, port_id, "LogicalSwitchPortUpdateUpEvent")
    assert handler.start_us < events["ACTIVE"].time_us < handler.end_us
    assert handler.costs.statements > 0


def test_explain_shows_the_stages(ovn, booted, capsys):
    timeline_of(ovn, booted[0], *STORY)
    assert main(["explain", "-v", str(ovn.trace_folder)]) == 0
    shown = capsys.readouterr().out
    for words in ("OVSDB transactions", "lifting the L2 block", "notifying Nova", booted[0]):
        assert words in shown


def test_boots_at_once_all_finish_and_are_unplugged_again(ovn, network):
    def boot(_):
        return Api(ovn).create("port", network_id=network, **boot_fields(ovn.agent.host))["id"]

    with ThreadPoolExecutor(3) as pool:
        deleted, unbound, kept = ports = list(pool.map(boot, range(3)))
    ovn.agent.wait_until_idle()
    api = Api(ovn)
    assert [api.show("port", each)["status"] for each in ports] == ["ACTIVE"] * 3
    api.update("port", kept, name="renamed")
    api.succeed("DELETE", f"ports/{deleted}")
    api.update("port", unbound, **{"binding:host_id": ""})
    eventually(lambda: [each for each in ports if each in plugged_ports(ovn)] == [kept])


def test_waiting_covers_a_trunk_and_its_subports(ovn, network):
    api = Api(ovn)
    parent, child = (api.create("port", network_id=network)["id"] for _ in range(2))
    subport = {"port_id": child, "segmentation_type": "vlan", "segmentation_id": 7}
    trunk = api.create("trunk", port_id=parent, sub_ports=[subport])
    api.boot(parent)
    assert api.show("trunk", trunk["id"])["status"] == "ACTIVE"
    assert api.show("port", child)["status"] == "ACTIVE"


def test_routers_are_those_of_ovn(ovn):
    router = Api(ovn).create("router")
    assert router["id"] in tool(ovn, "ovn-nbctl", "lr-list")


def test_the_counters_have_all_the_cpu_time_with_the_idl_busy(ovn, booted):
    earlier = accounting.assert_the_rows_add_up(ovn)[0]
    accounting.churn(ovn, 2)
    eventually(
        lambda: accounting.counted_seconds(ovn)[accounting.IDL] > earlier[accounting.IDL] + 0.1
    )
    rows = accounting.assert_the_rows_add_up(ovn)[0]
    assert {"background OVN southbound IDL", "background neutron-perf counters"} <= rows.keys()
    assert not [name for name in rows if "Thread-" in name]


def test_a_port_that_never_comes_up_is_a_failure(ovn, network, monkeypatch):
    api = Api(ovn)
    controller = psutil.Process(ovn.pids["ovn-controller"][0])
    controller.suspend()
    try:
        port = api.create("port", network_id=network, **boot_fields(ovn.agent.host))
        with pytest.raises(TimeoutError, match=port["id"]):
            ovn.agent.wait_until_idle(0.1)
        monkeypatch.setattr(ovn.agent, "plug_seconds", 0.1)
        ovn.agent.wait_until_idle()
    finally:
        controller.resume()
    assert ovn.agent.failures() == [{"call": "plug", "error": "NotActive", "resource": port["id"]}]


def test_it_says_what_it_runs_and_what_it_cannot_do(ovn):
    assert ovn.description.agent == "ovn"
    version = ovn.description.backend_version.removeprefix("OVN ")
    assert f"ovn-northd {version}" in tool(ovn, "ovn-northd", "--version")
    assert f"OVN_RUNDIR={ovn.switch_folder}" in instructions(ovn, None, None)
    with pytest.raises(AgentError, match="only the simulated agent"):
        ovn.agent.call("get_router_ids")


def test_its_daemons_listen_on_no_network(ovn):
    daemons = [pids[0] for name, pids in ovn.pids.items() if name.startswith("ov")]
    assert len(daemons) == 6
    assert [psutil.Process(pid).net_connections("inet") for pid in daemons] == [[]] * 6


def test_while_it_is_paused_events_wait_for_the_owner(ovn, network):
    api = Api(ovn)
    ovn.agent.pause()
    try:
        port_id = api.create("port", network_id=network, **boot_fields(ovn.agent.host))["id"]
        eventually(lambda: tool(ovn, "ovn-nbctl", "lsp-get-up", port_id) == "up")
        assert api.show("port", port_id)["status"] == "DOWN"
        ovn.agent.wait_until_idle()
        assert api.show("port", port_id)["status"] == "ACTIVE"
    finally:
        ovn.agent.resume()


def test_a_reset_empties_ovn_and_the_switch_too(ovn, network):
    """The last test on this lab."""
    assert network in tool(ovn, "ovn-nbctl", "ls-list")
    ovn.agent.pause()
    ovn.reset()
    assert tool(ovn, "ovn-nbctl", "show") == ""
    groups = tool(ovn, "ovn-nbctl", "--bare", "--columns=name,ports", "list", "Port_Group")
    assert groups == "neutron_pg_drop"
    eventually(lambda: "iface-id" not in plugged_ports(ovn))
    api = Api(ovn)
    port_id = api.port_on_new_network()["id"]
    eventually(lambda: handled(ovn, port_id, "LogicalSwitchPortCreateEvent"))
    api.boot(port_id)
    assert api.show("port", port_id)["status"] == "ACTIVE"


@pytest.mark.slow
def test_it_starts_behind_keystone(ovn_settings):
    with Lab(dataclasses.replace(ovn_settings, keystone=True)) as lab:
        assert Api(lab).succeed("GET", "agents")["agents"][0]["alive"]


@pytest.mark.slow
def test_a_refused_token_stops_the_start_with_its_reason(ovn_settings, monkeypatch):
    monkeypatch.setattr(Lab, "headers", lambda lab: {"X-Auth-Token": "nobody"})
    with pytest.raises(UserError, match="answered 401 to GET agents"), Lab(ovn_settings):
        pass


@pytest.mark.slow
def test_the_shipped_baselines_repeat_exactly(ovn_settings):
    release = ["--release", ovn_settings.release] if ovn_settings.release else []
    assert main(["check", "--backend", "ovn", "--exact", "--repeat", "3", *release]) == 0


@pytest.mark.slow
def test_several_workers_share_the_events(ovn_settings, database_url, transport_url):
    settings = dataclasses.replace(ovn_settings, database=database_url, transport=transport_url)
    with Lab(settings) as lab:
        api = Api(lab, traced=True)
        network = api.port_on_new_network()["network_id"]
        ports = [
            api.create("port", network_id=network, **boot_fields(lab.agent.host))["id"]
            for _ in range(12)
        ]
        lab.agent.wait_until_idle()
        for port_id in ports:
            timeline_of(lab, port_id, "bound", "L2 block lifted", "ACTIVE", "Nova notified")
        roots = [trace.roots[0] for trace in backends.all_traces(lab)]
        handlers = {root.process.tags[tag.PID] for root in roots if root.layer == Layer.OVSDB_EVENT}
        assert len(handlers) == 2
        accounting.churn(lab, 5)
        assert handlers <= accounting.counting_pids(lab)
        accounting.assert_the_rows_add_up(lab)
