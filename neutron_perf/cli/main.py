"""Parses the command line and runs one subcommand.

Each subcommand is a module here with add_arguments(parser) and run(args) -> int.
Only the chosen one is imported, so a server install needs no lab packages.
"""

import argparse
import importlib
import importlib.metadata
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from neutron_perf.model.errors import UserError

COMMANDS = {
    "run": "run a workload against a real Neutron and report how its cost grows",
    "serve": "keep a real, traced Neutron in the foreground",
    "explain": "name the lines that make traced requests slow",
    "audit": "measure growth across the API",
    "flame": "record py-spy flamegraphs of a live server",
    "check": "run the regression suite on a Neutron release or checkout",
    "compare": "compare two run folders",
    "trend": "chart several run folders, build by build",
    "elastic": "write run folders as Elasticsearch bulk documents",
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
        "--version", action="version", version=importlib.metadata.version("neutron-perf")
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


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for an ASCII locale
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        status: int = args.run(args)
        sys.stdout.flush()
    except UserError as error:
        return fail(str(error), error.exit_status)
    except ModuleNotFoundError as error:
        return fail(
            f"{error.name} is not installed; this command needs the lab extra: "
            "pip install '.[lab]' in a neutron-perf checkout"
        )
    except BrokenPipeError:
        # Or Python reports the closed pipe again while it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return fail(str(error))
    except KeyboardInterrupt:
        return fail("interrupted", 128 + signal.SIGINT)
    return status


def fail(message: str, status: int = UserError.exit_status) -> int:
    print(f"neutron-perf: {message}", file=sys.stderr)
    return status
