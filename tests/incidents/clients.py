"""A cloud's ordinary clients, and what each of their calls saw. They send real clients' headers."""

import contextlib
import http.client
import itertools
import json
import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple
from urllib.parse import urlsplit

_KEYSTONEAUTH = "keystoneauth1/5.20.0 python-requests/2.32.5 CPython/3.11.7"
USER_AGENTS = {
    "nova": "python-neutronclient",
    "terraform": "HashiCorp Terraform/1.9.8 (+https://www.terraform.io) Terraform Plugin SDK/2.34.0"
    " Terraform Provider OpenStack/3.0.0 gophercloud/v2.1.1",
    "openstack": f"openstacksdk/4.27.0 {_KEYSTONEAUTH}",
    "script": f"openstacksdk/4.27.0 {_KEYSTONEAUTH}",
}
PORTS, SERVERS = 20, 4
MOST_UNANSWERED = 8
ANSWER_SECONDS = 120
UUID = re.compile(r"[0-9a-f-]{36}")


class Call(NamedTuple):
    start: float
    seconds: float
    operation: str
    status: int
    request_id: str
    client: str
    project: str  # that it was for
    new_token: bool


class Clients:
    """Terraform works in the project `shop`. Nova, a person and a script work in `demo`."""

    def __init__(self, cloud):
        self.calls = []
        self._cloud = cloud
        self._running = []
        self._serial = itertools.count()
        cloud.add_project("shop")
        sessions = {name: cloud.log_in("member", name) for name in ("demo", "shop")}
        sessions["service"] = cloud.log_in("service")
        self.projects = {name: each.get_project_id() for name, each in sessions.items()}
        self._tokens = {name: each.get_token() for name, each in sessions.items()}
        self._person = cloud.log_in("member")
        self.spare_port, *self.shop_ports = self._make_ports("terraform", [{}] * PORTS)
        servers = [
            {"device_owner": "compute:nova", "device_id": str(uuid.uuid4())} for _ in range(SERVERS)
        ]
        self.server_ports = self._make_ports("script", servers)

    def call(self, client, method, path, body=None):
        return self._send(client, method, path, body)[0]

    def rename(self, client, port, name=None):
        body = {"port": {"name": name or f"port-{next(self._serial)}"}}
        return self.call(client, "PUT", f"ports/{port['id']}", body)

    def ordinary_second(self, number):
        """The calls of one second, as functions."""
        ours, served = (
            ports[number % len(ports)] for ports in (self.shop_ports, self.server_ports)
        )
        of_server = f"ports?tenant_id={self.projects['demo']}&device_id={served['device_id']}"

        def get(client, path):
            return lambda: self.call(client, "GET", path)

        return [
            lambda: self.rename("terraform", ours),
            get("nova", of_server),
            get("terraform", f"ports/{ours['id']}"),
            get("openstack", "networks"),
            get("nova", of_server),
            lambda: self.rename("nova", served),
            get("terraform", f"networks/{ours['network_id']}"),
            get("script", "security-groups"),
            get("nova", of_server),
            get("script", "subnets"),
        ]

    @contextlib.contextmanager
    def ordinary_load(self):
        """Calls come on time or not at all, so that a busy host does not pile them up for ever."""
        stopped, started = threading.Event(), []

        def send_on_time():
            due = time.monotonic()
            for number in itertools.count(next(self._serial)):
                for call in (calls := self.ordinary_second(number)):
                    due += 1 / len(calls)
                    if stopped.wait(due - time.monotonic()):
                        return
                    self._running = [each for each in self._running if not each.done()]
                    if len(self._running) < MOST_UNANSWERED:
                        started.append(pool.submit(call))
                        self._running.append(started[-1])

        with ThreadPoolExecutor(1 + MOST_UNANSWERED) as pool:
            sender = pool.submit(send_on_time)
            try:
                yield
            finally:
                stopped.set()
                sender.result()
        for future in started:
            future.result()

    def wait_for_answers(self):
        """To the ordinary calls that have been sent so far."""
        wait(self._running.copy())

    def repeat(self, call, *, seconds, at_once=1, pause=0):
        """So many clients each call again when they have their answer. Gives all their calls."""
        end = time.monotonic() + seconds

        def keep_calling(_):
            calls = []
            while time.monotonic() < end:
                calls.append(call())
                time.sleep(pause)
            return calls

        with ThreadPoolExecutor(at_once) as pool:
            return [call for calls in pool.map(keep_calling, range(at_once)) for call in calls]

    def _make_ports(self, client, ports):
        def create(path, body):
            call, answer = self._send(client, "POST", path, body)
            assert call.status == 201, answer
            return json.loads(answer)

        on_network = {"network_id": create("networks", {"network": {}})["network"]["id"]}
        create("subnets", {"subnet": on_network | {"cidr": "10.0.0.0/24", "ip_version": 4}})
        return create("ports", {"ports": [on_network | port for port in ports]})["ports"]

    def _send(self, client, method, path, body):
        project = "shop" if client == "terraform" else "demo"
        # The openstack command logs in each time that it is run.
        if new_token := client == "openstack":
            token = self._person.auth.get_auth_ref(self._person).auth_token
        else:
            token = self._tokens["service" if client == "nova" else project]
        headers = {
            "X-Auth-Token": token,
            "User-Agent": USER_AGENTS[client],
            "Content-Type": "application/json",
        }
        server = http.client.HTTPConnection(
            urlsplit(self._cloud.url).netloc, timeout=ANSWER_SECONDS
        )
        start = time.time()
        with contextlib.closing(server):
            server.request(method, f"/v2.0/{path}", body and json.dumps(body).encode(), headers)
            response = server.getresponse()
            answer = response.read()
        call = Call(
            start,
            time.time() - start,
            f"{method} /v2.0/{UUID.sub('{id}', path.partition('?')[0])}",
            response.status,
            response.headers["X-Openstack-Request-Id"],
            client,
            self.projects[project],
            new_token,
        )
        self.calls.append(call)
        return call, answer
