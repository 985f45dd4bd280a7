"""From a row to a trace of it, or to the settings that will get one."""

import glob
import os
import shlex
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import (
    HANDED_BY,
    OTHER,
    TABLES,
    Example,
    Key,
    Slow,
    Source,
    Where,
    worker_kind,
)
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.counters.tally import better
from neutron_perf.traces.tags import is_uuid

# With the cap, a busy operation is traced rarely, and a rare one always.
SAMPLE_ALL = {"sample_rate": "1", "max_traces_per_second": "0.1"}
JOINT = TABLES["requests"]
JAEGER_UI_PORT = 16686


class TraceStore(NamedTuple):
    """Where `explain` finds traces."""

    arguments: tuple[str, ...]  # a folder, or --jaeger and a URL
    trace_ids: Container[str] | None = None  # those it still holds, if that can be seen from here


class TraceHint(NamedTuple):
    trace_id: str | None = None
    command: str | None = None  # to run now if there is a trace, or else after the settings
    settings: Mapping[str, str] = {}  # of [neutron_perf]
    time_us: int = 0  # of the traced call
    is_slow: bool = False


class TraceHints:
    def __init__(
        self,
        examples: Mapping[Key, Example],
        slow: Sequence[Slow],
        stores: Sequence[TraceStore],
        where: Where,
    ) -> None:
        self._stores = stores
        self._kept = [each for each in slow if self.to_request(each).trace_id]
        self._fixed = {name: min(values) for name, values in where.items() if len(values) == 1}
        tests = [(JOINT.index(name), values) for name, values in where.items() if name in JOINT]
        self._examples = {
            key: example
            for key, example in examples.items()
            if all(key[index] in values for index, values in tests)
            and (not stores or self._store_of(example.trace_id))
        }
        self._indexes: dict[tuple[str, ...], dict[Key, list[Example]]] = {}

    def to_request(self, request: Slow) -> TraceHint:
        """An RPC handler or a task shares its request id with others, so it goes by its trace's."""
        store = self._store_of(request.trace_id)
        if not request.trace_id or (self._stores and not store):
            return TraceHint()
        by_request = worker_kind(request.operation) == "api" and store and len(store.arguments) == 1
        name = (by_request and request.request_id) or request.trace_id
        return TraceHint(request.trace_id, _explain(store, name), {}, request.time_us, is_slow=True)

    def to(self, names: Mapping[str, str], *, grew: int = 0) -> TraceHint:
        """For the requests that have these names.

        With `grew`, it is the one that grew most, and none that grew by fewer bytes.
        """
        names = {column: name for column, name in names.items() if column in JOINT}
        if not names or OTHER in names.values():
            return TraceHint()
        if (operation := names.get("operation", "")) != _sampled(operation):
            names["operation"] = _sampled(operation)
            names.pop("filters", None)
        for request in () if grew else self._kept:
            if all(getattr(request, column) == name for column, name in names.items()):
                return self.to_request(request)
        examples = self._index(tuple(names)).get(tuple(names.values()), ())
        if found := [example for example in examples if example.memory_bytes >= grew]:
            largest = max(found, key=lambda example: example.memory_bytes)
            example = largest if grew else reduce(better, found)
            store = self._store_of(example.trace_id)
            return TraceHint(
                example.trace_id, _explain(store, example.trace_id), {}, example.time_us
            )
        known = self._fixed | names
        operation, project = _sampled(known.get("operation", "")), known.get("project")
        settings, flags = dict(SAMPLE_ALL), []
        if operation:
            settings["include"] = glob.escape(operation)
            if "/healthcheck" in operation:
                settings["exclude"] = ""  # whose default would win
            flags += ["--operation", glob.escape(operation)]
        if project:
            settings["projects"] = project
            flags += ["--project", project] if is_uuid(project) else []  # as in traces
        if not (operation or project):
            return TraceHint()
        return TraceHint(None, _explain(next(iter(self._stores), None), *flags), settings)

    def _index(self, columns: tuple[str, ...]) -> dict[Key, list[Example]]:
        if columns not in self._indexes:
            index = self._indexes[columns] = defaultdict(list)
            for key, example in self._examples.items():
                index[tuple(key[JOINT.index(column)] for column in columns)].append(example)
        return self._indexes[columns]

    def _store_of(self, trace_id: str) -> TraceStore | None:
        """One that is seen to hold the trace, or else one that may."""
        seen = (s for s in self._stores if s.trace_ids and trace_id in s.trace_ids)
        unknown = (store for store in self._stores if store.trace_ids is None)
        return next(seen, None) or next(unknown, None)


def trace_stores(source: Source, traces: Path | None, jaeger: str | None) -> Iterator[TraceStore]:
    """Where the servers sent their traces, unless the user names a folder or a Jaeger."""
    if traces and not traces.is_dir():
        raise UserError(f"--traces {traces} is not a folder")
    urls = source.trace_stores()
    folders = [url.removeprefix("file://") for url in urls if url.startswith("file://")]
    if traces:
        folders = [os.path.abspath(traces)]
    elif folders and isinstance(source, CounterFolders):
        # In a copy, or a container's volume, the default folder is still beside the counters.
        beside = (os.path.realpath(each.path / ".." / "traces") for each in source.folders)
        folders = list(dict.fromkeys(filter(os.path.isdir, [*folders, *beside]))) or folders
    for folder in folders:
        try:
            held = {name[:32] for name in os.listdir(folder)}
        except OSError:  # on another host
            held = None
        yield TraceStore((folder,), held)
    if jaeger:
        yield TraceStore(("--jaeger", jaeger))
    elif host := next((urlsplit(url).hostname for url in urls if "+http" in url[:12]), None):
        host = f"[{host}]" if ":" in host else host
        yield TraceStore(("--jaeger", f"http://{host}:{JAEGER_UI_PORT}"))


def _sampled(operation: str) -> str:
    """A thread is in the trace of the operation that started it."""
    return operation.rpartition(HANDED_BY)[2]


def _explain(store: TraceStore | None, *arguments: str) -> str | None:
    return shlex.join(["neutron-perf", "explain", *store.arguments, *arguments]) if store else None
