"""neutron-perf run: hands the command line to the family of the workload that it names.

A family is a module here with add_arguments(parser) and run(args) -> int.
"""

import argparse
import importlib
import itertools
from collections.abc import Sequence
from pathlib import Path

from neutron_perf.model import load, ovsdb_study, trunk_study

# Each workload's family.
WORKLOADS = {
    trunk_study.WORKLOAD: "run_trunk",
    **dict.fromkeys((*load.WORKLOADS, load.ALL), "run_load"),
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
        type=_workloads,
        metavar="WORKLOAD",
        help=f"one of {', '.join(WORKLOADS)}. `{load.ALL}` is all the load workloads, and commas "
        "join some of them. `run WORKLOAD --help` shows its flags",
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
    names = (word.partition(",")[0] for _, word in pairs)
    return next((name for name in names if name in WORKLOADS), None)


def _workloads(text: str) -> str:
    names = list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in WORKLOADS:
            choices = ", ".join(WORKLOADS)
            raise argparse.ArgumentTypeError(f"invalid choice: {name!r} (choose from {choices})")
        if WORKLOADS[name] != WORKLOADS[names[0]]:
            raise argparse.ArgumentTypeError(f"{names[0]} and {name} cannot share a run")
    return ",".join(names)
