"""Trunks of several chunks, taken through the agent's calls."""

import itertools

from tests.patches.scenario import SERVER, UNKNOWN
from tests.patches.twins import Fault

OTHER_HOST = "other-host"
NETWORK_NUMBERS = itertools.count(1)  # scenarios may share a lab


class BulkScenario:
    def __init__(self, twins):
        self.twins = twins
        self.project = {"project_id": twins.project_id("member")}

    def boot_with_a_failing_driver(self):
        """Each fault is in a chunk with good ports."""
        plain, other = ({"network_id": self.network()} for _ in range(2))
        trunk, ports = self.trunk(plain, *(plain, other) * 4)
        faults = self.twins.faults
        with faults(
            Fault(ports[2], "update_port_postcommit ovs"),
            Fault(ports[6], "update_port_precommit unbound"),
        ):
            assert len(self.bind(trunk, replays=True)) == len(ports) - 2
        assert self.status(trunk) == "DEGRADED"
        with faults(Fault(ports[6], "update_port_precommit unbound")):
            self.report(up=[trunk["port_id"], *ports[:2], UNKNOWN, ports[1]])
        with faults(Fault(ports[4], "update_port_precommit ovs")):
            self.report(up=ports, replays=True)
        with faults(Fault(ports[3], "update_port_postcommit ovs")):
            answer = self.report(down=[*ports[2:], "tap" + ports[0][:11]])
        assert answer["failed_devices_down"] == [ports[3]]

    def stop_at_an_unbindable_port(self):
        plain = {"network_id": self.network()}
        unreachable = {"network_id": self.network("vlan", "elsewhere")}
        trunk, _ = self.trunk(plain, plain, plain, plain, unreachable, plain)
        assert self.bind(trunk) == []
        assert self.status(trunk) == "ERROR"

    def live_a_varied_life(self):
        """Boot, restart the agent, move to another host, and go down."""
        twins = self.twins
        plain, routed = {"network_id": self.network()}, {"network_id": self.network()}
        cidr = self.add_distributed_router(**routed)["cidr"]
        policy = twins.create("policy", is_default=False, **self.project)["id"]
        rule = {"minimum_bandwidth_rule": {"min_kbps": 100}}
        twins.request("admin", "POST", f"qos/policies/{policy}/minimum_bandwidth_rules", rule)
        pairs = {"allowed_address_pairs": [{"ip_address": f"{cidr.removesuffix('.0/24')}.200"}]}
        trunk, ports = self.trunk(
            plain,
            *(plain, plain | {"qos_policy_id": policy}, routed, routed | pairs, plain | pairs),
            *({"network_id": self.network("vlan", "public")} for _ in range(3)),
            plain | {"security_groups": [], "port_security_enabled": False},
            plain | {"admin_state_up": False},
            *(plain | {"fixed_ips": []}, plain | {"fixed_ips": []}),
            {"network_id": self.network(service_types=["compute:x"]), "device_owner": "compute:x"},
            plain | {"binding:host_id": OTHER_HOST},
            plain | {"device_owner": "trunk:subport"},
        )
        everything = [trunk["port_id"], *ports]
        assert len(self.bind(trunk)) == len(ports)
        self.report(up=everything)
        self.report(up=everything, refresh_tunnels=True)
        self.report(down=everything[:1])
        self.report(up=[*ports[:2], trunk["port_id"], *ports[2:4]])

        self.add_host(OTHER_HOST)
        self.move(trunk, OTHER_HOST)
        # As a subport, the port on the subnet with a service type can move no more.
        [stuck] = set(ports) - {port["id"] for port in self.bind(trunk, replays=True)}
        body = {"sub_ports": [{"port_id": stuck}]}
        assert twins.request("admin", "PUT", f"trunks/{trunk['id']}/remove_subports", body)
        self.report(up=ports[:4], down=ports[4:])
        self.report(up=everything, host=OTHER_HOST)
        self.report(down=everything, host=OTHER_HOST)

    def add_distributed_router(self, network_id):
        """Returns the subnet that it is on."""
        request = self.twins.request
        router = self.twins.create("router", distributed=True, **self.project)["id"]
        [subnet] = request("admin", "GET", f"subnets?network_id={network_id}")["subnets"]
        interface = {"subnet_id": subnet["id"]}
        assert request("admin", "PUT", f"routers/{router}/add_router_interface", interface)
        return subnet

    def add_host(self, host):
        for lab in self.twins.labs:
            address = f"192.0.2.{2 if host == OTHER_HOST else 3}"
            lab.agent.register("Open vSwitch agent", host=host, tunnel_ip=address)

    def network(self, kind="vxlan", physical=None, **subnet):
        number = next(NETWORK_NUMBERS)
        provider = {"provider:network_type": kind, "provider:segmentation_id": 500 + number}
        if physical:
            provider["provider:physical_network"] = physical
        network = self.twins.create("network", mtu=1400, **provider, **self.project)["id"]
        subnet = {"ip_version": 4, "cidr": f"10.0.{number}.0/24", "enable_dhcp": False} | subnet
        self.twins.create("subnet", network_id=network, **subnet, **self.project)
        return network

    def ports(self, *ports):
        body = {"ports": [port | self.project for port in ports]}
        return [port["id"] for port in self.twins.request("admin", "POST", "ports", body)["ports"]]

    def servers(self, count, **fields):
        """Ports that Nova has bound."""
        fields |= {"device_owner": "compute:nova", "device_id": SERVER}
        return self.ports(*[{"binding:host_id": self.twins.host} | fields] * count)

    def trunk(self, *ports):
        """The first port is the parent. The others come back in the order that they are bound."""
        return self.trunk_of(*self.ports(*ports))

    def trunk_of(self, parent, *children):
        sub_ports = [
            {"port_id": port, "segmentation_type": "vlan", "segmentation_id": vlan}
            for vlan, port in enumerate(children, 1)
        ]
        trunk = self.twins.create("trunk", port_id=parent, sub_ports=sub_ports, **self.project)
        self.move(trunk, self.twins.host)
        return trunk, list(children)

    def move(self, trunk, host):
        fields = {"binding:host_id": host, "device_owner": "compute:nova", "device_id": SERVER}
        assert self.twins.request("admin", "PUT", f"ports/{trunk['port_id']}", {"port": fields})

    def bind(self, trunk, **options):
        answer = self.twins.call(
            "update_subport_bindings", parent_port_id=trunk["port_id"], **options
        )
        return answer[trunk["id"]]

    def report(self, up=(), down=(), **options):
        return self.twins.call("update_device_list", devices_up=up, devices_down=down, **options)

    def status(self, trunk):
        return self.twins.request("admin", "GET", f"trunks/{trunk['id']}")["trunk"]["status"]
