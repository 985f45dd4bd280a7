"""The data on which each bug shows, and the call that shows it.

OVN cannot be reset. So a scene yields a call that can be repeated, and each call undoes its work.
"""

import contextlib
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil

from neutron_perf.lab import config
from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.client import Client
from neutron_perf.lab.lab import LIVE_OPTION_SECONDS
from neutron_perf.lab.services import database
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer
from tests.corpus.ovn import column_reads
from tests.lab.backends import all_traces, tool
from tests.lab.traces import eventually


class Scenes:
    def __init__(self, lab):
        self.lab = lab
        self.admin = Client(lab.url, lab.headers())
        self.trace_ids = []  # of the calls that are to be explained
        self.column_reads = 0  # during those calls

    def _ask(self, method, path, body=None):
        before = column_reads.so_far(self.lab)
        answer = self.admin.request(method, path, body, trace=True)
        self.column_reads += column_reads.so_far(self.lab) - before
        self.trace_ids.append(answer.trace_id)
        return answer.body

    def _subnets(self, count, cidr="10.{}.0.0/16", **network):
        subnet = {"network_id": self.admin.create("networks", **network)["id"], "ip_version": 4}
        subnets = [subnet | {"cidr": cidr.format(n), "enable_dhcp": False} for n in range(count)]
        return self.admin.create_many("subnets", subnets)

    def _external_network(self):
        fields = {
            "router:external": True,
            "provider:network_type": "vlan",
            "provider:physical_network": config.PHYSICAL_NETWORK,
        }
        return self._subnets(1, "198.18.{}.0/24", **fields)[0]["network_id"]

    def _router_on(self, subnet, **fields):
        router = self.admin.create("routers", **fields)["id"]
        path = f"routers/{router}/add_router_interface"
        self.admin.request("PUT", path, {"subnet_id": subnet["id"]})
        return router

    def _rule(self, group, port):
        rule = {"security_group_id": group, "direction": "ingress", "protocol": "tcp"}
        return rule | {"port_range_min": port, "port_range_max": port}

    def _group(self, rules):
        group = self.admin.create("security-groups", name="group")["id"]
        self.admin.create_many(
            "security-group-rules", [self._rule(group, n + 1) for n in range(rules)]
        )
        return group

    def _renaming(self, kind, resource):
        return lambda: self._ask("PUT", f"{kind}s/{resource}", {kind: {"name": uuid.uuid4().hex}})

    def _creating_a_port(self, subnet):
        def call():
            port = self._ask("POST", "ports", {"port": {"network_id": subnet["network_id"]}})
            self.admin.delete("ports", port["port"]["id"])

        return call

    def _adding_a_rule(self, group):
        def call():
            body = {"security_group_rule": self._rule(group, 443)}
            rule = self._ask("POST", "security-group-rules", body)["security_group_rule"]
            self.admin.delete("security-group-rules", rule["id"])

        return call

    def _associating(self, address, port):
        def call():
            self._ask("PUT", f"floatingips/{address}", {"floatingip": {"port_id": port}})
            self.admin.update("floatingips", address, port_id=None)

        return call

    def _nbctl(self, commands):
        return tool(self.lab, "ovn-nbctl", *f"-- {' -- '.join(commands)}".split(), timeout=300)

    @contextlib.contextmanager
    def _northbound_rows(self, adding, *removing):
        """Rows that only OVN has. ovn-northd is paused meanwhile, to spare its CPU."""
        northd = psutil.Process(*self.lab.pids["ovn-northd"])
        northd.suspend()
        try:
            self._nbctl(adding)
            self._catch_up()
            yield
            for transaction in removing:
                self._nbctl(transaction)
            self._catch_up()
        finally:
            northd.resume()

    def _catch_up(self):
        """A transaction's answer comes after all earlier updates."""
        self.admin.create("address-groups", name="marker")

    def delete_routes(self):
        router = self._router_on(*self._subnets(1))
        routes = [{"destination": f"172.16.{n}.0/24", "nexthop": "10.0.0.9"} for n in range(200)]

        def call():
            self.admin.update("routers", router, routes=routes)
            self._ask("PUT", f"routers/{router}", {"router": {"routes": []}})

        yield call

    def set_a_gateway(self):
        router = self._router_on(*self._subnets(1))
        gateway = {"external_gateway_info": {"network_id": self._external_network()}}

        def call():
            self._ask("PUT", f"routers/{router}", {"router": gateway})
            self.admin.update("routers", router, external_gateway_info={})

        yield call

    def set_a_gateway_among_routers(self):
        [call] = self.set_a_gateway()
        adding = (
            f"--id=@c{n} create HA_Chassis chassis_name={config.AGENT_HOST} priority=1 -- "
            f"--id=@g{n} create HA_Chassis_Group name=other{n} ha_chassis=@c{n} -- "
            f"--id=@p{n} create Logical_Router_Port name=lrp-other{n} ha_chassis_group=@g{n} "
            "mac=unused networks=198.19.0.1/24 -- "
            f"create Logical_Router name=other{n} ports=@p{n}"
            for n in range(400)
        )
        routers = (f"lr-del other{n}" for n in range(400))
        groups = (f"ha-chassis-group-del other{n}" for n in range(400))
        with self._northbound_rows(adding, routers, groups):
            yield call

    def add_a_rule_to_a_logged_group(self):
        group = self._group(40)
        fields = {"resource_type": "security_group", "resource_id": group, "event": "ACCEPT"}
        log = self.admin.create("log/logs", **fields)
        yield self._adding_a_rule(group)
        self.admin.delete("log/logs", log["id"])

    def _floating_ip(self, **port):
        """Gives its id, and that of a port which it can reach."""
        [subnet], external = self._subnets(1), self._external_network()
        self._router_on(subnet, external_gateway_info={"network_id": external})
        address = self.admin.create("floatingips", floating_network_id=external)
        port = self.admin.create("ports", network_id=subnet["network_id"], **port)
        return address["id"], port["id"]

    def give_a_vip_a_floating_ip(self):
        address, vip = self._floating_ip(name="ovn-lb-vip-1")
        call = self._associating(address, vip)
        balancer = f'create Load_Balancer external_ids:"neutron:vip_port_id"={vip}'
        adding = [f"{balancer} name=other{n}" for n in range(120)]
        adding += (f"create Logical_Switch name=other{n}" for n in range(500))
        removing = ["--all destroy Load_Balancer", *(f"ls-del other{n}" for n in range(500))]
        with self._northbound_rows(adding, removing):
            yield call

    def rename_a_port_on_many_subnets(self):
        subnets = self._subnets(12)
        addresses = [{"subnet_id": each["id"]} for each in subnets]
        port = self.admin.create("ports", network_id=subnets[0]["network_id"], fixed_ips=addresses)
        yield self._renaming("port", port["id"])

    def make_a_group_stateless(self):
        group = self._group(20)

        def call():
            self._ask("PUT", f"security-groups/{group}", {"security_group": {"stateful": False}})
            self.admin.update("security-groups", group, stateful=True)

        yield call

    def rename_a_port_among_thousands(self):
        [subnet] = self._subnets(1)
        adding = ["ls-add other", *(f"lsp-add other other{n}" for n in range(6000))]
        with self._northbound_rows(adding, ["ls-del other"]):
            port = self.admin.create("ports", network_id=subnet["network_id"])
            yield self._renaming("port", port["id"])

    def add_to_an_address_group(self):
        path = f"address-groups/{self.admin.create('address-groups', name='group')['id']}"
        body = {"addresses": ["192.0.2.1/32", "2001:db8::1/128"]}

        def call():
            self._ask("PUT", f"{path}/add_addresses", body)
            self.admin.request("PUT", f"{path}/remove_addresses", body)

        yield call

    def add_a_rule_to_a_large_group(self):
        yield self._adding_a_rule(self._group(120))

    def give_a_floating_ip_among_router_ports(self):
        call = self._associating(*self._floating_ip())
        ports = (
            f"--id=@p{n} create Logical_Router_Port name=other{n} mac=x networks=198.19.0.1/24 -- "
            f"create Logical_Router name=other{n} ports=@p{n}"
            for n in range(3000)
        )
        with self._northbound_rows(ports, (f"lr-del other{n}" for n in range(3000))):
            yield call

    def _adding_an_interface(self, router, subnets):
        addresses = [{"subnet_id": each["id"]} for each in subnets]

        def call():
            port = self.admin.create(
                "ports", network_id=subnets[0]["network_id"], fixed_ips=addresses
            )
            body = {"port_id": port["id"]}
            self._ask("PUT", f"routers/{router}/add_router_interface", body)
            self.admin.request("PUT", f"routers/{router}/remove_router_interface", body)

        return call

    def add_an_interface_on_many_subnets(self):
        subnet = {"network_id": self.admin.create("networks")["id"], "ip_version": 6}
        subnets = [subnet | {"cidr": f"2001:db8:{n}::/64", "enable_dhcp": False} for n in range(12)]
        router = self.admin.create("routers")["id"]
        yield self._adding_an_interface(router, self.admin.create_many("subnets", subnets))

    def add_an_interface_among_gateways(self):
        gateway = {"network_id": self._external_network()}
        routers = [self.admin.create("routers", external_gateway_info=gateway) for _ in range(12)]
        yield self._adding_an_interface(routers[0]["id"], self._subnets(1))

    def create_ports_behind_a_routers(self):
        """What is explained is OVN's events, for a router's new port and for five after it."""

        def events_of(ports):
            roots = (trace.roots[0] for trace in all_traces(self.lab))
            events = (root for root in roots if root.layer == Layer.OVSDB_EVENT)
            return {root.tags.get(tag.PORT_ID) for root in events} >= ports

        def call():
            [subnet] = self._subnets(1)
            before = {trace.trace_id for trace in all_traces(self.lab)}
            [interface] = self.admin.list("ports", device_id=self._router_on(subnet))
            eventually(lambda: self._nbctl([f"lsp-get-up {interface['id']}"]) == "up")
            ports = self.admin.create_many("ports", [{"network_id": subnet["network_id"]}] * 5)
            eventually(lambda: events_of({port["id"] for port in ports}))
            self.trace_ids += {trace.trace_id for trace in all_traces(self.lab)} - before

        events = {config.ALIAS: {"sample_rate": 1.0, "include": ["ovsdb event *"]}}
        self.lab.configure(config.merge(events, config.IN_FULL))
        time.sleep(2 * LIVE_OPTION_SECONDS)
        yield call
        self.lab.configure({})

    def create_a_port_on_a_busy_subnet(self):
        """The used addresses are written in SQL."""
        [subnet] = self._subnets(1)
        with database.reader(self.lab.database_url) as read:
            [pool] = read(f"SELECT id FROM ipamsubnets WHERE neutron_subnet_id = '{subnet['id']}'")
        used = [(f"10.0.{n >> 8}.{n & 255}", "ALLOCATED", pool) for n in range(2, 2002)]
        database.restore(self.lab.database_url, {"ipamallocations": used})
        yield self._creating_a_port(subnet)

    def rename_a_distributed_router(self):
        """Twenty hosts have a machine on the external network, and none behind the router."""
        external = self._external_network()
        for host in (f"host-{n}" for n in range(20)):
            self.lab.agent.register("L3 agent", host=host)
            self.admin.create("ports", network_id=external, **boot_fields(host))
        gateway = {"network_id": external}
        router = self._router_on(*self._subnets(1), distributed=True, external_gateway_info=gateway)
        yield self._renaming("router", router)

    def create_networks_at_once(self):
        def call():
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda _: self._ask("POST", "networks", {"network": {}}), range(24)))

        self.admin.create("networks")  # It makes the project's default group.
        yield call
