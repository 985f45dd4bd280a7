"""ML2/OVN on real databases, ovn-northd and one chassis, whose datapath is a dummy."""

import dataclasses
import re
from collections.abc import Sequence

from neutron_perf.lab.backends.backend import Backend
from neutron_perf.lab.config import AGENT_HOST, DUMP_TYPES, NETWORK_TYPES, PHYSICAL_NETWORK
from neutron_perf.lab.inside import MAINTENANCE, PERIODIC
from neutron_perf.lab.process.daemons import (
    PUBLIC_BRIDGE,
    Daemons,
    find_schema,
    require,
    version_of,
)
from neutron_perf.lab.process.processes import LOOPBACK
from neutron_perf.lab.settings import Config, LabSettings

PROGRAMS = (
    "ovsdb-server",
    "ovsdb-tool",
    "ovsdb-client",
    "ovs-vsctl",
    "ovs-vswitchd",
    "ovn-northd",
    "ovn-controller",
)
DOCUMENTED_MINIMUM = "24.03"


def version_note(version: str) -> str:
    def release(text: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", text)[:2]]

    if [] < release(version) < release(DOCUMENTED_MINIMUM):
        return f"OVN {version} is older than Neutron's documented minimum, {DOCUMENTED_MINIMUM}."
    return ""


def _swapped(names: Sequence[str], old: str, new: str) -> tuple[str, ...]:
    return tuple(new if name == old else name for name in names)


class Ovn(Backend):
    agents = 1
    interface_type = "dummy"
    reporters = ("ovn-controller",)
    tunnel_type = "geneve"
    background = (PERIODIC, MAINTENANCE)

    def __init__(self, settings: LabSettings) -> None:
        require(PROGRAMS, "--backend ovn")
        self.settings = dataclasses.replace(
            settings,
            mechanism_drivers=_swapped(settings.mechanism_drivers, "openvswitch", "ovn"),
            service_plugins=_swapped(settings.service_plugins, "router", "ovn-router"),
        )

    def start_daemons(self, daemons: Daemons) -> None:
        version = version_of("ovn-northd")
        self.version, self.note = f"OVN {version}", version_note(version)
        for name in ("nb", "sb"):
            schema = find_schema("ovn-northd", "ovn", f"ovn-{name}.ovsschema")
            # The names under which ovn-nbctl and ovn-sbctl look for them.
            daemons.start_database(f"ovn-{name}", f"ovn{name}_db", schema)
        north, south = daemons.address("ovnnb_db"), daemons.address("ovnsb_db")
        daemons.start("ovn-northd", "ovn-northd", f"--ovnnb-db={north}", f"--ovnsb-db={south}")

        # With the override, bridges and tunnels are dummies too: no device is made anywhere.
        daemons.start_switch("dummy", "--enable-dummy=override")
        chassis = {
            "system-id": AGENT_HOST,
            "hostname": AGENT_HOST,
            "ovn-remote": south,
            "ovn-encap-type": "geneve",
            "ovn-encap-ip": LOOPBACK,
            "ovn-bridge-datapath-type": "dummy",
            "ovn-bridge-mappings": f"{PHYSICAL_NETWORK}:{PUBLIC_BRIDGE}",
            "ovn-cms-options": "enable-chassis-as-gw",
        }
        columns = (f'external_ids:{key}="{value}"' for key, value in chassis.items())
        daemons.vsctl("set", "Open_vSwitch", ".", *columns)
        daemons.start("ovn-controller", "ovn-controller", daemons.address())

    def options(self, daemons: Daemons) -> Config:
        workers = self.settings.api_workers if self.settings.transport else 1
        types = DUMP_TYPES if self.settings.from_dump else ["geneve", "vlan", "flat"]
        return {
            "DEFAULT": {"api_workers": workers},  # the hash ring waits for this many
            "ml2": {"type_drivers": types, NETWORK_TYPES: "geneve"},
            "ml2_type_geneve": {"vni_ranges": "1:10000", "max_header_size": 38},
            "ovn": {
                "ovn_nb_connection": daemons.address("ovnnb_db"),
                "ovn_sb_connection": daemons.address("ovnsb_db"),
                # Otherwise each subnet would be given the host's own resolvers.
                "dns_servers": "192.0.2.53",
            },
        }
