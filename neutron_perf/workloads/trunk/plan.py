"""The trunk study's flags, and what they ask for."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

from neutron_perf.basics import flags
from neutron_perf.workloads.driver.workload import BasePlan

# One by one goes first, so that the list of all ports holds no other workflow's.
WORKFLOWS: Final = ("one-by-one", "at-boot", "batches")
MAX_SIZE: Final = 4094  # VLAN ids
MAX_REPEATS: Final = 100
BATCHES: Final = 8  # as in the published study
WARM_UP_SUBPORTS: Final = 2

# Rough costs, only to make the progress bar even.
PORT_WORK, BIND_WORK, REQUEST_WORK = 1, 4, 4


@dataclass
class Plan(BasePlan):
    sizes: Sequence[int] = flags.numbers(MAX_SIZE, "numbers of subports (1,4,16 by default)")
    batch: int = flags.number(
        1, MAX_SIZE, "subports in a batch (default: 4, or an eighth of the largest of --sizes)"
    )
    repeats: int = flags.number(1, MAX_REPEATS, "measurements of the add and of each list", 3)
    workflows: Sequence[str] = flags.some_of(WORKFLOWS)

    def __post_init__(self) -> None:
        if not self.sizes:
            # Nearly all of a run's time is Neutron's, binding subports. These few show each effect.
            self.batch = self.batch or 4
            self.sizes = [1, 4, 16] if self.batch <= 16 else [1, 4, 16, 32]
        self.batch = min(self.batch or max(self.sizes[-1] // BATCHES, 1), self.sizes[-1])
        self.workflows = self.workflows or list(WORKFLOWS)

    def lab_defaults(self, args: argparse.Namespace) -> dict[str, Any]:
        # A partial trace is how the study sees a handler that outlives its caller's timeout.
        return {"config": {"neutron_perf": {"partial_after_seconds": args.rpc_timeout}}}

    @property
    def needs(self) -> Mapping[str, int]:
        """Nothing is deleted before the end, and all trunks share their networks."""
        trunks = {
            "one-by-one": self.sizes[-1:],
            "at-boot": self.sizes,
            "batches": self.batch_ends[-1:],
        }
        subports = [WARM_UP_SUBPORTS, *(n for name in self.workflows for n in trunks[name])]
        servers = len(subports) + ("one-by-one" in self.workflows)  # one has no trunk
        networks = max(subports) + 1
        return {
            "network": networks,
            "subnet": networks,
            "port": sum(subports) + servers,
            "trunk": len(subports),
            "server": servers,
        }

    @property
    def batch_ends(self) -> range:
        """Only whole batches, so that they can be compared."""
        return range(self.batch, self.sizes[-1] + 1, self.batch)

    @property
    def work(self) -> int:
        subport = PORT_WORK + BIND_WORK
        adds = self.sizes[-1] + (self.repeats - 1) * len(self.sizes)
        by_workflow = {
            "one-by-one": adds * (subport + REQUEST_WORK),
            "at-boot": sum(self.sizes) * subport + len(self.sizes) * REQUEST_WORK,
            "batches": self.batch_ends[-1] * subport + len(self.batch_ends) * REQUEST_WORK,
        }
        return sum(by_workflow[name] for name in self.workflows)
