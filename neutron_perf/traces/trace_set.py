"""Joins the parts of traces, and holds any number of them in bounded memory."""

import marshal
import os
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Final, overload

from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import foreign_traces, otlp_limits
from neutron_perf.traces.model import Process, Span, Trace

# About 90 MB. Later spans wait in a temporary file, where each takes about 200 bytes.
SPANS_IN_MEMORY: Final = 2**17

_LONG_TAGS = (tag.STACK, tag.DB_STATEMENT)
_Place = tuple[int, int]  # an offset and a length


class Traces(Sequence[Trace]):
    """One trace for each id, earliest first. Each is put together when it is asked for."""

    def __init__(self, parts: Iterable[Trace], paths: Sequence[Path] = ()) -> None:
        self.paths = paths  # that they were read from
        self._parts: dict[str, list[list[Span] | _Place]] = {}
        self._abridged: set[str] = set()
        self._foreign: set[str] = set()
        starts: dict[str, int] = {}
        held = 0
        for part in parts:
            if spans := part.spans:
                start_us = min([span.start_us for span in spans])
                starts[part.trace_id] = min(start_us, starts.get(part.trace_id, start_us))
                if otlp_limits.is_abridged(spans):
                    self._abridged.add(part.trace_id)
                if tag.SOURCE in spans[0].process.tags:
                    self._foreign.add(part.trace_id)
                held += len(spans)
                kept = self._shelf.put(spans) if held > SPANS_IN_MEMORY else spans
                self._parts.setdefault(part.trace_id, []).append(kept)
        self._ids = sorted(starts, key=starts.__getitem__)

    @cached_property
    def _shelf(self) -> "_Shelf":
        return _Shelf()

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, index: int) -> Trace: ...
    @overload
    def __getitem__(self, index: slice) -> list[Trace]: ...
    def __getitem__(self, index: int | slice) -> Trace | list[Trace]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        trace = Trace(self._ids[index], [])
        for part in self._parts[trace.trace_id]:
            trace.spans += part if isinstance(part, list) else self._shelf.get(part)
        if len({span.span_id for span in trace.spans}) < len(trace.spans):
            trace.spans = _latest(trace.spans)
        if trace.trace_id in self._abridged:
            otlp_limits.restore(trace)
        if trace.trace_id in self._foreign:
            trace.spans = foreign_traces.completed(trace.spans)
        return trace

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<Traces: {len(self):,}>"


def _latest(spans: list[Span]) -> list[Span]:
    """A final span replaces a partial one, whichever came first."""
    by_id: dict[str, Span] = {}
    for span in spans:
        by_id[span.span_id] = max(by_id.get(span.span_id, span), span, key=_progress)
    return list(by_id.values())


def _progress(span: Span) -> tuple[bool, int, int]:
    return (not span.tags.get(tag.PARTIAL), span.duration_us, span.count(tag.FOLDED_CALLS))


class _Shelf:
    """Spans in a nameless file. Stacks and statements are long and repeat, so they stay here."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._numbers: dict[object, int] = {}
        self._texts: list[object] = []

    def put(self, spans: list[Span]) -> _Place:
        processes = {id(s.process): (s.process.service, s.process.tags) for s in spans}
        rows = []
        for s in spans:
            tags = s.tags | {key: self._number(s.tags[key]) for key in _LONG_TAGS if key in s.tags}
            rows.append(
                (s.span_id, s.parent_id, s.name, s.start_us, s.duration_us, tags, id(s.process))
            )
        place = self._file.tell(), self._file.write(marshal.dumps((processes, rows)))
        self._file.flush()
        return place

    def get(self, place: _Place) -> list[Span]:
        offset, length = place
        processes, rows = marshal.loads(os.pread(self._file.fileno(), length, offset))
        processes = {key: Process(*fields) for key, fields in processes.items()}
        spans = []
        for span_id, parent_id, name, start_us, duration_us, tags, key in rows:
            for long in _LONG_TAGS:
                if long in tags:
                    tags[long] = self._texts[tags[long]]
            spans.append(
                Span(span_id, parent_id, name, start_us, duration_us, tags, processes[key])
            )
        return spans

    def _number(self, text: object) -> int:
        number = self._numbers.setdefault(text, len(self._texts))
        if number == len(self._texts):
            self._texts.append(text)
        return number
