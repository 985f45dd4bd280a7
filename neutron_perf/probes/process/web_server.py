"""The web server round Neutron: how long a request queued, its listen queue and its workers."""

import io
import re
import sys
from time import time_ns
from typing import Any

from neutron_perf.probes.process import sockets

STAMP_KEY = "HTTP_X_REQUEST_START"
STAMP = re.compile(r"(?:t=)?(\d{10})\.?(\d{0,9})", re.ASCII)
LONGEST_QUEUE_US = 3600 * 10**6
# A longer body may not fit the socket's buffer. Its end then arrives only once a worker reads.
LONGEST_BODY = 32_768
# After so long a wait, others are likely to be waiting too.
CROWDED_US = 20_000

proxy_sets_request_start = False  # the option
_deepest = 0


def since_stamp_us(stamp: str, now_us: int) -> int | None:
    """The first ten digits are the seconds, whether the unit is s, ms, us or ns."""
    if not (found := STAMP.fullmatch(stamp)) or not found[2]:  # Whole seconds say too little.
        return None
    waited = now_us - int(found[1] + found[2].ljust(6, "0")[:6])
    return waited if 0 <= waited <= LONGEST_QUEUE_US else None


def queued_us(environ: dict[str, Any]) -> int | None:
    """For how long the request has been waiting, or None if that cannot be known."""
    stamp = environ.get(STAMP_KEY) if proxy_sets_request_start else None
    if stamp is None:
        stamp = environ.get("mod_wsgi.request_start")
    waited = (
        _since_arrival_us(environ)
        if stamp is None
        else since_stamp_us(str(stamp), time_ns() // 1000)
    )
    if waited is not None and waited >= CROWDED_US:
        _look_at_listeners()
    return waited


def _since_arrival_us(environ: dict[str, Any]) -> int | None:
    """From its last byte, so that neither a slow sender nor an idle connection counts."""
    if length := environ.get("CONTENT_LENGTH"):
        if not (length.isdecimal() and len(length) < 10 and int(length) <= LONGEST_BODY):
            return None
    elif "HTTP_TRANSFER_ENCODING" in environ:
        return None
    descriptor = _connection(environ)
    return None if descriptor is None else sockets.since_last_data_us(descriptor)


def _connection(environ: dict[str, Any]) -> int | None:
    if "uwsgi.version" in environ:
        return int(sys.modules["uwsgi"].connection_fd())
    if "eventlet.input" in environ:
        return int(environ["eventlet.input"].get_socket().fileno())
    body = environ.get("wsgi.input")  # wsgiref's is the connection itself
    return body.fileno() if isinstance(body, io.BufferedReader) else None


def _look_at_listeners() -> int | None:
    """Notes the depth of the fullest queue, and returns its limit."""
    global _deepest
    listeners = getattr(sys.modules.get("uwsgi"), "sockets", ())
    depth, limit = max(filter(None, map(sockets.backlog, listeners)), default=(0, None))
    _deepest = max(_deepest, depth)
    return limit


def listen_queue() -> tuple[int, int] | None:
    """The deepest that it was seen since the last call, and its limit. Only uWSGI tells."""
    global _deepest
    limit = _look_at_listeners()
    deepest, _deepest = _deepest, 0
    return None if limit is None else (deepest, limit)


def workers() -> dict[str, int]:
    if uwsgi := sys.modules.get("uwsgi"):
        return {"processes": uwsgi.numproc, "threads": uwsgi.cores}
    if mod_wsgi := sys.modules.get("mod_wsgi"):
        return {"processes": mod_wsgi.maximum_processes, "threads": mod_wsgi.threads_per_process}
    return {}
