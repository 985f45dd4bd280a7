"""The flags of the load workloads, and the plan and SLA that they give."""

import argparse
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from neutron_perf.basics import flags
from neutron_perf.basics.errors import UserError
from neutron_perf.lab.client import MAX_IDLE_CONNECTIONS
from neutron_perf.workloads.driver.workload import BasePlan
from neutron_perf.workloads.load import ALL
from neutron_perf.workloads.load.scenarios import SCENARIOS, rehearse

MAX_TIMES = 50_000
MAX_RERUNS = 100
MAX_NETWORKS = 250
MAX_TRACED = 1000
MAX_SECONDS = 86_400
# What result.json can hold and still be read.
MAX_SAMPLES = 400_000


@dataclass
class Plan(BasePlan):
    workloads: Sequence[str] = field(init=False)
    times: int = flags.number(1, MAX_TIMES, "iterations at each concurrency", 64)
    concurrency: Sequence[int] = flags.numbers(MAX_IDLE_CONNECTIONS, "clients at once", "8,16,32")
    reruns: int = flags.number(1, MAX_RERUNS, "runs of it all; compare needs two or more", 3)
    networks: int = flags.number(1, MAX_NETWORKS, "on each router of subnet-router-create", 10)
    traced: int = flags.number(0, MAX_TRACED, "iterations to trace in each round", 16)
    timeout: int = flags.number(1, MAX_SECONDS, "seconds for an answer or an ACTIVE port", 120)
    sla_seconds: float | None = flags.amount(
        MAX_SECONDS, "s", "SECONDS", "exit 1 if an iteration takes longer"
    )
    sla_failures: float = flags.amount(
        100,
        "%",
        "PER_CENT",
        "exit 1 if more of a workload's iterations fail at one concurrency",
        "0",
    )

    def __post_init__(self) -> None:
        named = self.workload.split(",")
        self.workloads = [name for name in SCENARIOS if name in named or ALL in named]
        self.workload = ALL if self.workloads[1:] else self.workloads[0]
        self.traced = min(self.traced, self.times)
        if self.times < self.concurrency[-1]:
            raise UserError(
                f"--times {self.times} cannot keep {self.concurrency[-1]} clients busy; "
                "raise it, or lower --concurrency"
            )
        calls = sum(rehearse(name, self.networks).count + 1 for name in self.workloads)
        if (samples := calls * self.work // len(self.workloads)) > MAX_SAMPLES:
            raise UserError(
                f"that would measure {samples:,} calls, and the limit of one run is "
                f"{MAX_SAMPLES:,}; run the workloads one at a time, or lower --times"
            )

    def lab_defaults(self, args: argparse.Namespace) -> dict[str, Any]:
        return {"follow_ports": "server" in self.needs}

    @property
    def request_timeout(self) -> float:
        return self.timeout

    @property
    def work(self) -> int:
        return len(self.workloads) * len(self.concurrency) * self.reruns * self.times

    @property
    def needs(self) -> Mapping[str, int]:
        """The largest round, or the warm-ups, which are deleted together."""
        warm_ups: Counter[str] = Counter()
        most: Counter[str] = Counter()
        for workload in self.workloads:
            warm_ups += rehearse(workload, 1).made
            made = rehearse(workload, self.networks).made
            most |= Counter({kind: count * self.times for kind, count in made.items()})
        return most | warm_ups

    def traces(self, iteration: int) -> bool:
        """Evenly spread over a round, as lists grow during it. Tracing all would slow it."""
        return (iteration + 1) * self.traced // self.times > iteration * self.traced // self.times
