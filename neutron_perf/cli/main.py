"""Parses the command line and runs one subcommand.

A subcommand is a module here, with add_arguments(parser) and run(args) -> int, and a line in
COMMANDS. Only the chosen one is imported, so a server install needs no extra.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from neutron_perf.basics.errors import UserError
from neutron_perf.cli import failures

COMMANDS = {
    "run": "run a workload against a real Neutron and report how its cost grows",
    "serve": "keep a real, traced Neutron in the foreground",
    "top": "say which requests, projects and clients cost the most",
    "explain": "name the lines that make traced requests slow",
    "audit": "measure growth across the API",
    "flame": "record py-spy flamegraphs of a live server",
    "check": "run the regression suite on a Neutron release or checkout",
    "try": "run the same requests without and with a change, and say if it is better",
    "compare": "compare two runs, or two folders of traces",
    "trend": "chart several run folders, build by build",
    "elastic": "write run folders as Elasticsearch bulk documents",
    "metrics": "serve a host's counters to Prometheus",
    "clean": "delete what a killed run left in a cloud",
    "doctor": "check a server's configuration",
}


class OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = OneLineParser(
        prog="neutron-perf", description="The profiler for the OpenStack Neutron server."
    )
    parser.add_argument(
        "--version",
        action="version",
        version=_version() if argv and argv[0].startswith("--v") else "",
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if argv and argv[0] == name:
            command = importlib.import_module(f"neutron_perf.cli.{name}")
            command.add_arguments(subparser)
            if hasattr(command, "add_arguments_for"):
                command.add_arguments_for(subparser, argv[1:])
            subparser.set_defaults(run=command.run)
    return parser.parse_args(argv)


def _version() -> str:
    from importlib.metadata import version  # only when asked: it is slow to import

    return version("neutron-perf")


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # SciPy's OpenBLAS reserves memory for each core, which fails under `ulimit -v`.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for an ASCII locale
    try:
        try:
            args = parse(words)
            status: int = args.run(args)
        finally:
            sys.stdout.flush()
    except BaseException as error:
        return failures.report(error, words)
    return status
