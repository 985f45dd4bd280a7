"""What the agent-storm workload adds to a result."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, kw_only=True)
class RpcCost:
    """One RPC method's handlers during the storm, by the server's own counters."""

    method: str
    calls: int
    cpu_seconds: float
    statements: int | None  # None if a probe was off


@dataclass(frozen=True, slots=True, kw_only=True)
class Replay:
    """An estimate for some number of RPC workers. Stored results may hold it; no run makes it."""

    workers: int
    cores_each: float
    seconds: float  # until the last agent is in step
    worst_wait: float  # the largest share of its timeout that a call took; over 1 is a timeout


@dataclass(frozen=True, slots=True, kw_only=True)
class Storm:
    agents: dict[str, int]  # how many simulated ones restarted, by type
    settled_after: list[float]  # seconds, rising; one for each agent that got in step
    seconds: float  # until the last one did, or the run ended
    worst_wait: float  # the largest share of its timeout that a call took
    workers_cpu_seconds: float
    agents_cpu_seconds: float
    errors: dict[str, int] = field(default_factory=dict)  # failed calls, by the error's class
    costs: list[RpcCost] = field(default_factory=list)  # the dearest first
    replayed: Replay | None = None  # with the workers and the CPU that this run had
    estimates: list[Replay] = field(default_factory=list)  # with a core for each worker

    @property
    def unsettled(self) -> int:
        return sum(self.agents.values()) - len(self.settled_after)
