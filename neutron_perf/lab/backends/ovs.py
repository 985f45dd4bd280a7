"""Neutron's own agents and a userspace switch, in a network namespace that the lab makes."""

import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import config
from neutron_perf.lab.backends.backend import Backend
from neutron_perf.lab.inside import AGENT_CONFIG_FILE
from neutron_perf.lab.process.daemons import (
    COMMAND_SECONDS,
    PUBLIC_BRIDGE,
    Daemons,
    require,
    search_path,
    version_of,
)
from neutron_perf.lab.process.processes import LOOPBACK
from neutron_perf.lab.process.topology import INSIDE, Launcher
from neutron_perf.lab.settings import Config, LabSettings

PROGRAMS = (
    *("ovsdb-server", "ovsdb-tool", "ovsdb-client", "ovs-vsctl", "ovs-ofctl", "ovs-vswitchd"),
    *("conntrack", "ip", "unshare", "nsenter"),
)
TUN_DEVICE = "/dev/net/tun"
AMQP_PORT = 5672
DNSMASQ_FILE = "dnsmasq.conf"
# Time to export its last traces. By itself it takes a second for each of its many consumers.
AGENT_STOP_SECONDS = 3
# Root in a user namespace has no power over the host's network, so even root prefers one.
OWN_USER = ("--user", "--map-root-user")
# dnsmasq leaves its parent's session, but not its PID namespace. /run will hold named namespaces.
DHCP_SANDBOX = (
    *("unshare", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'mount -t tmpfs lab /run && exec "$@"', "sh"),
)


def namespace_flags() -> tuple[str, ...]:
    """Those with which this user may make a network namespace and configure it."""
    if not os.access(TUN_DEVICE, os.R_OK | os.W_OK):
        raise UserError(
            f"--backend ovs needs to read and write {TUN_DEVICE}; "
            f"run `sudo modprobe tun`, or give a container `--device {TUN_DEVICE}`"
        )
    for flags in (OWN_USER, ()):
        attempt = subprocess.run(
            ["unshare", *flags, "--net", "ip", "link", "set", "lo", "up"],
            env={"PATH": search_path()},
            capture_output=True,
            timeout=COMMAND_SECONDS,
        )
        if not attempt.returncode:
            return flags
    raise UserError(
        "--backend ovs may not make a network namespace; run it as root, allow user namespaces "
        "until `unshare -rn ip link set lo up` works, or give a container "
        "`--cap-add SYS_ADMIN --cap-add NET_ADMIN`. --backend ovn needs no rights"
    )


class Ovs(Backend):
    interface_type = "internal"
    reporters = ("agent",)

    def __init__(self, settings: LabSettings) -> None:
        super().__init__(settings)
        if not settings.transport:
            raise UserError(
                "--backend ovs needs --database and --transport: its agent is a process"
            )
        require(PROGRAMS, "--backend ovs")
        if settings.dhcp_agent:
            require(["dnsmasq", "iptables-save"], "--dhcp-agent")
        self.agents = 1 + settings.dhcp_agent
        self._flags = namespace_flags()
        self._broker = urlsplit(settings.transport)
        self.note = "No L3 agent ran." if settings.dhcp_agent else "No L3 or DHCP agent ran."

    def start_daemons(self, daemons: Daemons) -> None:
        self._daemons = daemons
        self.version = f"Open vSwitch {version_of('ovs-vswitchd')}"
        # The namespace has no way out, so the broker is relayed into it through a Unix socket.
        relay = daemons.sockets / "broker.sock"
        broker = (self._broker.hostname, self._broker.port or AMQP_PORT)
        daemons.start_relay("broker-relay", "from-socket", relay, *broker)
        unshare = ("unshare", *self._flags, "--net")
        holder = daemons.start_relay(
            "namespace", "to-socket", relay, LOOPBACK, AMQP_PORT, within=unshare
        )
        user = ("--user", "--preserve-credentials") if self._flags else ()
        self._within = ("nsenter", f"--target={holder}", *user, "--net")
        daemons.run(*self._within, "ip", "link", "set", "lo", "up")
        daemons.start_switch("netdev", within=self._within)

    def start_agents(self, launcher: Launcher, trace_folder: Path) -> None:
        options = self._agent_options(launcher, trace_folder)
        config.write_config(launcher.folder / AGENT_CONFIG_FILE, options)
        program = (launcher.python, "-m", INSIDE)
        command = (*self._within, *program, "neutron-openvswitch-agent")
        launcher.start("agent", *command, patience=AGENT_STOP_SECONDS)
        if self.settings.dhcp_agent:
            # In a user namespace, dnsmasq cannot change to the group and user that it prefers.
            (launcher.folder / DNSMASQ_FILE).write_text("user=root\ngroup=\n")
            command = (*self._within, *DHCP_SANDBOX, *program, "neutron-dhcp-agent")
            launcher.start("dhcp", *command, patience=0)  # unshare passes no signal on

    def _agent_options(self, launcher: Launcher, trace_folder: Path) -> Config:
        login, at, _ = self._broker.netloc.rpartition("@")
        relayed = self._broker._replace(netloc=f"{login}{at}{LOOPBACK}:{AMQP_PORT}")
        options: dict[str, dict[str, object]] = {
            "DEFAULT": {
                "host": config.AGENT_HOST,
                "transport_url": relayed.geturl(),
                "interface_driver": "openvswitch",
                "dnsmasq_config_file": launcher.folder / DNSMASQ_FILE,
            },
            # They are root within the namespace already.
            "agent": {"root_helper": "env", "tunnel_types": "vxlan"},
            "ovs": {
                "ovsdb_connection": self._daemons.address(),
                "datapath_type": "netdev",
                "local_ip": LOOPBACK,
                "bridge_mappings": f"{config.PHYSICAL_NETWORK}:{PUBLIC_BRIDGE}",
            },
            "securitygroup": {"firewall_driver": "openvswitch"},
            config.ALIAS: {"exporters": trace_folder.as_uri()},  # no collector is in reach
        }
        # This file is read last, and the user's own options still have the last word.
        for section, chosen in self.settings.config.items():
            ours = options.get(section if section == "DEFAULT" else section.lower(), {})
            ours.update({k: v for k, v in chosen.items() if k not in ("host", "transport_url")})
        return options
