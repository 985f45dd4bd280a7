"""Where `explain` gets its traces: files, links, and the stores that its flags name."""

import argparse
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from neutron_perf.basics import times
from neutron_perf.basics.errors import UserError
from neutron_perf.basics.files import user_path
from neutron_perf.basics.login import add_login_arguments, login_of
from neutron_perf.basics.outputs import RESULT_FILE
from neutron_perf.traces.model import Trace
from neutron_perf.traces.selection import Selection, has_id, is_id
from neutron_perf.traces.stores import osprofiler
from neutron_perf.traces.stores.http_store import MOST_TRACES, HttpStore
from neutron_perf.traces.stores.jaeger import Jaeger
from neutron_perf.traces.stores.tempo import Tempo
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.traces.trace_set import Traces

_VARIABLES = {
    "jaeger": "NEUTRON_PERF_JAEGER_URL",
    "tempo": "NEUTRON_PERF_TEMPO_URL",
    "osprofiler": "OSPROFILER_CONNECTION_STRING",
}
_STORES = "--jaeger URL, --tempo URL or --osprofiler URL"
_WHY_NOT_KEPT = (
    "A request leaves a trace only if it was slow (see keep_slower_than_ms), sampled or asked "
    "for, and only from the host that served it. `neutron-perf top` lists the slow requests, and "
    "says which of them the budget dropped. A full trace folder also loses its oldest traces"
)
_LINK = re.compile(r"(.+?)/(trace|api/traces|api/v2/traces)/([^/?#]+)/?([?#].*)?")


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        type=_source,
        metavar="PATH_OR_TRACE_ID",
        help="a trace file, a folder, a link to a trace in Jaeger or Tempo, or a trace id or "
        "request id (req-UUID), which is looked up in the files given, and in the stores; "
        "without any, --jaeger or --tempo is searched. A port's id, with counters folders, "
        "asks why that port is not ACTIVE",
    )
    defaults = ", ".join(f"${variable}" for variable in _VARIABLES.values())
    add = parser.add_argument_group("stores", f"Without any of these: {defaults}.").add_argument
    add("--jaeger", "--jaeger-url", metavar="URL", help="Jaeger's UI, such as http://HOST:16686")
    add("--tempo", metavar="URL", help="Tempo's HTTP API, such as http://HOST:3200")
    add_login_arguments(add, "Tempo")
    add("--osprofiler", metavar="URL", help="OSProfiler's connection string: redis://HOST:6379")

    add = parser.add_argument_group("which traces").add_argument
    add("--operation", metavar="PATTERN", help="those with such an operation: 'GET /v2.0/ports*'")
    add("--project", metavar="ID", help="those with a request of this project")
    add("--since", metavar="TIME", help=f"those that ran after this time, {times.HELP}")
    add("--until", metavar="TIME", help="those that began before this time")
    add(
        "--limit",
        type=int,
        default=MOST_TRACES,
        metavar="N",
        help="the most that one search of a store gives (default: %(default)s)",
    )


class Sources:
    def __init__(self, args: argparse.Namespace) -> None:
        urls = {name: getattr(args, name) for name in _VARIABLES}
        if not any(urls.values()):
            urls = {name: os.environ.get(variable) for name, variable in _VARIABLES.items()}
        self.jaeger, self._tempo, self._osprofiler = urls.values()
        if not (args.sources or self.jaeger or self._tempo):
            raise UserError(
                "give a file or folder of traces, a trace id, or --jaeger http://HOST:16686 or "
                "--tempo http://HOST:3200 to search"
            )
        if args.limit < 1:
            raise UserError(f"--limit must be 1 or more, not {args.limit}")
        window = times.parse_window(args.since, args.until, time.time())
        self._selection = Selection(*window, args.project, args.operation or None)
        self._args, self._login = args, login_of(args)
        self.paths = [source for source in args.sources if isinstance(source, Path)]
        self.problems: list[str] = []
        self.left_out: Iterable[Trace] = ()  # those in the files that were not asked for
        self._on_disk: Iterable[Trace] = ()

    def traces(self) -> Traces:
        """UserError if there are none."""
        selection, is_search = self._selection, not self._args.sources
        found = Traces(self._search()) if is_search else self._read()
        traces = found if selection == Selection() else Traces(filter(selection.keeps, found))
        if not traces:
            store = "Jaeger" if self.jaeger else f"Tempo{Tempo.too_new}"
            place = f"in {store}" if is_search else f"among the {len(found):,} that were read"
            raise UserError(f"there is no trace{selection} {place}")
        if traces is not self._on_disk:
            chosen = {trace.trace_id for trace in traces}
            self.left_out = (trace for trace in self._on_disk if trace.trace_id not in chosen)
        return traces

    def _search(self) -> Iterator[Trace]:
        for store in self._http_stores():
            yield from store.search(self._selection, self._args.limit, self.problems.append)

    def _read(self) -> Traces:
        ids, parts = [], []
        for source in self._args.sources:
            if isinstance(source, str) and is_id(source):
                ids.append(source)
            elif isinstance(source, str):
                parts += self._follow(source)
        traces = on_disk = self._on_disk = read_traces(self.paths, self.problems.append)
        for wanted in ids:
            parts += self._look_up(wanted, on_disk)
        if ids or parts:
            traces = Traces(chain(parts, () if ids else on_disk))
        if not traces:
            raise UserError(self.problems.pop())
        return traces

    def _follow(self, link: str) -> list[Trace]:
        if not (match := _LINK.fullmatch(link)) or not is_id(match[3]):
            raise UserError(
                "a link must look like http://HOST:16686/trace/ID or "
                "http://HOST:3200/api/traces/ID; or use --jaeger or --tempo"
            )
        if match[2] != "trace":
            return Tempo(match[1], self._login).fetch(match[3])
        self.jaeger = self.jaeger or match[1]
        return Jaeger(match[1], self._login).fetch(match[3])

    def _look_up(self, wanted: str, on_disk: Traces) -> list[Trace]:
        if found := [trace for trace in on_disk if has_id(trace, wanted)]:
            return found
        misses = []
        for fetch in self._fetchers():
            try:
                return fetch(wanted)
            except UserError as error:
                misses.append(str(error))
        advice = f"to find {wanted}, add a folder of traces, {_STORES}"
        if self.paths:
            advice = f"{wanted} is in none of the files; add {_STORES} to look there"
        problem = "; ".join(misses) or advice
        if wanted.lower().startswith("req-") and (misses or self.paths):
            problem += f". {_WHY_NOT_KEPT}"
        self.problems.append(problem)
        return []

    def _http_stores(self) -> Iterator[HttpStore]:
        if self.jaeger:
            yield Jaeger(self.jaeger, self._login)
        if self._tempo:
            yield Tempo(self._tempo, self._login)

    def _fetchers(self) -> Iterator[Callable[[str], list[Trace]]]:
        yield from (store.fetch for store in self._http_stores())
        if self._osprofiler:
            yield partial(osprofiler.fetch, self._osprofiler)


def _source(text: str) -> Path | str:
    """A path, or else a link or an id."""
    if (is_id(text) and not os.path.exists(text)) or text.startswith(("http://", "https://")):
        return text
    path = user_path(text)
    return path.parent if path.name == RESULT_FILE and path.is_file() else path
