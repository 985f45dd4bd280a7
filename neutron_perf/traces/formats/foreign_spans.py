"""Rewrites a span of OSProfiler or OpenTelemetry as one of ours.

The new span is built from a few known attributes, so that no value can come along.
"""

import re
from typing import Final

from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats.scrubbing import plain_name, route_of, statement_shape
from neutron_perf.traces.model import Process, Span, Tags, Trace
from neutron_perf.traces.tags import Layer, is_uuid

OSPROFILER: Final = "OSProfiler"
OPENTELEMETRY: Final = "OpenTelemetry"
# A hash of a statement with its values, until foreign_traces.py has counted the duplicates.
READ_KEY: Final = "neutron_perf.read_key"

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_SQL = re.compile(
    r"[\s(]*(/\*.*?\*/\s*)?(SELECT|INSERT|UPDATE|DELETE|REPLACE|WITH|BEGIN|COMMIT|ROLLBACK"
    r"|SAVEPOINT|RELEASE|SHOW|PRAGMA)\b",
    re.IGNORECASE | re.DOTALL,
)
_SQL_SYSTEMS = ("", "mysql", "mariadb", "sqlite", "postgresql", "other_sql", "sql")
_PLACEHOLDER = re.compile(r"\?|%s|%\(\w+\)s|\$\d|(?<![\w:]):[a-z]")
_PROCESS_TAGS = (tag.HOST, tag.PID, tag.NEUTRON_VERSION)
# Each attribute as it is named today, then as older conventions and OSProfiler name it.
_STATEMENT = (tag.DB_STATEMENT, "db.statement")
_SYSTEM = (tag.DB_SYSTEM, "db.system")
_METHOD = (tag.HTTP_METHOD, "http.method")
_PATH = ("url.path", "http.target", "http.path", "url.full", "http.url", tag.HTTP_ROUTE)
_STATUS = (tag.HTTP_STATUS, "http.status_code", "status_code")
_SIZE = (tag.HTTP_RESPONSE_SIZE, "http.response_content_length")
_FUNCTION = (tag.CODE_FUNCTION, "code.function")
_FILE = (tag.CODE_FILE, "code.filepath")
_LINE = (tag.CODE_LINE, "code.lineno")


def translated(part: Trace) -> Trace:
    processes = {id(span.process): span.process for span in part.spans}
    processes = {key: _process(process) for key, process in processes.items()}
    return Trace(part.trace_id, [_span(span, processes[id(span.process)]) for span in part.spans])


def names_in_store(pattern: str) -> str:
    """A regular expression for every name that a span of this operation may be stored under."""
    wild = re.sub(r"\[.+?\]|\{id\}|[*?]|[^\w/ -]", "\0", pattern, flags=re.ASCII)
    return f"^({re.sub(chr(0) + '+', '.*', wild)}|(HTTP )?({'|'.join(_METHODS)})|WSGI_.*)$"


def _process(process: Process) -> Process:
    tags = {key: process.tags[key] for key in _PROCESS_TAGS if key in process.tags}
    is_osprofiler = process.tags.get(tag.SOURCE) == OSPROFILER
    return Process(
        process.service, tags | {tag.SOURCE: OSPROFILER if is_osprofiler else OPENTELEMETRY}
    )


def _span(span: Span, process: Process) -> Span:
    given = span.tags
    name, tags = _statement(given) or _http(span) or _rpc(given) or _other(span)
    tags |= {key: True for key in (tag.ERROR, tag.PARTIAL, tag.CUT) if given.get(key) is True}
    tags |= {key: given[key] for key in (tag.REQUEST_ID, tag.PROJECT_ID) if is_uuid(given.get(key))}
    if file := _first(given, _FILE):
        tags[tag.CODE_FILE] = re.sub(r"^.*(-packages/|/(?=neutron\w*/))", "", file)
        tags[tag.CODE_FUNCTION] = plain_name(_first(given, _FUNCTION))
        tags |= _numbers(given, _LINE)
    return Span(span.span_id, span.parent_id, name, span.start_us, span.duration_us, tags, process)


def _statement(given: Tags) -> tuple[str, Tags] | None:
    text, system = _first(given, _STATEMENT), _first(given, _SYSTEM).lower()
    if system not in _SQL_SYSTEMS:  # such as a cache, whose commands hold keys and values
        return plain_name(system), {tag.LAYER: Layer.PLUGIN}
    if not _SQL.match(text):
        return ("SQL", {tag.LAYER: Layer.SQL}) if text else None
    shape = statement_shape(text)
    tags: Tags = {tag.LAYER: Layer.SQL, tag.DB_STATEMENT: shape.text}
    tags |= {tag.DB_OPERATION: shape.operation, tag.VALUES: len(_PLACEHOLDER.findall(text))}
    if shape.table:
        tags[tag.DB_TABLE] = shape.table
    if system:
        tags[tag.DB_SYSTEM] = system
    values = [v for k, v in given.items() if k.startswith(("db.params", "db.query.parameter."))]
    if values or not tags[tag.VALUES]:
        tags[READ_KEY] = hash((text, *values))
    return f"{shape.operation} {shape.table}".strip(), tags


def _http(span: Span) -> tuple[str, Tags] | None:
    given = span.tags
    if not (method := _first(given, _METHOD).upper()):
        return None
    method = method if method in _METHODS else "HTTP"
    route = route_of(_first(given, _PATH) or span.name.partition(" ")[2])
    tags: Tags = {tag.HTTP_METHOD: method, tag.HTTP_ROUTE: route} | _numbers(given, _STATUS, _SIZE)
    if given.get(tag.SPAN_KIND) == "client" or "http.hostname" in given:
        return f"HTTP {method} {route}", tags | {tag.LAYER: Layer.HTTP_CLIENT}
    return f"{method} {route}", tags | {tag.LAYER: Layer.API, tag.ENTRY: True}


def _rpc(given: Tags) -> tuple[str, Tags] | None:
    kind = given.get(tag.SPAN_KIND)
    if tag.RPC_METHOD not in given or kind not in ("server", "consumer", "client", "producer"):
        return None
    method = plain_name(str(given[tag.RPC_METHOD]).rpartition("/")[2])
    tags: Tags = {tag.RPC_METHOD: method}
    if kind in ("server", "consumer"):
        return f"rpc {method}", tags | {tag.LAYER: Layer.RPC_HANDLER, tag.ENTRY: True}
    return f"{'call' if kind == 'client' else 'cast'} {method}", tags | {
        tag.LAYER: Layer.RPC_CLIENT
    }


def _other(span: Span) -> tuple[str, Tags]:
    given = span.tags
    if system := _first(given, _SYSTEM):
        if span.name == "connect":
            return "wait db connection", {tag.LAYER: Layer.WAIT}
        verb = _SQL.match(span.name)
        return verb[2].upper() if verb else "SQL", {tag.LAYER: Layer.SQL, tag.DB_SYSTEM: system}
    # OSProfiler names a point by its kind, such as rpc, and the function in an attribute.
    function = str(given.get("name", "")) if "args" in given or "kwargs" in given else ""
    name = plain_name(".".join(function.split(".")[-2:]) or span.name)
    if given.get(tag.SPAN_KIND) in ("server", "consumer"):
        return name, {tag.LAYER: Layer.RPC_HANDLER, tag.ENTRY: True}
    return name, {tag.LAYER: Layer.PLUGIN}


def _first(tags: Tags, keys: tuple[str, ...]) -> str:
    return next((str(tags[key]) for key in keys if tags.get(key)), "")


def _numbers(tags: Tags, *attributes: tuple[str, ...]) -> Tags:
    texts = {keys[0]: _first(tags, keys) for keys in attributes}
    return {key: int(text) for key, text in texts.items() if text.isdecimal() and len(text) < 16}
