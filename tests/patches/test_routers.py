"""Stock and patched Neutron do the same with routers, network deletes and an edited policy."""

import os

import pytest

from tests.patches.networks import new_network
from tests.patches.twins import Twins


@pytest.fixture
def twins(stock_lab, patched_lab):
    with Twins(stock_lab, patched_lab) as twins:
        yield twins
    for lab in twins.labs:
        lab.reset()


def subnet_on(twins, network, cidr):
    version = 6 if ":" in cidr else 4
    return twins.create("subnet", "member", network_id=network, ip_version=version, cidr=cidr)["id"]


@pytest.mark.slow
@pytest.mark.parametrize("distributed", [False, True])
def test_interfaces_floating_ips_and_sync(twins, distributed):
    project = {"project_id": twins.project_id("member")}
    outside = new_network(twins, 1, **{"router:external": True})
    subnet_on(twins, outside, "198.51.100.0/24")
    policy = twins.create("policy", **project)["id"]
    gateways = [{"network_id": outside, "qos_policy_id": policy}, {"network_id": outside}, {}]
    routers = [
        twins.create("router", external_gateway_info=each, distributed=distributed, **project)["id"]
        for each in gateways
    ]
    inside, other = (new_network(twins, number) for number in (2, 3))
    cidrs = ("10.1.0.0/24", "10.2.0.0/24", "2001:db8:1::/64", "2001:db8:2::/64")
    subnets = [subnet_on(twins, inside, cidr) for cidr in cidrs]
    overlapping = subnet_on(twins, other, "10.1.0.0/25")

    def change(action, **interface):
        path = f"routers/{routers[0]}/{action}_router_interface"
        return twins.request("member", "PUT", path, interface)

    assert all(change("add", subnet_id=subnet) for subnet in subnets)
    assert not change("add", subnet_id=overlapping)
    port = twins.create("port", "member", network_id=inside, fixed_ips=[{"subnet_id": subnets[1]}])
    address = twins.create("floatingip", "member", floating_network_id=outside, port_id=port["id"])
    assert twins.request("member", "PUT", f"routers/{routers[0]}", {"router": {"name": "new"}})
    assert not twins.request("member:" + "f" * 32, "GET", f"routers/{routers[0]}")

    synced = twins.call("sync_routers", router_ids=routers)
    policies = {router["id"]: router.get("gw_port", {}).get("qos_policy_id") for router in synced}
    # The lab's L3 agent hosts no distributed router.
    assert policies == ({} if distributed else {routers[0]: policy, routers[1]: None})

    assert not change("remove", subnet_id=subnets[1])  # the floating IP uses it
    assert not change("remove", subnet_id=overlapping)
    path = f"floatingips/{address['id']}"
    assert twins.request("member", "PUT", path, {"floatingip": {"port_id": None}})
    assert all(change("remove", subnet_id=subnet) for subnet in reversed(subnets))
    assert twins.request("member", "DELETE", f"networks/{other}") == {}


def test_an_edited_policy_takes_effect_with_the_next_list(twins):
    for number, name in enumerate("abc", 1):
        new_network(twins, number, name=name)
    original = (twins.labs[0].folder / "policy.yaml").read_text()

    def listed_with(policy):
        for lab in twins.labs:
            file = lab.folder / "policy.yaml"
            later = file.stat().st_mtime + 1
            file.write_text(policy)
            os.utime(file, (later, later))
        networks = twins.request("member", "GET", "networks?name=a&name=b&name=c")["networks"]
        return sorted(network["name"] for network in networks)

    try:
        assert listed_with('{"get_network": "field:networks:name=b"}') == ["b"]
    finally:
        assert listed_with(original) == ["a", "b", "c"]
