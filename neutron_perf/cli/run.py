"""neutron-perf run: runs the workload that the command line names."""

import argparse
import itertools
from collections.abc import Sequence
from functools import partial

from neutron_perf.explaining.report.findings import print_findings
from neutron_perf.render.sections import Card, Text
from neutron_perf.render.terminal import new_console, print_blocks, print_sections
from neutron_perf.results.report.tables import setting_lines, trace_labels, warnings
from neutron_perf.workloads.runner import catalog, runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workload",
        type=_workloads,
        metavar="WORKLOAD",
        help=f"one of {', '.join(catalog.folders())}. `load` is all the load workloads, and "
        "commas join some of them. `run WORKLOAD --help` shows its flags",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="print all the tables")


def add_arguments_for(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Only the named workload's flags, so that two workloads may use the same one."""
    folders = catalog.folders()
    # A word that follows a flag may be its value, as in `--out trunk`, so it comes last.
    pairs = sorted(itertools.pairwise(["", *words]), key=lambda pair: pair[0].startswith("-"))
    names = (word.partition(",")[0] for _, word in pairs)
    study = next((catalog.study_of(folders[name]) for name in names if name in folders), None)
    runner.add_arguments(parser, study)


def run(args: argparse.Namespace) -> int:
    return runner.run(args, partial(_print, verbose=args.verbose))


def _print(outcome: runner.FinishedRun, verbose: bool) -> None:
    console, result, report = new_console(), outcome.result, outcome.report
    if outcome.jaeger and report.lists_traces:
        links = [
            Text(f"{outcome.jaeger.link(trace_id)}  {', '.join(label)}", "place")
            for trace_id, label in trace_labels(result).items()
        ]
        print_blocks(console, [Card("Traces in Jaeger", links)])
    print_blocks(console, [Text(""), *(Text(line, "muted") for line in setting_lines(result))])
    brief = [section for section in report.sections if not section.detail]
    details = [section for section in report.sections if section.detail]
    if report.screen and not verbose:
        print_blocks(console, report.screen)
    else:
        print_sections(console, details + brief if verbose else brief or details)
    if report.findings and outcome.explanation.operations:
        console.print()
        print_findings(console, outcome.explanation, report.findings)
    cautions = [Text(line, "warn") for line in warnings(result)]
    path = Text(f"Report: {outcome.page}", "place")
    print_blocks(console, [*map(Text, ["", *outcome.notes]), *cautions, path, *report.verdict])


def _workloads(text: str) -> str:
    folders = catalog.folders()
    names = list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in folders:
            choices = ", ".join(folders)
            raise argparse.ArgumentTypeError(f"invalid choice: {name!r} (choose from {choices})")
        if folders[name] != folders[names[0]]:
            raise argparse.ArgumentTypeError(f"{names[0]} and {name} cannot share a run")
    return ",".join(names)
