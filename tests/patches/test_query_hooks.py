"""Whatever an out-of-tree query hook loads, stock and patched Neutron do the same."""

import contextlib

import pytest

from tests.patches.networks import new_network
from tests.patches.twins import Twins

IN_CI = ("joinedload",)
OTHERS = (
    *("subqueryload", "selectinload", "lazyload", "noload", "wildcard", "defer", "criteria"),
    *("nested", "contains_eager", "join", "no_eager_loads", "populate_existing"),
)


@pytest.fixture(scope="module")
def twins(stock_lab, patched_lab):
    with Twins(stock_lab, patched_lab) as twins:
        yield twins
    for lab in twins.labs:
        lab.reset()


@pytest.fixture(scope="module")
def resources(twins):
    network = new_network(twins, 1)
    addresses = {"cidr": "10.7.0.0/24", "dns_nameservers": ["192.0.2.9", "192.0.2.1"]}
    subnet = twins.create("subnet", "member", network_id=network, ip_version=4, **addresses)["id"]
    options = [{"opt_name": name, "opt_value": "1400"} for name in ("mtu", "26")]
    port = twins.create("port", "member", network_id=network, extra_dhcp_opts=options)["id"]
    twins.request("member", "PUT", f"ports/{port}/tags", {"tags": ["red", "blue"]})
    router = twins.create("router", "member")["id"]
    twins.request("member", "PUT", f"routers/{router}/add_router_interface", {"subnet_id": subnet})
    return {"network": network, "subnet": subnet, "port": port, "router": router}


@contextlib.contextmanager
def hooked(twins, kind):
    files = [lab.folder / "query-hook" for lab in twins.labs]
    try:
        for file in files:
            file.write_text(kind)
        yield
    finally:
        for file in files:
            file.unlink()


@pytest.mark.parametrize(
    "kind", [*IN_CI, *(pytest.param(kind, marks=pytest.mark.slow) for kind in OTHERS)]
)
def test_a_hook_gets_the_same_answers(twins, resources, kind):
    with hooked(twins, kind):
        answers = []
        for name, its_id in resources.items():
            answers.append(twins.request("member", "GET", f"{name}s/{its_id}"))
            twins.request("admin", "GET", f"{name}s")
            twins.request("member", "PUT", f"{name}s/{its_id}", {name: {"name": kind}})
        for host in (twins.host, ""):
            binding = {"port": {"binding:host_id": host}}
            twins.request("admin", "PUT", f"ports/{resources['port']}", binding)
    assert all(answers) if kind in IN_CI else any(answers)
