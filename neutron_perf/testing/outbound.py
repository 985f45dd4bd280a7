"""Notices the work that a measured block sends elsewhere: requests, messages and programs."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import CURRENT, current
from neutron_perf.traces import headers
from neutron_perf.traces.model import Trace

# On the lab's server, GET says how far a trace has come, and DELETE hands it over.
TRACES_PATH = "/neutron-perf/traces/"
LOOPBACK_NAMES = ("127.0.0.1", "localhost")
# The attribute of an HTTP connection that holds its request in flight.
IN_FLIGHT = "_neutron_perf_request"


class Server(Protocol):
    """A Neutron in another process that can tell what it did."""

    @property
    def release(self) -> str: ...

    @property
    def database(self) -> str: ...

    def settle(self) -> None: ...

    def finished_trace(self, trace_id: str) -> Trace: ...


class Errand(NamedTuple):
    server: Server
    trace_id: str
    sender: str  # a span's id


class Message(NamedTuple):
    target: Any  # oslo.messaging's
    method: str
    awaited: bool
    sender: str


@dataclass
class Sent:
    errands: list[Errand] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    # Requests to a Neutron that can't be counted, and contacts that may have been such.
    lost: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)


servers: dict[int, Server] = {}  # by port
# By the group of each running block: its own record, then those of the blocks around it.
_records: dict[Group, list[Sent]] = {}


def is_measuring() -> bool:
    return bool(_records)


def _current_records() -> list[Sent]:
    ledger = current()
    return _records.get(ledger.group, []) if ledger else []


def _current_span() -> str:
    ledger = current()
    return ledger.span_id(ledger.current) if ledger else ""


@contextlib.contextmanager
def noticing(group: Group, outer: Group | None) -> Iterator[Sent]:
    _records[group] = [sent := Sent(), *(_records.get(outer, ()) if outer else ())]
    try:
        yield sent
    finally:
        del _records[group]


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    token = CURRENT.set(None)
    try:
        yield
    finally:
        CURRENT.reset(token)


def note_errand(server: Server, trace_id: str) -> None:
    for sent in _current_records():
        sent.errands.append(Errand(server, trace_id, _current_span()))


def _requesting(original: Function) -> Function:
    @functools.wraps(original)
    def putrequest(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        server = servers.get(connection.port) if connection.host in LOOPBACK_NAMES else None
        if server:
            # Or this request would race with what the last one set off.
            server.settle()
        original(connection, method, url, *args, **kwargs)
        if records := _current_records():
            path = url.partition("?")[0]
            request = f"{method} {path} to {connection.host}:{connection.port}"
            if server:
                setattr(connection, IN_FLIGHT, (server, request))
                return
            for sent in records:
                (sent.lost if "/v2.0/" in path else sent.doubtful).append(request)

    return putrequest


def _asking_for_trace(original: Function) -> Function:
    @functools.wraps(original)
    def endheaders(connection: Any, *args: Any, **kwargs: Any) -> None:
        asked = f"{headers.TRACE_REQUEST}:".lower().encode()
        if IN_FLIGHT in vars(connection) and not any(
            line.lower().startswith(asked) for line in connection._buffer
        ):
            connection.putheader(headers.TRACE_REQUEST, headers.TRACE_REQUEST_VALUE)
        original(connection, *args, **kwargs)

    return endheaders


def _responding(original: Function) -> Function:
    @functools.wraps(original)
    def getresponse(connection: Any) -> Any:
        server, request = vars(connection).pop(IN_FLIGHT, (None, ""))
        trace_id = None
        try:
            response = original(connection)
            trace_id = server and response.getheader(headers.TRACE_ID)
            return response
        finally:
            if trace_id:
                note_errand(server, trace_id)
            elif server:
                for sent in _current_records():
                    sent.lost.append(f"{request}, which gave no trace")

    return getresponse


def _messaging(original: Function) -> Function:
    @functools.wraps(original)
    def send(transport: Any, target: Any, ctxt: Any, message: Any, *args: Any, **kw: Any) -> Any:
        reply = original(transport, target, ctxt, message, *args, **kw)
        for sent in _current_records():
            awaited = bool(kw.get("wait_for_reply"))
            sent.messages.append(Message(target, message.get("method"), awaited, _current_span()))
        return reply

    return send


def _doubting(what: str, original: Function) -> Function:
    @functools.wraps(original)
    def contact(*args: Any, **kwargs: Any) -> Any:
        for sent in _current_records():
            sent.doubtful.append(what)
        return original(*args, **kwargs)

    return contact


@functools.cache
def watch_http() -> None:
    """requests, urllib3, urllib and openstacksdk all send through http.client."""
    probe = Probe("outbound http")
    probe.patch("http.client:HTTPConnection.putrequest", _requesting)
    probe.patch("http.client:HTTPConnection.endheaders", _asking_for_trace)
    probe.patch("http.client:HTTPConnection.getresponse", _responding)
    probe.apply()


@functools.cache
def watch_all() -> None:
    watch_http()
    probe = Probe("outbound")
    probe.patch("oslo_messaging.transport:Transport._send", _messaging)
    probe.patch("subprocess:Popen.__init__", functools.partial(_doubting, "another program"))
    probe.patch("socket:socket.connect", functools.partial(_doubting, "a socket"))
    probe.apply()
