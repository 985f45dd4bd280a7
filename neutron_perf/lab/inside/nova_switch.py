"""The simulated Nova's compute service: it plugs booted ports into the real switch."""

import json
import os
import queue
import socket
import threading
from typing import Any

from ovsdbapp.backend.ovs_idl import connection
from ovsdbapp.schema.open_vswitch import impl_idl

from neutron_perf.lab.inside import NOVA_SOCKET_VARIABLE

OVSDB_SECONDS = 120


class Switch:
    """Does to the switch's database what os-vif does."""

    def __init__(self, address: str, interface_type: str) -> None:
        tables = ("Open_vSwitch", "Bridge", "Port", "Interface")
        idl = connection.OvsdbIdl.from_server(address, "Open_vSwitch", helper_tables=tables)
        self._api = impl_idl.OvsdbIdl(connection.Connection(idl, OVSDB_SECONDS))
        self._interface_type = interface_type
        self._interfaces: dict[str, str] = {}  # their names, by plugged port

    def follow(self, port: dict[str, Any]) -> None:
        if port["bridge"] and port["id"] not in self._interfaces:
            self._plug(port)
        elif not port["bridge"] and port["id"] in self._interfaces:
            self._api.del_port(self._interfaces.pop(port["id"])).execute(check_error=True)

    def _plug(self, port: dict[str, Any]) -> None:
        api, bridge, name = self._api, port["bridge"], f"tap{port['id'][:11]}"
        if name in self._interfaces.values():  # as with the audit's rising ids
            name = f"tap{port['id'][-11:]}"
        external_ids = {
            "iface-id": port["id"],
            "iface-status": "active",
            "attached-mac": port["mac_address"],
            "vm-uuid": port["device_id"],
        }
        with api.transaction(check_error=True) as transaction:
            if bridge.startswith("tbr-"):  # a trunk's
                transaction.add(api.add_br(bridge, datapath_type="netdev"))
            transaction.add(api.add_port(bridge, name))
            columns = (("type", self._interface_type), ("external_ids", external_ids))
            transaction.add(api.db_set("Interface", name, *columns))
        self._interfaces[port["id"]] = name


def plug_ports(switch_database: str, interface_type: str) -> None:
    switch = Switch(switch_database, interface_type)
    inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    inbox.bind(os.environ[NOVA_SOCKET_VARIABLE])
    ports: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def receive() -> None:
        """Apart from the plugging, so that a full socket never holds up the API."""
        while True:
            ports.put(inbox.recv(2**16))

    threading.Thread(target=receive, daemon=True).start()
    while True:
        switch.follow(json.loads(ports.get()))
