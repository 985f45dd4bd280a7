"""What a workload gives the runner, and what the runner gives it."""

import argparse
import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

import psutil

from neutron_perf.lab import Lab
from neutron_perf.lab.client import Client
from neutron_perf.results.fitting import fit_curves
from neutron_perf.results.model import Result
from neutron_perf.traces.model import Trace
from neutron_perf.workloads.driver.compute import Compute
from neutron_perf.workloads.driver.ownership import Owner
from neutron_perf.workloads.driver.progress import RunProgress
from neutron_perf.workloads.driver.trace_store import TraceStore


@dataclass
class BasePlan:
    """What to measure. A subclass has a field of basics.flags for each flag, which is stored.

    Its __post_init__ can fill in or refuse values, before anything is made or started.
    """

    workload: str  # the name on the command line, and then of the result

    @property
    def work(self) -> int:
        """The length of the progress bar."""
        return 1

    @property
    def needs(self) -> Mapping[str, int]:
        """The most resources that it holds at once, by the name of a cloud's quota, or "server"."""
        return {}

    @property
    def request_timeout(self) -> float:
        return 600

    def lab_defaults(self, args: argparse.Namespace) -> dict[str, Any]:
        """Fields of LabSettings. The user's flags override them."""
        return {}


@dataclass(frozen=True)
class Server:
    """The Neutron under test."""

    client: Client  # the lab's admin, or the cloud's user
    owner: Owner  # deletes what its own client made
    compute: Compute
    lab: Lab | None = None  # None in a cloud, where only the API can be seen
    processes: Sequence[psutil.Process] = ()  # the lab's API and RPC servers

    def memory_mb(self) -> float | None:
        """Their resident sets, added up. One that has ended counts as nothing."""
        total = 0
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return round(total / 2**20, 1) if self.lab else None


PlanT = TypeVar("PlanT", bound=BasePlan)


@dataclass
class BaseStudy(ABC, Generic[PlanT]):
    """One run of a workload. It adds to `result` as it goes, so that a stopped run has that."""

    plan_type: ClassVar[type[BasePlan]] = BasePlan
    # "lab" is the lab with its simulated agent. With "none", there is no `server`.
    target: ClassVar[Literal["any", "lab", "none"]] = "any"
    service_plugins: ClassVar[Sequence[str]] = ()  # for the lab to load after its own

    plan: PlanT
    result: Result
    progress: RunProgress
    store: TraceStore
    server: Server = field(init=False, repr=False)  # set before drive()
    notes: list[str] = field(default_factory=list)  # for the terminal and the page

    @abstractmethod
    def drive(self) -> None:
        """Makes the load. progress.checkpoint() saves the result, in case the run is killed."""

    def conclude(self, traces: Sequence[Trace]) -> Result:
        """What result.json holds. It is also called at checkpoints, and after an early end."""
        return dataclasses.replace(self.result, curves=fit_curves(self.result.samples))
