"""How long `top` takes over 14 days of a 24-worker host with 2,000 projects.

The counts are simulated. The files are written by the real encoder, with every table of every
period as full as its limit or the simulated cloud allows. The last minute waits in the inbox.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from neutron_perf.counters.model import MAXIMA, SCALARS, Counted
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.file import Header, encode
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.tally import Tally

WORKERS, PROJECTS, DAYS = 24, 2000, 14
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
USUAL_WAITS = ["queue", "pool", "database", "token_cache", "gil", "core"]

dice = random.Random(1)
PROJECT_IDS = [f"{dice.getrandbits(128):032x}" for _ in range(PROJECTS)]


def uneven(choices):
    return choices[int(len(choices) * dice.random() ** 2)]


def request():
    operation, filters = uneven(OPERATIONS)
    time_us = int(dice.lognormvariate(11, 1))
    first = OPERATIONS.index((operation, filters)) * 5
    sql = [(f"SELECT table_{first + n} by id, 3 joins", 2, 900, 9, 4) for n in range(20)]
    return Counted(
        operation,
        filters,
        uneven(PROJECT_IDS),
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
def sample(count):
    return Tally.of([request() for _ in range(count)], 0)


def period(tier, load):
    """A sample of the period's requests, scaled up to all of them, with full histograms."""
    count = WORKERS * REQUESTS_A_SECOND * tier.seconds
    drawn = min(count, 30_000)
    tally = Tally()
    tally.add([sample(drawn)], tier.limits)
    for table in tally.tables.values():
        for key, row in table.items():
            factor = load * count / drawn * dice.uniform(0.9, 1.1)
            table[key] = row[:MAXIMA] + [round(number * factor) for number in row[MAXIMA:]]
            if len(row) > SCALARS and count > drawn:
                table[key][-1:] = [dice.randrange(1, 500) for _ in range(5)]
                del table[key][SCALARS + 12 :]
    return tally


def write_inbox(root, start):
    for slot in range(start, start + 60, layout.SLOTS.seconds):
        for worker in range(WORKERS):
            batch = Tally.of([request() for _ in range(REQUESTS_A_SECOND * 5)], slot)
            path = root / layout.INBOX / f"{slot}-{worker:x}-1.zip"
            layout.write(path, encode(Header("simulated", slot), batch))


def fill(root, now):
    end = layout.SLOTS.start_of(now) - 60
    first = layout.DAYS.start_of(now - (DAYS + 1) * 86_400)
    for tier in layout.TIERS:
        starts = range(tier.start_of(end - 1), first - 1, -tier.seconds)[: tier.files]
        # The last week is busier, so that --against has a change to follow to its project.
        calm, busy = (encode(Header("simulated", first), period(tier, load)) for load in (0.5, 1))
        for start in starts:
            layout.write(tier.path(root, start), busy if now - start < 7 * 86_400 else calm)
    Merger(root, CAP_BYTES, print).run()  # cuts the folder to its cap
    write_inbox(root, end)


def timed(*command):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - started, cpu


def measure(folder, repeats):
    root, empty = folder / "host" / layout.ROOT, folder / "empty"
    empty.mkdir(parents=True)
    fill(root, time.time())
    size = sum(path.stat().st_size for path in root.rglob("*.zip"))
    print(f"Simulated: {WORKERS} workers, {PROJECTS:,} projects, {size / 2**20:.0f} MB on disk")
    days = [str(root.parent), "--since", f"{DAYS}d"]
    cases = {
        "control: an empty folder": [str(empty)],
        **{f"--by {by}": [*days, "--by", by] for by in ("operation", "project", "client")},
        **{f"--by {by}": [*days, "--by", by] for by in ("statement", "code")},
        "--by project --json": [*days, "--by", "project", "--json"],
        "--project ID": [*days, "--project", PROJECT_IDS[0]],
        "--since 7d --against 7d": [str(root.parent), "--since", "7d", "--against", "7d"],
        "--html": [*days, "--html", str(folder / "top.html")],
    }
    print(f"{'top --since 14d, median of ' + str(repeats):32}{'wall s':>8}{'CPU s':>8}")
    slowest = 0.0
    for name, arguments in cases.items():
        command = [sys.executable, "-m", "neutron_perf", "top", *arguments]
        runs = [timed(*command) for _ in range(repeats)]
        wall, cpu = map(statistics.median, zip(*runs, strict=True))
        slowest = max(slowest, wall)
        print(f"{name:32}{wall:8.2f}{cpu:8.2f}  {'missed' if wall > TARGET_SECONDS else 'met'}")

    sample.cache_clear()
    started = time.process_time()
    Merger(root, CAP_BYTES, print).run()
    print(f"One minute's merge, once per host: {time.process_time() - started:.2f} s of CPU")
    return slowest <= TARGET_SECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the data here, and keep it")
    args = parser.parse_args()
    os.environ["COLUMNS"] = "160"
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if measure(args.keep or Path(scratch), args.repeats) else 1


if __name__ == "__main__":
    sys.exit(main())
