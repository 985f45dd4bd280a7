"""What wires the lab's ports. The base class is the simulated agent's, which needs no daemon."""

from pathlib import Path

from neutron_perf.lab.inside import PERIODIC
from neutron_perf.lab.process.daemons import Daemons
from neutron_perf.lab.process.topology import Launcher
from neutron_perf.lab.settings import Config, LabSettings


class Backend:
    version = ""  # known once it has started
    note = ""  # what a reader of its figures must know
    agents = 0  # that the API must show alive before a port can be bound
    reporters: tuple[str, ...] = ()  # the children whose logs say why those are not alive
    tunnel_type = "vxlan"
    background: tuple[str, ...] = (PERIODIC,)  # Neutron's programs that serve no request
    interface_type = ""  # of the interfaces that the simulated Nova plugs

    def __init__(self, settings: LabSettings) -> None:
        """Raises UserError if a program or a right is missing."""
        self.settings = settings

    def start_daemons(self, daemons: Daemons) -> None:
        """Before Neutron starts."""

    def options(self, daemons: Daemons) -> Config:
        return {}

    def start_agents(self, launcher: Launcher, trace_folder: Path) -> None:
        """Once Neutron runs."""
