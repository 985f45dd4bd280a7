"""A simulated DHCP agent: it takes the server's notifications, and says that ports are ready.

As in the real agent, a loop of its own makes that call, so the call is in no request's trace.
"""

import logging
import queue
import threading
from collections.abc import Callable, Iterable
from typing import Any

import oslo_messaging
from neutron_lib import rpc
from neutron_lib.agent import topics

from neutron_perf.lab.inside import calls
from neutron_perf.lab.inside.activity import Activity

LOG = logging.getLogger(__name__)

PORTS_PER_CALL = 64  # as in the real agent


class Notifications:
    """The RPC endpoint."""

    target = oslo_messaging.Target(version="1.0")

    def __init__(self, on_port: Callable[[str], None]) -> None:
        self._on_port = on_port

    def port_update_end(self, context: object, payload: dict[str, Any]) -> None:
        self._on_port(payload["port"]["id"])

    def _ignore(self, context: object, payload: dict[str, Any]) -> None:
        """There is no dnsmasq to configure."""

    port_create_end = port_update_end
    network_create_end = network_update_end = network_delete_end = _ignore
    subnet_create_end = subnet_update_end = subnet_delete_end = _ignore
    port_delete_end = agent_updated = _ignore


class DhcpAgent:
    """It answers for each host that it is told of, since the server may choose any of them."""

    def __init__(self, activity: Activity) -> None:
        self.paused = False
        self._activity = activity
        self._hosts: set[str] = set()
        self._ports: queue.Queue[str] = queue.Queue()
        threading.Thread(target=self._report_for_ever, daemon=True).start()

    def answer_for(self, hosts: Iterable[str]) -> None:
        for host in set(hosts) - self._hosts:
            self._hosts.add(host)
            target = oslo_messaging.Target(topic=topics.DHCP_AGENT, server=host)
            rpc.get_server(target, [Notifications(self._note_port)]).start()

    def wait_until_idle(self) -> None:
        self._ports.join()

    def _note_port(self, port_id: str) -> None:
        if not self.paused:
            self._activity.begin()
            self._ports.put(port_id)

    def _report_for_ever(self) -> None:
        while True:
            port_ids = [self._ports.get()]
            while len(port_ids) < PORTS_PER_CALL and not self._ports.empty():
                port_ids.append(self._ports.get())
            try:
                calls.prepare("dhcp_ready_on_ports", {"port_ids": port_ids})()
            except Exception:
                LOG.exception("The simulated DHCP agent could not report %s", port_ids)
            for _ in port_ids:
                self._ports.task_done()
                self._activity.end()
