"""How much more a worker grows than one without the plugin, with the collector down.

    python -m benchmarks.memory [--requests 400]

Exit status 1 means that the target was missed.
"""

import argparse
import re
import socket
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.server.options import OPTIONS
from tests.lab.client import Api

TARGET_MB = 50
STATEMENTS = 150_000


def peak_mb(lab: Lab) -> float:
    status = Path(f"/proc/{lab.pids['api'][0]}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=400)
    args = parser.parse_args()
    with ExitStack() as stack:
        # Bound but not listening, so every connection is refused.
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        collector = f"http://127.0.0.1:{closed.getsockname()[1]}"
        defaults = {option.name: option.default for option in OPTIONS}
        names = ("export_delay", "export_queue_spans", "follow_use")
        options = {name: defaults[name] for name in names}
        options["exporters"] = [f"otlp+{collector}", f"jaeger+{collector}"]
        plain, traced = (
            stack.enter_context(
                Lab(
                    LabSettings(
                        plugin=plugin,
                        sample_rate=1,
                        service_plugins=("trunk", "router", "tests.probes.witness.Witness"),
                        extension_drivers=("port_security",),
                        python_path=[Path(__file__).parents[1]],
                        config={"neutron_perf": options},
                    )
                )
            )
            for plugin in (False, True)
        )
        clients = [(api, api.port_on_new_network()["id"]) for api in (Api(plain), Api(traced))]
        worst = 0.0

        def report(stage: str) -> None:
            nonlocal worst
            time.sleep(2)
            extra = peak_mb(traced) - peak_mb(plain)
            worst = max(worst, extra)
            ratio = peak_mb(traced) / peak_mb(plain)
            print(f"{stage:42} {extra:+6.1f} MB at peak, {ratio:.2f} times no plugin", flush=True)

        for number in range(1, args.requests + 1):
            for api, port_id in clients:
                api.update("port", port_id, name=str(number))
            if number % max(1, args.requests // 4) == 0:
                report(f"after {number} port updates")
        for api, _ in clients:
            api.create("network", description=f"do:many {STATEMENTS}")
        report(f"then one request of {STATEMENTS:,} statements")
    print(f"target {TARGET_MB} MB {'MISSED' if worst > TARGET_MB else 'met'}")
    return int(worst > TARGET_MB)


if __name__ == "__main__":
    sys.exit(main())
