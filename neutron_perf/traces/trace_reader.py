"""Reads trace files and folders, in every format that we know."""

import codecs
import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse
from pathlib import Path
from typing import Any

import msgspec

from neutron_perf.basics.errors import UserError
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger, osprofiler, otlp, tempo
from neutron_perf.traces.formats.foreign_spans import translated
from neutron_perf.traces.formats.json_documents import Documents
from neutron_perf.traces.model import Span, Trace
from neutron_perf.traces.trace_set import Traces

# Each has a NAME, and in LIST the key of the list by whose entries a large document can be cut.
# Its decode() gives None for a document of another format, and raises ValueError for a damaged one.
FORMATS = (
    jaeger,
    otlp,
    tempo,
    osprofiler,
)
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".json.gz", ".jsonl.gz")
# What `run`, `audit` and `flame` write beside traces.
_NOT_TRACES = ("result.json", "findings.json", "speedscope.json")


def read_traces(paths: Iterable[Path], on_problem: Callable[[str], None] | None = None) -> Traces:
    """A file that cannot be read is told to on_problem, and the others are still read.

    Without on_problem it raises UserError.
    """
    paths = list(paths)
    return Traces(read_parts(paths, on_problem), paths)


def read_parts(
    paths: Iterable[Path], on_problem: Callable[[str], None] | None = None
) -> Iterator[Trace]:
    """As they lie in the files, not joined. Those before the damage in a file are kept."""
    report = on_problem or _refuse
    seen: set[object] = set()
    for path in paths:
        for file in _files_in(path, report) if os.path.isdir(path) else [path]:
            try:
                with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
                    status = os.fstat(stream.fileno())
                    if (identity := (status.st_dev, status.st_ino)) not in seen:
                        seen.add(identity)
                        yield from in_our_form(decode_file(stream))
            except (UserError, OSError, EOFError, zlib.error) as error:
                report(f"{file}: {getattr(error, 'strerror', None) or error}")


def parse_traces(content: bytes) -> Iterator[Trace]:
    """UserError says what is wrong."""
    return in_our_form(decode_file(io.BufferedReader(io.BytesIO(content))))


def join(parts: Iterable[Trace]) -> list[Trace]:
    return list(Traces(parts))


def _refuse(problem: str) -> None:
    raise UserError(problem)


def _files_in(folder: Path, report: Callable[[str], None]) -> list[Path]:
    errors: list[OSError] = []
    files: list[Path] = []
    for parent, _, names in os.walk(folder, onerror=errors.append):
        try:
            files += filter(_is_trace_file, (Path(parent, name) for name in names))
        except OSError as error:  # It may be listed, but not entered.
            errors.append(OSError(error.errno, error.strerror, parent))
    for each in errors:
        report(f"{each.filename}: the folder cannot be read: {each.strerror}")
    if not files and not errors:
        report(f"{folder}: the folder has no trace files (*.json, *.jsonl)")
    return sorted(files)


def _is_trace_file(file: Path) -> bool:
    name = file.name
    is_named_so = name.lower().endswith(_SUFFIXES) and not name.endswith(_NOT_TRACES)
    return is_named_so and not name.startswith(".") and file.is_file()


def is_ours(trace: Trace) -> bool:
    """UserError if a newer neutron-perf recorded it."""
    versions = {span.process.tags.get(tag.FORMAT) for span in trace.spans} - {None}
    for version in versions - {tag.FORMAT_VERSION}:
        raise UserError(
            f"its trace format is {version!r:.20} and this neutron-perf reads "
            f"{tag.FORMAT_VERSION}; upgrade neutron-perf"
        )
    return bool(versions)


def in_our_form(traces: Iterable[Trace]) -> Iterator[Trace]:
    """Another tracer's spans are translated, and lose their values. UserError if there are none."""
    found = False
    for trace in traces:
        found = found or bool(trace.spans)
        others = trace.spans
        if is_ours(trace):
            others = list(filter(_is_anothers, trace.spans))
            yield (
                Trace(trace.trace_id, list(filterfalse(_is_anothers, trace.spans)))
                if others
                else trace
            )
        if others:
            yield translated(Trace(trace.trace_id, others))
    if not found:
        raise UserError("it holds no spans")


def _is_anothers(span: Span) -> bool:
    return tag.LAYER not in span.tags and tag.FORMAT not in span.process.tags


def decode_file(file: io.BufferedReader | io.BufferedRandom | gzip.GzipFile) -> Iterator[Trace]:
    if not (start := file.peek(4)[:4]):
        raise UserError("it is empty")
    stream: Any = file
    if (encoding := json.detect_encoding(start)) != "utf-8":
        stream = codecs.EncodedFile(stream, "utf-8", encoding)
    documents = Documents(stream, (each.LIST for each in FORMATS))
    try:
        for traces in documents.decoded(_decode_document):
            yield from traces
    except (UserError, ValueError, RecursionError) as error:
        place = f"line {documents.line}: " if documents.line > 1 else ""
        raise UserError(place + _cause(error)) from error


def _decode_document(content: bytes | memoryview) -> list[Trace]:
    for each in FORMATS:
        if (traces := each.decode(content)) is not None:
            return traces
    raise msgspec.ValidationError("it has neither " + " nor ".join(f'"{f.LIST}"' for f in FORMATS))


def _cause(error: Exception) -> str:
    match error:
        case RecursionError():
            return "its JSON is nested too deeply to be a trace"
        case UnicodeError():
            return f"it is not JSON text ({error})"
        case msgspec.ValidationError():
            *names, last = (each.NAME for each in FORMATS)
            return f"it is not {', '.join(names)} or {last} JSON: {error}"
        case UserError() | msgspec.DecodeError():
            return str(error)
    return f"it has a damaged id or number: {error}"
