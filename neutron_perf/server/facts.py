"""How this worker is set up, for advice on what to change. The counters' thread asks."""

import functools
import logging
import math
import os
import sys
from pathlib import Path

from oslo_config import cfg

from neutron_perf.probes.process import tokens, web_server

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # within a container, its own

_NEUTRON_LOG = logging.getLogger("neutron")


def of(kind: str) -> dict[str, int]:
    """`kind` is "api" or "rpc". What is not known is left out."""
    database = getattr(cfg.CONF, "database", None)
    facts = {
        **(web_server.workers() | tokens.facts if kind == "api" else _rpc_workers()),
        "pool_size": getattr(database, "max_pool_size", None),
        "pool_overflow": getattr(database, "max_overflow", None),
        "debug": _NEUTRON_LOG.getEffectiveLevel() <= logging.DEBUG,
        "cores": _cores(),
    }
    # oslo.db takes a negative overflow for no limit.
    return {name: int(value) for name, value in facts.items() if value is not None and value >= 0}


def _rpc_workers() -> dict[str, int | None]:
    processes = None
    if "neutron.service" in sys.modules:
        given = cfg.CONF.rpc_workers
        processes = _default_rpc_workers() if given is None else given
        processes += cfg.CONF.rpc_state_report_workers
    threads = getattr(cfg.CONF, "executor_thread_pool_size", None)
    return {"processes": processes or None, "threads": threads}


@functools.cache
def _default_rpc_workers() -> int:
    return max(int(sys.modules["neutron.service"]._get_worker_count()) // 2, 1)


@functools.cache
def _cores() -> int:
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, CPU_QUOTA.read_text().split())
    except (OSError, ValueError):  # There is no quota.
        return cores
    return min(cores, math.ceil(quota / period))
