"""Thousands of networks with a port each, as copies in Neutron's and OVN's databases."""

import json
import re
import socket
from collections.abc import Callable
from typing import Any

from neutron_perf.lab import Lab
from neutron_perf.lab.client import Client, Resource
from neutron_perf.lab.data.parts import MAC, NUMBER, UUID, Values
from neutron_perf.lab.data.repeats import Repeater
from neutron_perf.workloads.trunk.ports import FIRST_VNI, SUBNET
from tests.lab.backends import tool
from tests.patches.many_subports import subport

PORT, SWITCH, GROUP = "Logical_Switch_Port", "Logical_Switch", "Port_Group"
VARYING = re.compile(f"{UUID}|{MAC}|{NUMBER}")

Row = dict[str, Any]


class Northbound:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def transact(self, operations: list[Row]) -> list[Row]:
        """Not through ovsdb-client, whose one argument cannot hold thousands of rows."""
        request = {"id": 0, "method": "transact", "params": ["OVN_Northbound", *operations]}
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self._lab.switch_folder / "ovnnb_db.sock"))
            connection.sendall(json.dumps(request).encode())
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as answer:
                results: list[Row] = json.load(answer)["result"]
        if errors := [result for result in results if result and "error" in result]:
            raise RuntimeError(f"the northbound database refused: {errors[0]}")
        return results

    def select(self, table: str, *where: object, **options: object) -> list[Row]:
        [found] = self.transact([{"op": "select", "table": table, "where": where, **options}])
        return list(found["rows"])

    def children(self, parent: str) -> dict[str, int]:
        rows = self.select(PORT, ["parent_name", "==", parent], columns=["name", "tag"])
        return {row["name"]: row["tag"] for row in rows}

    def wait_for_chassis(self) -> None:
        tool(self._lab, "ovn-nbctl", "--wait=hv", "sync", timeout=1800)


class OvnCopies:
    """The API makes one network with its subnet and port, and the rest are copies of its rows."""

    def __init__(self, lab: Lab, client: Client, settle: Callable[[], None]) -> None:
        self._client, self._north, self._vni = client, Northbound(lab), FIRST_VNI
        self._repeater = Repeater(lab.database_url, settle, self._make_sample, vni=FIRST_VNI)
        [self._switch] = self._north.select(SWITCH, ["name", "==", f"neutron-{self._network}"])
        [self._port] = self._north.select(PORT, ["name", "==", self._port_id])
        self._groups = self._north.select(GROUP, ["ports", "includes", self._port["_uuid"]])

    def _make_sample(self) -> None:
        create = self._client.create
        segment = {"provider:network_type": "geneve", "provider:segmentation_id": FIRST_VNI}
        self._network = create("networks", name=f"neutron-perf-{NUMBER}", **segment)["id"]
        create("subnets", network_id=self._network, **SUBNET)
        self._port_id = create("ports", network_id=self._network)["id"]

    def subports(self, vlans: range) -> list[Resource]:
        copies = self._repeater.repeat_many({"vni": self._vni + n + 1} for n in range(len(vlans)))
        self._vni += len(vlans)
        self._add_to_ovn(copies)
        return [subport(copy[self._port_id], n) for copy, n in zip(copies, vlans, strict=True)]

    def _add_to_ovn(self, copies: list[Values]) -> None:
        ports = [copy_of(self._port, copy) for copy in copies]
        # Neutron sets a new port DOWN if it has these. The copied rows already show that step.
        later = [{"external_ids": port.pop("external_ids")} for port in ports]
        names = [["named-uuid", f"port{number}"] for number in range(len(ports))]
        operations: list[Row] = [
            {"op": "insert", "table": PORT, "row": port, "uuid-name": name}
            for port, (_, name) in zip(ports, names, strict=True)
        ]
        operations += [
            {"op": "insert", "table": SWITCH, "row": copy_of(self._switch, copy) | {"ports": name}}
            for copy, name in zip(copies, names, strict=True)
        ]
        joining = {"op": "mutate", "mutations": [["ports", "insert", ["set", names]]]}
        operations += [joining | the_row(GROUP, group["_uuid"]) for group in self._groups]
        inserted = self._north.transact(operations)[: len(ports)]
        self._north.wait_for_chassis()
        self._north.transact(
            [
                {"op": "update", "row": columns} | the_row(PORT, port["uuid"])
                for port, columns in zip(inserted, later, strict=True)
            ]
        )


def the_row(table: str, uuid: object) -> Row:
    return {"table": table, "where": [["_uuid", "==", uuid]]}


def copy_of(row: Row, own: Values) -> Row:
    text = json.dumps({column: value for column, value in row.items() if column[0] != "_"})
    return dict(json.loads(VARYING.sub(lambda found: str(own.get(found[0], found[0])), text)))
