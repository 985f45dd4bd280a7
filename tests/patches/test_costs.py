"""What patched Neutron pays for each subport. benchmarks/patches.py measures the times."""

import pytest

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.client import Client
from neutron_perf.workloads.trunk.ports import TrunkPorts
from tests.patches.bulk_scenario import OTHER_HOST
from tests.patches.many_subports import trunk_life
from tests.patches.trunks import add_one, bind_subports, boot, call, new_trunk, remove_it

SIZES = (3, 8)


@pytest.fixture(scope="module")
def patched():
    with Lab(LabSettings(patched=True)) as lab:
        lab.agent.pause()
        yield lab


@pytest.fixture(scope="module")
def client(patched):
    return Client(patched.url, patched.headers())


@pytest.fixture(scope="module")
def trunks(patched, client):
    return [boot(patched, client, new_trunk(client, size, own_networks=True)) for size in SIZES]


def per_subport(counts):
    return (counts[1] - counts[0]) / (SIZES[1] - SIZES[0])


@pytest.mark.parametrize("path", ["ports?device_id={id}", "ports/{port_id}"])
def test_reading_the_parent(client, trunks, path):
    costs = [client.request("GET", path.format(**trunk), trace=True).timing for trunk in trunks]
    assert per_subport([cost["objects"] for cost in costs]) == 1
    assert per_subport([cost["statements"] for cost in costs]) == 0


def test_booting_and_moving(patched, client, trunks):
    """Within a chunk, a subport costs only the statements that write its own rows."""
    patched.agent.register("Open vSwitch agent", host=OTHER_HOST, tunnel_ip="192.0.2.2")
    small, large = (statements_of_a_life(patched, client, trunk) for trunk in trunks)
    slopes = {step: per_subport([small[step], large[step]]) for step in small}
    assert slopes == {"bind": 5, "parent up": 1, "up": 2, "up again": 0, "down": 2, "move": 6}


def test_a_hundred_subports_take_at_most_eight_statements_each(patched, client):
    patched.agent.register("Open vSwitch agent", host=OTHER_HOST, tunnel_ip="192.0.2.2")
    trunk = boot(patched, client, new_trunk(client, 100))
    statements = statements_of_a_life(patched, client, trunk)
    assert max(statements.values()) <= 8 * 100, statements


def statements_of_a_life(lab, client, trunk):
    def report(up=(), down=()):
        _, costs = call(lab, "update_device_list", devices_up=up, devices_down=down)
        return costs.statements

    ports = [subport["port_id"] for subport in trunk["sub_ports"]]
    lab.agent.call("dhcp_ready_on_ports", port_ids=[trunk["port_id"], *ports])
    statements = {"bind": bind_subports(lab, trunk).statements}
    statements |= {"parent up": report([trunk["port_id"]]), "up": report(ports)}
    assert {port["status"] for port in client.list("ports", id=ports)} == {"ACTIVE"}
    statements |= {"up again": report(ports), "down": report(down=ports)}
    report(ports)
    client.update("ports", trunk["port_id"], **{"binding:host_id": OTHER_HOST})
    return statements | {"move": bind_subports(lab, trunk).statements}


def test_adding_one(client, trunks):
    objects = []
    for trunk in trunks:
        objects.append(add_one(client, trunk, trace=True).timing["objects"])
        remove_it(client, trunk)
    assert per_subport(objects) == 1


def test_many_subports_on_networks_of_their_own(client):
    ports = TrunkPorts(client, lambda count: None)
    parent, subports = ports.parent(), ports.subports(range(1, SIZES[1] + 1))
    few, more = (dict(trunk_life(client, parent, subports[:n], trace=True)) for n in SIZES)
    slopes = {
        name: per_subport([each[name].timing["statements"] for each in (few, more)]) for name in few
    }
    # Each is the subport's own row. SQLite gets the rows of an INSERT one by one.
    assert slopes == {"create": 1, "remove": 1, "add": 1, "delete": 1}
