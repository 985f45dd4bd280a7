"""A small REST client for tests."""

import uuid

import requests

from neutron_perf.traces import headers

PATHS = {"policy": "qos/policies"}


class Api:
    def __init__(self, lab, token="admin", traced=False):
        self.lab = lab
        self.headers = lab.headers(token)
        if traced:
            self.headers[headers.TRACE_REQUEST] = headers.TRACE_REQUEST_VALUE
        self.trace_id = None  # of the last request

    def request(self, method, path, body=None):
        with requests.Session() as session:
            session.trust_env = False
            response = session.request(
                method, f"{self.lab.url}/v2.0/{path}", json=body, headers=self.headers, timeout=300
            )
        self.trace_id = response.headers.get(headers.TRACE_ID)
        return response

    def succeed(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def create(self, kind, **fields):
        return self.succeed("POST", collection(kind), {kind: fields})[kind]

    def show(self, kind, resource_id):
        return self.succeed("GET", f"{collection(kind)}/{resource_id}")[kind]

    def update(self, kind, resource_id, **fields):
        return self.succeed("PUT", f"{collection(kind)}/{resource_id}", {kind: fields})[kind]

    def port_on_new_network(self):
        network = self.create("network")
        self.create("subnet", network_id=network["id"], ip_version=4, cidr="10.0.0.0/24")
        return self.create("port", network_id=network["id"])

    def subport(self, vlan):
        port = self.port_on_new_network()
        return {"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": vlan}

    def boot(self, port_id):
        """Bind the port as Nova would, and wait for the agent."""
        binding = {
            "binding:host_id": self.lab.agent.host,
            "device_owner": "compute:nova",
            "device_id": str(uuid.uuid4()),
        }
        port = self.update("port", port_id, **binding)
        self.lab.agent.wait_until_idle()
        return port


def collection(kind):
    return PATHS.get(kind, f"{kind.replace('_', '-')}s")
