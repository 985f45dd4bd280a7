"""The list of probes: which fit the installed Neutron, and turning them on."""

import importlib
from collections.abc import Container, Iterable

from neutron_perf.probes.base import Probe
from neutron_perf.runtime import log

# Each probe's module, by the name that users know it by. An agent has no API, plugins or database.
AGENT_PROBES = {
    "rpc": "neutron.rpc",
    "osprofiler": "process.osprofiler",
    "threads": "process.threads",
    "tasks": "neutron.tasks",
    "http_client": "process.http_client",
    "commands": "process.commands",
    "locks": "process.locks",
    "logging": "process.logs",
    "runtime": "process.interpreter",
    "ovsdb": "ovn.ovsdb",
    "l2_agent": "neutron.l2_agent",
    "resource_queue": "neutron.resource_queue",
}
SERVER_PROBES = {
    "thread_names": "process.thread_names",  # before threads, which looks at its wrappers' callers
    "http": "neutron.http",
    "middleware": "neutron.middleware",
    "plugins": "neutron.plugins",
    "ml2": "neutron.ml2",
    "callbacks": "neutron.callbacks",
    "extenders": "neutron.extenders",
    "policy": "neutron.policy",
    "transactions": "database.transactions",
    "pool": "database.pool",
    "galera": "database.galera",
    "sql": "database.statements",
    "orm": "database.orm",
    "relationships": "database.relationships",
    "widths": "database.widths",  # before joins, which describes a statement that is wide
    "joins": "database.joins",
    "flushes": "database.flushes",
    "tokens": "process.tokens",
    "turns": "process.turns",
    "workers": "process.workers",
    "leak_search": "process.leak_search",
    "batches": "neutron.batches",
    "provisioning": "neutron.provisioning",
    **AGENT_PROBES,
    "start_up": "process.start_up",  # last, since it begins to record at once
}
# These slow every request down, so only the option `follow_use` adds them.
LAB_PROBES = {"use": "use.rows"}

installed: dict[str, Probe] = {}


def _planned(probe: Probe) -> Probe:
    module = (SERVER_PROBES | LAB_PROBES)[probe.name]
    importlib.import_module(f"neutron_perf.probes.{module}").install(probe)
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
                log.warn(f"left its {name} probe out: {error!r}")


def check() -> dict[str, str | None]:
    """For each probe, None if it fits, or why not. This changes nothing."""
    reasons: dict[str, str | None] = dict.fromkeys(SERVER_PROBES)
    for name in SERVER_PROBES:
        try:
            _planned(Probe(name))
        except Exception as error:
            reasons[name] = f"{type(error).__name__}: {error}"
    return reasons
