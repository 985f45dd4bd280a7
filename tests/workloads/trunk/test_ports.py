from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.client import Client
from neutron_perf.workloads.trunk.ports import CopiedPorts, TrunkPorts
from tests.lab.traces import whole_trace


def test_copied_ports_cost_a_binding_what_ports_from_the_api_do(clean_lab):
    client = Client(clean_lab.url, clean_lab.headers())
    clean_lab.agent.pause()
    made = TrunkPorts(client, lambda count: None)
    copied = CopiedPorts(client, lambda count: None, clean_lab)
    costs = []
    for ports in (made, made, copied):
        parent, subports = ports.parent(), ports.subports(range(1, 4))
        client.create("trunks", port_id=parent, sub_ports=subports)
        client.update("ports", parent, **boot_fields(clean_lab.agent.host))
        call = clean_lab.agent.call("update_subport_bindings", parent_port_id=parent)
        clean_lab.agent.wait_until_idle()
        name = "rpc update_subport_bindings"
        [handler] = (s for s in whole_trace(clean_lab, call.trace_id, name).spans if s.name == name)
        costs.append(handler.costs[:2])
    assert costs[1] == costs[2]
    assert len(client.list("security-groups")) == 1

    bound = client.list("ports", id=[subport["port_id"] for subport in subports])
    assert {port["binding:vif_type"] for port in bound} == {"ovs"}
    networks = client.list("networks", id=[port["network_id"] for port in bound])
    assert len({network["provider:segmentation_id"] for network in networks}) == 3
