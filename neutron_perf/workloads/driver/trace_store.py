"""Gathers the parts of traces that the server's processes write, and keeps the wanted ones."""

import dataclasses
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from neutron_perf.basics.files import write_whole
from neutron_perf.compare.known import cpu_by_code
from neutron_perf.explaining.requests import split_requests
from neutron_perf.results.model import Sample
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer
from neutron_perf.traces.model import Span, Trace
from neutron_perf.traces.trace_reader import join, read_traces
from neutron_perf.workloads.driver.trace_trimming import join_trimmed


class TraceStore:
    """Point the server's file exporter at `inbox`. finish() leaves one file per kept trace.

    A run to 1,024 subports exports gigabytes, so other traces leave only their entry spans.
    """

    def __init__(self, folder: Path, on_problem: Callable[[str], None]) -> None:
        self.folder = folder
        self.inbox = folder / ".inbox"
        self._held = folder / ".held"  # outside the inbox, whose size cap deletes old files
        self._on_problem = on_problem
        self.on_part: Callable[[Trace], None] = lambda part: None  # sees all, kept or not
        self._kept: dict[str, list[Path]] = {}  # each one's parts, as they arrived
        self._own: list[Trace] = []
        self._entries: dict[str, list[Span]] = defaultdict(list)
        self._cpu: dict[str, dict[str, int] | None] = {}  # of each trace's API request

    def keep(self, trace_id: str) -> None:
        """Call this before the next collect()."""
        self._kept[trace_id] = []
        self._held.mkdir(parents=True, exist_ok=True)

    def add(self, trace: Trace) -> None:
        """Keeps a trace that the workload made itself."""
        self._own.append(trace)

    def collect(self) -> None:
        files = self.inbox.glob("[!.]*.json")
        for file in sorted(files, key=lambda file: file.stat().st_mtime_ns):
            parts = read_traces([file], self._on_problem)
            for part in parts:
                self.on_part(part)
                self._entries[part.trace_id] += [
                    _without_text(span) for span in part.spans if span.tags.get(tag.ENTRY)
                ]
                self._note_cpu(part)
            if parts and parts[0].trace_id in self._kept:
                self._kept[parts[0].trace_id].append(file.replace(self._held / file.name))
            else:
                file.unlink()

    def _note_cpu(self, part: Trace) -> None:
        if any(span.layer == tag.Layer.API for span in part.roots):
            served = (each for each in split_requests([part]) if each.root.layer == tag.Layer.API)
            for request in served:
                self._cpu[part.trace_id] = cpu_by_code(request.spans)

    def outline(self, trace_id: str) -> Trace:
        """The first span of each thread of control, as far as they have arrived."""
        parts = Trace(trace_id, self._entries.get(trace_id, []))
        return next(iter(join([parts])), parts)

    def describe(self, sample: Sample) -> Sample:
        """Adds what only its trace tells. The trace's id stays if finish() writes its file."""
        if not sample.trace_id:
            return sample
        if spans := self.outline(sample.trace_id).spans:
            root = min(spans, key=lambda span: span.start_us)
            pauses = root.count(tag.GC_US) / 1e6
            sample = dataclasses.replace(
                sample,
                request=root.name,
                gc_seconds=pauses,
                cpu_by_code=self._cpu.get(sample.trace_id),
            )
        kept = self._kept.get(sample.trace_id or "")
        return sample if kept else dataclasses.replace(sample, trace_id=None)

    def finish(self) -> list[Trace]:
        """Joins and writes the kept traces. Call it once the server has flushed or stopped."""
        traces = self.so_far()
        for trace in traces:
            write_whole(self.folder / f"{trace.trace_id}.json", jaeger_writer.dumps(trace))
        for folder in (self.inbox, self._held):
            shutil.rmtree(folder, ignore_errors=True)
        return traces

    def so_far(self) -> list[Trace]:
        """The kept traces, as far as they have arrived."""
        self.collect()
        traces = list(self._own)
        for trace_id, files in self._kept.items():
            parts = (part for file in files for part in read_traces([file], self._on_problem))
            trace = join_trimmed(trace_id, parts)
            if trace.spans:
                traces.append(trace)
        return traces


def _without_text(span: Span) -> Span:
    numbers = {key: value for key, value in span.tags.items() if not isinstance(value, str)}
    return dataclasses.replace(span, tags={**numbers})
