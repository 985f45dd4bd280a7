"""A real Jaeger, 1 or 2, on loopback, holding its traces in memory."""

import contextlib
import shutil
import socket
import sys
import time
from pathlib import Path

from neutron_perf.basics.errors import UserError
from neutron_perf.lab.process.processes import LOOPBACK, Supervisor, listen

PROGRAM, PROGRAM_2 = "jaeger-all-in-one", "jaeger"  # versions 1 and 2
# Version 1 cannot turn these off, and each would listen on every interface.
UNUSED_LISTENERS = (
    "admin.http.",
    "query.grpc-server.",
    "collector.grpc-server.",
    "http-server.",
    "processor.jaeger-binary.server-",
    "processor.jaeger-compact.server-",
    "processor.zipkin-compact.server-",
)
# Version 1 answers 202 even when a full queue makes it drop spans.
QUEUE_SPANS = 1_000_000
# Version 2 needs a limit.
MAX_TRACES = 1_000_000
# Variables, because only some versions know the flags. Jaeger traces its own queries too.
ENVIRONMENT = {
    "COLLECTOR_OTLP_ENABLED": "false",
    "JAEGER_DISABLED": "true",
    "OTEL_TRACES_SAMPLER": "always_off",
}


class Jaeger:
    url: str  # its UI and its query API
    exporter: str  # for the exporters option

    def __enter__(self) -> "Jaeger":
        with listen() as first, listen() as second:
            ports = first.getsockname()[1], second.getsockname()[1]
        ui, collector = (f"{LOOPBACK}:{port}" for port in ports)
        with contextlib.ExitStack() as stack:
            self._supervisor = stack.enter_context(contextlib.closing(Supervisor()))
            folder = self._supervisor.temporary_folder()
            self._supervisor.start("jaeger", _command(folder, ui, collector), folder, ENVIRONMENT)
            self._supervisor.wait_until(lambda: all(map(_listens, ports)), "Jaeger", "jaeger")
            stack.pop_all()
        self.url, self.exporter = f"http://{ui}", f"jaeger+http://{collector}"
        return self

    def __exit__(self, *exception: object) -> None:
        self._supervisor.close()

    def link(self, trace_id: str) -> str:
        return f"{self.url}/trace/{trace_id}"

    def linger(self) -> None:
        """On a terminal, keep the links working until Ctrl-C."""
        if sys.stdin.isatty() and sys.stdout.isatty():
            print(f"Jaeger stays at {self.url} until you press Ctrl-C.", flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                while True:
                    time.sleep(1)
                    self._supervisor.check()


def _command(folder: Path, ui: str, collector: str) -> list[str]:
    if program := shutil.which(PROGRAM):
        return [
            program,
            f"--query.http-server.host-port={ui}",
            f"--collector.http-server.host-port={collector}",
            f"--collector.queue-size={QUEUE_SPANS}",
            *(f"--{name}host-port={LOOPBACK}:0" for name in UNUSED_LISTENERS),
        ]
    if program := shutil.which(PROGRAM_2):
        config = Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
        for word, value in {"UI": ui, "COLLECTOR": collector, "MAX_TRACES": MAX_TRACES}.items():
            config = config.replace(f"@{word}@", str(value))
        (folder / "jaeger.yaml").write_text(config, encoding="utf-8")
        return [program, "--config=file:jaeger.yaml"]
    raise UserError(
        f"neither {PROGRAM_2} nor {PROGRAM} is on PATH; get Jaeger from jaegertracing.io/download"
        f" or with `conda install -c conda-forge {PROGRAM}`, or use --export URL"
    )


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
