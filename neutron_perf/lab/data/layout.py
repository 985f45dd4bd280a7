"""What a cloud is made of, and in which proportions.

The cloud is one endless seeded sequence of parts, and no part has more than one port. So it can
stop at any number of ports, and a larger cloud begins with the smaller one.
"""

import ipaddress
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from neutron_perf.lab.data import samples
from neutron_perf.lab.data.parts import Copier, Values

HOSTS_PER_NODE = 20
FEWEST_HOSTS, FEWEST_NODES = 3, 2
# New ports go to the newest hosts, so that each host ends with about as many as the others.
OPEN_HOSTS, OPEN_NODES = 10, 2
TUNNEL_RANGE = "100.64.0.0/10"
TAGS = ("production", "staging", "web", "database", "kubernetes", "backup")
AGENT_TYPES = (samples.OVS_AGENT, samples.L3_AGENT, samples.DHCP_AGENT)

# Sizes are log-normal: the mean and spread of the logarithm, and the most.
NETWORKS_PER_PROJECT = (1.1, 1.0, 200)
SERVERS_PER_NETWORK = (0.8, 1.0, 100)
RULES_PER_GROUP = (2.5, 1.0, 500)
SUBPORTS_PER_TRUNK = (1.3, 0.7, 30)
LAST_ADDRESS = 220  # at which a server may start, so that its subports still fit


@dataclass
class Host:
    """A compute host has an Open vSwitch agent. A network node has an L3 and a DHCP agent too."""

    name: str
    tunnel_ip: str
    agents: dict[str, str]  # each one's id, by its type
    port_ids: list[str] = field(default_factory=list)
    router_ids: list[str] = field(default_factory=list)
    network_ids: list[str] = field(default_factory=list)  # that its DHCP agent serves


Placed = tuple[Host, Values]


class Layout:
    def __init__(self, copier: Copier, seed: int, ports_per_host: int) -> None:
        self._ports_per_host = ports_per_host
        self.projects: list[str] = []
        self.hosts: list[Host] = []
        self.taken: set[str] = set()  # addresses that others have on the operator's networks
        self._copier, self._copy = copier, copier.copy
        self._random = random.Random(seed)
        self._turns: Counter[str] = Counter()
        self._computes: list[Placed] = []
        self._nodes: list[Placed] = []
        self._networks = 0
        self._tunnel_ips = self._addresses(TUNNEL_RANGE)
        self._outside = self._addresses(samples.EXTERNAL_RANGE)
        self._shared = self._addresses(samples.SHARED_RANGE)
        self.operator = self._copy("operator", **samples.OPERATOR_VNIS)
        self._steps = self._all_projects()

    def extend_to(self, ports: int) -> None:
        while self._copier.ports < ports:
            next(self._steps)

    def _all_projects(self) -> Iterator[object]:
        """Yields after each port."""
        while True:
            self.projects.append(f"{self._random.getrandbits(128):032x}")
            self._copy("project", project=self.projects[-1])
            if self._every(2, "storage"):
                self._copy("storage grant")
            if not self._every(3, "unmonitored"):
                self._copy("monitoring grant")
            limited = self._every(4, "policy") and bool(self._copy("policy"))
            for number in range(self._size(*NETWORKS_PER_PROJECT)):
                self._add_hosts()
                if not number or not self._every(6, "shared router"):
                    node = self._random.choice(self._nodes[-OPEN_NODES:])
                    if router := self._place("router", node, gateway=next(self._outside)):
                        node[0].router_ids.append(router["router"])
                    yield router
                yield from self._network(node, limited)

    def _network(self, node: Placed, limited: bool) -> Iterator[object]:
        self._networks += 1
        prefix = f"10.{128 + self._networks // 256 % 128}.{self._networks % 256}."
        network = self._copy("network", vni=samples.FIRST_VNI + self._networks, prefix=prefix)
        if self.projects[1:] and self._every(4, "network grant"):
            other = self._random.randrange(len(self.projects) - 1)
            self._copy("network grant", other_project=self.projects[other])
        self._group()
        node[0].network_ids.append(network["network"])
        yield self._place("dhcp", node)
        yield self._place("interface", node)
        self._last_address = 9
        for _ in range(self._size(*SERVERS_PER_NETWORK)):
            if self._last_address < LAST_ADDRESS:
                yield from self._server(prefix, limited)

    def _group(self) -> None:
        self._copy("group")
        for port in self._random.sample(range(1, 10_000), self._size(*RULES_PER_GROUP)):
            if self._every(10, "remote group"):
                self._copy("remote group rule", rule_port=port)
            else:
                self._copy("rule", rule_port=port, remote=f"10.{port // 256}.{port % 256}.0/24")

    def _server(self, prefix: str, limited: bool) -> Iterator[object]:
        def address() -> str:
            self._last_address += 1
            return f"{prefix}{self._last_address}"

        host = self._random.choice(self._computes[-OPEN_HOSTS:])
        if self._every(50, "trunk") and "trunk" in self._copier.parts:
            yield self._place("trunk", host, address=address())
            for vlan in range(self._size(*SUBPORTS_PER_TRUNK)):
                yield self._place("subport", host, address=address(), vlan=100 + vlan)
        elif self._every(10, "shared"):
            yield self._place("shared server", host, address=next(self._shared))
        elif samples.WITH_SECOND in self._copier.parts and self._every(12, "second address"):
            yield self._place(samples.WITH_SECOND, host, address=address(), second=address())
        elif samples.WITH_PAIR in self._copier.parts and self._every(25, "address pair"):
            yield self._place(samples.WITH_PAIR, host, address=address())
        else:
            yield self._place("server", host, address=address())
            if self._every(3, "tags"):
                for tag in self._random.sample(TAGS, 2):
                    self._copy("tag", tag=tag)
            if limited and self._every(2, "limited"):
                self._copy("server's policy")
            if self._every(4, "floating"):
                yield self._copy("floating IP", outside=next(self._outside))
            elif "second address" in self._copier.parts and self._every(10, "second address"):
                self._copy("second address", address=address())
            if "address pair" in self._copier.parts and self._every(25, "address pair"):
                self._copy("address pair")

    def _place(self, part: str, where: Placed, **marks: object) -> Values:
        host, values = where
        self._copier.use(values)
        if copy := self._copy(part, **marks):
            host.port_ids.append(copy["port"])
        return copy

    def _add_hosts(self) -> None:
        hosts = self._copier.ports / self._ports_per_host
        while len(self._computes) < max(FEWEST_HOSTS, hosts):
            name = f"{samples.COMPUTE}{len(self._computes) + 1}"
            self._computes.append(self._host("host", name, host=name))
        while len(self._nodes) < max(FEWEST_NODES, hosts / HOSTS_PER_NODE):
            name = f"{samples.NETWORK_NODE}{len(self._nodes) + 1}"
            identity = samples.dhcp_identity(name)
            self._nodes.append(self._host("node", name, node=name, identity=identity))

    def _host(self, part: str, name: str, **marks: str) -> Placed:
        copy = self._copy(part, tunnel_ip=next(self._tunnel_ips), **marks)
        agents = {kind: copy[kind] for kind in AGENT_TYPES if kind in copy}
        self.hosts.append(Host(name, copy["tunnel_ip"], agents))
        return self.hosts[-1], copy

    def _addresses(self, cidr: str) -> Iterator[str]:
        addresses = map(str, ipaddress.ip_network(cidr).hosts())
        next(addresses)  # the gateway's
        return (address for address in addresses if address not in self.taken)

    def _every(self, period: int, what: str) -> bool:
        """True the first time, so that even a small cloud has one of everything."""
        self._turns[what] += 1
        return self._turns[what] % period == 1

    def _size(self, mean: float, spread: float, most: int) -> int:
        return min(max(round(self._random.lognormvariate(mean, spread)), 1), most)
