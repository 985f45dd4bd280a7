"""Checks what `try --like` predicts against labs under real mixed load. The target is a fifth.

python -m benchmarks.like [--fill N] [--boots N] [--few]

Users and Nova work on a stock lab and on a patched one at once, and the lab's agents react. `try`
then gets only the stock lab's counters. What really happened is taken from the kernel's clock of
each server's process, so it includes all that `try` leaves out.
"""

import argparse
import contextlib
import random
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from benchmarks.cpu import cpu_seconds
from neutron_perf.counters.store.layout import SLOTS
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.bodies import boot_fields, rule_fields
from neutron_perf.lab.client import Client
from neutron_perf.render.terminal import new_console, print_sections
from neutron_perf.trial.change import Build, Change
from neutron_perf.trial.like import demand, plan, report, study

TARGET = 0.2


def work(lab: Lab, admin: Client, project: str, chance: random.Random) -> None:
    """A user looks round, boots a server and deletes it, while Nova refreshes other servers."""
    member = admin.acting_as(lab.headers(f"member:{project}"))
    networks = member.list("networks", project_id=project)
    network = min(networks, key=lambda each: each["name"])
    ports = sorted(member.list("ports"), key=lambda each: each["mac_address"])
    groups = member.list("security-groups", project_id=project)
    group = min(groups, key=lambda each: each["name"])
    for collection in ("networks", "routers", "floatingips", "subnets"):
        member.list(collection)
    member.list("ports", network_id=network["id"])
    for port in chance.choices(ports, k=4):
        admin.list("ports", device_id=port["device_id"], tenant_id=project)
        admin.show("networks", port["network_id"])
        admin.list("subnets", id=port["fixed_ips"][0]["subnet_id"])
        admin.list("floatingips", port_id=port["id"])
    rule = member.create("security-group-rules", **rule_fields(group["id"], 20_000))
    port = member.create("ports", network_id=network["id"], security_groups=[group["id"]])
    device = {"device_id": str(uuid.UUID(int=chance.getrandbits(128)))}
    admin.update("ports", port["id"], **boot_fields(lab.agent.host) | device)
    lab.agent.wait_until_idle()
    member.show("ports", port["id"])
    admin.delete("ports", port["id"])
    member.delete("security-group-rules", rule["id"])
    lab.agent.wait_until_idle()


def next_slot() -> int:
    """Waits for it, so that the counters can tell what follows from what came before."""
    start = SLOTS.start_of(time.time()) + SLOTS.seconds
    time.sleep(max(start - time.time(), 0))
    return start


def serve(settings: LabSettings, boots: int, together: threading.Barrier) -> tuple[float, int]:
    """The server's CPU seconds under the load, and when that began."""
    try:
        with Lab(settings) as lab, contextlib.closing(Client(lab.url, lab.headers())) as admin:
            lab.agent.resume()
            chance, projects = random.Random(1), lab.cloud.projects[:-1] or lab.cloud.projects
            work(lab, admin, projects[0], chance)  # warms it up
            together.wait()
            since, before = next_slot(), sum(map(cpu_seconds, lab.pids["api"]))
            for project in islice(cycle(projects), boots):
                work(lab, admin, project, chance)
            return sum(map(cpu_seconds, lab.pids["api"])) - before, since
    except BaseException:
        together.abort()
        raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fill", type=int, default=300)
    parser.add_argument("--boots", type=int, default=12, help="servers in the load")
    parser.add_argument("--shapes", nargs="+", default=plan.USUAL_SHAPES)
    parser.add_argument("--rounds", type=int, default=study.USUAL_ROUNDS)
    parser.add_argument("--few", action="store_true", help="also run the few best patches")
    parser.add_argument("--counters", type=Path, help="keep the stock lab's here")
    args = parser.parse_args()
    settings, together = LabSettings(fill=args.fill), threading.Barrier(2)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        counters = args.counters or Path(scratch, "counters")
        both = replace(settings, counters=counters), replace(settings, patched=True)
        (stock, since), (patched, _) = pool.map(lambda s: serve(s, args.boots, together), both)
        start = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(since))
        print(
            f"From {start}, stock used {stock:.1f} s of CPU, and patched {patched:.1f} s.",
            flush=True,
        )
        load = demand.read([counters], start)
    requests = plan.make(load.demands, args.shapes, has_agents=True)
    change = Change(patched=True)
    found = study.run(Build(settings), change, load, requests, args.rounds, confirms=args.few)
    print_sections(new_console(), report.sections(found))
    if not found.predicts:
        return 1

    mix = found.mix
    in_lab = [
        sum(each.demand.usage.calls * each.lab_cpu_us[side] for each in mix.rebuilt)
        for side in (0, 1)
    ]
    seconds = [(us + mix.cpu_us - mix.rebuilt_cpu_us) / 1e6 for us in in_lab]
    checks = {
        "Patched over stock": (mix.whole_ratio, patched / stock),
        "Stock's seconds, from the lab's times": (seconds[0], stock),
        "Patched seconds, from the lab's times": (seconds[1], patched),
    }
    for name, (predicted, real) in checks.items():
        print(f"{name}: {predicted:.2f} predicted, {real:.2f} real, {predicted / real - 1:+.0%}")
    print(f"The target is {TARGET:.0%} either way.")
    return int(any(abs(predicted / real - 1) > TARGET for predicted, real in checks.values()))


if __name__ == "__main__":
    sys.exit(main())
