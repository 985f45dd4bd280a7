"""How long a fill takes, on each release and database.

python -m benchmarks.fill [--releases 26,29] [--ports 20000,200000] [--database URL]

Without a URL it measures SQLite alone. The control is the time that the API would take for as
many bare ports, at its rate in an empty lab.
"""

import argparse
import resource
import sys
import time

from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.client import Client
from neutron_perf.lab.data import tables

TARGET_PORTS, TARGET_SECONDS = 20_000, 60  # and ten times as long for ten times as many
CONTROL_PORTS = 10


class TimedLab(Lab):
    seconds = cpu_seconds = api_seconds_per_port = 0.0

    def _fill_first(self) -> None:
        self.api_seconds_per_port = _seconds_per_port(self)
        started, cpu = time.monotonic(), time.process_time()
        super()._fill_first()
        self.seconds, self.cpu_seconds = time.monotonic() - started, time.process_time() - cpu


def measure(release: str, database: str | None, ports: int) -> bool:
    """Prints one line, and says whether it met the target."""
    lab = TimedLab(LabSettings(release=release, database=database, fill=ports))
    with lab:
        with tables.opened(lab.database_url) as opened:
            counts = {t: opened.column(f"SELECT COUNT(*) FROM `{t}`")[0] for t in opened.names()}
        if counts["ports"] != ports + 2 * CONTROL_PORTS:
            sys.exit(f"the lab has {counts['ports']} ports")
        through_api = lab.api_seconds_per_port * ports
        started = time.monotonic()
        lab.reset()
        reset = time.monotonic() - started
    target = TARGET_SECONDS * max(ports / TARGET_PORTS, 1)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(
        f"Neutron {release}, {'MariaDB' if database else 'SQLite'}, {ports:,} ports, "
        f"{sum(counts.values()):,} rows: {lab.seconds:.1f} s (target {target:g} s), "
        f"{lab.seconds / through_api:.4f} of the API's {through_api:,.0f} s; "
        f"own CPU {lab.cpu_seconds:.1f} s; reset {reset:.1f} s; "
        f"peak memory so far {peak_mb} MB",
        flush=True,
    )
    return lab.seconds <= target


def _seconds_per_port(lab: Lab) -> float:
    """Bare ports in one bulk request to an empty lab, which is the API's fastest way."""
    client = Client(lab.url, lab.headers())
    network = client.create("networks")
    client.create("subnets", network_id=network["id"], ip_version=4, cidr="10.0.0.0/24")
    for _ in ("to warm up", "to measure"):
        started = time.monotonic()
        client.create_many("ports", [{"network_id": network["id"]}] * CONTROL_PORTS)
    return (time.monotonic() - started) / CONTROL_PORTS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--releases", default="29")
    parser.add_argument("--ports", default=str(TARGET_PORTS))
    parser.add_argument("--database", metavar="URL", help="a MariaDB server, to measure as well")
    args = parser.parse_args()
    met = [
        measure(release, database, int(ports))
        for ports in args.ports.split(",")
        for release in args.releases.split(",")
        for database in dict.fromkeys([None, args.database])
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
