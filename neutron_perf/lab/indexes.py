"""The command that adds our indexes: python -m neutron_perf.lab.indexes"""

import argparse
import sys
from collections.abc import Iterator, Sequence

from neutron_perf.patching import indexes, report


def _run(args: argparse.Namespace) -> Iterator[str]:
    url = indexes.configured_url(args.config_file) if args.config_file else args.database
    statement = ""
    for statement in indexes.steps(args.action, url, run=not args.sql):
        yield f"{statement};"
    if not statement:
        yield "-- Nothing to do."


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m neutron_perf.lab.indexes",
        description="Add indexes for common filters to Neutron's database, or take them out. "
        "On Galera, all writes wait while an index is built.",
    )
    parser.add_argument(
        "action",
        choices=indexes.ACTIONS,
        help="adopt takes out the migration of patch 52, and keeps its indexes as ours",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--config-file", action="append", metavar="FILE", help="neutron.conf; may be repeated"
    )
    source.add_argument("--database", metavar="URL", help="as in [database] connection")
    parser.add_argument("--sql", action="store_true", help="print the statements, and run none")
    return report.print_steps(_run(parser.parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
