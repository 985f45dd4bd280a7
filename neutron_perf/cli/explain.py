"""neutron-perf explain: names the lines that make requests slow, or a port's missing step."""

import argparse
import atexit
import gc
import json
import math
import time
from dataclasses import asdict

from neutron_perf.basics import times
from neutron_perf.basics.errors import UserError, printable
from neutron_perf.basics.files import FILE, FOLDER, write_whole
from neutron_perf.basics.messages import warn
from neutron_perf.basics.outputs import Outputs
from neutron_perf.explaining.explanation import explain
from neutron_perf.explaining.facts.provisioning import provisioning_of
from neutron_perf.explaining.report import output
from neutron_perf.explaining.report.profile import profile_section
from neutron_perf.explaining.sizes import steps_of
from neutron_perf.ports import report as port_report
from neutron_perf.ports.diagnosis import diagnose
from neutron_perf.ports.reader import Record, find_folders, read_record
from neutron_perf.ports.steps import FORMAT_VERSION
from neutron_perf.render.terminal import new_console, print_sections
from neutron_perf.results.report.provisioning import provisioning_sections
from neutron_perf.results.result_file import read_runs
from neutron_perf.traces.stores.sources import Sources, add_source_arguments
from neutron_perf.traces.tags import is_uuid


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    add = parser.add_argument
    add("--html", **FILE, help="also write an offline report")
    add("--markdown", **FILE, help="also write a bug report")
    add("--source", **FOLDER, help="the Neutron checkout that ran, for the lines in --markdown")
    output.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    sources = Sources(args)
    records = _port_records(args, sources)
    if any(record.steps for record in records):
        return _explain_ports(args, records)
    outputs = Outputs([*sources.paths, args.token_file])
    accepted = output.read_acceptances(args, outputs)
    page = outputs.page(args.html)
    markdown = outputs.file("--markdown", args.markdown)
    if args.source and not (args.source / "neutron").is_dir():
        raise UserError(f"--source {args.source} is not a Neutron checkout: it holds no neutron/")
    # Millions of spans and little garbage: the collector would walk them again and again.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)  # or it would walk every module once more at the end

    problems = sources.problems
    try:
        traces = sources.traces()
        runs = read_runs(sources.paths, problems.append)
        explanation = explain(traces, steps_of(*runs), neighbours=sources.left_out)
        if not explanation.operations:
            raise UserError("the traces hold no request")
    except UserError as error:
        for problem in problems:
            warn(problem)
        if records:
            raise UserError(
                f"{port_report.nothing_known(records[0])}. As a trace: {error}"
            ) from error
        raise
    explanation.warnings[:0] = map(printable, problems)
    if problems:
        explanation.unseen.append("some of the input was not read")
    run = runs[0] if len(runs) == 1 else None
    levels = provisioning_of(traces)
    stages = provisioning_sections(levels, run.settings.agent if run else "")

    console = new_console()
    status = output.report(
        console, explanation, accepted, args, provisioning=list(map(asdict, levels))
    )
    if not args.json:
        limit = None if args.all else 10
        profile = profile_section(explanation, limit, console.width, details=args.verbose)
        print_sections(console, [profile, *(s for s in stages if args.verbose or not s.detail)])
    if page:
        from neutron_perf.workloads.runner.stored_page import write_page  # slow to import

        write_page(page, explanation, traces, run, stages, sources.jaeger)
        warn(f"wrote {args.html}")
    if markdown:
        from neutron_perf.explaining.report.bug_report import bug_report  # slow to import

        text = bug_report(explanation, traces, runs, args.source, None if args.all else 10)
        write_whole(markdown, text.encode(errors="replace"))
        warn(f"wrote {args.markdown}")
    return status


def _port_records(args: argparse.Namespace, sources: Sources) -> list[Record]:
    """A UUID is a port's id if the folders know it. OSProfiler's trace ids look the same."""
    ids = [each for each in args.sources if is_uuid(each) and len(each) == 36]
    folders = find_folders(sources.paths) if ids else []
    return [read_record(folders, port_id) for port_id in dict.fromkeys(ids)]


def _explain_ports(args: argparse.Namespace, records: list[Record]) -> int:
    for flag in ("html", "markdown", "check", "accept", "since", "operation", "project"):
        if getattr(args, flag):
            raise UserError(f"--{flag} is for traces; a port's id takes --until, --all and --json")
    now = time.time()
    until = math.inf if args.until is None else times.parse_time(args.until, now)
    answers = []
    for record in records:
        if not record.steps:
            raise UserError(port_report.nothing_known(record))
        if record.steps[0].time > until:
            first = times.format_time(record.steps[0].time)
            raise UserError(f"the first step of port {record.port} is after --until, at {first}")
        record.steps = [step for step in record.steps if step.time <= until]
        answers.append((record, diagnose(record.steps), list(port_report.cautions(record, now))))
    if args.json:
        ports = [port_report.port_document(*answer) for answer in answers]
        print(json.dumps({"format": FORMAT_VERSION, "ports": ports}))
    else:
        sections = (port_report.port_section(*answer, every=args.all) for answer in answers)
        print_sections(new_console(), sections)
    return 0
