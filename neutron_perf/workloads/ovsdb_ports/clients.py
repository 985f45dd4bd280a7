"""The ways in which Neutron's agents have changed the ports of a bridge."""

import os
import shutil
import subprocess
import sysconfig
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neutron_perf.basics.errors import UserError
from neutron_perf.workloads.ovsdb_ports import ROOTWRAP

# The ovs package loads eventlet and dnspython, which print their own deprecations.
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from ovsdbapp import exceptions
    from ovsdbapp.backend.ovs_idl import connection
    from ovsdbapp.schema.open_vswitch import impl_idl

BRIDGE = "br-study"
TIMEOUT_SECONDS = 30


class NotAllowed(UserError):
    """This machine or user cannot use the method. The text holds no path and no name."""


class Vsctl:
    """One process for each change, behind a root helper if there is one."""

    def __init__(self, program: Path, remote: str, helper: Sequence[str] = ()) -> None:
        self._program, self._remote = program, remote
        # There is no ovs-vswitchd to wait for.
        flags = [f"--db={remote}", f"--timeout={TIMEOUT_SECONDS}", "--no-wait", "--no-syslog"]
        self._command = [*helper, str(program), *flags]

    def make_bridge(self) -> None:
        self._run("init", "--", "add-br", BRIDGE)

    def ports(self) -> list[str]:
        return self._run("list-ports", BRIDGE).split()

    def add(self, port: str) -> None:
        self._run("add-port", BRIDGE, port)

    def delete(self, port: str) -> None:
        self._run("del-port", BRIDGE, port)

    def as_root(self, method: str, folder: Path) -> "Vsctl":
        """The same through sudo, or through sudo and rootwrap. It never asks for a password."""
        sudo = shutil.which("sudo")
        if not sudo:
            raise NotAllowed("sudo is not installed")
        helper = [sudo, "-n", *(self._rootwrap(folder) if method == ROOTWRAP else [])]
        client = Vsctl(self._program, self._remote, helper)
        try:
            client.ports()
        except UserError as error:
            self.ports()  # A dead server is not sudo's fault.
            program = "neutron-rootwrap" if method == ROOTWRAP else "ovs-vsctl"
            raise NotAllowed(f"this user cannot run `sudo {program}` without a password") from error
        return client

    def _rootwrap(self, folder: Path) -> list[str]:
        path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        rootwrap = shutil.which("neutron-rootwrap", path=path)
        if not rootwrap:
            raise NotAllowed("neutron-rootwrap, which comes with Neutron, is not installed")
        filters, settings = folder / "rootwrap.d", folder / "rootwrap.conf"
        filters.mkdir()
        (filters / "ovs.filters").write_text(
            f"[Filters]\novs-vsctl: CommandFilter, {self._program}, root\n"
        )
        settings.write_text(f"[DEFAULT]\nfilters_path = {filters}\n")
        return [rootwrap, str(settings)]

    def _run(self, *arguments: str) -> str:
        process = subprocess.Popen(
            [*self._command, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        try:
            output, complaint = process.communicate()
        except KeyboardInterrupt:
            process.communicate()  # Root's process cannot be killed, and ends in a moment.
            raise
        if process.returncode:
            cause = complaint.strip().rpartition("\n")[2] or f"status {process.returncode}"
            raise UserError(f"ovs-vsctl {arguments[0]} failed: {cause}")
        return output


class _NoWait(impl_idl.OvsVsctlTransaction):
    def do_post_commit(self, txn: Any) -> None:
        """There is no ovs-vswitchd to wait for."""


class Native:
    """One lasting ovsdbapp connection, with a transaction for each change."""

    def __init__(self, remote: str) -> None:
        # ovsdbapp keeps its first connection in the class, so each needs a class of its own.
        class Api(impl_idl.OvsdbIdl):
            def create_transaction(self, check_error: bool, log_errors: bool) -> Any:
                return _NoWait(self, self.connection, None, check_error, log_errors)

        idl = connection.OvsdbIdl.from_server(remote, Api.schema)
        self._connection = connection.Connection(idl, TIMEOUT_SECONDS)
        self._api = Api(self._connection)

    def add(self, port: str) -> None:
        self._commit(self._api.add_port(BRIDGE, port, may_exist=False))

    def delete(self, port: str) -> None:
        self._commit(self._api.del_port(port, BRIDGE, if_exists=False))

    def close(self) -> None:
        self._connection.stop(timeout=1)

    def _commit(self, command: Any) -> None:
        try:
            command.execute(check_error=True, log_errors=False)
        except (RuntimeError, exceptions.OvsdbAppException) as error:
            raise UserError(f"an OVSDB transaction failed: {error}") from error
