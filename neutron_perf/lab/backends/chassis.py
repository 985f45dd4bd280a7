"""Compute hosts that are only rows in OVN's southbound database, and the ports that they claim."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from neutron_perf.lab.backends.ovsdb import Operation, Ovsdb, on_row
from neutron_perf.lab.config import AGENT_HOST

ALWAYS_CAUGHT_UP = 2**62  # as its nb_cfg
# The real chassis makes no tunnel to one in another zone.
ZONE = "only-rows"
GATEWAY_PREFIX = "cr-lrp-"  # of the binding that says which chassis hosts a router's gateway


class Chassis(NamedTuple):
    name: str
    tunnel_ip: str
    physical_networks: Sequence[str]
    is_gateway: bool


def add(south: Ovsdb, wanted: Iterable[Chassis]) -> None:
    """One that exists only gets its address."""
    present = {
        row["name"]: row for row in south.select("Chassis", "name", "other_config", "encaps")
    }
    features = dict(present[AGENT_HOST]["other_config"][1])
    operations = []
    for number, each in enumerate(wanted):
        if each.name not in present:
            operations += _inserts(each, features, number)
        elif each.name != AGENT_HOST:
            encap = present[each.name]["encaps"][1]
            operations.append(on_row("update", "Encap", encap, row={"ip": each.tunnel_ip}))
    south.transact(operations)


def claim(south: Ovsdb, hosts: Mapping[str, str]) -> None:
    """Does what each host's ovn-controller would. `hosts` is by port id."""
    chassis = {row["name"]: row["_uuid"] for row in south.select("Chassis", "_uuid", "name")}
    del chassis[AGENT_HOST]
    operations = []
    for row in south.select("Port_Binding", "_uuid", "logical_port", "type", "chassis"):
        port_id = row["logical_port"].removeprefix(GATEWAY_PREFIX)
        owner = chassis.get(hosts.get(port_id))
        if owner and owner != row["chassis"] and row["type"] in ("", "chassisredirect"):
            claimed = {"chassis": owner, "up": True}
            operations.append(on_row("update", "Port_Binding", row["_uuid"][1], row=claimed))
    south.transact(operations)


def _inserts(chassis: Chassis, features: dict[str, str], number: int) -> list[Operation]:
    name = chassis.name
    mappings = (f"{network}:br-{n}" for n, network in enumerate(chassis.physical_networks))
    options = features | {
        "datapath-type": "system",
        "ovn-bridge-mappings": ",".join(mappings),
        "ovn-cms-options": "enable-chassis-as-gw" * chassis.is_gateway,
    }
    rows = {
        "Encap": {"type": "geneve", "ip": chassis.tunnel_ip, "chassis_name": name},
        "Chassis": {
            "name": name,
            "hostname": name,
            "encaps": ["named-uuid", f"Encap{number}"],
            "other_config": ["map", list(options.items())],
            "transport_zones": ZONE,
        },
        "Chassis_Private": {
            "name": name,
            "chassis": ["named-uuid", f"Chassis{number}"],
            "nb_cfg": ALWAYS_CAUGHT_UP,
            "nb_cfg_timestamp": int(time.time() * 1000),
        },
    }
    return [
        {"op": "insert", "table": table, "uuid-name": f"{table}{number}", "row": row}
        for table, row in rows.items()
    ]
