"""What a result records about the lab and the machine."""

import argparse
import dataclasses
import importlib.metadata
import os
import platform
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import psutil

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import Lab
from neutron_perf.results.model import Result, Settings


def new_result(workload: str, parameters: dict[str, Any]) -> Result:
    started = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    return Result(workload=workload, started=started, parameters=parameters, samples=[])


def note_machine_load(result: Result, own: int = 1) -> None:
    """`own` is how many processes the run keeps busy. Only one of them counts."""
    load = max(os.getloadavg()[0] - (own - 1), 0) / (os.cpu_count() or 1)
    result.load = round(max(load, result.load or 0), 2)


def cloud_settings(args: argparse.Namespace) -> Settings:
    """Its software and hardware cannot be seen from outside."""
    return Settings(
        cloud=args.cloud,
        boot="nova" if args.image else "binding" if args.host else "",
        neutron_perf=importlib.metadata.version("neutron-perf"),
    )


def settings_of(lab: Lab, *, flame: bool = False) -> Settings:
    settings = dataclasses.replace(machine_settings(lab.description), flame=flame)
    return dataclasses.replace(settings, python="") if lab.settings.python else settings


def machine_settings(software: Settings | None = None) -> Settings:
    return dataclasses.replace(
        software or Settings(),
        python=platform.python_version(),
        cpu=_processor(),
        cores=len(os.sched_getaffinity(0)),
        memory_gb=round(psutil.virtual_memory().total / 2**30, 1),
        neutron_perf=importlib.metadata.version("neutron-perf"),
    )


def server_processes(lab: Lab) -> list[psutil.Process]:
    """The API's and the RPC server's. On SQLite, the agent shares their one process."""
    roles = (pids for role, pids in lab.pids.items() if role in ("api", "rpc"))
    return [psutil.Process(pid) for pids in roles for pid in pids]


def require_same_workers(processes: list[psutil.Process]) -> None:
    """Its master replaces a worker at once, but the calls that it held are never answered."""
    if gone := [process.pid for process in processes if not process.is_running()]:
        raise UserError(
            f"one of Neutron's workers (process {gone[0]}) ended during the run, and its calls "
            "were lost; --lab-folder keeps the logs"
        )


def _processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()
