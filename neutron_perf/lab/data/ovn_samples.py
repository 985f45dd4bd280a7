"""The samples on OVN, where chassis take the place of agents."""

from neutron_perf.lab.backends import chassis
from neutron_perf.lab.backends.ovn_host import OvnHost
from neutron_perf.lab.client import Resource
from neutron_perf.lab.config import FAR_NETWORK, PHYSICAL_NETWORK
from neutron_perf.lab.data import samples


def chassis_of(name: str, tunnel_ip: str) -> chassis.Chassis:
    if name.startswith(samples.NETWORK_NODE):
        return chassis.Chassis(name, tunnel_ip, (PHYSICAL_NETWORK, FAR_NETWORK), is_gateway=True)
    return chassis.Chassis(name, tunnel_ip, (PHYSICAL_NETWORK,), is_gateway=False)


class OvnSamples(samples.Samples):
    _agent: OvnHost
    # Out of the real chassis's reach, or it would host each gateway and build the cloud's flows.
    tunnel_type, external_network = "geneve", FAR_NETWORK
    # The cloud's first, because Neutron remembers the agent of a chassis that has gone.
    host, node = f"{samples.COMPUTE}1", f"{samples.NETWORK_NODE}1"

    def make(self) -> None:
        super().make()
        with self._part("revisions"):
            self._agent.accept_revisions()

    def _hosts(self) -> None:
        for part, name, address in (
            ("host", self.host, "203.0.113.101"),
            ("node", self.node, "203.0.113.102"),
        ):
            with self._part(part, tunnel_ip=address, **{part: name}):
                chassis.add(self._agent.south, [chassis_of(name, address)])

    def _project(self) -> None:
        # The driver lists rules when a group is deleted, which makes the caller's default group.
        with self._part("never copied"):
            self._admin.list("security-groups")
        super()._project()

    def _more_addresses(self, server: str, address: str) -> None:
        """Whole servers, because OVN keeps all of a port's addresses in one text."""
        first, second, third = (next(self._addresses) for _ in range(3))
        with self._part(samples.WITH_SECOND, address=first, second=second) as named:
            both = [{"ip_address": first}, {"ip_address": second}]
            named["port"] = self._plug(self._server(self._own, first, fixed_ips=both), self.host)
        with self._part(samples.WITH_PAIR, address=third) as named:
            pairs = [{"ip_address": f"{samples.PREFIX}254"}]
            port = self._server(self._own, third, allowed_address_pairs=pairs)
            named["port"] = self._plug(port, self.host)

    def _plug_router(self, port: Resource) -> str:
        """Only a gateway is claimed. An interface is on every chassis."""
        return self._report_up(port["id"], self.node)

    def _report_up(self, port_id: str, host: str) -> str:
        self._agent.wait_until_idle()
        self._agent.claim({port_id: host})
        self._agent.wait_until_idle()
        return port_id

    def _dhcp_port(self) -> None:
        """OVN answers DHCP itself."""

    def _unschedule(self, network: Resource) -> None:
        """There is no DHCP agent."""

    def _tell(self, method: str, **arguments: object) -> None:
        """No agent calls. The driver does the same by itself."""
