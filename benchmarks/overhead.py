"""What the plugin costs a server in CPU time, beside a server without it.

    python -m benchmarks.overhead [--quick] [--on sqlite,uwsgi] [--only defaults,files]

Real servers share one core, and take turns at the same request, so the machine's moods hit
all alike. `uwsgi` needs MariaDB and RabbitMQ, in the variables that the tests use.
It prints the tables of docs/results/cost.md. Exit status 1 means that a target was missed.
"""

import argparse
import dataclasses
import os
import queue
import random
import statistics
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import redis
from osprofiler import _utils

from benchmarks.cpu import background_seconds, cpu_seconds
from benchmarks.sink import FAULTS, sink
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.server.options import BY_NAME
from tests.conftest import new_vhost, service_url
from tests.lab.client import Api

PORTS, BULK_PORTS = 20, 70
KEY = "benchmark"
BASELINE, STOCK = "baseline", "osprofiler"
USUAL = "control,defaults,files"
# Each with its title, and how often its servers are started afresh.
PLACES = {"uwsgi": ("MariaDB, under uWSGI", 3), "sqlite": ("SQLite, in one process", 4)}


class Variant(NamedTuple):
    title: str
    settings: LabSettings
    target: float | None = None


class Used(NamedTuple):
    """One server's CPU seconds."""

    total: float
    background: float  # a part of it: our exporters, the counters' writer and the watcher


# By operation, then by server.
Measured = dict[str, dict[str, Used]]


def variants(collector: str, redis_url: str) -> dict[str, Variant]:
    def lab(helper: str, **fields: object) -> LabSettings:
        plugins = (*LabSettings().service_plugins, f"benchmarks.level_ground.{helper}")
        settings = LabSettings(service_plugins=plugins, python_path=[Path(__file__).parents[1]])
        return dataclasses.replace(settings, **fields)

    def ours(rate: int, **options: str) -> LabSettings:
        # A lab sets these otherwise than a production server does.
        names = ("export_delay", "export_queue_spans", "follow_use")
        defaults = {name: BY_NAME[name].default for name in names}
        return lab("Steady", sample_rate=rate, config={"neutron_perf": defaults | options})

    failing = ",".join(f"otlp+{collector}/{fault}" for fault in FAULTS)
    stock = lab(
        "Roomy",
        plugin=False,
        osprofiler_key=KEY,
        osprofiler_connection=redis_url,
        config={"profiler": {"trace_sqlalchemy": True}},
    )
    return {
        BASELINE: Variant("No plugin", lab("Roomy", plugin=False)),
        "control": Variant("Control", lab("Roomy", plugin=False)),
        "defaults": Variant("Defaults", ours(0), 1.02),
        "files": Variant("`sample_rate = 1`, to files", ours(1), 1.06),
        "otlp": Variant("The same, to OTLP", ours(1, exporters=f"otlp+{collector}"), 1.06),
        "jaeger": Variant("The same, to Jaeger", ours(1, exporters=f"jaeger+{collector}"), 1.06),
        "full": Variant(
            "The same, to files, with `sample_in_full`", ours(1, sample_in_full="true")
        ),
        "failing": Variant(
            "`sample_rate = 1`, to four failing collectors", ours(1, exporters=failing)
        ),
        STOCK: Variant("Stock OSProfiler tracing every request, to Redis", stock),
        "no-room": Variant("No plugin and no stack room", lab("Steady", plugin=False)),
    }


class Server:
    def __init__(self, lab: Lab, store: redis.Redis | None) -> None:
        self.lab, self.api, self.store = lab, Api(lab), store
        self.pid = lab.pids["api"][-1]  # under uWSGI, its one worker
        first = self.api.port_on_new_network()
        self.port_id = first["id"]
        self.network_id = first["network_id"]
        self.add_ports(PORTS - 1)

    def add_ports(self, count: int) -> None:
        self.ask("POST", "ports", {"ports": [{"network_id": self.network_id}] * count})

    def ask(self, method: str, path: str, body: object = None) -> None:
        base_id = str(uuid.uuid4())
        if self.store is not None:
            data, signature = _utils.signed_pack({"base_id": base_id, "parent_id": base_id}, KEY)
            self.api.headers |= {"X-Trace-Info": data.decode(), "X-Trace-HMAC": signature}
        self.api.succeed(method, path, body)
        if self.store is not None and not self.store.delete(f"osprofiler_opt:{base_id}"):
            raise RuntimeError("stock OSProfiler recorded nothing")

    def freeze_heap(self) -> None:
        self.api.create("router")

    def used(self) -> Used:
        return Used(cpu_seconds(self.pid), background_seconds(self.pid))

    def check(self, name: str) -> None:
        """A server that had stopped tracing or counting would look cheap."""
        troubles = ["probe off", "probe out", "could not start", "Counters in"]
        troubles += [] if name == "failing" else ["Trace export"]
        log = self.lab.logs["api"].read_text()
        if found := [trouble for trouble in troubles if trouble in log]:
            raise RuntimeError(f"the server {name} logged {found}")
        if self.lab.settings.plugin and not any(self.lab.counters_folder.rglob("*.zip")):
            raise RuntimeError(f"the server {name} counted nothing")
        traces = self.lab.trace_folder.glob("*.json")
        if name == "files" and not any("/v2.0/" in file.read_text() for file in traces):
            raise RuntimeError(f"the server {name} traced nothing")


class Operation(NamedTuple):
    title: str
    send: Callable[[Server], object]
    warm_up: int  # rounds
    rounds: int


def _update(server: Server) -> None:
    server.ask("PUT", f"ports/{server.port_id}", {"port": {"name": uuid.uuid4().hex}})


# A warm-up outlasts the first calls of an operation, of which more are timed by function.
SMALL = Operation("Empty list", lambda s: s.ask("GET", "address-scopes"), 60, 300)
LIST = Operation(f"List of {PORTS} ports", lambda s: s.ask("GET", "ports"), 40, 120)
UPDATE = Operation("Port update", _update, 24, 50)
# A worker's first slow call is recorded in detail and kept. That uses up the operation's budget.
FIRST_SLOW = Operation(f"{BULK_PORTS} new ports, kept", lambda s: s.add_ports(BULK_PORTS), 0, 1)
NEXT_SLOW = FIRST_SLOW._replace(title="The same again")
OPERATIONS = (UPDATE, LIST, SMALL, FIRST_SLOW, NEXT_SLOW)


def settle(servers: dict[str, Server]) -> None:
    for server in servers.values():
        server.lab.agent.wait_until_idle()
    time.sleep(BY_NAME["export_delay"].default + 0.2)  # for the exporters' last batch


def play(servers: dict[str, Server], operation: Operation) -> dict[str, Used]:
    before = {name: server.used() for name, server in servers.items()}
    with ThreadPoolExecutor(len(servers)) as clients:
        # One long request each would meet different moods, so those run side by side.
        each = clients.map if operation.rounds == 1 else map
        for _ in range(operation.rounds):
            list(each(operation.send, random.sample(list(servers.values()), len(servers))))
    settle(servers)
    return {
        name: Used(*(now - then for now, then in zip(server.used(), before[name], strict=True)))
        for name, server in servers.items()
    }


def measure(
    plan: dict[str, Variant], place: str, operations: Sequence[Operation], url: str
) -> Measured:
    """Starts one set of servers. Two equal processes differ a little, so a run has several."""
    with ExitStack() as stack:
        servers = {}
        for name in random.sample(list(plan), len(plan)):
            settings = plan[name].settings
            if place == "uwsgi":
                services = service_url("DATABASE"), stack.enter_context(new_vhost())
                settings = dataclasses.replace(
                    settings, database=services[0], transport=services[1], api_workers=1
                )
            store = redis.Redis.from_url(url) if name == STOCK else None
            servers[name] = Server(stack.enter_context(Lab(settings)), store)
        for server in servers.values():
            for operation in operations:
                for _ in range(operation.warm_up and 3):
                    operation.send(server)
            server.freeze_heap()
        for operation in operations:
            for server in list(servers.values()) * operation.warm_up:
                operation.send(server)
        settle(servers)
        measured = {operation.title: play(servers, operation) for operation in operations}
        for name, server in servers.items():
            server.check(name)
        return measured


def report(plan: dict[str, Variant], operations: Sequence[Operation], sets: list[Measured]) -> bool:
    """Prints the table, and returns whether a target was missed."""
    missed, names = False, list(plan)[1:]
    headings = "".join(f" {plan[name].title} |" for name in names)
    targets = "".join(f" {plan[name].target or ''} |" for name in names)
    print(f"| Request | No plugin |{headings}\n|---|--:|{'--:|' * len(names)}")
    print(f"| Target | |{targets}")
    for operation in operations:
        used = [each[operation.title] for each in sets]
        baseline_ms = 1000 * statistics.mean(each[BASELINE].total for each in used)
        cells = [operation.title, f"{baseline_ms / operation.rounds:,.1f} ms"]
        for name in names:
            ratios = [each[name].total / each[BASELINE].total for each in used]
            background = statistics.mean(u[name].background / u[BASELINE].total for u in used)
            value = statistics.mean(ratios)
            over = value > (plan[name].target or value)
            cell = f"**{value:.3f}**" if over else f"{value:.3f}"
            if len(ratios) > 1:
                cell += f" ± {2 * statistics.stdev(ratios) / len(ratios) ** 0.5:.3f}"
            cells.append(cell + (f" ({background:.3f})" if background else ""))
            missed |= over
        print(f"| {' | '.join(cells)} |", flush=True)
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one set on SQLite; no slow request")
    parser.add_argument("--on", default=",".join(PLACES), help="default: %(default)s")
    parser.add_argument("--only", default=USUAL, help="the servers to set beside the baseline")
    parser.add_argument("--sets", type=int, help="how often to start fresh servers")
    parser.add_argument("--redis", default="redis://127.0.0.1:6379")
    args = parser.parse_args()
    os.environ["PYTHONHASHSEED"] = "0"  # or dictionary layouts alone set servers apart
    places = ["sqlite"] if args.quick else args.on.split(",")
    operations = OPERATIONS[:3] if args.quick else OPERATIONS
    cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def on_a_free_core(place: str) -> Measured:
        core = cores.get()
        os.sched_setaffinity(0, {core})  # of this thread, and so of all that it starts
        try:
            return measure(plan, place, operations, args.redis)
        finally:
            cores.put(core)

    with sink() as collector, ThreadPoolExecutor(cores.qsize()) as pool:
        plan = variants(collector, args.redis)
        if not (plan.keys() >= set(args.only.split(",")) and PLACES.keys() >= set(places)):
            parser.error(f"--only takes {', '.join(list(plan)[1:])}; --on, {', '.join(PLACES)}")
        plan = {name: plan[name] for name in (BASELINE, *args.only.split(","))}
        counts = {place: args.sets or (1 if args.quick else PLACES[place][1]) for place in places}
        results = {place: pool.map(on_a_free_core, [place] * n) for place, n in counts.items()}
        missed = False
        for place, sets in results.items():
            print(f"\n{PLACES[place][0]}. Sets of servers: {counts[place]}.\n")
            missed |= report(plan, operations, list(sets))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
