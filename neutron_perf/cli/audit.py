"""neutron-perf audit: finds the operations whose cost grows faster than their answer."""

import argparse

from neutron_perf.basics.outputs import Outputs
from neutron_perf.explaining.explanation import Explanation
from neutron_perf.explaining.report import output
from neutron_perf.lab import flags
from neutron_perf.lab.settings import SIMULATED
from neutron_perf.render.sections import Text
from neutron_perf.render.terminal import new_console, print_blocks, print_sections
from neutron_perf.trial.cures import command as cures
from neutron_perf.workloads.audit.conclusions import grows_with_the_cloud
from neutron_perf.workloads.audit.fill_study import FillStudy
from neutron_perf.workloads.audit.study import Study, chosen_verbs
from neutron_perf.workloads.runner import runner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    runner.add_arguments(parser, Study)
    flags.add_backend(parser.add_argument_group("on what"))
    parser.set_defaults(workload="audit")
    output.add_arguments(parser)
    about = "write and try the cures of the findings, where they are mechanical"
    parser.add_argument("--try", dest="tries", action="store_true", help=about)


def run(args: argparse.Namespace) -> int:
    outputs = Outputs()
    outputs.run_folder("--out", args.out)
    accepted = output.read_acceptances(args, outputs)
    status = 0
    finished: list[runner.FinishedRun] = []
    args.verbs = chosen_verbs(args, args.backend or SIMULATED)
    grows_the_cloud = len(args.fills or ()) > 1
    args.study = FillStudy if grows_the_cloud else Study

    def print_findings(explanation: Explanation) -> None:
        nonlocal status
        if grows_the_cloud:
            explanation.findings = list(filter(grows_with_the_cloud, explanation.findings))
        for finding in explanation.findings:
            finding.try_flags = cures.flags_for(flags.settings(args))
        status = output.report(new_console(), explanation, accepted, args)

    def print_scope(outcome: runner.FinishedRun) -> None:
        finished.append(outcome)
        if grows_the_cloud:
            print_sections(new_console(stderr=args.json), outcome.report.sections)
        path = Text(f"Report: {outcome.page}", "place")
        print_blocks(new_console(stderr=args.json), [*map(Text, ["", *outcome.notes]), path])

    runner.run(args, print_scope, sift=print_findings)
    if args.tries and finished:
        findings, folder = finished[0].explanation.findings, finished[0].page.parent / "cures"
        cures.try_findings(findings, flags.settings(args), folder, to_stderr=args.json)
    return status
