"""A port's timeline on real Neutron, with the simulated agent."""

from neutron_perf.lab.bodies import boot_fields
from neutron_perf.traces import tags as tag
from tests.lab.backends import timeline_of
from tests.lab.client import Api
from tests.lab.traces import whole_trace


def test_the_dhcp_block_holds_a_wired_port_back(clean_lab):
    lab, api = clean_lab, Api(clean_lab, traced=True)
    try:
        network = api.port_on_new_network()["network_id"]
        lab.agent.pause()
        port_id = api.create("port", network_id=network, device_owner="compute:nova")["id"]
        lab.agent.wait_until_idle()
        lab.agent.resume()
        api.boot(port_id)
        assert api.show("port", port_id)["status"] == "DOWN"
        ready = lab.agent.call("dhcp_ready_on_ports", port_ids=[port_id])
        timeline = timeline_of(lab, port_id, "created", "L2 block lifted", "ACTIVE")
    finally:
        lab.reset()
    assert timeline.events["DHCP block lifted"].trace_id == ready.trace_id
    assert list(timeline.stages) == [
        *("binding", "discovery", "wiring", "queue", "l2_block", "dhcp_block", "activation")
    ]
    assert timeline.stages["dhcp_block"] > 0
    assert sum(timeline.stages.values()) == timeline.total_us


def test_a_folded_report_keeps_the_events_of_every_port(witnessed_lab, configure):
    lab, api = witnessed_lab, Api(witnessed_lab)
    configure(max_spans=100)
    lab.agent.pause()
    try:
        network = api.port_on_new_network()["network_id"]
        fields = {"network_id": network, **boot_fields(lab.agent.host)}
        ports = [api.create("port", **fields)["id"] for _ in range(3)]
        lab.agent.tell("dhcp_ready_on_ports", port_ids=ports)
        call = lab.agent.call("update_device_list", devices_up=ports, devices_down=[])
        lab.agent.wait_until_idle()
        spans = whole_trace(lab, call.trace_id, "rpc update_device_list").spans
        for port_id in ports:
            api.succeed("DELETE", f"ports/{port_id}")
    finally:
        lab.agent.resume()
    assert any(span.name == "port active" for span in spans)  # the hook had no span of its own
    # Nova's events are sent in batches, by whichever request's thread comes first.
    marked = [s for s in spans if s.tags.get(tag.PORT_EVENT, "nova_notified") != "nova_notified"]
    marked.sort(key=lambda s: s.start_us)
    assert [(span.tags[tag.PORT_ID], span.tags[tag.PORT_EVENT]) for span in marked] == [
        (port_id, event) for port_id in ports for event in ("l2_lifted", "active")
    ]
