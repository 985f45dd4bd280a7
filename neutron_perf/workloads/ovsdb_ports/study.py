"""Fills a bridge with ports and empties it again, timing each change."""

import contextlib
import importlib.metadata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from neutron_perf.basics import flags
from neutron_perf.basics.errors import UserError
from neutron_perf.lab.process.daemons import find_program, lone_switch_database, version_of
from neutron_perf.results import calls
from neutron_perf.results.model import Result, Sample
from neutron_perf.traces.model import Trace
from neutron_perf.workloads import ovsdb_ports as names
from neutron_perf.workloads.driver.workload import BasePlan, BaseStudy
from neutron_perf.workloads.ovsdb_ports.clients import Native, NotAllowed, Vsctl
from neutron_perf.workloads.ovsdb_ports.commands import Commands
from neutron_perf.workloads.ovsdb_ports.conclusions import conclude

MAX_PORTS = 4000  # a command for each, and their trace still opens in Jaeger


@dataclass
class Plan(BasePlan):
    sizes: Sequence[int] = flags.numbers(MAX_PORTS, "numbers of ports", "10,100,250,500,1000")
    methods: Sequence[str] | None = flags.some_of(names.METHODS, "all that are allowed here")
    sudo_ports: int = flags.number(1, MAX_PORTS, "where the slow sudo and rootwrap stop", 100)

    @property
    def ports(self) -> dict[str, int]:
        """How many each method adds."""
        largest = self.sizes[-1]
        return {
            method: min(largest, self.sudo_ports) if method in names.AS_ROOT else largest
            for method in self.methods or names.METHODS
        }

    @property
    def work(self) -> int:
        return 2 * sum(self.ports.values())


class Study(BaseStudy[Plan]):
    plan_type = Plan
    target = "none"

    def drive(self) -> None:
        """Each method has a new server. All are set up first, so that a refusal comes at once."""
        program, ports = find_program("ovs-vsctl"), self.plan.ports
        left_out: list[int | str] = []
        self.result.parameters = {
            "sizes": sorted({*self.plan.sizes, *ports.values()}),
            "methods": list(ports),
            names.LEFT_OUT: left_out,
            names.OVS_VERSION: version_of("ovsdb-server"),
            names.OVSDBAPP_VERSION: importlib.metadata.version("ovsdbapp"),
        }
        with contextlib.ExitStack() as stack:
            ready = []
            for method in ports:
                server = stack.enter_context(lone_switch_database())
                plain = Vsctl(program, server.address())
                with server.supervisor.naming_deaths():
                    plain.make_bridge()
                client: Native | Vsctl = plain
                try:
                    if method == names.NATIVE:
                        client = stack.enter_context(contextlib.closing(Native(server.address())))
                    elif method in names.AS_ROOT:
                        client = plain.as_root(method, server.sockets)
                    ready.append((method, server, client, plain))
                except NotAllowed as reason:
                    if self.plan.methods:
                        raise UserError(
                            f"the method {method} cannot run: {reason}; take it out of --methods"
                        ) from reason
                    left_out.append(f"{method} was left out: {reason}")
                    self.progress.warn(f"leaving {method} out: {reason}")
                    self.progress.advance(2 * ports[method])
            for method, server, client, plain in ready:
                with server.supervisor.naming_deaths():
                    self.measure(method, client, plain, ports[method])
                self.progress.checkpoint()

    def conclude(self, traces: Sequence[Trace]) -> Result:
        return conclude(self.result)

    def measure(self, method: str, client: Native | Vsctl, witness: Vsctl, ports: int) -> None:
        """Last in, first out, so that one pass holds the whole study for every smaller N."""
        client.add("warm-up")
        client.delete("warm-up")
        sizes = range(1, ports + 1)
        self._change_each(method, names.ADD_ONE, client.add, sizes)
        _expect(witness, ports, method)
        self._change_each(method, names.DELETE_ONE, client.delete, sizes[::-1])
        _expect(witness, 0, method)

    def _change_each(
        self, method: str, step: str, change: Callable[[str], None], sizes: Sequence[int]
    ) -> None:
        operation = calls.operation(method, step)
        commands = Commands(operation.replace("one port", "ports"))
        for size in sizes:
            self.progress.begin(f"{operation}, N = {size:,}")
            seconds = commands.time(change, f"port{size}")
            self.result.samples.append(Sample(operation=operation, size=size, seconds=seconds))
            self.progress.advance(1)
        if method != names.NATIVE:
            self.store.add(commands.trace())


def _expect(witness: Vsctl, ports: int, method: str) -> None:
    if (found := len(witness.ports())) != ports:
        raise UserError(f"{method} left {found:,} ports on the bridge instead of {ports:,}")
