"""What patches 73 to 77 change. Neutron boots once for each step, on the same data.

Run from the checkout: python -m benchmarks.routers
"""

import importlib.util
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from neutron_perf.lab import LabSettings
from neutron_perf.lab.services import database
from neutron_perf.patching import applying
from neutron_perf.testing import measure
from neutron_perf.testing.counted_lab import CountedLab

INTERFACES, ROUTERS = 8, 4
# Patches 74 and 76 each change another call.
STEPS = ("73", "74,76", "77")


class Data(NamedTuple):
    tables: database.Snapshot
    outside: str
    inside: str
    routers: list[str]
    spare_subnet: str


def change_interface(lab: CountedLab, action: str, router: str, subnet: str) -> None:
    lab.admin.request("PUT", f"routers/{router}/{action}_router_interface", {"subnet_id": subnet})


def fill(lab: CountedLab) -> Data:
    """The first router has the interfaces, all on one network."""
    lab.agent.pause()
    create = lab.admin.create
    outside = create("networks", **{"router:external": True})["id"]
    create("subnets", network_id=outside, ip_version=4, cidr="198.51.100.0/24")
    gateway = {"network_id": outside}
    routers = [create("routers", external_gateway_info=gateway)["id"] for _ in range(ROUTERS)]
    inside = create("networks")["id"]
    spare, *subnets = (
        create("subnets", network_id=inside, ip_version=4, cidr=f"10.0.{number}.0/24")["id"]
        for number in range(INTERFACES + 1)
    )
    for subnet in subnets:
        change_interface(lab, "add", routers[0], subnet)
    lab.agent.register("L3 agent")
    lab.agent.call("get_router_ids")  # schedules the routers
    # The first sync also binds their ports.
    assert len(lab.agent.call("sync_routers", router_ids=routers).result) == ROUTERS
    lab.settle()
    return Data(database.snapshot(lab.database_url), outside, inside, routers, spare)


def report(lab: CountedLab, data: Data) -> None:
    @contextmanager
    def row(name: str) -> Iterator[None]:
        lab.settle()
        with measure(name) as cost:
            yield
        print(f"    {name:40}{cost.statements:6} statements{cost.objects:6} objects", flush=True)

    lab.agent.pause()
    database.restore(lab.database_url, data.tables)
    admin, router = lab.admin, data.routers[0]
    with row(f"add an interface to {INTERFACES}"):
        change_interface(lab, "add", router, data.spare_subnet)
    with row("create a port, after a network delete"):
        address = [{"subnet_id": data.spare_subnet}]
        port = admin.create("ports", network_id=data.inside, fixed_ips=address)["id"]
    with row("create a floating IP"):
        admin.create("floatingips", floating_network_id=data.outside, port_id=port)
    admin.delete("ports", port)
    with row("rename the router"):
        admin.update("routers", router, name="new")
    change_interface(lab, "remove", router, data.spare_subnet)
    with row(f"sync {ROUTERS} routers"):
        lab.agent.call("sync_routers", router_ids=data.routers)


def main() -> None:
    spec = importlib.util.find_spec("neutron")
    assert spec and spec.origin
    with tempfile.TemporaryDirectory() as scratch:
        settings = LabSettings(source=Path(scratch), rpc_response_timeout=600)
        shutil.copytree(Path(spec.origin).parent, Path(scratch, "neutron"))
        with CountedLab(settings) as lab:
            data = fill(lab)
            print("stock")
            report(lab, data)
        for step in STEPS:
            series = applying.series_for("29")
            print(*applying.in_place(Path(scratch), series, only=step), sep="\n")
            with CountedLab(settings) as lab:
                report(lab, data)


if __name__ == "__main__":
    main()
