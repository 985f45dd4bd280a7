"""How long `top` and `metrics` take over 14 days of a 24-worker host with 2,000 projects.

The counts are simulated. The files are written by the real encoder, with every table of every
period as full as its limit or the simulated cloud allows. The last minute waits in the inbox.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from neutron_perf.counters.model import MAXIMA, SCALARS, Counted
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import Header, encode
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.tally import Tally


class Size(NamedTuple):
    hosts: int = 1
    workers: int = 24  # of each host
    projects: int = 2000


TENFOLD = {"hosts": Size(hosts=10), "workers": Size(workers=240, projects=20_000)}
DAYS = 14
REQUESTS_A_SECOND = 8  # of each worker
TARGET_SECONDS = 2.0
CAP_BYTES = 256 * 2**20
RESOURCES = ["ports", "networks", "subnets", "routers", "floatingips", "security-groups", "trunks"]
RESOURCES += ["security-group-rules", "qos/policies", "rbac-policies", "agents", "subnetpools"]
FILTERS = ["", "device_id", "fields,id", "network_id", "name", "project_id", "fields,tags", "limit"]
OPERATIONS = [(f"GET /v2.0/{name}", filters) for filters in FILTERS for name in RESOURCES]
OPERATIONS += [(f"{verb} /v2.0/{n}/{{id}}", "") for verb in ("GET", "PUT") for n in RESOURCES]
OPERATIONS += [(f"rpc method_{number}", "") for number in range(40)]
CLIENTS = ["python-neutronclient", "openstacksdk", "gophercloud", "terraform", "horizon", "curl"]
OTHER_GROUPS = ("project", "client", "statement", "code")
USUAL_WAITS = ["queue", "pool", "database", "token_cache", "gil", "core"]

dice = random.Random(1)
PROJECT_IDS = [f"{dice.getrandbits(128):032x}" for _ in range(TENFOLD["workers"].projects)]


def uneven(choices):
    return choices[int(len(choices) * dice.random() ** 2)]


def request(size):
    operation, filters = uneven(OPERATIONS)
    time_us = int(dice.lognormvariate(11, 1))
    first = OPERATIONS.index((operation, filters)) * 5
    sql = [(f"SELECT table_{first + n} by id, 3 joins", 2, 900, 9, 4) for n in range(20)]
    return Counted(
        operation,
        filters,
        PROJECT_IDS[uneven(range(size.projects))],
        uneven(CLIENTS),
        time_us=time_us,
        cpu_us=time_us // 2,
        db_us=18_000,
        statements=40,
        rows=180,
        objects=80,
        items=dice.randrange(30),
        trace_id=f"{dice.getrandbits(128):032x}" if dice.random() < 0.02 else "",
        sql=sql,
        request_id=f"req-{dice.getrandbits(144):036x}",
        slow=time_us > 500_000,
        waits_us={name: dice.randrange(time_us // 12) for name in USUAL_WAITS},
        events={"pool_checkouts": 3, "token_cache_hits": 1},
        code=[(f"function_{first % 90 + n}", "callback", 2, 300) for n in range(8)],
        code_weight=10 * (dice.random() < 0.1),
    )


@cache
def sample(size, count):
    return Tally.of([request(size) for _ in range(count)], 0)


def period(size, tier, load):
    """A sample of the period's requests, scaled up to all of them, with full histograms."""
    count = size.workers * REQUESTS_A_SECOND * tier.seconds
    drawn = min(count, 30_000)
    tally = Tally()
    tally.add([sample(size, drawn)], tier.limits)
    for table in tally.tables.values():
        for key, row in table.items():
            factor = load * count / drawn * dice.uniform(0.9, 1.1)
            table[key] = row[:MAXIMA] + [round(number * factor) for number in row[MAXIMA:]]
            if len(row) > SCALARS and count > drawn:
                table[key][-1:] = [dice.randrange(1, 500) for _ in range(5)]
                del table[key][SCALARS + 12 :]
    return tally


def write_inbox(size, roots, start):
    for worker in range(size.workers):
        requests = [request(size) for _ in range(REQUESTS_A_SECOND * layout.SLOTS.seconds)]
        batch = Tally.of(requests, start)
        for host, root in roots.items():
            data = encode(Header(host, start), batch)
            for slot in range(start, start + 60, layout.SLOTS.seconds):
                layout.write(root / layout.INBOX / f"{slot}-{worker:x}-1.zip", data)


def fill(size, roots, now):
    end = layout.SLOTS.start_of(now) - 60
    first = layout.DAYS.start_of(now - (DAYS + 1) * 86_400)
    for tier in layout.TIERS:
        starts = range(tier.start_of(end - 1), first - 1, -tier.seconds)[: tier.files]
        # The last week is busier, so that --against has a change to follow to its project.
        for load, is_recent in ((0.5, False), (1, True)):
            if chosen := [start for start in starts if (now - start < 7 * 86_400) == is_recent]:
                tally = period(size, tier, load)
                for host, root in roots.items():
                    one, *others = (tier.path(root, start) for start in chosen)
                    layout.write(one, encode(Header(host, first), tally))
                    for other in others:
                        other.hardlink_to(one)
    total = Tally()
    total.add([tally], layout.TOTAL_LIMITS)
    for host, root in roots.items():
        layout.write(root / layout.TOTAL, encode(Header(host, first), total))
        Merger(root, CAP_BYTES, print).run()  # cuts the folder to its cap
    write_inbox(size, roots, end)


def start(*arguments):
    command = [sys.executable, "-m", "neutron_perf", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def top(*arguments):
    """Seconds, seconds of CPU and peak megabytes."""
    started = time.perf_counter()
    with start("top", *arguments) as run:
        run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(f"top {arguments} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def scrape(folder):
    """The same figures for one scrape, without the server's start."""
    with start("metrics", folder, "--port", 0) as run:
        try:
            url, server = run.stdout.readline().split()[-1].decode(), psutil.Process(run.pid)
            started, before = time.perf_counter(), sum(server.cpu_times()[:2])
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
                if b"neutron_perf_project_" not in answer.read():
                    sys.exit("the scrape has no counters")
            seconds, cpu = time.perf_counter() - started, sum(server.cpu_times()[:2]) - before
        finally:
            run.terminate()
        return seconds, cpu, os.wait4(run.pid, 0)[2].ru_maxrss / 1024


def measure(size, folder, repeats):
    hosts, empty, page = folder / "hosts", folder / "empty", ["--html", folder / "top.html"]
    roots = {f"host-{n}": hosts / f"host-{n}" / layout.ROOT for n in range(size.hosts)}
    root = roots["host-0"]
    empty.mkdir(parents=True)
    # Apart, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as apart:
        apart.submit(fill, size, roots, time.time()).result()
    stored = sum(path.stat().st_size for path in hosts.rglob("*.zip"))
    print(f"Simulated: {size}, {stored / 2**20:.0f} MB of files")
    days, weeks = [hosts, "--since", f"{DAYS}d"], [hosts, "--since", "7d", "--against", "7d"]
    cases = {
        "metrics, one host's scrape": (scrape, root.parent),  # while the inbox is recent
        "control: an empty folder": (top, empty),
        "--since 1h": (top, hosts),
        "--since 1h --against --html": (top, hosts, "--against", *page),
        "--by operation": (top, *days),
        "--since 7d --against 7d --html": (top, *weeks, *page),
    }
    if size == Size():
        cases |= {
            **{f"--by {by}": (top, *days, "--by", by) for by in OTHER_GROUPS},
            "--by project --json": (top, *days, "--by", "project", "--json"),
            "--project ID": (top, *days, "--project", PROJECT_IDS[0]),
            "--since 7d --against 7d": (top, *weeks),
            "--html": (top, *days, *page),
        }
    print(f"{'top --since 14d, median of ' + str(repeats):32}{'wall s':>8}{'CPU s':>8}{'MB':>8}")
    # Time may grow as the input does, and no faster.
    target, slowest = TARGET_SECONDS * (1 if size == Size() else 10), 0.0
    for name, (run, *arguments) in cases.items():
        runs = [run(*arguments) for _ in range(repeats)]
        wall, cpu, megabytes = map(statistics.median, zip(*runs, strict=True))
        slowest = max(slowest, wall)
        verdict = "missed" if wall > target else "met"
        print(f"{name:32}{wall:8.2f}{cpu:8.2f}{megabytes:8.0f}  {verdict}", flush=True)

    started = time.process_time()
    Merger(root, CAP_BYTES, print).run()
    print(f"One minute's merge, once per host: {time.process_time() - started:.2f} s of CPU")
    return slowest <= target


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the data here, and keep it")
    parser.add_argument(
        "--tenfold",
        choices=TENFOLD,
        help="ten such hosts, or one with ten times the workers and projects",
    )
    args = parser.parse_args()
    os.environ["COLUMNS"] = "160"
    size = TENFOLD.get(args.tenfold, Size())
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if measure(size, args.keep or Path(scratch), args.repeats) else 1


if __name__ == "__main__":
    sys.exit(main())
