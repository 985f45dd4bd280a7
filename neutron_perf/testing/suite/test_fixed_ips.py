"""A port's further addresses cost a row each, and no statement."""

from functools import partial
from itertools import count

from neutron_perf.lab.settings import OVN
from neutron_perf.testing.counted_lab import CountedLab
from neutron_perf.testing.suite import building
from neutron_perf.testing.suite.runner import Operations, SuitePerf

READ = {"statements": 0, "rows": 1, "objects": 1, "ovsdb_commands": 0, "idl_rows": 0}
UPDATE = {"statements": 0, "rows": 6, "objects": 6}  # it reads the port six times
# For each address, OVN's driver looks for a virtual port and for the subnet's DHCP options.
UPDATE_ON_OVN = {"statements": 2, "rows": 7, "objects": 7, "ovsdb_commands": 1}
# That look is a member's list of ports, before which patch 50 reads the project's networks.
PATCHED_ON_OVN = UPDATE_ON_OVN | {"statements": 3}


def test_port_with_several_fixed_ips(lab: CountedLab, perf: SuitePerf) -> None:
    client = lab.member
    [network] = building.networks(client, 1)
    # With a second collection, a join of the two would multiply the rows.
    pairs = [{"ip_address": f"10.0.0.{200 + n}"} for n in range(2)]
    [port] = building.ports(client, [network], allowed_address_pairs=pairs)
    names = map(str, count())

    def build(size: int) -> None:
        addresses = [{"ip_address": f"10.0.0.{100 + n}"} for n in range(size)]
        client.update("ports", port["id"], fixed_ips=addresses)

    def rename() -> None:
        client.update("ports", port["id"], name=next(names))

    reads: Operations = {
        "show a port with fixed IPs": partial(client.show, "ports", port["id"]),
        "list a port by one of its fixed IPs": partial(
            client.list, "ports", fixed_ips="ip_address=10.0.0.100"
        ),
    }
    perf.limit_growth(build, reads, READ)
    on_ovn = PATCHED_ON_OVN if lab.settings.patched else UPDATE_ON_OVN
    limits = on_ovn if lab.settings.backend == OVN else UPDATE
    perf.limit_growth(build, {"update a port with fixed IPs": rename}, limits)
