"""The owner's handle on OVN: its databases, and the API workers' handling of its events."""

import contextlib
import json
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from neutron_perf.lab.backends import chassis
from neutron_perf.lab.backends.agent import IDLE_SECONDS, AgentError, ask
from neutron_perf.lab.backends.compute import BOOTED, UNFINISHED, ComputeHost
from neutron_perf.lab.backends.ovsdb import Ovsdb, select
from neutron_perf.lab.data.tables import transaction
from neutron_perf.lab.services import database

# Each port that a host has claimed, as Neutron's database has it.
CLAIMED = """
    SELECT port_id, host FROM ports JOIN ml2_port_bindings AS binding ON port_id = id
    WHERE host != '' AND binding.status = 'ACTIVE'
    AND (ports.status = 'ACTIVE' OR device_owner = 'network:router_gateway')
    UNION SELECT subports.port_id, host FROM subports JOIN trunks ON trunks.id = trunk_id
    JOIN ml2_port_bindings AS binding ON binding.port_id = trunks.port_id
    WHERE host != '' AND binding.status = 'ACTIVE' AND trunks.status = 'ACTIVE'
"""
ACCEPT_REVISIONS = """
    UPDATE ovn_revision_numbers SET revision_number = (
        SELECT revision_number FROM standardattributes WHERE id = standard_attr_id)
    WHERE standard_attr_id IS NOT NULL
"""


class OvnHost(ComputeHost):
    """While it is paused, Neutron handles OVN's events only during `wait_until_idle`."""

    def __init__(
        self, database_url: str, check_processes: Callable[[], None], sockets: Path, nova: Path
    ) -> None:
        super().__init__(database_url, check_processes)
        self.north = Ovsdb("OVN_Northbound", sockets / "ovnnb_db.sock")
        self.south = Ovsdb("OVN_Southbound", sockets / "ovnsb_db.sock")
        self.stays_paused = False  # also through `resume` and a reset
        self._sockets, self._nova = sockets, nova
        self._paused = False
        self._settled: list[Any] = []  # the workers' versions, when all was last handled

    def pause(self) -> None:
        self._ask_workers("handle_and_hold", timeout=IDLE_SECONDS)
        self._paused = True

    def resume(self) -> None:
        if not self.stays_paused:
            self._ask_workers("release")
            self._paused = False

    def forget(self) -> None:
        self._given_up = []
        with database.reader(self._database_url) as read:
            self._never_plugged = set(read(UNFINISHED))
        self.resume()

    def accept_revisions(self) -> None:
        """Some changes raise a revision and not OVN's. A cloud's maintenance worker follows up."""
        with transaction(self._database_url) as connection:
            connection.exec_driver_sql(ACCEPT_REVISIONS)

    def claim(self, hosts: Mapping[str, str]) -> None:
        """Have hosts that are only rows claim these ports. `hosts` is by port id."""
        self._catch_up(IDLE_SECONDS)
        chassis.claim(self.south, hosts)

    @contextlib.contextmanager
    def rewriting(self) -> Iterator[None]:
        was_paused = self._paused
        self.pause()
        self._let_work(IDLE_SECONDS)  # or an earlier event could write into the new rows
        booted = self._booted()
        self._ask_workers("set_deaf", deaf=True)
        try:
            yield
            self._unplug(booted - self._booted())
            if claimed := database.rows(self._database_url, CLAIMED):
                self.claim(dict(claimed))
            self._catch_up(IDLE_SECONDS)
        finally:
            with contextlib.suppress(AgentError):  # a dead worker must not hide the first error
                self._ask_workers("set_deaf", deaf=False)
                if not was_paused:
                    self.resume()

    def _let_work(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self._paused and self._ask_workers("versions") != self._settled:
            if time.monotonic() > deadline:
                raise TimeoutError(f"OVN's databases were still changing after {timeout:g} s")
            self._settled = self._catch_up(timeout)
            self._ask_workers("handle_and_hold", timeout=timeout)

    def _catch_up(self, timeout: float) -> list[Any]:
        """As `ovn-nbctl --wait=hv sync` does, and then until each worker has seen it all."""
        bump = {"op": "mutate", "table": "NB_Global", "mutations": [["nb_cfg", "+=", 1]]}
        _, answer = self.north.transact([bump | {"where": []}, select("NB_Global", "nb_cfg")])
        return self._ask_workers("catch_up", number=answer["rows"][0]["nb_cfg"], timeout=timeout)

    def _ask_workers(self, command: str, **arguments: object) -> list[Any]:
        self._check_processes()
        sockets = sorted(self._sockets.glob("worker-*.sock"))
        living = [path for path in sockets if psutil.pid_exists(int(path.stem.partition("-")[2]))]
        if not living:
            raise AgentError("none of Neutron's API workers is running")
        return [ask(path, "Neutron's API worker", command, arguments) for path in living]

    def _booted(self) -> set[str]:
        with database.reader(self._database_url) as read:
            return set(read(BOOTED))

    def _unplug(self, port_ids: set[str]) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(IDLE_SECONDS)
            for port_id in port_ids:
                sender.sendto(json.dumps({"id": port_id, "bridge": None}).encode(), str(self._nova))
