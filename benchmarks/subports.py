"""Requests that handle many subports at once, on stock and patched Neutron in turns.

Run from the checkout: python -m benchmarks.subports [--backend ovn] [--subports 128]
"""

import argparse
import contextlib
import statistics
import sys
from collections import defaultdict

from benchmarks.cpu import cpu_seconds
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.settings import OVN, SIMULATED
from neutron_perf.workloads.driver.client import Client
from neutron_perf.workloads.driver.flags import whole_number
from neutron_perf.workloads.trunk.ports import TrunkPorts
from tests.patches.many_subports import costs_of_life, trunk_life

FEW, COUNTED = 2, 16  # tracing is slow, and a long trace merges its northbound transactions
ROUNDS = 3


class Server:
    def __init__(self, lab: Lab, size: int) -> None:
        self.lab, self.client = lab, Client(lab.url, lab.headers())
        ports = TrunkPorts(self.client, lambda count: None)
        self.parent, self.subports = ports.parent(), ports.subports(range(1, size + 1))
        self.times: dict[str, list[float]] = defaultdict(list)

    def count(self) -> dict[str, tuple[float, float]]:
        """For each request, the statements and commits that each further subport adds."""
        _, few, more = (
            costs_of_life(self.lab, self.parent, self.subports[:n]) for n in (FEW, FEW, COUNTED)
        )
        steps = COUNTED - FEW
        return {
            name: ((statements - few[name][0]) / steps, (commits - few[name][1]) / steps)
            for name, (statements, commits) in more.items()
        }

    def time(self) -> None:
        before = self._cpu_when_idle()
        for name, _ in trunk_life(self.client, self.parent, self.subports):
            after = self._cpu_when_idle()
            self.times[name].append(after - before)
            before = after

    def _cpu_when_idle(self) -> float:
        self.lab.agent.wait_until_idle()
        return sum(map(cpu_seconds, self.lab.pids["api"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subports", type=whole_number(COUNTED, 4094), default=64)
    parser.add_argument("--backend", choices=(SIMULATED, OVN), default=SIMULATED)
    parser.add_argument("--database", metavar="URL", help="a MariaDB server, instead of SQLite")
    args = parser.parse_args()
    settings = {"backend": args.backend, "database": args.database}
    with contextlib.ExitStack() as stack:
        variants = (LabSettings(**settings, patched=patched) for patched in (False, True))
        servers = [Server(stack.enter_context(Lab(each)), args.subports) for each in variants]
        stock, patched = (server.count() for server in servers)
        for _ in range(ROUNDS):
            for server in servers:
                server.time()

    print(f"{'':8}{'statements':>16}{'commits':>16}{f'CPU s for {args.subports}':>20}")
    print(f"{'':8}{'per subport':>16}{'per subport':>16}")
    for name in stock:
        before, after = (statistics.median(server.times[name]) for server in servers)
        counts = (f"{a:8.1f} ->{b:5.1f}" for a, b in zip(stock[name], patched[name], strict=True))
        print(f"{name:8}{''.join(counts)}{before:11.2f} ->{after:6.2f}  ({after / before:.2f})")
    limit = 8 if args.backend == OVN else 1
    met = all(statements <= limit for statements, _ in patched.values())
    print(f"patched, statements per subport at most {limit}: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
