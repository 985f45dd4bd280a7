"""Lets the lab's owner decide when an API worker handles OVN's events."""

import functools
import os
import threading
import time
from typing import Any

from neutron_lib.plugins import directory

from neutron_perf.lab.config import AGENT_HOST
from neutron_perf.lab.inside import OVN_SOCKETS_VARIABLE
from neutron_perf.lab.inside.serving import serve_commands

POLL_SECONDS = 0.002


class _Gate:
    """An event that keeps those behind it waiting."""

    ONETIME = True
    priority = 0

    def __init__(self, handler: Any) -> None:
        self.reached, self.opened = threading.Event(), threading.Event()
        handler.notifications.put((self, None, None, None))

    def run(self, *event: object) -> None:
        self.reached.set()
        self.opened.wait()


class Commands:
    """Each public method is one that the handle may ask for."""

    def __init__(self) -> None:
        driver = directory.get_plugin().mechanism_manager.mech_drivers["ovn"].obj
        self._connections = [api.ovsdb_connection for api in (driver.nb_ovn, driver.sb_ovn)]
        self._gates: dict[Any, _Gate] = {}

    def handle_and_hold(self, timeout: float) -> None:
        """Handle the events that have arrived, one at a time. Later ones wait."""
        for connection in self._connections:
            earlier = self._gates.get(connection)
            gate = self._gates[connection] = _Gate(connection.idl.notify_handler)
            if earlier:
                earlier.opened.set()
            if not gate.reached.wait(timeout):
                raise TimeoutError(f"Neutron had not handled OVN's events after {timeout:g} s")

    def release(self) -> None:
        while self._gates:
            self._gates.popitem()[1].opened.set()

    def set_deaf(self, deaf: bool) -> None:
        """A deaf worker takes only the events that keep its list of agents."""
        for idl in (connection.idl for connection in self._connections):
            if deaf:
                idl.notify = functools.partial(idl.notify_handler.notify, global_=True)
            else:
                vars(idl).pop("notify", None)

    def versions(self) -> list[int]:
        """These change with each update of its copies of the databases."""
        return [connection.idl.change_seqno for connection in self._connections]

    def catch_up(self, number: int, timeout: float) -> list[int]:
        """Wait until this value of nb_cfg has been to the chassis and back."""
        deadline = time.monotonic() + timeout
        while late := self._behind(number):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{late} had not taken up a change after {timeout:g} s")
            time.sleep(POLL_SECONDS)
        return self.versions()

    def _behind(self, number: int) -> str:
        north, south = self._connections
        with north.lock:
            [totals] = north.idl.tables["NB_Global"].rows.values()
            if totals.hv_cfg < number:
                return "ovn-northd" if totals.sb_cfg < number else "ovn-controller"
        with south.lock:
            chassis = south.idl.tables["Chassis_Private"].rows.values()
            if any(each.name == AGENT_HOST and each.nb_cfg < number for each in chassis):
                return "Neutron's copy of the southbound database"
        return ""


def serve_if_wanted() -> None:
    if folder := os.environ.get(OVN_SOCKETS_VARIABLE):
        serve_commands(Commands(), f"{folder}/worker-{os.getpid()}.sock")
