"""Reads the report of `osprofiler trace show --json`.

A point gets the attributes that OSProfiler's own OTLP driver would give it.
"""

import uuid
from datetime import datetime, timedelta, timezone
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct

from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats.foreign_spans import OSPROFILER
from neutron_perf.traces.model import Process, Span, Tags, Trace

NAME: Final = OSPROFILER
LIST: Final = "children"

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_Milliseconds = Annotated[float, Meta(ge=0, le=2**50)]


class _Statement(Struct):
    statement: str = ""
    params: Any = None


class _Request(Struct):
    method: str = ""
    path: str = ""


class _Function(Struct):
    name: str = ""


class _Details(Struct):
    db: _Statement | None = None
    request: _Request | None = None
    requests: _Request | None = None
    function: _Function | None = None
    etype: str | None = None
    tags: dict[str, Any] | None = None  # of a span that our plugin handed to OSProfiler


class _Event(Struct):
    # Before OSProfiler 4.5, a report from an SQL store has neither of these.
    base_id: str = ""
    timestamp: datetime | None = None
    info: _Details | None = None


class _Summary(Struct):
    name: str
    started: _Milliseconds
    finished: _Milliseconds
    project: str | None = None
    service: str | None = None
    host: str | None = None


class _Point(Struct):
    info: dict[str, Any]
    trace_id: str
    parent_id: str
    children: "list[_Point]" = []


class _Report(Struct):
    children: list[_Point] | None = None


_decode_report = msgspec.json.Decoder(_Report).decode


def decode(content: bytes | memoryview) -> list[Trace] | None:
    roots = _decode_report(content).children
    if not roots:
        return None if roots is None else []
    first = _event(roots[0], "start") or _event(roots[0], "stop")
    base_id = (first and first.base_id) or roots[0].parent_id
    processes: dict[object, Process] = {}
    points = list(roots)
    for point in points:
        points += point.children
    return [Trace(_hex(base_id), [_span(point, base_id, processes) for point in points])]


def _event(point: _Point, end: str) -> _Event | None:
    keys = (key for key in point.info if key.startswith("meta.raw_payload.") and key.endswith(end))
    key = next(keys, None)
    return msgspec.convert(point.info[key] or {}, _Event) if key else None


def _span(point: _Point, base_id: str, processes: dict[object, Process]) -> Span:
    summary = msgspec.convert(point.info, _Summary)
    start, stop = _event(point, "start"), _event(point, "stop")
    details = (start and start.info) or _Details()
    is_ours = tag.LAYER in (details.tags or {})
    name, tags = _ours(summary.name, details) if is_ours else (summary.name, _attributes(details))
    if stop and stop.info and stop.info.etype:
        tags[tag.ERROR] = True
    if not start or not stop:
        tags[tag.CUT] = True

    service = summary.service or summary.project or ""
    maker: Tags = {tag.FORMAT: tag.FORMAT_VERSION} if is_ours else {tag.SOURCE: OSPROFILER}
    process = Process(service, {tag.HOST: summary.host or ""} | maker)
    start_us = _microseconds(start or stop, summary.started)
    return Span(
        _hex(point.trace_id)[16:],
        None if point.parent_id == base_id else _hex(point.parent_id)[16:],
        name,
        start_us,
        max(_microseconds(stop or start, summary.finished) - start_us, 0),
        tags,
        processes.setdefault((service, summary.host, is_ours), process),
    )


def _attributes(details: _Details) -> Tags:
    if details.db:
        return {"db.statement": details.db.statement, "db.params": repr(details.db.params)}
    if request := details.request or details.requests:
        kind = "server" if details.request else "client"
        return {"http.method": request.method, "http.path": request.path, tag.SPAN_KIND: kind}
    return {"name": details.function.name, "args": ""} if details.function else {}


def _ours(name: str, details: _Details) -> tuple[str, Tags]:
    tags = msgspec.convert(details.tags, Tags)
    if details.db:
        tags[tag.DB_STATEMENT] = details.db.statement
    request = f"{tags.get(tag.HTTP_METHOD)} {tags.get(tag.HTTP_ROUTE)}"
    return request if request.replace("-", "_") == name else name, tags


def _microseconds(event: _Event | None, milliseconds_into_trace: float) -> int:
    if not event or not event.timestamp:
        return round(milliseconds_into_trace * 1000)
    moment = event.timestamp.replace(tzinfo=event.timestamp.tzinfo or timezone.utc)
    return max((moment - _EPOCH) // timedelta(microseconds=1), 0)


def _hex(text: str) -> str:
    """As the server makes our ids of OSProfiler's, which are almost always UUIDs."""
    try:
        return uuid.UUID(text).hex
    except ValueError:
        return uuid.uuid5(uuid.NAMESPACE_OID, text).hex
