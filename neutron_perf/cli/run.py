"""neutron-perf run: hands the command line to the family of the workload that it names.

A family is a module here with add_arguments(parser) and run(args) -> int.
"""

import argparse
import importlib
import itertools
from collections.abc import Sequence
from pathlib import Path

from neutron_perf.model import ovsdb_study, trunk_study

# Each workload's family.
WORKLOADS = {
    trunk_study.WORKLOAD: "run_trunk",
    ovsdb_study.WORKLOAD: "run_ovsdb",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: a new folder under out/)"
    )


def add_arguments_for(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Only the named workload's flags, so that two families may use the same one."""
    parser.add_argument(
        "workload",
        choices=WORKLOADS,
        metavar="WORKLOAD",
        help=f"one of {', '.join(WORKLOADS)}; each has flags of its own",
    )
    if name := _named(words):
        family = importlib.import_module(f"neutron_perf.cli.{WORKLOADS[name]}")
        family.add_arguments(parser)
        parser.set_defaults(run_family=family.run)


def run(args: argparse.Namespace) -> int:
    status: int = args.run_family(args)
    return status


def _named(words: Sequence[str]) -> str | None:
    """A word that follows a flag may be its value, as in `--out trunk`, so it comes last."""
    pairs = sorted(itertools.pairwise(["", *words]), key=lambda pair: pair[0].startswith("-"))
    return next((word for _, word in pairs if word in WORKLOADS), None)
