"""On MariaDB, whatever goes wrong at a step of a chunk, each port fares as on stock Neutron."""

import pytest

from neutron_perf.lab.services import database
from tests.patches.bulk_scenario import OTHER_HOST, BulkScenario
from tests.patches.conftest import witnessed_lab
from tests.patches.many_subports import subport
from tests.patches.twins import Fault, Twins

THIRD_HOST = "third-host"

# For each step, whether an error there makes the chunk fall back.
BINDING = {
    "before_update": True,
    "precommit_update": True,
    "update_port_precommit unbound": True,
    "after_update unbound": False,
    "update_port_postcommit unbound": False,
    "bind_port unbound": False,
    "before_update binding": True,
    "update_port_precommit ovs": True,
    "after_update ovs": False,
    "update_port_postcommit ovs": False,
}
REPORTING = {
    "before_update": True,
    "update_port_precommit ovs": True,
    "update_port_postcommit ovs": False,
    "after_update ovs": False,
}
ERRORS = ("error", "deadlock")
CHANGES = ("rename", f"move {THIRD_HOST}", f"move-and-plug {THIRD_HOST}", "delete")


def cases(steps, actions, *in_ci):
    assert all(step in steps and action in actions for step, action in in_ci)
    return [
        pytest.param(step, action, marks=() if (step, action) in in_ci else pytest.mark.slow)
        for step in steps
        for action in actions
    ]


def outside_transactions(steps):
    """Inside one, a concurrent change would wait for its locks. test_concurrency races those."""
    return [step for step in steps if "precommit" not in step]


@pytest.fixture(scope="module")
def cloud(database_url):
    with (
        witnessed_lab(database=database_url) as stock,
        witnessed_lab(database=database_url, patched=True) as patched,
        Twins(stock, patched) as twins,
    ):
        scenario = BulkScenario(twins)
        scenario.add_host(OTHER_HOST)
        scenario.add_host(THIRD_HOST)
        yield scenario, scenario.network(), database.snapshot(stock.database_url)


@pytest.fixture
def bulk(cloud):
    """What one test leaves different does not fail the next."""
    scenario, _, tables = cloud
    for lab in scenario.twins.labs:
        database.restore(lab.database_url, tables)
    scenario.twins.seen.clear()
    return scenario


@pytest.fixture
def plain(cloud):
    return {"network_id": cloud[1]}


def moving_trunk(bulk, plain):
    """The first subport goes alone, and the other three are a chunk."""
    trunk, ports = bulk.trunk(*[plain] * 5)
    bulk.bind(trunk)
    bulk.move(trunk, OTHER_HOST)
    return trunk, ports


@pytest.mark.parametrize(
    ("step", "action"),
    cases(
        BINDING,
        ERRORS,
        ("update_port_precommit ovs", "deadlock"),
        ("update_port_postcommit ovs", "deadlock"),
        ("after_update unbound", "error"),
    ),
)
def test_an_error_while_a_trunk_moves(bulk, plain, step, action):
    trunk, ports = moving_trunk(bulk, plain)
    # Stock stops at a port that it cannot bind, where a chunk has bound its later ports too.
    culprit = ports[-1] if (step, action) == ("bind_port unbound", "error") else ports[2]
    with bulk.twins.faults(Fault(culprit, step, action)):
        bound = bulk.bind(trunk, replays=BINDING[step])
    if action == "deadlock":
        assert [port["binding:host_id"] for port in bound] == [OTHER_HOST] * len(ports)


@pytest.mark.parametrize(
    ("step", "change"),
    cases(outside_transactions(BINDING), CHANGES, ("bind_port unbound", f"move {THIRD_HOST}")),
)
def test_a_concurrent_change_while_a_trunk_moves(bulk, plain, step, change):
    trunk, ports = moving_trunk(bulk, plain)
    with bulk.twins.faults(Fault(ports[2], step, change)):
        bulk.bind(trunk, replays=None)


@pytest.mark.parametrize(
    ("step", "action"),
    cases(
        REPORTING,
        ERRORS,
        ("update_port_precommit ovs", "deadlock"),
        ("update_port_postcommit ovs", "deadlock"),
    ),
)
def test_an_error_in_a_report(bulk, plain, step, action):
    ports, seen = bulk.servers(3, **plain), bulk.twins.seen
    for direction, event in (("up", "network-vif-plugged"), ("down", "network-vif-unplugged")):
        earlier = seen["nova", event]
        with bulk.twins.faults(Fault(ports[1], step, action)):
            answer = bulk.report(**{direction: ports}, replays=REPORTING[step])
        assert seen["nova", event] >= earlier + 2
        assert action == "error" or not answer[f"failed_devices_{direction}"]
        bulk.report(**{direction: ports})


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize(
    ("step", "change"),
    cases(
        ["read", *outside_transactions(REPORTING)],
        CHANGES,
        ("read", f"move {THIRD_HOST}"),
        ("before_update", f"move-and-plug {THIRD_HOST}"),
    ),
)
def test_a_later_port_changes_during_a_report(bulk, plain, step, change, direction):
    ports = bulk.servers(3, **plain)
    if direction == "down":
        bulk.report(up=ports)
    with bulk.twins.faults(Fault(ports[0], step, change, victim=ports[1])):
        bulk.report(**{direction: ports}, replays=None)


@pytest.mark.parametrize(
    ("owner", "method"),
    [
        ("CORE", "update_port_status"),
        ("endpoint", "update_device_up"),
        ("subscriber", "provisioning_complete"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in (
                *(("CORE", "update_port"), ("CORE", "_commit_port_binding")),
                *(("endpoint", "update_device_down"), ("endpoint", "_handle_port_binding")),
                ("driver", "get_subnets_from_fixed_ips"),
                ("L3_ROUTER_NAT", "dvr_handle_new_service_port"),
                ("PORTFORWARDING", "_process_port_request"),
            )
        ),
    ],
)
def test_out_of_tree_code_is_called_for_each_port(bulk, plain, owner, method):
    trunk, ports = bulk.trunk(*[plain] * 4)
    with bulk.twins.planted("subclasses", [owner, method]):
        bulk.bind(trunk, replays=None)
        bulk.report(up=ports, replays=None)
        bulk.report(down=ports, replays=None)
    assert bulk.twins.seen["override", method] >= len(ports)
    # The other owners are only not skipped within a chunk.
    assert bool(bulk.twins.seen["fallback"]) == (owner in ("CORE", "endpoint", "subscriber"))


def test_ids_and_hosts_in_upper_case(bulk, plain):
    """MariaDB matches them, and stores them as they were given."""
    twins, loud = bulk.twins, {"network_id": plain["network_id"].upper()}
    parent, *ports = bulk.ports(*[plain] * 4, loud, *[plain] * 2)
    trunk, _ = bulk.trunk_of(parent, *ports)
    assert len(bulk.bind(trunk)) == len(ports)
    bulk.report(up=[*ports[:2], ports[2].upper(), *ports[2:], parent])
    bulk.report(down=ports, host=twins.host.upper())
    bulk.report(down=[ports[0].upper(), *ports])
    bulk.move(trunk, twins.host.upper())
    assert len(bulk.bind(trunk)) == len(ports)
    bulk.report(up=ports)
    bulk.report(up=ports, host=twins.host.upper())

    # Stock takes a subport in upper case only if the port's network is too, and then cannot
    # show the parent.
    path, more = f"trunks/{trunk['id']}", bulk.ports(plain, plain, loud)
    for port, taken in ((more[1], False), (more[2], True)):
        body = {"sub_ports": [subport(more[0], 50), subport(port.upper(), 51)]}
        assert bool(twins.request("admin", "PUT", f"{path}/add_subports", body)) == taken
    twins.call("update_subport_bindings", parent_port_id=parent)
    bulk.report(up=[*more, *ports])
    for port, taken in ((more[2], False), (more[2].upper(), True)):
        body = {"sub_ports": [{"port_id": more[0]}, {"port_id": port}]}
        assert bool(twins.request("admin", "PUT", f"{path}/remove_subports", body)) == taken


def test_ports_wait_for_the_dhcp_agent_too(bulk):
    twins = bulk.twins
    ports = bulk.servers(4, network_id=bulk.network(enable_dhcp=True))
    twins.call("dhcp_ready_on_ports", port_ids=ports[:2])
    bulk.report(up=ports)
    assert twins.seen["nova", "network-vif-plugged"] == 2
    twins.call("dhcp_ready_on_ports", port_ids=ports[2:])
    assert twins.seen["nova", "network-vif-plugged"] == 4
    assert twins.seen["cast", "port_create_end"]


def test_an_address_pair_on_another_subnet_with_a_distributed_router(bulk):
    network = bulk.network()
    routed = bulk.add_distributed_router(network)
    fields = {"network_id": network, "ip_version": 4, "cidr": "10.1.0.0/24", "enable_dhcp": False}
    unrouted = bulk.twins.create("subnet", **fields, **bulk.project)["id"]
    ports = bulk.servers(
        2,
        network_id=network,
        fixed_ips=[{"subnet_id": unrouted}],
        allowed_address_pairs=[{"ip_address": routed["allocation_pools"][0]["end"]}],
    )
    bulk.twins.seen.clear()
    bulk.report(up=ports)
    assert bulk.twins.seen["cast", "add_arp_entry"] == 2


def test_a_trunk_leaves_its_distributed_router_behind(bulk):
    """Only the last port to leave takes the router off the host."""
    routed = {"network_id": bulk.network()}
    bulk.add_distributed_router(**routed)
    trunk, _ = moving_trunk(bulk, routed)
    bulk.twins.seen.clear()
    bulk.bind(trunk)
    assert bulk.twins.seen["chunked"]
    assert bulk.twins.seen["cast", "router_removed_from_agent"] == 1


@pytest.mark.slow
def test_the_life_of_a_varied_trunk(bulk):
    bulk.live_a_varied_life()
    assert bulk.twins.seen["cast", "add_arp_entry"]
