"""What `flame --keep` costs: its own CPU for eight workers, and a worker's CPU and time.

    python -m benchmarks.flame [--quick] [--only service|worker]

`service` keeps eight uWSGI workers busy all the time, which is the worst case: an idle worker has
no stack to read. It needs MariaDB and RabbitMQ, in the variables that the tests use.
For `worker`, three servers take turns at one request, and one of them is sampled.
Exit status 1 means that a target was missed.
"""

import argparse
import contextlib
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.cpu import cpu_seconds
from benchmarks.overhead import Server, variants
from neutron_perf.cli.flame import ROUND_SECONDS
from neutron_perf.flame.past import read_past
from neutron_perf.lab import Lab, LabSettings
from tests.conftest import new_vhost, service_url
from tests.lab.client import Api

WORKERS = 8
MOST_OF_A_CORE = 0.03
# The benchmark cannot see less than this, or than its control strays.
LEAST_VISIBLE = 0.02
LIST = "GET /v2.0/ports"


@contextlib.contextmanager
def keeping(pid: int, store: Path) -> Iterator[subprocess.Popen[str]]:
    """The service with its defaults, on one process and the servers below it."""
    command = [sys.executable, "-m", "neutron_perf", "flame", "--keep", f"--store={store}"]
    with subprocess.Popen([*command, f"--pid={pid}"], stderr=subprocess.PIPE, text=True) as service:
        try:
            assert service.stderr and "Keeping samples" in service.stderr.readline()
            yield service
        finally:
            service.terminate()


def samples_in(store: Path) -> int:
    """A service that sampled nothing would look cheap."""
    now = time.time()
    if not (samples := read_past([store], (0, now), LIST, now).operations[LIST]):
        raise RuntimeError("no request was sampled")
    return samples


def cost_of_the_service(folder: Path, rounds: int) -> bool:
    with new_vhost() as transport:
        database = service_url("DATABASE")
        with Lab(LabSettings(database=database, transport=transport, api_workers=WORKERS)) as lab:
            Server(lab, None)
            done = threading.Event()

            def list_ports() -> None:
                api = Api(lab)
                while not done.is_set():
                    api.succeed("GET", "ports", None)

            with ThreadPoolExecutor(WORKERS + 2) as pool:
                clients = [pool.submit(list_ports) for _ in range(WORKERS + 2)]
                try:
                    with keeping(lab.pids["api"][0], folder) as service:
                        began, at_start = time.monotonic(), cpu_seconds(service.pid)
                        # It stops as a round ends. The first is cut short, which only adds cost.
                        time.sleep(rounds * ROUND_SECONDS - (time.time() + 1) % ROUND_SECONDS + 0.5)
                        family = [whole := psutil.Process(service.pid), *whole.children()]
                        megabytes = sum(each.memory_full_info().pss for each in family) / 2**20
                        seconds = time.monotonic() - began
                        service.send_signal(signal.SIGTERM)
                        usage = os.wait4(service.pid, 0)[2]  # with all its py-spys
                finally:
                    done.set()
                for client in clients:
                    client.result()
    share = (usage.ru_utime + usage.ru_stime - at_start) / seconds
    stored = sum(file.stat().st_blocks * 512 for file in folder.iterdir())
    print(
        f"{WORKERS} busy workers and their master, {seconds:.0f} s, {samples_in(folder)} samples: "
        f"{share:.1%} of a core (target {MOST_OF_A_CORE:.0%}), {megabytes:.0f} MB of memory, "
        f"{stored / seconds * 86_400 / 2**20:.0f} MB a day"
    )
    return share <= MOST_OF_A_CORE


def cost_to_a_worker(folder: Path, seconds: int) -> bool:
    settings = variants("", "")["defaults"].settings
    with contextlib.ExitStack() as stack:
        names = ["baseline", "control", "sampled"]
        servers = {name: Server(stack.enter_context(Lab(settings)), None) for name in names}
        for server in servers.values():
            for _ in range(10):
                server.ask("GET", "ports")
            server.freeze_heap()
        service = stack.enter_context(keeping(servers["sampled"].pid, folder))
        times: dict[str, list[float]] = {name: [] for name in names}
        cpu = {name: cpu_seconds(server.pid) for name, server in servers.items()}
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for name in random.sample(names, len(names)):
                began = time.perf_counter()
                servers[name].ask("GET", "ports")
                times[name].append(time.perf_counter() - began)
        cpu = {name: cpu_seconds(server.pid) - cpu[name] for name, server in servers.items()}
        service.terminate()
        service.wait()
    figures = {
        "CPU": cpu,
        "mean time": {name: statistics.fmean(its) for name, its in times.items()},
        "99th percentile": {
            name: statistics.quantiles(its, n=100)[98] for name, its in times.items()
        },
    }
    print(
        f"{len(times['sampled'])} requests each, {samples_in(folder)} samples. Over the baseline:"
    )
    met = True
    for figure, values in figures.items():
        control, sampled = (values[name] / values["baseline"] for name in names[1:])
        print(f"  {figure}: control {control:.3f}, sampled {sampled:.3f}")
        # A few requests decide a percentile, so it is only shown.
        met &= figure.startswith("99") or sampled - 1 <= LEAST_VISIBLE + abs(control - 1)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["service", "worker"])
    args = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as folder:
        if args.only != "worker":
            met &= cost_of_the_service(Path(folder, "service"), 2 if args.quick else 3)
        if args.only != "service":
            met &= cost_to_a_worker(Path(folder, "worker"), 15 if args.quick else 40)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
