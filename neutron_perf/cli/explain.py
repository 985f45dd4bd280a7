"""neutron-perf explain: name the lines that make traced requests slow."""

import argparse
import atexit
import gc
import os
import time
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from neutron_perf.analysis.explain import Explanation, explain
from neutron_perf.analysis.provisioning import provisioning_of
from neutron_perf.analysis.sizes import steps_of
from neutron_perf.formats import jaeger_query
from neutron_perf.formats.files import FILE, user_path
from neutron_perf.formats.messages import warn
from neutron_perf.formats.outputs import RESULT_FILE, Outputs
from neutron_perf.formats.trace_reader import read_runs, read_traces
from neutron_perf.formats.trace_set import Traces
from neutron_perf.model import times
from neutron_perf.model.errors import UserError, printable
from neutron_perf.model.result import Result
from neutron_perf.model.selection import Selection
from neutron_perf.model.trace import Trace
from neutron_perf.reports.profile import profile_section
from neutron_perf.reports.provisioning import provisioning_sections
from neutron_perf.reports.sections import Section
from neutron_perf.reports.terminal import new_console, print_sections
from neutron_perf.runs import findings_output

JAEGER_VARIABLE = "NEUTRON_PERF_JAEGER_URL"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        type=_source,
        metavar="PATH_OR_TRACE_ID",
        help="a trace file, a folder, a link to a trace in Jaeger, or a trace id or request id "
        "(req-UUID), which is looked up in the files given, and in Jaeger; "
        "without any, --jaeger is searched",
    )
    add(
        "--jaeger",
        "--jaeger-url",
        metavar="URL",
        default=os.environ.get(JAEGER_VARIABLE),
        help=f"Jaeger's UI, such as http://HOST:16686 (default: ${JAEGER_VARIABLE})",
    )
    add("--html", **FILE, help="also write an offline report")
    add = parser.add_argument_group("which traces").add_argument
    add("--operation", metavar="PATTERN", help="those with such an operation: 'GET /v2.0/ports*'")
    add("--project", metavar="ID", help="those with a request of this project")
    add("--since", metavar="TIME", help=f"those that ran after this time, {times.HELP}")
    add("--until", metavar="TIME", help="those that began before this time")
    add(
        "--limit",
        type=int,
        default=jaeger_query.MOST_TRACES,
        metavar="N",
        help="the most that a search of Jaeger gives for one operation (default: %(default)s)",
    )
    findings_output.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not args.sources and not args.jaeger:
        raise UserError("give a file or folder of traces, or --jaeger http://HOST:16686 to search")
    if args.limit < 1:
        raise UserError(f"--limit must be 1 or more, not {args.limit}")
    window = times.parse_window(args.since, args.until, time.time())
    selection = Selection(*window, args.project, args.operation or None)
    paths = [source for source in args.sources if isinstance(source, Path)]
    outputs = Outputs(paths)
    accepted = findings_output.read_acceptances(args, outputs)
    page = outputs.page(args.html)
    # Millions of spans and little garbage: the collector would walk them again and again.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)  # or it would walk every module once more at the end

    problems: list[str] = []
    try:
        traces = _select(args, paths, selection, problems)
        runs = read_runs(paths, problems.append)
        explanation = explain(traces, steps_of(*runs))
        if not explanation.operations:
            raise UserError("the traces hold no request that neutron-perf recorded")
    except UserError:
        for problem in problems:
            warn(problem)
        raise
    explanation.warnings[:0] = map(printable, problems)
    run = runs[0] if len(runs) == 1 else None
    levels = provisioning_of(traces)
    stages = provisioning_sections(levels, run.settings.agent if run else "")

    console = new_console()
    status = findings_output.report(
        console, explanation, accepted, args, provisioning=list(map(asdict, levels))
    )
    if not args.json:
        limit = None if args.all else 10
        profile = profile_section(explanation, limit, console.width, details=args.verbose)
        print_sections(console, [profile, *(s for s in stages if args.verbose or not s.detail)])
    if page:
        _write_page(page, explanation, traces, run, stages, args.jaeger)
        warn(f"wrote {args.html}")
    return status


def _write_page(
    page: Path,
    explanation: Explanation,
    traces: Traces,
    run: Result | None,
    stages: list[Section],
    jaeger_url: str | None,
) -> None:
    # These are slow to import.
    from neutron_perf.reports.html import write_report
    from neutron_perf.reports.result_tables import header_of, trace_labels
    from neutron_perf.workloads import report_of

    own = report_of(run, traces, explanation.findings) if run else None
    write_report(
        page,
        title="neutron-perf explain",
        explanation=explanation,
        traces=traces,
        header=[*header_of(run), *own.verdict] if run and own else [],
        sections=own.sections if own else stages,
        labels=trace_labels(run) if run else None,
        jaeger_url=jaeger_url,
    )


def _source(text: str) -> Path | str:
    """A path, or else a link or an id."""
    is_id = jaeger_query.is_id(text) and not os.path.exists(text)
    if is_id or text.startswith(("http://", "https://")):
        return text
    path = user_path(text)
    return path.parent if path.name == RESULT_FILE and path.is_file() else path


def _select(
    args: argparse.Namespace, paths: list[Path], selection: Selection, problems: list[str]
) -> Traces:
    if args.sources:
        found = _read(args, paths, problems)
    else:
        found = Traces(jaeger_query.search(args.jaeger, selection, args.limit, problems.append))
    traces = found if selection == Selection() else Traces(filter(selection.keeps, found))
    if not traces:
        place = f"among the {len(found):,} that were read" if args.sources else "in Jaeger"
        raise UserError(f"there is no trace{selection} {place}")
    return traces


def _read(args: argparse.Namespace, paths: list[Path], problems: list[str]) -> Traces:
    ids, parts = [], []
    for source in (source for source in args.sources if isinstance(source, str)):
        if source.startswith(("http://", "https://")):
            base, _, trace_id = source.partition("?")[0].rstrip("/").rpartition("/trace/")
            if not base:
                raise UserError("a link must look like http://HOST:16686/trace/ID; or use --jaeger")
            args.jaeger = args.jaeger or base
            parts += jaeger_query.fetch(base, trace_id)
        else:
            ids.append(source)

    on_disk = read_traces(paths, problems.append)
    for wanted in ids:
        try:
            parts += _look_up(wanted, on_disk, args.jaeger)
        except UserError as error:
            problems.append(str(error))
    traces = on_disk
    if ids or parts:
        traces = Traces(chain(parts, () if ids else on_disk))
    if not traces:
        raise UserError(problems.pop())
    return traces


def _look_up(wanted: str, on_disk: Traces, jaeger_url: str | None) -> list[Trace]:
    if found := [trace for trace in on_disk if jaeger_query.has_id(trace, wanted)]:
        return found
    if jaeger_url:
        return jaeger_query.fetch(jaeger_url, wanted)
    if on_disk:
        raise UserError(f"{wanted} is in none of the files; add --jaeger URL to look there")
    raise UserError(f"to find {wanted}, add a folder of traces or --jaeger http://HOST:16686")
