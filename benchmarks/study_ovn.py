"""The trunk study on real OVN: a stock and a patched Neutron take turns at each size.

Run from the checkout: python -m benchmarks.study_ovn --database URL
It exits 1 if the patched server misses a target.
"""

import argparse
import contextlib
import math
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.cpu import cpu_seconds
from benchmarks.ovn_copies import Northbound, OvnCopies
from benchmarks.patches import usage
from neutron_perf.basics.flags import whole
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.bodies import boot_fields
from neutron_perf.lab.client import Client, Resource
from neutron_perf.lab.settings import OVN
from tests.patches.many_subports import northbound_commits, trunk_life

VLANS = 4094
MOST_STATEMENTS = 8  # for each subport
CHUNK = 100  # subports in one northbound transaction
WARM_UP = 2
PATIENCE = 3600  # seconds
IDLE_SECONDS, IDLE_SHARE = 0.5, 0.04


class Cost(NamedTuple):
    statements: int
    commits: int
    cpu: float


class Server:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.north = lab, Northbound(lab)
        self._pids = lab.pids["api"]
        self.name = "patched" if lab.settings.patched else "stock"
        self.client = Client(lab.url, lab.headers(), timeout=PATIENCE)
        self.home = self.client.create("networks")["id"]
        self.parent = self.client.create("ports", network_id=self.home)["id"]
        self.copies = OvnCopies(lab, self.client, self.settle)
        self.subports: list[Resource] = []
        list(self.life(WARM_UP))

    def cpu(self) -> float:
        return sum(map(cpu_seconds, self._pids))

    def settle(self) -> None:
        """Until OVN has caught up, and Neutron has handled its events."""
        self.north.wait_for_chassis()
        before = -math.inf
        while (now := self.cpu()) - before > IDLE_SHARE * IDLE_SECONDS:
            before = now
            time.sleep(IDLE_SECONDS)

    def life(self, size: int) -> Iterator[tuple[str, Cost]]:
        """Each request must leave OVN with just the trunk's subports, and their tags."""
        if missing := range(len(self.subports) + 1, size + 1):
            self.subports += self.copies.subports(missing)
        subports = self.subports[:size]
        tags = {each["port_id"]: each["segmentation_id"] for each in subports}
        self.settle()
        before = self.cpu()
        for name, answer in trunk_life(self.client, self.parent, subports, trace=True):
            commits = northbound_commits(self.lab, answer)
            self.settle()  # Neutron only asks for a tag, and ovn-northd then gives it
            if self.north.children(self.parent) != (tags if name in ("create", "add") else {}):
                raise SystemExit(f"{self.name}: OVN has the wrong subports after {name}")
            yield name, Cost(int(answer.timing["statements"]), commits, self.cpu() - before)
            before = self.cpu()

    def boot(self, size: int) -> tuple[int, float]:
        """The statements and CPU time from binding the parent until every subport is ACTIVE."""
        parent = self.client.create("ports", network_id=self.home)["id"]
        subports = self.copies.subports(range(1, size + 1))
        self.client.create("trunks", port_id=parent, sub_ports=subports)
        self.settle()
        statements, cpu = self._statements(), self.cpu()
        self.lab.agent.plug_seconds = PATIENCE
        self.client.update("ports", parent, **boot_fields(self.lab.agent.host))
        self.lab.agent.wait_until_idle(PATIENCE)
        if self.lab.agent.failures():
            raise SystemExit(f"{self.name}: the trunk did not become ACTIVE")
        self.settle()
        cpu = self.cpu() - cpu
        return self._statements() - statements, cpu

    def _statements(self) -> int:
        return sum(counts["statements"] for counts in usage(self.lab).values())


def meets_targets(cost: Cost, size: int) -> bool:
    return cost.statements <= MOST_STATEMENTS * size and cost.commits == math.ceil(size / CHUNK)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=[16, 256, VLANS], **whole(16, VLANS))
    parser.add_argument(
        "--stock-up-to", default=256, help="0 for no stock server", **whole(0, VLANS)
    )
    parser.add_argument("--boot", default=64, help="subports; 0 for no boot", **whole(0, VLANS))
    parser.add_argument("--database", metavar="URL", help="a MariaDB server, instead of SQLite")
    args = parser.parse_args()
    met = True
    with contextlib.ExitStack() as stack:
        started = []
        for patched in (False, True) if args.stock_up_to else (True,):
            settings = LabSettings(backend=OVN, database=args.database, patched=patched)
            started.append(Server(stack.enter_context(Lab(settings))))
        for server in started if args.boot else ():
            statements, cpu = server.boot(args.boot)
            print(f"{server.name}: booting {args.boot}: {statements} statements, {cpu:.2f} s CPU")
        print(f"{'subports':>8} {'request':8}{'Neutron':8}{'statements':>11}{'commits':>8}   CPU s")
        for size in sorted(args.sizes):
            servers = started if size <= args.stock_up_to else started[-1:]
            for turns in zip(*(server.life(size) for server in servers), strict=True):
                for server, (name, cost) in zip(servers, turns, strict=True):
                    figures = f"{cost.statements:11}{cost.commits:8}{cost.cpu:8.2f}"
                    print(f"{size:8} {name:8}{server.name:8}{figures}", flush=True)
                    met &= server.name == "stock" or meets_targets(cost, size)
    targets = f"at most {MOST_STATEMENTS} statements per subport, and one commit per {CHUNK}"
    print(f"patched, {targets}: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
