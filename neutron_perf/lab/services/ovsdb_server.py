"""A real ovsdb-server with an empty Open vSwitch database, on a Unix socket in a private folder."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.process.processes import Supervisor

# Debian leaves the daemons off an ordinary user's PATH.
DAEMON_FOLDERS = ("/usr/local/sbin", "/usr/sbin")


def find_program(name: str) -> Path:
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *DAEMON_FOLDERS]))
    if not found:
        raise UserError(
            f"{name} is not on PATH; install Open vSwitch, as with `apt install openvswitch-switch`"
        )
    return Path(found).absolute()


def ovs_version() -> str:
    answer = subprocess.run([find_program("ovsdb-server"), "-V"], capture_output=True, text=True)
    return answer.stdout.partition("\n")[0].rpartition(" ")[2]


class OvsdbServer:
    """No ovs-vswitchd reads this database, so its bridges and ports are only rows."""

    folder: Path
    remote: str  # for ovs-vsctl --db, and for ovsdbapp

    def __enter__(self) -> "OvsdbServer":
        tool, server = find_program("ovsdb-tool"), find_program("ovsdb-server")
        with contextlib.ExitStack() as stack:
            self._supervisor = stack.enter_context(contextlib.closing(Supervisor()))
            self.folder = self._supervisor.temporary_folder()
            database, socket = self.folder / "conf.db", self.folder / "db.sock"
            self.remote = f"unix:{socket}"
            private = {f"OVS_{kind}DIR": str(self.folder) for kind in ("RUN", "LOG", "DB")}
            environment = os.environ | private
            self._supervisor.start(
                "ovsdb-tool", [tool, "create", database], self.folder, environment
            )
            self._supervisor.finish("ovsdb-tool")
            command = [server, database, f"--remote=p{self.remote}", "-vsyslog:off"]
            self._supervisor.start("ovsdb-server", command, self.folder, environment)
            # It makes its control socket once it listens on the others.
            self._supervisor.wait_until(lambda: any(self.folder.glob("*.ctl")), "ovsdb-server")
            stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._supervisor.close()

    def naming_deaths(self) -> contextlib.AbstractContextManager[None]:
        return self._supervisor.naming_deaths()
