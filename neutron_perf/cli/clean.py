"""neutron-perf clean: deletes what a `run --cloud` could not, as when it was killed."""

import argparse
import re

from neutron_perf.basics.words import counted
from neutron_perf.workloads.runner import cloud

TIMEOUT_SECONDS = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run_id", type=_run_id, metavar="RUN", help="the id that the run printed at its start")
    add("--cloud", type=cloud.given_name, required=True, metavar="NAME", help="as in clouds.yaml")
    add("--servers", action="store_true", help="the run booted servers through Nova")


def run(args: argparse.Namespace) -> int:
    killed = cloud.CloudRun(args.cloud, TIMEOUT_SECONDS, servers=args.servers, run_id=args.run_id)
    print(f"Deleted {counted(killed.owner.sweep(), 'resource')}, and nothing of that run is left.")
    return 0


def _run_id(text: str) -> str:
    """Also as it stands in a resource's description."""
    match = re.fullmatch(r"(?:neutron-perf-)?([0-9a-f]{32})", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a run's id of 32 hexadecimal digits")
    return match[1]
