"""neutron-perf top: say which requests, projects and clients cost the most."""

import argparse
import gc
import glob
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

from neutron_perf.basics import times
from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import FILE, FOLDER, user_path, write_whole
from neutron_perf.basics.login import add_login_arguments, login_of
from neutron_perf.basics.messages import warn
from neutron_perf.basics.outputs import Outputs
from neutron_perf.counters.model import Source, Window
from neutron_perf.counters.store.reader import CounterFolders, usual_folders
from neutron_perf.counters.top.ranking import CODE, Ranking, rank
from neutron_perf.counters.top.report.document import document_of
from neutron_perf.counters.top.selection import GROUPS, patterns_of
from neutron_perf.counters.top.trace_hints import TraceStore, trace_stores
from neutron_perf.counters.top.verdict.cause import Cause
from neutron_perf.counters.top.verdict.judge import Verdict, judge
from neutron_perf.counters.top.verdict.report import shown, verdict_json, verdict_sections
from neutron_perf.counters.top.windows import SORTS, Query
from neutron_perf.render.sections import Section

WINDOW_SECONDS, LIVE_WINDOW_SECONDS = 3600, 60
ROWS = 10
SMALL_TRACE_BYTES = 2**20
PREVIOUS = "previous"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folders",
        nargs="*",
        type=user_path,
        metavar="FOLDER",
        help="a host's counters_folder, or a folder with several below it (default: this host's)",
    )
    add("--prometheus", metavar="URL", help="read a fleet's counters from there")
    add(
        "--label",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="with --prometheus: only the targets with this label, such as job=east",
    )
    add_login_arguments(add, "with --prometheus: Mimir")
    add("--by", choices=[*GROUPS, CODE], default="operation", help="(default: operation)")
    add("--since", metavar="TIME", help=f"{times.HELP} (default: 1h)")
    add("--until", metavar="TIME", help="(default: now)")
    add(
        "--against",
        nargs="?",
        const=PREVIOUS,
        metavar="DURATION",
        help="compare with the same window this much earlier, such as 7d (alone: just before it)",
    )
    add("--sort", choices=SORTS, help="(default: time, or the time gained)")
    add("--limit", type=int, metavar="N", help=f"rows; 0 for all (default: {ROWS})")

    only = parser.add_argument_group("filters", "Each takes a name or a shell pattern.")
    only.add_argument("--operation", metavar="NAME", help="such as 'GET /v2.0/ports*'")
    only.add_argument("--filters", metavar="NAMES", help="such as device_id,fields; '' for none")
    only.add_argument("--project", metavar="ID")
    only.add_argument("--client", metavar="NAME")
    only.add_argument("--statement", metavar="NAME", help="such as 'SELECT ports*'")

    traces = parser.add_argument_group("where traces are, if not where the servers wrote them")
    traces.add_argument("--traces", **FOLDER)
    traces.add_argument(
        "--jaeger",
        metavar="URL",
        default=os.environ.get("NEUTRON_PERF_JAEGER_URL"),
        help="Jaeger's UI (default: $NEUTRON_PERF_JAEGER_URL)",
    )

    output = parser.add_argument_group("output")
    output.add_argument("--live", action="store_true", help="keep redrawing the last minute")
    output.add_argument("--json", action="store_true", help="print JSON, by default of all rows")
    output.add_argument("--html", **FILE, help="also write an offline page")


def run(args: argparse.Namespace) -> int:
    args.login = login_of(args)  # Once, since the token may come from a pipe.
    if args.against not in (None, PREVIOUS) and os.path.isdir(args.against):
        args.folders, args.against = [*args.folders, Path(args.against)], PREVIOUS
    if args.live and (args.json or args.html or args.until):
        raise UserError("--live cannot go with --json, --html or --until")
    if args.limit is not None and args.limit < 0:
        raise UserError("--limit takes a number of rows, or 0 for all")
    page = Outputs([*args.folders, args.token_file]).page(args.html)
    limit = (None if args.json else ROWS) if args.limit is None else args.limit or None
    query = _query(args, args.by, limit)
    source = _source(args)
    if args.live:
        return _watch(args)

    # Millions of numbers and no cycles: the collector would only walk them again and again.
    gc.disable()
    try:
        ranking, verdict = _examine(source, query, args)
        html = _page(source, ranking, verdict) if page else ""
    finally:
        gc.enable()
    if args.json:
        print(json.dumps(document_of(ranking) | {"verdict": verdict and verdict_json(verdict)}))
    else:
        _print(ranking, verdict)
    if page:
        write_whole(page, html.encode(errors="backslashreplace"))
        warn(f"wrote {str(args.html)!r}")
    return 0


def _query(args: argparse.Namespace, by: str, limit: int | None) -> Query:
    now = time.time()
    since, until = times.parse_window(args.since, args.until, now)
    until = now if until is None else min(until, now)
    against = None if args.against in (None, PREVIOUS) else times.parse_duration(args.against)
    if since is None:
        usual = LIVE_WINDOW_SECONDS if args.live else WINDOW_SECONDS
        since = until - min(usual, against or usual)
    if since >= until:
        raise UserError(f"--since ({times.format_time(since)}) is in the future")
    if args.against == PREVIOUS:
        against = until - since
    if against and against > since:
        raise UserError(f"--against {args.against} reaches back before 1970")
    columns = ("operation", "filters", "project", "client", "statement")
    typed = {name: value for name in columns if (value := getattr(args, name)) is not None}
    window, is_brief = Window(since, until), args.limit is None
    return Query(window, by, patterns_of(typed), against, args.sort, limit, is_brief)


def _source(args: argparse.Namespace) -> Source:
    if args.prometheus is not None:
        if args.folders:
            raise UserError("give folders or --prometheus, not both")
        if args.sort == "slowest":
            raise UserError("Prometheus does not know the slowest request; sort by time")
        from neutron_perf.counters.prometheus.reader import PrometheusSource

        return PrometheusSource(args.prometheus, args.label, args.login)
    if args.label or args.tenant or args.token_file:
        raise UserError("--label, --tenant and --token-file need --prometheus URL")
    return CounterFolders(args.folders or usual_folders())


def _examine(
    source: Source, query: Query, args: argparse.Namespace
) -> tuple[Ranking, Verdict | None]:
    """A verdict is about the whole server, so there is none once the question is narrower."""
    stores = list(trace_stores(source, args.traces, args.jaeger))
    ranking = rank(source, query, stores)
    if query.patterns or query.by != "operation":
        return ranking, None
    verdict = judge(source, query.window, ranking.windows.asked_earlier)
    for cause in (first for first, *_ in shown(verdict)):
        if cause.request and (hint := ranking.hints.to_request(cause.request)).trace_id:
            cause.command = hint.command or ""
            if cause.has_a_line:
                _add_finding(cause, hint.trace_id, stores)
    return ranking, verdict


def _add_finding(cause: Cause, trace_id: str, stores: Sequence[TraceStore]) -> None:
    """Explains the request's trace, if that is at hand and small."""
    folders = (Path(store.arguments[0]) for store in stores if trace_id in (store.trace_ids or ()))
    files = [file for folder in folders for file in folder.glob(f"{glob.escape(trace_id)}*")]
    try:
        if not 0 < sum(file.stat().st_size for file in files) <= SMALL_TRACE_BYTES:
            return
        from neutron_perf.explaining.explanation import explain
        from neutron_perf.traces.trace_reader import read_traces

        findings = explain(read_traces(files)).findings
    except (OSError, UserError) as error:
        cause.finding = f"Its trace cannot be read: {error}."
        return
    if worst := max(findings, key=lambda finding: finding.time_us, default=None):
        cause.finding = f"Its trace says: {worst.summary.rstrip('.')}."
        cause.line = str(worst.where) if worst.where.file else ""


# JSON needs none of what these import, so it works on a server without the cli extra.
def _print(ranking: Ranking, verdict: Verdict | None) -> None:
    from neutron_perf.counters.top.report.sections import header_of, sections_of
    from neutron_perf.render.terminal import new_console, print_blocks, print_sections

    console = new_console()
    print_blocks(console, header_of(ranking))
    print_sections(console, [*sections_of(ranking), *verdict_sections(verdict)])


def _watch(args: argparse.Namespace) -> int:
    from neutron_perf.counters.top.report.live import watch
    from neutron_perf.render.terminal import new_console

    def ranker(by: str, fitting: int) -> tuple[Ranking, list[Section]]:
        ranking, verdict = _examine(_source(args), _query(args, by, args.limit or fitting), args)
        return ranking, verdict_sections(verdict)

    watch(new_console(), ranker, args.by)
    return 0


def _page(source: Source, ranking: Ranking, verdict: Verdict | None) -> str:
    from neutron_perf.counters.top.report.page import top_page

    return top_page(source, ranking, verdict_sections(verdict))
