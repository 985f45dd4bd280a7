"""Trunks to measure, for the tests and the benchmark."""

import time

from neutron_perf.traces import tags
from neutron_perf.traces.trace_reader import read_traces

BULK = 64


def create_all(client, kind, bodies):
    parts = (bodies[start : start + BULK] for start in range(0, len(bodies), BULK))
    return [item for part in parts for item in client.create_many(kind, part)]


def new_trunk(client, size, own_networks=False):
    """Under "spare" is one more subport, not added."""
    networks = create_all(client, "networks", [{}] * (size + 2 if own_networks else 1))
    homes = [{"network_id": network["id"]} for network in networks]
    cidr = "10.0.0.0/24" if own_networks else "10.0.0.0/19"
    create_all(client, "subnets", [home | {"ip_version": 4, "cidr": cidr} for home in homes])
    ports = create_all(client, "ports", homes if own_networks else homes * (size + 2))
    *sub_ports, spare = (
        {"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": vlan}
        for vlan, port in enumerate(ports[1:], 1)
    )
    return client.create("trunks", port_id=ports[0]["id"], sub_ports=sub_ports) | {"spare": spare}


def boot(lab, client, trunk):
    """The device takes the trunk's id."""
    binding = {"binding:host_id": lab.agent.host, "device_owner": "compute:nova"}
    client.update("ports", trunk["port_id"], device_id=trunk["id"], **binding)
    return trunk


def add_one(client, trunk, **options):
    body = {"sub_ports": [trunk["spare"]]}
    return client.request("PUT", f"trunks/{trunk['id']}/add_subports", body, **options)


def remove_it(client, trunk):
    client.request("PUT", f"trunks/{trunk['id']}/remove_subports", {"sub_ports": [trunk["spare"]]})


def bind_subports(lab, trunk):
    """Make the agent's call, and return the costs of its handler."""
    answer, costs = call(lab, "update_subport_bindings", parent_port_id=trunk["port_id"])
    bound = [port["binding:vif_type"] for port in answer[trunk["id"]]]
    assert bound == ["ovs"] * len(trunk["sub_ports"])
    return costs


def call(lab, method, **arguments):
    """The answer to an agent's call, and the costs of its handler."""
    made = lab.agent.call(method, **arguments)
    for _ in range(600):
        for trace in read_traces([lab.trace_folder], lambda problem: None):
            for span in trace.spans if trace.trace_id == made.trace_id else ():
                if span.name == f"rpc {method}" and tags.PARTIAL not in span.tags:
                    return made.result, span.costs
        time.sleep(0.1)
    raise TimeoutError("the handler's trace did not arrive")
