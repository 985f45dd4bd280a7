"""neutron-perf elastic: prints results as Elasticsearch bulk documents."""

import argparse
import re

from neutron_perf.basics.files import user_path
from neutron_perf.compare.stored import builds
from neutron_perf.results.report.elastic import bulk_lines
from neutron_perf.results.result_file import read_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", type=user_path, nargs="+", metavar="RUN", help="a run folder, or a folder of them")
    add("--index", type=_index, default="neutron-perf", help="(default: %(default)s)")
    add("--build", metavar="NAME", help="what to call the runs (default: their folders' names)")
    add("--samples", action="store_true", help="a document for each sample, not for each call")


def run(args: argparse.Namespace) -> int:
    named = builds(args.runs)
    for file in list(named)[1:]:
        read_result(file)  # So that a damaged one stops the command before it prints anything.
    for file, name in named.items():
        result = read_result(file)
        for line in bulk_lines(result, args.build or name, args.index, samples=args.samples):
            print(line)
    return 0


def _index(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._+-]{0,254}", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is no index name: use lower-case letters and digits, then also . _ + -"
        )
    return text
