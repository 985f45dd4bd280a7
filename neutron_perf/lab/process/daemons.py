"""Runs the programs of Open vSwitch and OVN on Unix sockets in one private folder."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.process import relay
from neutron_perf.lab.process.processes import Supervisor

# Debian's package for each program.
PACKAGES = {
    "ovsdb-server": "openvswitch-switch",
    "ovsdb-tool": "openvswitch-switch",
    "ovsdb-client": "openvswitch-switch",
    "ovs-vsctl": "openvswitch-switch",
    "ovs-ofctl": "openvswitch-switch",
    "ovs-vswitchd": "openvswitch-switch",
    "ovn-northd": "ovn-central",
    "ovn-controller": "ovn-host",
    "conntrack": "conntrack",
    "ip": "iproute2",
    "unshare": "util-linux",
    "nsenter": "util-linux",
    "iptables-save": "iptables",
    "dnsmasq": "dnsmasq-base",
}
# Without these, each program would look for the host's own daemons and databases.
FOLDER_VARIABLES = [
    f"{project}_{kind}DIR" for project in ("OVS", "OVN") for kind in ("RUN", "LOG", "DB", "SYSCONF")
]
SWITCH_DATABASE = "db"  # the name under which the tools look for it
INTEGRATION_BRIDGE, PUBLIC_BRIDGE = "br-int", "br-ex"
COMMAND_SECONDS = 120
DAEMON_FOLDERS = ("/usr/local/sbin", "/usr/sbin", "/sbin")  # Debian leaves them off a user's PATH


def search_path() -> str:
    return os.pathsep.join([*os.get_exec_path(), *DAEMON_FOLDERS])


def require(programs: Sequence[str], purpose: str) -> None:
    if missing := [name for name in programs if not shutil.which(name, path=search_path())]:
        packages = " ".join(dict.fromkeys(PACKAGES[name] for name in missing))
        raise UserError(
            f"{purpose} needs {', '.join(missing)} on PATH; "
            f"on Debian or Ubuntu: sudo apt install {packages}"
        )


def find_program(name: str) -> Path:
    require([name], "this command")
    return Path(shutil.which(name, path=search_path()) or name).absolute()


def find_schema(program: str, project: str, name: str) -> Path:
    """The one that was installed with this program, so that a newer build brings its own."""
    found = find_program(program)
    for prefix in (found.resolve().parents[1], found.parents[1]):
        if (schema := prefix / "share" / project / name).is_file():
            return schema
    raise UserError(f"{found} has no {schema}; install it whole, as `make install` does")


def version_of(program: str) -> str:
    environment = os.environ | {"PATH": search_path()}
    found = re.search(r"\d+\.\d+(\.\d+)?", _run([program, "--version"], environment))
    return found[0] if found else "of unknown version"


def _run(command: Sequence[object], environment: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            list(map(str, command)),
            env=environment,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"{command[0]} did not answer in {COMMAND_SECONDS} s") from None
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise UserError(f"{command[0]} failed: {reason}")
    return done.stdout.strip()


class Daemons:
    def __init__(self, supervisor: Supervisor, sockets: Path, logs: Path) -> None:
        sockets.mkdir(0o700)
        self.sockets = sockets
        self.variables = dict.fromkeys(FOLDER_VARIABLES, str(sockets)) | {"PATH": search_path()}
        self.supervisor = supervisor
        self._logs = logs
        self._environment = os.environ | self.variables

    def address(self, database: str = SWITCH_DATABASE) -> str:
        return f"unix:{self.sockets / database}.sock"

    def start(self, name: str, *command: object) -> None:
        quiet = ("-vsyslog:off", "-vconsole:info", "--no-chdir")
        self.supervisor.start(name, [*command, *quiet], self._logs, self._environment)

    def start_database(self, name: str, database: str, schema: Path) -> None:
        file = self.sockets / f"{database}.db"
        self.run("ovsdb-tool", "create", file, schema)
        control, remote = file.with_suffix(".ctl"), f"p{self.address(database)}"
        self.start(name, "ovsdb-server", file, f"--remote={remote}", f"--unixctl={control}")
        self.supervisor.wait_until(control.exists, name, name)  # made once it listens on the others

    def start_switch_database(self, name: str) -> None:
        schema = find_schema("ovs-vsctl", "openvswitch", "vswitch.ovsschema")
        self.start_database(name, SWITCH_DATABASE, schema)

    def start_relay(self, name: str, *arguments: object, within: Sequence[object] = ()) -> int:
        """Returns its process id."""
        command = [*within, sys.executable, "-I", relay.__file__, *arguments]
        self.supervisor.start(name, command, self._logs, self._environment)
        child = self.supervisor.children[name]
        self.supervisor.wait_until(lambda: relay.READY in child.log.read_text(), name, name)
        return child.process.pid

    def start_switch(self, datapath: str, *options: str, within: Sequence[object] = ()) -> None:
        """`within` is a command that runs ovs-vswitchd in a namespace."""
        self.start_switch_database("ovs-db")
        self.vsctl("init")
        for bridge in (INTEGRATION_BRIDGE, PUBLIC_BRIDGE):
            settings = (f"datapath_type={datapath}", "fail_mode=secure")
            self.vsctl("add-br", bridge, "--", "set", "Bridge", bridge, *settings)
        options = ("--disable-system", "--disable-system-route", *options)
        self.start("ovs-vswitchd", *within, "ovs-vswitchd", self.address(), *options)
        self.supervisor.wait_until(self._has_configured, "ovs-vswitchd", "ovs-vswitchd")
        if not (self.sockets / f"{INTEGRATION_BRIDGE}.mgmt").exists():
            raise UserError("ovs-vswitchd could not make a bridge; --lab-folder DIR keeps its log")

    def vsctl(self, *arguments: object) -> str:
        database = f"--db={self.address()}"
        return self.run("ovs-vsctl", database, "--no-wait", "--retry", "-vsyslog:off", *arguments)

    def run(self, *command: object) -> str:
        return _run(command, self._environment)

    def _has_configured(self) -> bool:
        return self.vsctl("get", "Open_vSwitch", ".", "datapath_types") != "[]"


@contextlib.contextmanager
def lone_switch_database() -> Iterator[Daemons]:
    """An ovsdb-server that no ovs-vswitchd reads, so that its bridges and ports are only rows."""
    require(["ovsdb-tool", "ovsdb-server"], "this command")
    with contextlib.closing(Supervisor()) as supervisor:
        folder = supervisor.temporary_folder()
        daemons = Daemons(supervisor, folder / "switch", folder)
        daemons.start_switch_database("ovsdb-server")
        yield daemons
