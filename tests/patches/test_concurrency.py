"""Patched Neutron under uWSGI, on MariaDB and RabbitMQ, with the simulated agent at work."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.client import Client
from tests.conftest import new_vhost
from tests.databases.cluster import galera
from tests.lab.client import Api
from tests.patches import fallbacks
from tests.patches.trunks import boot, new_trunk

CLIENTS = 4


@pytest.fixture(scope="module")
def galera_url(tmp_path_factory):
    with galera(tmp_path_factory.mktemp("galera")) as cluster:
        yield cluster.url


@pytest.fixture(
    scope="module",
    params=[
        "database",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("mysql", "galera")),
    ],
)
def deployment(request):
    database_url = request.getfixturevalue(f"{request.param}_url")
    with new_vhost() as transport:
        settings = LabSettings(patched=True, database=database_url, transport=transport)
        with Lab(settings) as lab:
            yield lab


def booted_trunk(lab, spare_ports):
    api = Api(lab)
    parent = api.port_on_new_network()
    ports = [api.create("port", network_id=parent["network_id"]) for _ in range(spare_ports)]
    trunk = api.create("trunk", port_id=parent["id"])
    api.boot(parent["id"])
    return trunk, ports


def change(lab, trunk, action, port, vlan):
    subport = {"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": vlan}
    return Api(lab).request("PUT", f"trunks/{trunk['id']}/{action}", {"sub_ports": [subport]})


def vlans(sub_ports):
    return {subport["port_id"]: subport["segmentation_id"] for subport in sub_ports}


def test_concurrent_adds_and_removes_lose_nothing(deployment):
    trunk, ports = booted_trunk(deployment, CLIENTS * 2)

    def client(number):
        chance, mine = random.Random(number), {}
        own = list(enumerate(ports, 1))[number::CLIENTS]
        for _ in range(7):
            vlan, port = chance.choice(own)
            if mine.pop(port["id"], None):
                action = "remove_subports"
            else:
                action, mine[port["id"]] = "add_subports", vlan
            answer = change(deployment, trunk, action, port, vlan)
            assert answer.status_code == 200, answer.text
            listed = vlans(answer.json()["sub_ports"])
            assert {p["id"]: listed[p["id"]] for _, p in own if p["id"] in listed} == mine
        return mine

    with ThreadPoolExecutor(CLIENTS) as pool:
        expected = dict(item for mine in pool.map(client, range(CLIENTS)) for item in mine.items())
    deployment.agent.wait_until_idle()

    api = Api(deployment)
    assert vlans(api.show("trunk", trunk["id"])["sub_ports"]) == expected
    details = api.show("port", trunk["port_id"])["trunk_details"]["sub_ports"]
    assert {subport["port_id"]: subport["mac_address"] for subport in details} == {
        port["id"]: port["mac_address"] for port in ports if port["id"] in expected
    }
    hosts = {api.show("port", port_id)["binding:host_id"] for port_id in expected}
    assert hosts == {deployment.agent.host}


def test_one_of_the_clients_that_race_for_a_vlan_gets_it(deployment):
    trunk, ports = booted_trunk(deployment, CLIENTS)
    with ThreadPoolExecutor(CLIENTS) as pool:
        answers = list(pool.map(lambda p: change(deployment, trunk, "add_subports", p, 7), ports))
    statuses = [answer.status_code for answer in answers]
    assert sorted(statuses) == [200] + [409] * (CLIENTS - 1)
    winner = ports[statuses.index(200)]["id"]
    assert vlans(Api(deployment).show("trunk", trunk["id"])["sub_ports"]) == {winner: 7}


def test_chunks_that_race_each_other_and_the_api_lose_nothing(deployment):
    """A real agent reports the parent up while it still waits for the subports' binding."""
    agent, client = deployment.agent, Client(deployment.url, deployment.headers())
    agent.wait_until_idle()
    agent.pause()
    try:
        trunk = boot(deployment, client, new_trunk(client, 12))
        parent, ports = trunk["port_id"], list(vlans(trunk["sub_ports"]))
        with ThreadPoolExecutor(CLIENTS) as pool:
            binding = pool.submit(agent.call, "update_subport_bindings", parent_port_id=parent)
            report = pool.submit(agent.call, "update_device_list", devices_up=[parent])
            for port in ports[::3]:
                client.update("ports", port, name="renamed")
        assert len(binding.result().result[trunk["id"]]) == len(ports)
        assert report.result().result["devices_up"] == [parent]
        fallbacks.take(deployment)  # a chunk may lose these races
        assert agent.call("update_device_list", devices_up=ports).result["devices_up"] == ports
    finally:
        agent.resume()
    found = client.list("ports", id=ports)
    assert {(port["binding:vif_type"], port["status"]) for port in found} == {("ovs", "ACTIVE")}
    assert {port["id"] for port in found if port["name"]} == set(ports[::3])
