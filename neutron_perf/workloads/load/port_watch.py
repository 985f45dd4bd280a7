"""Waits for ports to become ACTIVE, with one poll for all of them.

If each client polled for its own port, the polls would be most of the load.
"""

import contextlib
import threading
import time

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.client import Client, Stopped

POLL_SECONDS = 0.1
IDS_PER_POLL = 100  # keeps the URL within every proxy's limit


class PortWatch:
    def __init__(self, client: Client, stopping: threading.Event) -> None:
        self._client = client
        self._stopping = stopping
        self._changed = threading.Condition()
        self._pending: set[str] = set()
        self._polling = False

    def wait(self, port_id: str, timeout: float) -> bool:
        """Whichever waiter finds nobody polling does it for the others."""
        deadline = time.monotonic() + timeout
        with self._changed:
            self._pending.add(port_id)
            try:
                while port_id in self._pending:
                    if self._stopping.is_set():
                        raise Stopped
                    if time.monotonic() > deadline:
                        return False
                    if self._polling:
                        self._changed.wait()
                    else:
                        self._take_a_turn()
                return True
            finally:
                self._pending.discard(port_id)

    def _take_a_turn(self) -> None:
        self._polling = True
        self._changed.release()
        active: list[str] = []
        try:
            time.sleep(POLL_SECONDS)
            with self._changed:
                ids = list(self._pending)
            for start in range(0, len(ids), IDS_PER_POLL):
                # A failed poll says nothing of the ports. The next one may.
                with contextlib.suppress(UserError):
                    some = ids[start : start + IDS_PER_POLL]
                    ports = self._client.list("ports", id=some, status="ACTIVE", fields="id")
                    active += [port["id"] for port in ports]
        finally:
            self._changed.acquire()
            self._pending.difference_update(active)
            self._polling = False
            self._changed.notify_all()
