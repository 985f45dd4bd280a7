"""The owner's handle on a compute host that a real backend wires."""

import time
from collections.abc import Callable
from typing import Any

from neutron_perf.lab.backends.agent import IDLE_SECONDS, Agent, AgentError
from neutron_perf.lab.services import database

PLUG_SECONDS = 300  # Nova's vif_plugging_timeout
POLL_SECONDS = 0.05

# Read from the database, because asking Neutron would add to what is measured.
BOOTED = f"""
    SELECT id FROM ports JOIN ml2_port_bindings AS binding ON binding.port_id = id
    WHERE host = '{Agent.host}' AND vif_type = 'ovs' AND binding.status = 'ACTIVE'
    AND SUBSTR(device_owner, 1, 8) = 'compute:'
"""
UNFINISHED = f"""
    SELECT id FROM ports WHERE admin_state_up AND status != 'ACTIVE' AND (
        id IN ({BOOTED}) OR id IN (
            SELECT subports.port_id FROM subports JOIN trunks ON trunks.id = trunk_id
            WHERE trunks.port_id IN ({BOOTED})))
    UNION SELECT trunks.id FROM trunks JOIN ports ON ports.id = port_id
    WHERE ports.admin_state_up AND trunks.status IN ('DOWN', 'BUILD') AND port_id IN ({BOOTED})
"""


class ComputeHost(Agent):
    """It is idle once each booted port, with its trunk and subports, is ACTIVE or given up."""

    def __init__(self, database_url: str, check_processes: Callable[[], None]) -> None:
        self.plug_seconds: float = PLUG_SECONDS
        self._database_url = database_url
        self._check_processes = check_processes
        self._given_up: list[str] = []
        self._never_plugged: set[str] = set()  # a dump's

    def wait_until_idle(self, timeout: float = IDLE_SECONDS) -> None:
        start = time.monotonic()
        with database.reader(self._database_url) as read:
            while True:
                self._let_work(timeout)
                waiting = sorted(set(read(UNFINISHED)) - {*self._given_up} - self._never_plugged)
                if not waiting:
                    return
                self._check_processes()
                waited = time.monotonic() - start
                if waited > self.plug_seconds:
                    self._given_up += waiting
                elif waited > timeout:
                    raise TimeoutError(f"{waiting[0]} was not ACTIVE after {timeout:g} s")
                time.sleep(POLL_SECONDS)

    def failures(self) -> list[dict[str, str]]:
        """What wait_until_idle gave up on. A real agent's failed calls are in its log."""
        return [{"call": "plug", "error": "NotActive", "resource": each} for each in self._given_up]

    def _let_work(self, timeout: float) -> None:
        """A backend that holds work back does it here."""

    def _ask(self, command: str, **arguments: object) -> Any:
        raise AgentError(f"only the simulated agent can do that ({command}); leave out --backend")
