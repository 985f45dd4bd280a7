"""Has the running Neutron make one sample of each part of a cloud."""

import uuid

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.backends.agent import Agent
from neutron_perf.lab.bodies import provider_fields, rule_fields, share_fields, subport_fields
from neutron_perf.lab.client import Client, Resource
from neutron_perf.lab.config import PHYSICAL_NETWORK
from neutron_perf.lab.data.parts import NUMBER, Recorder

OVS_AGENT, L3_AGENT, DHCP_AGENT = "Open vSwitch agent", "L3 agent", "DHCP agent"
REFUSED = "the lab cannot be filled with these settings"
HEADERS = {"User-Agent": "neutron-perf-fill"}  # tells these requests from others in the counters

# The same in every cloud.
OPERATOR = "0e" * 16  # the project that owns what others share
EXTERNAL_RANGE = "198.18.0.0/15"
EXTERNAL_VLAN = 4000
SHARED_RANGE = "172.16.0.0/14"
# Past the lab's own range, so that a copy never needs a number that a user's network has taken.
FIRST_VNI = 1_000_000
OPERATOR_VNIS = {"shared_vni": FIRST_VNI - 1, "storage_vni": FIRST_VNI - 2}

COMPUTE, NETWORK_NODE = "compute-", "network-"  # before each host's number
# Parts that only OVN has.
WITH_SECOND, WITH_PAIR = "server with a second address", "server with an address pair"

# Marks. None may appear by chance in another of Neutron's values.
PROJECT, OTHER_PROJECT = "5a" * 16, "5b" * 16
HOST, NODE = "sample-host", "sample-node"
PREFIX = "10.250.250."


def dhcp_identity(host: str) -> str:
    """What a DHCP agent puts into its ports' device_id."""
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, host))


class Samples:
    tunnel_type, external_network = "vxlan", PHYSICAL_NETWORK
    host, node = HOST, NODE

    def __init__(self, admin: Client, agent: Agent, recorder: Recorder) -> None:
        self._admin, self._agent = admin, agent
        self._part = recorder.part
        self._addresses = (f"{PREFIX}{n}" for n in range(101, 200))
        self._features = {each["alias"] for each in admin.list("extensions")}

    def make(self) -> None:
        self._operator()
        self._hosts()
        self._project()
        self._network()
        if "router" in self._features:
            self._router()
        self._servers()
        if "trunk" in self._features:
            self._trunk()
        self._grants()
        with self._part("clean-up"):  # these networks have no DHCP
            for network in (self._external, self._shared, self._storage):
                self._unschedule(network)

    def _operator(self) -> None:
        # Marks, or as the only column of a key they would be taken for serial numbers.
        with self._part("operator", **OPERATOR_VNIS) as named:
            own = {"project_id": OPERATOR}
            shared_vni, storage_vni = OPERATOR_VNIS.values()
            provider = provider_fields("vlan", EXTERNAL_VLAN, self.external_network)
            provider["router:external"] = True
            self._external = self._create("networks", name="external", **provider | own)
            self._subnet(self._external, EXTERNAL_RANGE, "external", enable_dhcp=False)
            self._shared = self._create(
                "networks",
                name="shared",
                shared=True,
                **provider_fields(self.tunnel_type, shared_vni) | own,
            )
            self._subnet(self._shared, SHARED_RANGE, "shared", enable_dhcp=False)
            self._storage = self._create(
                "networks", name="storage", **provider_fields(self.tunnel_type, storage_vni) | own
            )
            self._subnet(self._storage, "172.20.0.0/16", "storage", enable_dhcp=False)
            self._monitoring = self._create("security-groups", name="monitoring", **own)
            for port in range(9100, 9110):
                self._rule(self._monitoring, port, remote_ip_prefix="192.0.2.0/24")
            named |= {"external": self._external["id"], "shared": self._shared["id"]}

    def _hosts(self) -> None:
        with self._part("host", host=HOST, tunnel_ip="203.0.113.101") as named:
            named[OVS_AGENT] = self._start_agent(OVS_AGENT, HOST, "203.0.113.101")
        marks = {"node": NODE, "tunnel_ip": "203.0.113.102", "identity": dhcp_identity(NODE)}
        with self._part("node", **marks) as named:
            for kind in (OVS_AGENT, DHCP_AGENT, *[L3_AGENT] * ("router" in self._features)):
                named[kind] = self._start_agent(kind, NODE, marks["tunnel_ip"])
            self._dhcp_agent = named[DHCP_AGENT]

    def _project(self) -> None:
        with self._part("project", project=PROJECT):
            # The project's first group brings its default group with it.
            first = self._create("security-groups", name="first")
            self._admin.delete("security-groups", first["id"])
            [self._default_group] = self._admin.list("security-groups", project_id=PROJECT)
        with self._part("group"):
            self._group = self._create("security-groups", name=f"group-{NUMBER}")
        with self._part("rule", rule_port=50_001, remote="198.51.100.0/24"):
            self._rule(self._group, 50_001, remote_ip_prefix="198.51.100.0/24")
        with self._part("remote group rule"):
            self._rule(self._group, 50_001, remote_group_id=self._default_group["id"])
        if "qos" in self._features:
            with self._part("policy"):
                self._policy = self._create("qos/policies", name=f"policy-{NUMBER}")
                rules = f"qos/policies/{self._policy['id']}/bandwidth_limit_rules"
                self._admin.create(rules, max_kbps=100_000)

    def _network(self) -> None:
        with self._part("network", vni=FIRST_VNI, prefix=PREFIX) as named:
            fields = provider_fields(self.tunnel_type, FIRST_VNI)
            self._own = self._create("networks", name=f"network-{NUMBER}", **fields)
            self._own_subnet = self._subnet(self._own, f"{PREFIX}0/24", f"subnet-{NUMBER}")
            named["network"] = self._own["id"]
            self._unschedule(self._own)  # the next part chooses its agent
        self._dhcp_port()

    def _dhcp_port(self) -> None:
        with self._part("dhcp") as named:
            hosted = f"agents/{self._dhcp_agent}/dhcp-networks"
            self._admin.request("POST", hosted, {"network_id": self._own["id"]})
            device = f"dhcp{dhcp_identity(NODE)}-{self._own['id']}"
            port = self._port(
                self._own, f"{PREFIX}2", device_owner="network:dhcp", device_id=device
            )
            named["port"] = self._plug(port["id"], self.node)

    def _router(self) -> None:
        with self._part("router", gateway="198.18.200.101") as named:
            gateway = {
                "network_id": self._external["id"],
                "external_fixed_ips": [{"ip_address": "198.18.200.101"}],
            }
            router = self._create("routers", name=f"router-{NUMBER}", external_gateway_info=gateway)
            self._tell("get_router_ids", host=NODE)
            [port] = self._admin.list("ports", device_id=router["id"])
            named |= {"router": router["id"], "port": self._plug_router(port)}
        with self._part("interface") as named:
            path = f"routers/{router['id']}/add_router_interface"
            self._admin.request("PUT", path, {"subnet_id": self._own_subnet["id"]})
            [port] = self._admin.list("ports", device_id=router["id"], network_id=self._own["id"])
            named["port"] = self._plug_router(port)
        self._router_id = router["id"]

    def _servers(self) -> None:
        address = next(self._addresses)
        with self._part("server", address=address) as named:
            server = named["port"] = self._plug(self._server(self._own, address), self.host)
        with self._part("tag", tag="sample-tag"):
            self._admin.request("PUT", f"ports/{server}/tags/sample-tag")
        if "router" in self._features:
            with self._part("floating IP", outside="198.18.200.102"):
                floating = self._create(
                    "floatingips",
                    floating_network_id=self._external["id"],
                    floating_ip_address="198.18.200.102",
                    port_id=server,
                )
                self._tell(
                    "update_floatingip_statuses",
                    router_id=self._router_id,
                    fip_statuses={floating["id"]: "ACTIVE"},
                )
        if "qos" in self._features:
            with self._part("server's policy"):
                self._admin.update("ports", server, qos_policy_id=self._policy["id"])
        self._more_addresses(server, address)
        with self._part("shared server", address="172.16.200.101") as named:
            named["port"] = self._plug(self._server(self._shared, "172.16.200.101"), self.host)

    def _more_addresses(self, server: str, address: str) -> None:
        second = next(self._addresses)
        with self._part("second address", address=second):
            self._admin.update(
                "ports", server, fixed_ips=[{"ip_address": address}, {"ip_address": second}]
            )
            self._agent.tell("dhcp_ready_on_ports", port_ids=[server])
        with self._part("address pair"):
            self._admin.update(
                "ports", server, allowed_address_pairs=[{"ip_address": f"{PREFIX}254"}]
            )

    def _trunk(self) -> None:
        address = next(self._addresses)
        with self._part("trunk", address=address) as named:
            parent = self._server(self._own, address)
            trunk = self._create("trunks", name=f"trunk-{NUMBER}", port_id=parent)
            named["port"] = self._plug(parent, self.host)
        address = next(self._addresses)
        with self._part("subport", address=address, vlan=4001) as named:
            port = self._port(self._own, address, name=f"subport-{NUMBER}")
            subport = subport_fields(port["id"], 4001)
            path = f"trunks/{trunk['id']}/add_subports"
            self._admin.request("PUT", path, {"sub_ports": [subport]})
            self._tell("update_subport_bindings", parent_port_id=parent)
            named["port"] = self._report_up(port["id"], self.host)
            self._tell("update_trunk_status", trunk_id=trunk["id"], status="ACTIVE")

    def _grants(self) -> None:
        for name, kind, shared, target in (
            ("network grant", "network", self._own, OTHER_PROJECT),
            ("storage grant", "network", self._storage, PROJECT),
            ("monitoring grant", "security_group", self._monitoring, PROJECT),
        ):
            with self._part(name, other_project=OTHER_PROJECT):
                fields = share_fields(kind, shared["id"], target)
                self._create("rbac-policies", project_id=shared["project_id"], **fields)

    def _unschedule(self, network: Resource) -> None:
        """Neutron gives each new subnet's network to a DHCP agent of its own choice."""
        hosting = self._admin.request("GET", f"networks/{network['id']}/dhcp-agents")
        for agent in hosting.body["agents"]:
            self._admin.delete(f"agents/{agent['id']}/dhcp-networks", network["id"])

    def _start_agent(self, kind: str, host: str, tunnel_ip: str) -> str:
        self._agent.register(kind, host=host, tunnel_ip=tunnel_ip)
        if kind == OVS_AGENT:
            self._agent.tell("tunnel_sync", host=host, tunnel_ip=tunnel_ip, tunnel_type="vxlan")
        [agent] = self._admin.list("agents", host=host, agent_type=kind)
        return str(agent["id"])

    def _subnet(self, network: Resource, cidr: str, name: str, **fields: object) -> Resource:
        fields |= {"network_id": network["id"], "project_id": network["project_id"]}
        return self._create("subnets", name=name, cidr=cidr, ip_version=4, **fields)

    def _rule(self, group: Resource, port: int, **fields: object) -> None:
        fields |= rule_fields(group["id"], port)
        self._create("security-group-rules", project_id=group["project_id"], **fields)

    def _port(self, network: Resource, address: str, **fields: object) -> Resource:
        fields.setdefault("fixed_ips", [{"ip_address": address}])
        return self._create("ports", network_id=network["id"], **fields)

    def _server(self, network: Resource, address: str, **fields: object) -> str:
        port = self._port(
            network,
            address,
            name=f"{network['name'].partition('-')[0]}-port-{NUMBER}",
            device_id=str(uuid.uuid4()),
            security_groups=[self._default_group["id"], self._group["id"]],
            device_owner="compute:nova",
            **fields,
        )
        return str(port["id"])

    def _plug(self, port_id: str, host: str) -> str:
        port = self._admin.update("ports", port_id, **{"binding:host_id": host})
        if port["binding:vif_type"] != "ovs":
            raise UserError(
                f"{REFUSED}: Neutron could not bind a port. That takes the backend's "
                "mechanism driver, and an agent_down_time of a minute or more"
            )
        return self._report_up(port_id, host)

    def _plug_router(self, port: Resource) -> str:
        return self._plug(port["id"], self.node)

    def _tell(self, method: str, **arguments: object) -> None:
        self._agent.tell(method, **arguments)

    def _report_up(self, port_id: str, host: str) -> str:
        self._agent.tell("dhcp_ready_on_ports", port_ids=[port_id])
        self._agent.tell("update_device_up", device=port_id, host=host)
        return port_id

    def _create(self, collection: str, **fields: object) -> Resource:
        return self._admin.create(collection, **{"project_id": PROJECT} | fields)
