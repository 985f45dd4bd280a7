"""A real ovsdb-server with an empty Open vSwitch database, on a Unix socket in a private folder."""

import contextlib
from pathlib import Path

from neutron_perf.lab.process.daemons import SWITCH_DATABASE, Daemons, require
from neutron_perf.lab.process.processes import Supervisor


class OvsdbServer:
    """No ovs-vswitchd reads this database, so its bridges and ports are only rows."""

    folder: Path
    remote: str  # for ovs-vsctl --db, and for ovsdbapp

    def __enter__(self) -> "OvsdbServer":
        require(["ovsdb-tool", "ovsdb-server"], "this command")
        with contextlib.ExitStack() as stack:
            self._supervisor = stack.enter_context(contextlib.closing(Supervisor()))
            self.folder = self._supervisor.temporary_folder()
            daemons = Daemons(self._supervisor, self.folder / "switch", self.folder)
            daemons.start_switch_database("ovsdb-server")
            self.remote = daemons.address(SWITCH_DATABASE)
            stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._supervisor.close()

    def naming_deaths(self) -> contextlib.AbstractContextManager[None]:
        return self._supervisor.naming_deaths()
