"""The list of probes: which fit the installed Neutron, and turning them on."""

import importlib
from collections.abc import Container, Iterable

from neutron_perf.probes.base import Probe
from neutron_perf.recording import faults

# An agent has no API, plugins or database.
AGENT_PROBES = (
    "rpc",
    "osprofiler",
    "threads",
    "tasks",
    "http_client",
    "commands",
    "locks",
    "runtime",
    "ovsdb",
    "l2_agent",
    "resource_queue",
)
SERVER_PROBES = (
    "http",
    "plugins",
    "ml2",
    "callbacks",
    "extenders",
    "policy",
    "transactions",
    "sql",
    "orm",
    "relationships",
    "widths",  # before joins, which describes a statement that is wide
    "joins",
    "flushes",
    "workers",
    "batches",
    "provisioning",
    *AGENT_PROBES,
)

installed: dict[str, Probe] = {}


def _planned(probe: Probe) -> Probe:
    importlib.import_module(f"neutron_perf.probes.{probe.name}").install(probe)
    return probe


def install(names: Iterable[str] = SERVER_PROBES, disabled: Container[str] = ()) -> None:
    """Turn probes on, once per process. One that does not fit is left out with a log line."""
    for name in names:
        if name not in installed:
            probe = installed[name] = Probe(name)
            if name in disabled:
                probe.leave_off()
                continue
            try:
                _planned(probe).apply()
            except Exception as error:
                probe.leave_off()
                faults.warn(f"left its {name} probe out: {error!r}")


def check() -> dict[str, str | None]:
    """For each probe, None if it fits, or why not. This changes nothing."""
    reasons: dict[str, str | None] = dict.fromkeys(SERVER_PROBES)
    for name in SERVER_PROBES:
        try:
            _planned(Probe(name))
        except Exception as error:
            reasons[name] = f"{type(error).__name__}: {error}"
    return reasons
