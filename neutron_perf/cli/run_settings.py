"""What a result records about the lab and the machine."""

import contextlib
import dataclasses
import importlib.metadata
import os
import platform
import re
from pathlib import Path

import psutil

from neutron_perf.lab import Lab
from neutron_perf.model.result import Settings


def settings_of(lab: Lab, *, flame: bool = False) -> Settings:
    described = lab.description
    same_name = (
        *("neutron", "checkout", "patched", "database", "transport"),
        *("api_workers", "rpc_workers", "service_plugins", "extension_drivers"),
    )
    return dataclasses.replace(
        machine_settings(),
        **{name: described[name] for name in same_name},
        agent=described["backend"],
        rpc_timeout_s=described["rpc_response_timeout"],
        flame=flame,
        python="" if lab.settings.python else platform.python_version(),
    )


def machine_settings() -> Settings:
    return Settings(
        python=platform.python_version(),
        cpu=_processor(),
        cores=len(os.sched_getaffinity(0)),
        memory_gb=round(psutil.virtual_memory().total / 2**30, 1),
        neutron_perf=importlib.metadata.version("neutron-perf"),
    )


def server_memory_mb(processes: list[psutil.Process]) -> float:
    """Their resident sets, added up. One that has ended counts as nothing."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return round(total / 2**20, 1)


def server_processes(lab: Lab) -> list[psutil.Process]:
    """The API's and the RPC server's. On SQLite, the agent shares their one process."""
    roles = (pids for role, pids in lab.pids.items() if role != "agent")
    return [psutil.Process(pid) for pids in roles for pid in pids]


def _processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()
