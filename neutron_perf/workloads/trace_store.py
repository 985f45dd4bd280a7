"""Gathers the parts of traces that the server's processes write, and keeps the wanted ones."""

import dataclasses
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from neutron_perf.model import jaeger_json
from neutron_perf.model import tags as tag
from neutron_perf.model.result import write_whole
from neutron_perf.model.trace import Span, Trace
from neutron_perf.model.trace_reader import join, read_traces


class TraceStore:
    """Point the server's file exporter at `inbox`. finish() leaves one file per kept trace.

    A run to 1,024 subports exports gigabytes, so other traces leave only their entry spans.
    """

    def __init__(self, folder: Path, on_problem: Callable[[str], None]) -> None:
        self.folder = folder
        self.inbox = folder / ".inbox"
        self._held = folder / ".held"  # outside the inbox, whose size cap deletes old files
        self._on_problem = on_problem
        self._kept: set[str] = set()
        self._entries: dict[str, list[Span]] = defaultdict(list)

    def keep(self, trace_id: str) -> None:
        """Call this before the next collect()."""
        self._kept.add(trace_id)
        (self._held / trace_id).mkdir(parents=True, exist_ok=True)

    def collect(self) -> None:
        for file in sorted(self.inbox.glob("[!.]*.json")):
            parts = read_traces([file], self._on_problem)
            for part in parts:
                self._entries[part.trace_id] += [
                    _without_text(span) for span in part.spans if span.tags.get(tag.ENTRY)
                ]
            if parts and parts[0].trace_id in self._kept:
                file.replace(self._held / parts[0].trace_id / file.name)
            else:
                file.unlink()

    def outline(self, trace_id: str) -> Trace:
        """The first span of each thread of control, as far as they have arrived."""
        parts = Trace(trace_id, self._entries.get(trace_id, []))
        return next(iter(join([parts])), parts)

    def has(self, trace_id: str) -> bool:
        """Whether finish() writes, or wrote, a file for this trace."""
        return trace_id in self._kept and bool(self._entries.get(trace_id))

    def finish(self) -> list[Trace]:
        """Joins and writes the kept traces. Call it once the server has flushed or stopped."""
        self.collect()
        files = sorted(self._held.glob("*/*.json"))
        traces = read_traces(files, self._on_problem)
        for trace in traces:
            write_whole(self.folder / f"{trace.trace_id}.json", jaeger_json.dumps(trace))
        for folder in (self.inbox, self._held):
            shutil.rmtree(folder, ignore_errors=True)
        return traces


def _without_text(span: Span) -> Span:
    numbers = {key: value for key, value in span.tags.items() if not isinstance(value, str)}
    return dataclasses.replace(span, tags={**numbers})
