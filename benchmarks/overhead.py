"""What tracing costs a server in CPU, beside no plugin and stock OSProfiler.

    python -m benchmarks.overhead [--rounds 20] [--redis redis://127.0.0.1:6379]

The servers take turns request by request, so the machine's moods hit all alike. CPU is the
whole process's, exporter threads included. Exit status 1 means that a target was missed.
"""

import argparse
import os
import random
import statistics
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import redis
from osprofiler import _utils

from benchmarks.cpu import cpu_seconds
from neutron_perf.lab import Lab, LabSettings
from tests.lab.client import Api

PORTS = 20
REQUESTS_PER_ROUND = 10
KEY = "benchmark"
BASELINE, STOCK = "no plugin", "stock OSProfiler, Redis"


class Sink(BaseHTTPRequestHandler):
    """A simulated collector: its CPU is not the server's. The path picks a fault."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/hanging":
            time.sleep(60)
            return
        if self.path == "/garbage":
            self.wfile.write(b"garbage\r\n")
            return
        self.send_response({"/429": 429, "/500": 500}.get(self.path, 200))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args: object) -> None:
        pass


@contextmanager
def sink() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Sink) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def variants(collector: str, redis_url: str) -> dict[str, tuple[LabSettings, float | None]]:
    def tracing(**options: str) -> LabSettings:
        defaults = {"explain_slower_than_ms": 0, "export_queue_spans": 20_000}
        config = {"neutron_perf": {**defaults, "partial_after_seconds": 30, **options}}
        return LabSettings(sample_rate=1, config=config)

    failing = [f"otlp+{collector}/{fault}" for fault in ("hanging", "garbage", "429", "500")]
    failing.append(f"otlp+{collector.replace('127.0.0.1', '127.0.0.2')}")  # nothing listens there
    stock = LabSettings(
        plugin=False,
        osprofiler_key=KEY,
        osprofiler_connection=redis_url,
        config={"profiler": {"trace_sqlalchemy": True}},
    )
    return {
        BASELINE: (LabSettings(plugin=False), None),
        "no plugin, a second server": (LabSettings(plugin=False), None),
        "ours, idle": (LabSettings(), 1.02),
        "ours, tracing to files": (tracing(), 1.10),
        "ours, tracing to OTLP": (tracing(exporters=f"otlp+{collector}"), 1.10),
        "ours, tracing to Jaeger": (tracing(exporters=f"jaeger+{collector}"), 1.10),
        "ours, five failing collectors": (tracing(exporters=",".join(failing)), None),
        STOCK: (stock, None),
    }


class Server:
    def __init__(self, lab: Lab, store: redis.Redis | None) -> None:
        self.api, self.store = Api(lab), store
        self.pid = lab.pids["api"][0]
        self.latencies: list[float] = []
        first = self.api.port_on_new_network()
        self.port_id = first["id"]
        self.api.succeed(
            "POST", "ports", {"ports": [{"network_id": first["network_id"]}] * (PORTS - 1)}
        )

    def send(self, operation: Callable[["Server"], object]) -> None:
        base_id = str(uuid.uuid4())
        if self.store is not None:
            data, signature = _utils.signed_pack({"base_id": base_id, "parent_id": base_id}, KEY)
            self.api.headers |= {"X-Trace-Info": data.decode(), "X-Trace-HMAC": signature}
        started = time.perf_counter()
        operation(self)
        self.latencies.append(time.perf_counter() - started)
        self.api.lab.agent.wait_until_idle()
        if self.store is not None and not self.store.delete(f"osprofiler_opt:{base_id}"):
            raise RuntimeError("stock OSProfiler recorded nothing")

    def cpu(self) -> float:
        return cpu_seconds(self.pid)


OPERATIONS: dict[str, Callable[[Server], object]] = {
    "port update": lambda s: s.api.update("port", s.port_id, name=uuid.uuid4().hex),
    f"list of {PORTS} ports": lambda s: s.api.succeed("GET", "ports"),
}


def one_round(
    servers: dict[str, Server], operation: Callable[[Server], object]
) -> dict[str, float]:
    before = {name: server.cpu() for name, server in servers.items()}
    for _ in range(REQUESTS_PER_ROUND):
        for server in random.sample(list(servers.values()), len(servers)):
            server.send(operation)
    time.sleep(1.5)  # for the exporters' last batch
    return {name: server.cpu() - before[name] for name, server in servers.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--redis", default="redis://127.0.0.1:6379")
    args = parser.parse_args()
    os.environ["PYTHONHASHSEED"] = "0"  # or dictionary layouts alone set servers apart
    missed = False
    with ExitStack() as stack:
        plan = variants(stack.enter_context(sink()), args.redis)
        store = redis.Redis.from_url(args.redis)
        servers = {
            name: Server(stack.enter_context(Lab(settings)), store if name == STOCK else None)
            for name, (settings, _) in plan.items()
        }
        for title, operation in OPERATIONS.items():
            one_round(servers, operation)  # warms the caches
            for server in servers.values():
                server.latencies.clear()
            rounds = [one_round(servers, operation) for _ in range(args.rounds)]
            medians = {name: statistics.median(each.latencies) for name, each in servers.items()}
            base = statistics.mean(each[BASELINE] for each in rounds)
            print(f"\n{title}: {base / REQUESTS_PER_ROUND * 1000:.0f} ms of CPU with no plugin")
            for name, (_, target) in list(plan.items())[1:]:
                extra = [(each[name] - each[BASELINE]) / base for each in rounds]
                ratio = 1 + statistics.mean(extra)
                margin = 2 * statistics.stdev(extra) / len(extra) ** 0.5
                over = target is not None and ratio > target
                verdict = f"target {target:.2f} {'MISSED' if over else 'met'}" if target else ""
                latency = f"median latency {medians[name] / medians[BASELINE]:.3f}"
                print(
                    f"  {name:30} CPU {ratio:.3f} ± {margin:.3f}  {latency}  {verdict}", flush=True
                )
                missed |= over
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
