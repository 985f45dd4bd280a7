"""The two ways in which the lab lays out Neutron's processes."""

import socket
import time
from dataclasses import dataclass
from pathlib import Path

from neutron_perf.lab.backends.agent import Agent
from neutron_perf.lab.inside import OVN_SYNC, RPC_READY_FILE
from neutron_perf.lab.process import uwsgi
from neutron_perf.lab.process.processes import JOB_SECONDS, STOP_SECONDS, Supervisor

INSIDE = "neutron_perf.lab.inside"


@dataclass
class Launcher:
    supervisor: Supervisor
    python: Path
    folder: Path
    environment: dict[str, str]
    listener: socket.socket

    def make_schema(self) -> None:
        self.start_inside("schema", "neutron-db-manage", "upgrade", "heads")
        self.supervisor.finish("schema")

    def start_one_process(self) -> None:
        self._start_api(self.python, "-m", INSIDE, "neutron-server", self.listener.fileno())
        self._wait_for_api(1)

    def start_like_a_deployment(self, api_workers: int, simulated: Agent | None) -> None:
        # Each process fills the segment tables as it starts, so let one go first.
        self.start_inside("rpc", "neutron-rpc-server")
        if simulated:
            self.start_inside("agent", "neutron-simulated-agent")
        ready = simulated.is_ready if simulated else (self.folder / RPC_READY_FILE).exists
        self.supervisor.wait_until(ready, "Neutron's RPC server", "rpc")
        self._start_api(*self._uwsgi(api_workers))
        self._wait_for_api(api_workers)

    def start_background(self, program: str) -> None:
        (self.folder / f"{program}.ready").unlink(missing_ok=True)
        self.start_inside(program, program)

    def wait_for_background(self, program: str) -> None:
        """Until it has run the tasks that it starts with. They may go through the whole cloud."""
        ready = self.folder / f"{program}.ready"
        self.supervisor.wait_until(ready.exists, program, program, seconds=JOB_SECONDS)

    def sync_ovn(self, mode: str) -> Path:
        """Runs Neutron's own comparison of its database with OVN's, and gives the log."""
        self.start_inside("ovn-sync", OVN_SYNC, f"--ovn-neutron_sync_mode={mode}")
        log = self.supervisor.children["ovn-sync"].log
        self.supervisor.finish("ovn-sync")
        return log

    def start_nova(self, listener: socket.socket, *arguments: str) -> None:
        command = [self.python, "-m", f"{INSIDE}.nova", listener.fileno(), *arguments]
        self.supervisor.start("nova", command, self.folder, self.environment, [listener])
        listener.close()

    def start(self, name: str, *command: object, patience: float = STOP_SECONDS) -> None:
        self.supervisor.start(name, command, self.folder, self.environment, patience=patience)

    def start_inside(self, name: str, program: str, *arguments: str) -> None:
        self.start(name, self.python, "-m", INSIDE, program, *arguments)

    def _wait_for_api(self, workers: int) -> None:
        self.supervisor.wait_until(
            lambda: len(list(self.folder.glob("api-worker-*.ready"))) >= workers,
            "Neutron's API",
            "api",
        )

    def _uwsgi(self, workers: int) -> list[object]:
        options = [
            f"processes={workers}",
            f"set=start-time={int(time.time())}",  # or OVN's workers would oust one another
            "thunder-lock",
            "hook-master-start=unix_signal:15 gracefully_kill_them_all",
            "worker-reload-mercy=10",
            "procname-prefix-spaced=neutron-api",
            "auto-procname",
        ]
        return uwsgi.command(self.python, self.listener, f"{INSIDE}.wsgi", *options)

    def _start_api(self, *command: object) -> None:
        self.supervisor.start("api", command, self.folder, self.environment, [self.listener])
        self.listener.close()  # or clients would hang when Neutron dies
