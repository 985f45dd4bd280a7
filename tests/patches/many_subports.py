"""Requests with several subports, each on a network of its own, for twins on any back end."""

from neutron_perf.lab.client import Client
from neutron_perf.traces.tags import PARTIAL, Layer
from tests.lab.traces import eventually, in_layer, whole_trace
from tests.patches.scenario import STRANGER, UNKNOWN


class ManySubports:
    def __init__(self, twins, count, network_type):
        self.twins = twins
        self.project = {"project_id": twins.project_id("member")}
        self._network_type, self._segments = network_type, iter(range(3000, 4000))
        self.networks = [self.network() for _ in range(count)]
        self.subports = [
            subport(self.port(network), count - number)
            for number, network in enumerate(self.networks)
        ]

    def network(self, **fields):
        segment = {
            "provider:network_type": self._network_type,
            "provider:segmentation_id": next(self._segments),
        }
        return self.twins.create("network", **self.project | segment | fields)["id"]

    def port(self, network=None, **fields):
        fields = self.project | fields | {"network_id": network or self.networks[0]}
        return self.twins.create("port", **fields)["id"]

    def trunk(self, sub_ports, network=None):
        return self.twins.create("trunk", "member", port_id=self.port(network), sub_ports=sub_ports)

    def change(self, trunk, verb, sub_ports):
        path = f"trunks/{trunk['id']}/{verb}_subports"
        return self.twins.request("member", "PUT", path, {"sub_ports": sub_ports})

    def delete(self, trunk):
        assert self.twins.request("member", "DELETE", f"trunks/{trunk['id']}") is not None

    def faults(self, trunk):
        """Subports that cannot follow one with VLAN 1, in a trunk other than this one."""
        stranger = self.twins.project_id(STRANGER)
        spare = [self.port() for _ in range(4)]
        return [
            subport(trunk["port_id"], 101),
            subport(trunk["sub_ports"][0]["port_id"], 102),
            subport(self.port(device_id="a server"), 103),
            subport(self.port(self.network(project_id=stranger), project_id=stranger), 104),
            subport(UNKNOWN, 105),
            subport(spare[0], 5000),
            subport(spare[1], 106) | {"segmentation_type": "unknown"},
            subport(spare[2], "1"),  # only the database sees that this repeats the number 1
            subport(spare[3], "01"),
        ]


def subport(port, vlan):
    return {"port_id": port, "segmentation_type": "vlan", "segmentation_id": vlan}


def trunk_life(client, parent, subports, **options):
    """Yields the name and answer of each request that handles all the subports at once."""
    body = {"sub_ports": subports}
    created = client.request("POST", "trunks", {"trunk": {"port_id": parent, **body}}, **options)
    yield "create", created
    path = f"trunks/{created.body['trunk']['id']}"
    for verb in ("remove", "add"):
        yield verb, client.request("PUT", f"{path}/{verb}_subports", body, **options)
    yield "delete", client.request("DELETE", path, **options)


def northbound_commits(lab, answer):
    def finished():  # a request of over 30 seconds is also exported while it runs
        trace = whole_trace(lab, answer.trace_id)
        return PARTIAL not in trace.roots[0].tags and trace

    return sum(span.calls for span in in_layer(eventually(finished), Layer.OVSDB))


def costs_of_life(lab, parent, subports):
    """Each request's statements and northbound transactions."""
    client = Client(lab.url, lab.headers())
    return {
        name: (answer.timing["statements"], northbound_commits(lab, answer))
        for name, answer in trunk_life(client, parent, subports, trace=True)
    }
