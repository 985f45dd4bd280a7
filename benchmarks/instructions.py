"""What counting and tracing cost a server in machine instructions, as Valgrind counts them.

    python -m benchmarks.instructions [--only defaults,files]

The count does not depend on what else the machine is doing. It leaves out the kernel's work.
It prints a table of docs/results/cost.md. Exit status 1 means that a target was missed.
"""

import argparse
import dataclasses
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.cpu import FLUSHED_FILE
from benchmarks.overhead import BASELINE, LIST, UPDATE, Server, variants
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.config import merge

CHOICES = ("control", "defaults", "files")
OPERATIONS = {operation.title: operation.send for operation in (UPDATE, LIST)}
WARM_UP_ROUNDS, REQUESTS = 40, 20
LAUNCHER = """#!/bin/sh
case "$*" in *neutron-server*) exec {valgrind} {python} "$@";; esac
exec {python} "$@"
"""


class Cost(NamedTuple):
    """Instructions for one request."""

    serving: float
    background: float  # exporting the traces and writing the counters


def under_callgrind(settings: LabSettings, folder: Path) -> LabSettings:
    valgrind = ["valgrind", "--tool=callgrind", "--instr-atstart=no", "--fair-sched=yes"]
    valgrind.append(f"--callgrind-out-file={folder}/counts")
    python = folder / "python"
    python.write_text(
        LAUNCHER.format(valgrind=shlex.join(valgrind), python=shlex.quote(sys.executable))
    )
    python.chmod(0o700)
    # So that the traces leave in one batch, after the requests. Valgrind makes each one slow.
    delay = (
        {"neutron_perf": {"export_delay": 60, "follow_use": False, "keep_slower_than_ms": 0}}
        if settings.plugin
        else {}
    )
    return dataclasses.replace(
        settings,
        python=python,
        service_plugins=(*settings.service_plugins, "benchmarks.level_ground.UnderValgrind"),
        config=merge(settings.config, delay),
    )


def measure(name: str, settings: LabSettings) -> list[Cost]:
    """One for each operation."""
    with tempfile.TemporaryDirectory() as text, Lab(under_callgrind(settings, Path(text))) as lab:
        server = Server(lab, None)
        costs = [_cost(server, operation, Path(text)) for operation in OPERATIONS.values()]
        server.check(name)
        return costs


def _cost(server: Server, operation: Callable[[Server], object], folder: Path) -> Cost:
    for _ in range(WARM_UP_ROUNDS):
        operation(server)
    server.freeze_heap()
    _flush(server)
    _command(server, "instrumentation", "on")
    _take_count(server, folder)
    for _ in range(REQUESTS):
        operation(server)
    serving = _take_count(server, folder)
    _flush(server)
    background = _take_count(server, folder)
    _command(server, "instrumentation", "off")
    return Cost(serving / REQUESTS, background / REQUESTS)


def _flush(server: Server) -> None:
    flushed = server.lab.folder / FLUSHED_FILE
    os.kill(server.pid, signal.SIGUSR2)
    while not flushed.exists():
        server.lab.check()
        time.sleep(0.05)
    flushed.unlink()


def _take_count(server: Server, folder: Path) -> int:
    """Instructions since the last call."""
    _command(server, "dump")
    [dump] = folder.glob("counts.*")
    [count] = re.findall(r"^totals: (\d+)", dump.read_text(errors="replace"), re.MULTILINE)
    dump.unlink()
    return int(count)


def _command(server: Server, *words: str) -> None:
    command = ["vgdb", f"--pid={server.pid}", "--max-invoke-ms=0", *words]
    environment = {**os.environ, "TMPDIR": str(server.lab.folder)}  # where its pipes are
    subprocess.run(command, check=True, capture_output=True, env=environment)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(CHOICES), help="default: %(default)s")
    names = parser.parse_args().only.split(",")
    if not set(names) <= set(CHOICES):
        parser.error(f"--only takes {', '.join(CHOICES)}")
    if not shutil.which("valgrind"):
        parser.error("valgrind is not on PATH")
    os.environ["PYTHONHASHSEED"] = "0"
    plan = variants(collector="", redis_url="")
    baselines = [sum(cost) for cost in measure(BASELINE, plan[BASELINE].settings)]
    headings = "".join(f" {title} | In background |" for title in OPERATIONS)
    print(f"| Server | Target |{headings}\n|---|--:|{'--:|--:|' * len(OPERATIONS)}")
    missed = False
    for name in names:
        title, settings, target = plan[name]
        cells = [title, f"{target:.2f}" if target else ""]
        for cost, baseline in zip(measure(name, settings), baselines, strict=True):
            ratio = sum(cost) / baseline
            over = target is not None and ratio > target
            cells.append(f"**{ratio:.3f}**" if over else f"{ratio:.3f}")
            cells.append(f"{cost.background / baseline:.3f}" if settings.plugin else "")
            missed |= over
        print(f"| {' | '.join(cells)} |", flush=True)
    for title, baseline in zip(OPERATIONS, baselines, strict=True):
        print(f"- {title}: the baseline takes {baseline / 1e6:.0f} million instructions.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
