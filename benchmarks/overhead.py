"""What counting and tracing cost a server in CPU, beside a server without the plugin.

    python -m benchmarks.overhead [--quick] [--only counting,files]

In each round, real servers that share one core get the same request at the same moment. The kernel
switches between them every few milliseconds, so the machine's moods hit all alike.
It prints the table of docs/results/cost.md. Exit status 1 means that a target was missed.
"""

import argparse
import dataclasses
import os
import random
import signal
import statistics
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import redis
from osprofiler import _utils

from benchmarks.cpu import background_seconds, cpu_seconds
from benchmarks.sink import FAULTS, sink
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.server.options import BY_NAME
from tests.lab.client import Api

PORTS = 20
WARM_UP_ROUNDS = 5
RESAMPLES = 1000
KEY = "benchmark"
BASELINE, STOCK = "baseline", "osprofiler"
QUICK = "counting,files"


class Variant(NamedTuple):
    title: str
    settings: LabSettings
    target: float | None = None


class Turn(NamedTuple):
    """One server's CPU seconds in one round."""

    serving: float
    # Our exporters and the counters' writer work in bursts, which a median would leave out.
    background: float


Round = dict[str, Turn]


def variants(collector: str, redis_url: str) -> dict[str, Variant]:
    def lab(helper: str, **fields: object) -> LabSettings:
        plugins = (*LabSettings().service_plugins, f"benchmarks.level_ground.{helper}")
        settings = LabSettings(service_plugins=plugins, python_path=[Path(__file__).parents[1]])
        return dataclasses.replace(settings, **fields)

    def ours(rate: int, **options: str) -> LabSettings:
        # A lab sets these otherwise than a production server does.
        names = ("export_delay", "export_queue_spans")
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
        "control": Variant(
            "Control: a second server like the baseline", lab("Roomy", plugin=False)
        ),
        "counting": Variant("Counting only", ours(0), 1.02),
        "files": Variant("Tracing every request, to files", ours(1), 1.06),
        "otlp": Variant("The same, to OTLP", ours(1, exporters=f"otlp+{collector}"), 1.06),
        "jaeger": Variant("The same, to Jaeger", ours(1, exporters=f"jaeger+{collector}"), 1.06),
        "failing": Variant("The same, to four failing collectors", ours(1, exporters=failing)),
        STOCK: Variant("Stock OSProfiler tracing every request, to Redis", stock),
        "no-room": Variant("No plugin and no stack room", lab("Steady", plugin=False)),
    }


class Server:
    def __init__(self, lab: Lab, store: redis.Redis | None) -> None:
        self.lab, self.api, self.store = lab, Api(lab), store
        self.pid = lab.pids["api"][0]
        first = self.api.port_on_new_network()
        self.port_id = first["id"]
        others = [{"network_id": first["network_id"]}] * (PORTS - 1)
        self.api.succeed("POST", "ports", {"ports": others})

    def send(self, operation: Callable[["Server"], object]) -> None:
        base_id = str(uuid.uuid4())
        if self.store is not None:
            data, signature = _utils.signed_pack({"base_id": base_id, "parent_id": base_id}, KEY)
            self.api.headers |= {"X-Trace-Info": data.decode(), "X-Trace-HMAC": signature}
        operation(self)
        self.lab.agent.wait_until_idle()
        if self.store is not None and not self.store.delete(f"osprofiler_opt:{base_id}"):
            raise RuntimeError("stock OSProfiler recorded nothing")

    def used(self) -> Turn:
        background = background_seconds(self.pid)
        return Turn(cpu_seconds(self.pid) - background, background)

    def check(self, name: str) -> None:
        """A server that had stopped tracing or counting would look cheap."""
        troubles = ["probe off", "probe out", "could not start", "Counters in"]
        troubles += [] if name == "failing" else ["Trace export"]
        log = self.lab.logs["api"].read_text()
        if found := [trouble for trouble in troubles if trouble in log]:
            raise RuntimeError(f"the server {name} logged {found}")
        if self.lab.settings.plugin and not any(self.lab.counters_folder.rglob("*.zip")):
            raise RuntimeError(f"the server {name} counted nothing")
        if name == "files" and not any(self.lab.trace_folder.glob("*.json")):
            raise RuntimeError(f"the server {name} traced nothing")


OPERATIONS: dict[str, Callable[[Server], object]] = {
    "Port update": lambda s: s.api.update("port", s.port_id, name=uuid.uuid4().hex),
    f"List of {PORTS} ports": lambda s: s.api.succeed("GET", "ports"),
}


def pin(pid: int, core: int) -> None:
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), {core})


def play(
    servers: dict[str, Server], operation: Callable[[Server], object], count: int
) -> list[Round]:
    rounds = []
    before = {name: server.used() for name, server in servers.items()}
    for number in range(1, count + 1):
        with ThreadPoolExecutor(len(servers)) as clients:
            order = random.sample(list(servers.values()), len(servers))
            list(clients.map(lambda server: server.send(operation), order))
        if number == count:
            time.sleep(BY_NAME["export_delay"].default + 0.5)  # for the exporters' last batch
        after = {name: server.used() for name, server in servers.items()}
        rounds.append(
            {n: Turn(*(a - b for a, b in zip(after[n], before[n], strict=True))) for n in servers}
        )
        before = after
    return rounds


def measure(plan: dict[str, Variant], store: redis.Redis, count: int) -> dict[str, list[Round]]:
    """Starts one set of servers. Two equal processes differ a little, so a run has several."""
    with ThreadPoolExecutor(2) as starters, ExitStack() as stack:

        def start(name: str) -> tuple[str, Server]:
            lab = stack.enter_context(Lab(plan[name].settings))
            return name, Server(lab, store if name == STOCK else None)

        starting = [starters.submit(start, name) for name in random.sample(list(plan), len(plan))]
        wait(starting)  # so that all are stopped if one has failed
        servers = dict(each.result() for each in starting)
        core = max(os.sched_getaffinity(0))
        for server in servers.values():
            pin(server.pid, core)
        rounds = {}
        for title, operation in OPERATIONS.items():
            play(servers, operation, WARM_UP_ROUNDS)
            for server in servers.values():
                os.kill(server.pid, signal.SIGUSR1)
            play(servers, operation, 2)
            rounds[title] = play(servers, operation, count)
        for name, server in servers.items():
            server.check(name)
        return rounds


def ratio(rounds: Sequence[Round], name: str) -> float:
    paired = statistics.median(each[name].serving / each[BASELINE].serving for each in rounds)
    return paired + background_share(rounds, name)


def background_share(rounds: Sequence[Round], name: str) -> float:
    baseline = sum(each[BASELINE].serving for each in rounds)
    return sum(each[name].background for each in rounds) / baseline


def margin(sets: Sequence[Sequence[Round]], name: str) -> float:
    """Two standard errors, from drawing again both the sets of servers and their rounds."""
    draws = [
        [
            each
            for rounds in random.choices(sets, k=len(sets))
            for each in random.choices(rounds, k=len(rounds))
        ]
        for _ in range(RESAMPLES)
    ]
    return 2 * statistics.stdev(ratio(draw, name) for draw in draws)


def report(plan: dict[str, Variant], results: dict[str, list[list[Round]]]) -> bool:
    """Prints the table, and returns whether a target was missed."""
    missed = False
    headings = "".join(f" {title} | In background |" for title in results)
    print(f"| Server | Target |{headings}\n|---|--:|{'--:|--:|' * len(results)}")
    for name, (title, _, target) in list(plan.items())[1:]:
        cells = [title, f"{target:.2f}" if target else ""]
        for sets in results.values():
            rounds = [each for rounds in sets for each in rounds]
            value, background = ratio(rounds, name), background_share(rounds, name)
            over = target is not None and value > target
            cells += [
                f"{f'**{value:.3f}**' if over else f'{value:.3f}'} ± {margin(sets, name):.3f}",
                f"{background:.3f}" if background else "",
            ]
            missed |= over
        print(f"| {' | '.join(cells)} |")
    print()
    for title, sets in results.items():
        cpu = [each[BASELINE].serving for rounds in sets for each in rounds]
        print(
            f"- {title}: the baseline takes {statistics.median(cpu) * 1000:.0f} ms of CPU.", end=" "
        )
        print(f"{len(cpu)} rounds, on {len(sets)} set{'s' * (len(sets) > 1)} of servers.")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help=f"one set of servers, and only {QUICK}"
    )
    parser.add_argument("--only", help="the servers to set beside the baseline, with commas")
    parser.add_argument("--sets", type=int, help="how often to start fresh servers (default: 4)")
    parser.add_argument("--rounds", type=int, default=30, help="for each set and operation")
    parser.add_argument("--redis", default="redis://127.0.0.1:6379")
    args = parser.parse_args()
    os.environ["PYTHONHASHSEED"] = "0"  # or dictionary layouts alone set servers apart
    results: dict[str, list[list[Round]]] = defaultdict(list)
    with sink() as collector:
        plan = variants(collector, args.redis)
        if only := args.only or (args.quick and QUICK):
            if not plan.keys() >= set(only.split(",")):
                parser.error(f"--only takes {', '.join(list(plan)[1:])}")
            plan = {name: plan[name] for name in (BASELINE, *only.split(","))}
        for _ in range(args.sets or (1 if args.quick else 4)):
            for title, rounds in measure(
                plan, redis.Redis.from_url(args.redis), args.rounds
            ).items():
                results[title].append(rounds)
    return int(report(plan, results))


if __name__ == "__main__":
    sys.exit(main())
