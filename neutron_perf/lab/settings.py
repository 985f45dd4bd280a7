"""What a lab runs, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# Section, then option. A list becomes a comma-separated value.
Config = Mapping[str, Mapping[str, object]]

SIMULATED, OVN, OVS = BACKENDS = ("simulated", "ovn", "ovs")
MAX_FILL = 500_000
MAX_OVN_FILL = 50_000  # each of Neutron's workers holds all of OVN's databases in memory


@dataclass(frozen=True, kw_only=True)
class LabSettings:
    """The defaults give one process on SQLite, tracing the requests that ask for it."""

    port: int = 0  # 0 takes a free one
    folder: Path | None = None  # keeps configuration and logs; otherwise they are removed

    # Which Neutron. The default is the one installed beside this package.
    release: str | None = None  # such as 28, or 28.0.1
    python: Path | None = None
    source: Path | None = None  # a folder that holds neutron/
    patched: bool = False
    python_path: Sequence[Path] = ()
    environment: Mapping[str, str] = field(default_factory=dict)  # more variables for Neutron

    # With both URLs, the API runs under uWSGI, and the RPC server and the agent apart.
    database: str | None = None
    transport: str | None = None
    api_workers: int = 2
    rpc_workers: int = 1
    rpc_response_timeout: int = 60

    fill: int = 0  # other projects' ports, with all else in proportion
    ports_per_host: int = 100  # the fill adds a compute host for each so many ports
    fixed_order: bool = False  # of rows in a page, which chance would otherwise choose
    from_dump: Path | None = None  # a mysqldump of Neutron's database, to start from a copy of

    backend: str = SIMULATED  # one of BACKENDS
    background_workers: bool = False  # Neutron's periodic workers, and OVN's maintenance worker
    dhcp_agent: bool = False  # the real one, beside the real Open vSwitch agent

    service_plugins: Sequence[str] = ("trunk", "router", "qos", "segments")
    extension_drivers: Sequence[str] = ("port_security", "qos")
    mechanism_drivers: Sequence[str] = ("openvswitch",)
    config: Config = field(default_factory=dict)  # has the last word
    allow_database_changes: bool = False  # config may name a database that holds data
    policy: Mapping[str, str] = field(default_factory=dict)

    plugin: bool = True
    driver: bool = True  # only with the plugin
    agent_extension: bool = True  # only with the plugin
    load_first: bool = False  # the plugin and the driver each lead their list
    members_may_trace: bool = True
    sample_rate: float = 0.0
    follow_ports: bool = False  # at a sample rate of 0, still trace what provisions ports
    follow_use: bool = True  # record what is read of each load
    trace_folder: Path | None = None
    exporters: Sequence[str] = ()  # besides the trace folder
    counters: Path | None = None  # keeps the counters; otherwise they are in the lab's folder

    keystone: bool = False  # a real one; Neutron's policy then lets only admins ask for traces
    osprofiler_key: str | None = None  # turns OSProfiler on
    osprofiler_connection: str = "messaging://"
