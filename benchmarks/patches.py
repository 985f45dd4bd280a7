"""Stock and patched Neutron side by side, against the targets of patches/.

Run from the checkout: python -m benchmarks.patches
With --bind 256, it boots a trunk on each server instead, and compares what a subport costs.
With --boot 4094 --patched, it boots and moves one trunk, and checks that no call times out.
The lab's options apply to all three.
"""

import argparse
import contextlib
import dataclasses
import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.cpu import cpu_seconds
from neutron_perf.basics.flags import whole_number
from neutron_perf.lab import Lab, LabSettings, flags
from neutron_perf.lab.client import Client, Response
from neutron_perf.workloads.trunk.ports import CopiedPorts, TrunkPorts
from tests.patches.trunks import add_one, boot, new_trunk, remove_it

SIZES = (1, 256, 512)
REPEATS = 20
COUNTERS_DELAY = 11  # seconds, within which counters reach their folder
BIND, CREATE = "rpc update_subport_bindings", "POST /v2.0/trunks"
REPORT = "rpc update_device_list"
OTHER_HOST = "lab-compute-2"
REPORTED_AT_ONCE = 20  # an agent's rpc_resources_processing_step

Figures = dict[tuple[str, str, int], float]
Usage = dict[str, Counter[str]]  # by operation


def server_cpu_ms(lab: Lab) -> float:
    return 1000 * sum(map(cpu_seconds, lab.pids["api"]))


def measure(lab: Lab) -> Iterator[Figures]:
    """Yields after each round, so that two labs can take turns."""
    lab.agent.pause()
    client = Client(lab.url, lab.headers())
    trunks = {size: boot(lab, client, new_trunk(client, size)) for size in SIZES}
    figures: Figures = {}
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    for repeat in range(-1, REPEATS):
        # Shuffled, and as medians, so that no size always gets the full garbage collection.
        for size in random.sample(SIZES, len(SIZES)):
            trunk = trunks[size]
            operations: dict[str, Callable[..., Response]] = {
                "list": partial(client.request, "GET", f"ports?device_id={trunk['id']}"),
                "show": partial(client.request, "GET", f"ports/{trunk['port_id']}"),
                "add": partial(add_one, client, trunk),
            }
            for name, operation in operations.items():
                if repeat < 0:
                    figures[name, "objects", size] = operation(trace=True).timing["objects"]
                    continue
                lab.agent.wait_until_idle()
                before = server_cpu_ms(lab)
                operation()
                times[name, size].append(server_cpu_ms(lab) - before)
                figures[name, "ms", size] = statistics.median(times[name, size])
            remove_it(client, trunk)
        yield figures


def slope(figures: Figures, name: str, metric: str, size: int) -> float:
    return (figures[name, metric, size] - figures[name, metric, 1]) / (size - 1)


@contextlib.contextmanager
def both_labs(settings: LabSettings) -> Iterator[list[Lab]]:
    with (
        Lab(dataclasses.replace(settings, patched=False)) as stock,
        Lab(dataclasses.replace(settings, patched=True)) as patched,
    ):
        yield [stock, patched]


def print_row(label: str, stock: float, patched: float, limit: float | None = None) -> bool:
    met = limit is None or round(patched, 2 if limit >= 1 else 3) <= limit
    verdict = "" if limit is None else f"at most {limit:.3g}: {'met' if met else 'MISSED'}"
    print(f"{label:44}{stock:9.3f}{patched:9.3f}  {verdict}")
    return met


def compare(settings: LabSettings) -> bool:
    with both_labs(settings) as labs:
        *_, (stock, patched) = zip(*map(measure, labs), strict=True)

    def row(label: str, figure: Callable[[Figures], float], limit: float | None = None) -> bool:
        return print_row(label, figure(stock), figure(patched), limit)

    print(f"{'':44}{'stock':>9}{'patched':>9}")
    verdicts = [
        row("list: objects per subport", lambda f: slope(f, "list", "objects", 256), 1),
        row("list: CPU ms at 256", lambda f: f["list", "ms", 256], stock["list", "ms", 256] / 3),
        row("show: objects per subport", lambda f: slope(f, "show", "objects", 256), 1),
        row("show: CPU ms at 256", lambda f: f["show", "ms", 256], stock["show", "ms", 256] / 3),
        row("add: objects per subport", lambda f: slope(f, "add", "objects", 512), 2),
        row("add: CPU ms at 1", lambda f: f["add", "ms", 1]),
        row("add: CPU ms at 512", lambda f: f["add", "ms", 512]),
        row("add: CPU µs per subport", lambda f: 1000 * slope(f, "add", "ms", 512)),
        row("add: 512 against 1", lambda f: f["add", "ms", 512] / f["add", "ms", 1], 1.5),
    ]
    return all(verdicts)


def usage(lab: Lab, delay: float = COUNTERS_DELAY) -> Usage:
    """What the lab's counters hold so far."""
    time.sleep(delay)
    command = ["-m", "neutron_perf", "top", str(lab.counters_folder), "--since", "1d", "--json"]
    found: Usage = defaultdict(Counter)
    for row in json.loads(subprocess.check_output([sys.executable, *command]))["rows"]:
        found[row["name"]].update({key: row[key] for key in ("calls", "statements", "cpu_us")})
        found[row["name"]]["slowest_us"] = max(found[row["name"]]["slowest_us"], row["slowest_us"])
    return found


def trunk_to_boot(lab: Lab, client: Client, size: int, own_networks: bool) -> dict[str, Any]:
    if not own_networks:
        return dict(new_trunk(client, size))
    ports = TrunkPorts(client, lambda count: None)
    if CopiedPorts.suit(lab, size):
        ports = CopiedPorts(client, lambda count: None, lab)
    subports = ports.subports(range(1, size + 1))
    return client.create("trunks", port_id=ports.parent(), sub_ports=subports)


def report_again(lab: Lab, trunk: dict[str, Any]) -> None:
    """What a restarted agent tells the server of the subports."""
    ports = [subport["port_id"] for subport in trunk["sub_ports"]]
    for start in range(0, len(ports), REPORTED_AT_ONCE):
        lab.agent.tell("update_device_list", devices_up=ports[start : start + REPORTED_AT_ONCE])


def since(before: Usage, now: Usage) -> Usage:
    return {name: counts - before[name] for name, counts in now.items()}


def move(lab: Lab, client: Client, trunk: dict[str, Any]) -> float:
    """Binds a booted trunk on another host. Gives the seconds that the agent's call took."""
    lab.agent.pause()
    lab.agent.register("Open vSwitch agent", host=OTHER_HOST, tunnel_ip="192.0.2.2")
    client.update("ports", trunk["port_id"], **{"binding:host_id": OTHER_HOST})
    call = lab.agent.call("update_subport_bindings", parent_port_id=trunk["port_id"])
    hosts = [port["binding:host_id"] for port in call.result[trunk["id"]]]
    assert hosts == [OTHER_HOST] * len(trunk["sub_ports"])
    return call.seconds


def boot_until_active(lab: Lab, client: Client, trunk: dict[str, Any]) -> bool:
    lab.agent.wait_until_idle()
    started = time.monotonic()
    boot(lab, client, trunk)
    status = ""
    while status not in ("ACTIVE", "DEGRADED", "ERROR") and not lab.agent.failures():
        time.sleep(2)
        status = client.show("trunks", trunk["id"])["status"]
    print(f"Trunk {status} after {time.monotonic() - started:.0f} s (simulated agent)")
    lab.agent.wait_until_idle(timeout=3600)
    ports = client.list("ports", status="ACTIVE", device_owner="trunk:subport", fields="id")
    wanted = {subport["port_id"] for subport in trunk["sub_ports"]}
    active = wanted & {port["id"] for port in ports}
    print(f"{len(active)} of {len(wanted)} subports ACTIVE at {time.monotonic() - started:.0f} s")
    for failure in lab.agent.failures():
        print(f"{failure['call']} failed: {failure['error']}")
    return status == "ACTIVE" and active == wanted and not lab.agent.failures()


def boot_costs(spent: Usage, size: int) -> dict[str, float]:
    """Per subport. The benchmark's own polling is left out."""
    calls = [name for name in spent if name.startswith(("rpc ", "PUT /v2.0/ports"))]
    for name in calls:
        statements, cpu_ms = spent[name]["statements"] / size, spent[name]["cpu_us"] / size / 1000
        each = f"{statements:9.2f} statements and {cpu_ms:6.2f} ms of CPU per subport"
        print(f"  {name:38}{spent[name]['calls']:6} calls{each}")
    return {
        "bind": spent[BIND]["statements"] / size,
        "bind ms": spent[BIND]["cpu_us"] / size / 1000,
        "report": spent[REPORT]["statements"] / size,
        "report ms": spent[REPORT]["cpu_us"] / size / 1000,
        "boot": sum(spent[name]["statements"] for name in calls) / size,
        "create": spent[CREATE]["statements"] / size,
    }


def compare_binding(settings: LabSettings, size: int, own_networks: bool) -> bool:
    """A small boot first warms each server. Stock Neutron gets all the time that it needs."""
    # Two servers must not share a broker's queues, so they run one after the other.
    costs = []
    for patched, timeout in ((False, 3600), (True, settings.rpc_response_timeout)):
        own = dataclasses.replace(settings, patched=patched, rpc_response_timeout=timeout)
        with Lab(own) as lab:
            client = Client(lab.url, lab.headers())
            booted = boot_until_active(lab, client, new_trunk(client, 4))
            before = usage(lab)
            trunk = trunk_to_boot(lab, client, size, own_networks)
            if not (booted and boot_until_active(lab, client, trunk)):
                return False
            after = usage(lab)
            costs.append(boot_costs(since(before, after), size))
            report_again(lab, trunk)
            move(lab, client, trunk)
            later = since(after, usage(lab))
            for key, name in (("again", REPORT), ("move", BIND)):
                costs[-1][key] = later[name]["statements"] / size
                costs[-1][f"{key} ms"] = later[name]["cpu_us"] / size / 1000

    def row(label: str, key: str, limit: float | None = None, unit: float = 1) -> bool:
        return print_row(label, costs[0][key] / unit, costs[1][key] / unit, limit)

    print(f"{'':44}{'stock':>9}{'patched':>9}")
    verdicts = [
        row("binding: statements per subport", "bind", 8),
        row("binding: CPU ms per subport", "bind ms"),
        row("binding: CPU over stock's", "bind ms", 0.04, unit=costs[0]["bind ms"]),
        row("moving: statements per subport", "move", 8),
        row("moving, traced: CPU ms per subport", "move ms"),
        row("reports at boot: statements per subport", "report", 8),
        row("reports at boot: CPU ms per subport", "report ms"),
        row("report at restart: statements per subport", "again", 8),
        row("report at restart: CPU ms per subport", "again ms"),
        row("boot, all calls: statements per subport", "boot", 30),
        row("creating the trunk: statements per subport", "create", 1),
    ]
    return all(verdicts)


def boot_large_trunk(settings: LabSettings, size: int, own_networks: bool) -> bool:
    with Lab(settings) as lab:
        client = Client(lab.url, lab.headers())
        trunk = trunk_to_boot(lab, client, size, own_networks)
        booted = boot_until_active(lab, client, trunk)
        spent = usage(lab)
        if booted:
            print(f"Moved to another host in {move(lab, client, trunk):.0f} s (traced)")
    costs = boot_costs(spent, size)
    print(f"Statements per subport: {costs['create']:.2f} to create, {costs['boot']:.1f} to boot")
    for name in filter(lambda name: name.startswith("rpc "), spent):
        print(f"  {name:42}{spent[name]['slowest_us'] / 1e6:9.1f} s at most")
    return booted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--bind", type=whole_number(1, 4094), metavar="SUBPORTS")
    mode.add_argument("--boot", type=whole_number(1, 4094), metavar="SUBPORTS")
    parser.add_argument(
        "--own-networks",
        action="store_true",
        help="with --bind or --boot, give each subport a network",
    )
    flags.add_arguments(parser)
    args = parser.parse_args()
    settings = flags.settings(args)
    if args.bind:
        met = compare_binding(settings, args.bind, args.own_networks)
    elif args.boot:
        met = boot_large_trunk(settings, args.boot, args.own_networks)
    else:
        met = compare(settings)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
