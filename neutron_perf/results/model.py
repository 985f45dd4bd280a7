"""What a run measured, as plain data. results/result_file.py reads and writes it."""

from dataclasses import dataclass, field
from typing import Annotated, Final, Literal

import msgspec

from neutron_perf.basics.growth import Fit
from neutron_perf.results.provisioning import ProvisioningLevel
from neutron_perf.results.storm import Storm

FORMAT_VERSION: Final = 1

COUNTS: Final = ("statements", "rows", "objects")
OVSDB_COUNTS: Final = ("ovsdb_commands", "idl_rows")  # only where the server uses OVSDB
# Rows examined are measured only where the database counts its work.
ALL_COUNTS: Final = (*COUNTS, "examined", *OVSDB_COUNTS)
METRICS: Final = ("seconds", "cpu_seconds", *COUNTS, *OVSDB_COUNTS)
_NOUNS: Final = {"ovsdb_commands": "OVSDB commands", "idl_rows": "IDL rows"}

Outcome = Literal["ok", "timeout", "error"]
Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
TraceId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]


def noun_of(count: str, *, capital: bool = False) -> str:
    return _NOUNS.get(count, count.capitalize() if capital else count)


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    """One measurement. What was not measured is None."""

    operation: str
    size: Count
    seconds: Amount
    request: str = ""  # the name of its span
    outcome: Outcome = "ok"
    status: int | None = None
    items: Count | None = None  # resources in the answer
    statements: Count | None = None
    rows: Count | None = None
    objects: Count | None = None
    examined: Count | None = None  # rows that the database read; on SQLite, its steps
    ovsdb_commands: Count | None = None
    idl_rows: Count | None = None
    server_seconds: Amount | None = None  # from a worker's taking the request to its answer
    cpu_seconds: Amount | None = None
    cpu_by_code: dict[str, Count] | None = None  # microseconds: see traces/own_cpu.py
    sql_seconds: Amount | None = None
    gc_seconds: Amount | None = None
    memory_mb: Amount | None = None  # the server's resident memory afterwards
    trace_id: TraceId | None = None
    concurrency: Count = 1
    rerun: Count = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """What must be equal for two runs to be comparable. No addresses, paths or credentials."""

    neutron: str = ""
    database: str = ""
    transport: str = ""
    agent: str = ""  # "simulated", or the real agent's name
    backend_version: str = ""
    backend_note: str = ""  # what a reader of the figures must know of that version
    cloud: str = ""  # its name in clouds.yaml, if the run was not in the lab
    boot: str = ""  # in a cloud: "nova", or "binding" if ports were only bound
    patched: bool = False
    checkout: bool = False  # a developer's own source, whose version number says little
    commit: str = ""  # of a Git checkout; it ends in -dirty if tracked files were changed
    service_plugins: str = ""
    extension_drivers: str = ""
    fill: Count | None = None  # other projects' ports in the lab
    dump_ports: Count | None = None  # the ports of the dump that the lab started from
    api_workers: int | None = None
    rpc_workers: int | None = None
    rpc_timeout_s: Amount | None = None
    flame: bool = False  # py-spy was sampling, which slows the server
    python: str = ""
    cpu: str = ""
    cores: int | None = None
    memory_gb: Amount | None = None
    neutron_perf: str = ""

    @property
    def neutron_label(self) -> str:
        """What follows the word Neutron. A checkout's version number is its environment's."""
        if not (self.checkout or self.commit):
            return self.neutron
        return " ".join(filter(None, ["checkout", self.commit, f"(libraries of {self.neutron})"]))


@dataclass(frozen=True, slots=True)
class Curve:
    """The growth of one of an operation's METRICS."""

    operation: str
    metric: str
    fit: Fit


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    """What the measurements say about the RPC timeout."""

    rpc_timeout_s: Amount
    seconds_per_subport: Amount
    largest_trunk: Count
    batch: Count
    measured_up_to: Count


@dataclass(frozen=True, slots=True, kw_only=True)
class Round:
    """All the iterations of a load workload at one concurrency, in one rerun."""

    workload: str
    concurrency: Count
    rerun: Count
    seconds: Amount
    client_cpu_seconds: Amount
    server_cpu_seconds: Amount | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Sla:
    """Limits on a load workload's iterations."""

    seconds: Amount | None = None
    failures_per_cent: Amount = 0.0


@dataclass(slots=True, kw_only=True)
class Result:
    format: int = FORMAT_VERSION
    workload: str
    started: str = ""  # ISO 8601, UTC
    stopped: str | None = None  # why the run ended early
    load: Amount | None = None  # the machine's highest load average, per core
    settings: Settings = field(default_factory=Settings)
    parameters: dict[str, int | str | list[int | str]] = field(default_factory=dict)
    advice: Advice | None = None
    curves: list[Curve] = field(default_factory=list)
    sla: Sla | None = None
    rounds: list[Round] = field(default_factory=list)
    provisioning: list[ProvisioningLevel] = field(default_factory=list)
    storm: Storm | None = None
    samples: list[Sample]

    @property
    def is_load(self) -> bool:
        """Then a sample's size is the number of iterations in its round."""
        return self.sla is not None

    @property
    def grows_the_cloud(self) -> bool:
        """Then a sample's size is the number of ports that other projects own."""
        fills = self.parameters.get("fills")
        return isinstance(fills, list) and len(fills) > 1

    @property
    def chosen_sizes(self) -> list[int]:
        """The sizes that were asked for. A workload may measure others on its way."""
        sizes = self.parameters.get("sizes")
        return [size for size in sizes if isinstance(size, int)] if isinstance(sizes, list) else []

    def by_operation(self) -> dict[str, dict[int, list[Sample]]]:
        """The samples that succeeded, by operation as first measured and by rising size."""
        grouped: dict[str, dict[int, list[Sample]]] = {}
        for sample in self.samples:
            if sample.outcome == "ok":
                grouped.setdefault(sample.operation, {}).setdefault(sample.size, []).append(sample)
        return {operation: dict(sorted(sizes.items())) for operation, sizes in grouped.items()}

    def fit(self, operation: str, metric: str) -> Fit | None:
        for curve in self.curves:
            if (curve.operation, curve.metric) == (operation, metric):
                return curve.fit
        return None
