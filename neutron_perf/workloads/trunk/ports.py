"""Makes the trunk study's ports as cheaply as it can."""

import itertools
from collections.abc import Callable

from neutron_perf.lab import Lab
from neutron_perf.lab.bodies import provider_fields, subport_fields
from neutron_perf.lab.client import Client, Resource
from neutron_perf.lab.data.repeats import Repeater
from neutron_perf.lab.settings import SIMULATED

# Each bulk request is one transaction, and must be short enough for progress to show.
BULK = 32
# Wide enough for a port per trunk on each network, whatever the sizes.
CIDR = "10.0.0.0/20"
SUBNET = {"cidr": CIDR, "ip_version": 4, "enable_dhcp": False}
# Beyond the lab's own range, so that each copy has a row of its own in the table of tunnel ids.
FIRST_VNI = 5_000_000
COPIED_ABOVE = 64  # subports; the API makes fewer than that about as quickly


class TrunkPorts:
    """As in the published study, each of a trunk's subports has a network and subnet of its own.

    Trunks share those networks, but not ports: a port that was once bound is cheaper to bind
    again, and unbinding it costs as much as making another.
    """

    def __init__(self, client: Client, on_port: Callable[[int], None]) -> None:
        self._client = client
        self._on_port = on_port
        self._networks: list[str] = []  # by VLAN id; parents are on the first

    def parent(self) -> str:
        return self._ports(range(1))[0]

    def subports(self, vlans: range) -> list[Resource]:
        ports = []
        for start in range(0, len(vlans), BULK):
            made = self._ports(vlans[start : start + BULK])
            self._on_port(len(made))
            ports += made
        return list(map(subport_fields, ports, vlans))

    def _ports(self, vlans: range) -> list[str]:
        create = self._client.create_many
        missing = range(len(self._networks), vlans.stop)
        networks = create("networks", [{"name": f"neutron-perf-{vlan}"} for vlan in missing])
        create("subnets", [{"network_id": network["id"], **SUBNET} for network in networks])
        self._networks += [network["id"] for network in networks]
        ports = create("ports", [{"network_id": self._networks[vlan]} for vlan in vlans])
        return [port["id"] for port in ports]


class CopiedPorts(TrunkPorts):
    """The API makes one network with its subnet and port, and the rest are copies of its rows."""

    def __init__(self, client: Client, on_port: Callable[[int], None], lab: Lab) -> None:
        super().__init__(client, on_port)
        self._vnis = itertools.count(FIRST_VNI + 1)
        # A project's first network brings its default security group, which must not be copied.
        client.create("networks", name="neutron-perf-first")
        settle = lab.agent.wait_until_idle
        self._repeater = Repeater(lab.database_url, settle, self._make_sample, vni=FIRST_VNI)

    @staticmethod
    def suit(lab: Lab, size: int) -> bool:
        """A real back end would not hear of the copies, and a large database is slow to read."""
        settings = lab.settings
        is_empty = not (settings.fill or settings.from_dump)
        return size > COPIED_ABOVE and settings.backend == SIMULATED and is_empty

    def _make_sample(self) -> None:
        segment = provider_fields("vxlan", FIRST_VNI)
        network = self._client.create("networks", name="neutron-perf-NUMBER", **segment)["id"]
        self._client.create("subnets", network_id=network, **SUBNET)
        self._sample = self._client.create("ports", network_id=network)["id"]

    def _ports(self, vlans: range) -> list[str]:
        copies = self._repeater.repeat_many({"vni": next(self._vnis)} for _ in vlans)
        return [copy[self._sample] for copy in copies]
