"""A light client for Neutron's REST API, safe to share between threads."""

from __future__ import annotations

import builtins
import copy
import json
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import urllib3

from neutron_perf.basics.errors import UserError
from neutron_perf.traces import headers as header

Resource = dict[str, Any]

MAX_IDLE_CONNECTIONS = 256
_TIMING_ENTRY = re.compile(r'(\w+);(?:dur|desc)="?(\d+(?:\.\d+)?)')


class ApiError(UserError):
    """Neutron refused a request."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ServerGone(UserError):
    """A request got no answer."""


class TimedOut(ServerGone):
    """A request got no answer in time."""


class Stopped(Exception):
    """The run is ending, so the request was not sent."""


@dataclass(frozen=True, slots=True)
class Response:
    """An answer. A traced one has a trace id, and Server-Timing's figures by name."""

    status: int
    data: bytes
    seconds: float
    trace_id: str | None
    timing: dict[str, float]

    @property
    def body(self) -> Any:
        """Parsed on demand, so that a load test need not pay for it."""
        return json.loads(self.data) if self.data else None


class Client:
    """Paths are relative to /v2.0. Nothing is retried, as that would hide failures."""

    def __init__(
        self,
        endpoint: str,
        headers: Mapping[str, str] | None = None,
        *,
        token: Callable[[], str] | None = None,
        timeout: float = 600,
        ca_file: str | None = None,
        verify: bool = True,
        certificate: str | tuple[str, str] | None = None,  # the client's own, and its key
        proxy: str | None = None,
    ) -> None:
        base = endpoint.rstrip("/").removesuffix("/v2.0")
        self._prefix = f"{urllib3.util.parse_url(base).path or ''}/v2.0/"
        self._headers = dict(headers or {})
        self._token = token
        self._mark: str | None = None
        self._stopping = threading.Event()
        cert, key = certificate if isinstance(certificate, tuple) else (certificate, None)
        pools = _pools(
            proxy,
            maxsize=MAX_IDLE_CONNECTIONS,
            retries=False,
            timeout=timeout,
            ca_certs=ca_file,
            cert_reqs="CERT_REQUIRED" if verify else "CERT_NONE",
            cert_file=cert,
            key_file=key,
        )
        self._pool = pools.connection_from_url(base)
        self._send: Callable[..., urllib3.BaseHTTPResponse] = self._pool.urlopen
        if proxy:  # It must be told the whole URL.
            self._send, self._prefix = pools.urlopen, f"{base}/v2.0/"

    def acting_as(self, headers: Mapping[str, str]) -> Client:
        """Another identity on the same connections."""
        other = copy.copy(self)
        other._headers, other._token = dict(headers), None
        return other

    def for_run(self, mark: str, stopping: threading.Event) -> Client:
        """One that describes all it creates by the mark, and sends nothing once stopping."""
        other = copy.copy(self)
        other._mark, other._stopping = mark, stopping
        return other

    def close(self) -> None:
        self._pool.close()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, object] | None = None,
        trace: bool = False,
        check: bool = True,
    ) -> Response:
        if self._stopping.is_set():
            raise Stopped
        if self._mark and method == "POST":
            body = _described(body, self._mark)
        headers = {"Accept": "application/json", **self._headers}
        if self._token:
            headers["X-Auth-Token"] = self._token()
        if trace:
            headers[header.TRACE_REQUEST] = header.TRACE_REQUEST_VALUE
        data = None
        if body is not None:
            data = json.dumps(body).encode()
            headers["Content-Type"] = "application/json"
        url = self._prefix + path + (f"?{urlencode(query, doseq=True)}" if query else "")

        started = time.perf_counter()
        try:
            answer = self._send(method, url, body=data, headers=headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error.args[-1]
            if isinstance(error, urllib3.exceptions.ProxyError):
                cause = f"the proxy failed: {one_line(str(cause))}"
            kind = (
                TimedOut if isinstance(error, urllib3.exceptions.ReadTimeoutError) else ServerGone
            )
            raise kind(f"Neutron did not answer {method} {path}: {cause}") from error
        seconds = time.perf_counter() - started

        if check and answer.status >= 300:
            raise ApiError(
                f"Neutron answered {answer.status} to {method} {path}: {_reason(answer.data)}",
                answer.status,
            )
        timing = _TIMING_ENTRY.findall(answer.headers.get(header.SERVER_TIMING, ""))
        return Response(
            answer.status,
            answer.data,
            seconds,
            answer.headers.get(header.TRACE_ID),
            {name: float(value) for name, value in timing},
        )

    def create(self, collection: str, /, **fields: object) -> Resource:
        member = member_key(collection)
        return self.request("POST", collection, {member: fields}).body[member]

    def create_many(self, collection: str, items: Sequence[Resource]) -> builtins.list[Resource]:
        if not items:
            return []
        key = collection_key(collection)
        return self.request("POST", collection, {key: items}).body[key]

    def show(self, collection: str, id: str, /) -> Resource:
        return self.request("GET", f"{collection}/{id}").body[member_key(collection)]

    def list(self, collection: str, /, **filters: object) -> builtins.list[Resource]:
        key = collection_key(collection)
        return self.whole_list(collection, query=filters).body[key]

    def whole_list(
        self, collection: str, *, query: Mapping[str, object] | None = None, trace: bool = False
    ) -> Response:
        """All pages as one answer, with their figures added up. A `limit` asks for one page."""
        query, key = query or {}, collection_key(collection)
        pages, markers = [self.request("GET", collection, query=query, trace=trace)], set()
        while "limit" not in query and (marker := _next_marker(pages[-1], key)):
            if marker in markers:
                raise UserError(f"Neutron's pages of {collection} go round in a circle")
            markers.add(marker)
            following = {**query, "marker": marker}
            pages.append(self.request("GET", collection, query=following, trace=trace))
        return _joined(pages, key) if markers else pages[0]

    def update(self, collection: str, id: str, /, **fields: object) -> Resource:
        member = member_key(collection)
        return self.request("PUT", f"{collection}/{id}", {member: fields}).body[member]

    def delete(self, collection: str, id: str, /) -> None:
        self.request("DELETE", f"{collection}/{id}")


def collection_key(collection: str) -> str:
    """The key of a list in a body: security_groups for security-groups."""
    return collection.rpartition("/")[2].replace("-", "_")


def member_key(collection: str) -> str:
    """The key of one resource in a body: policy for qos/policies."""
    key = collection_key(collection)
    return key[:-3] + "y" if key.endswith("ies") else key.removesuffix("s")


def one_line(text: str) -> str:
    """The start of what a server said, made safe to print."""
    return " ".join("".join(c if c.isprintable() else " " for c in text[:300]).split())


def _pools(proxy: str | None, **options: Any) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(**options)
    try:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=login, **options)
    except ValueError:  # Its own words would show the password.
        raise UserError("the proxy must look like http://[USER:PASSWORD@]HOST:PORT") from None


def _joined(pages: Sequence[Response], key: str) -> Response:
    first = pages[0]
    items = [item for page in pages for item in page.body[key]]
    seconds = sum(page.seconds for page in pages)
    known = (name for name in first.timing if all(name in page.timing for page in pages))
    timing = {name: sum(page.timing[name] for page in pages) for name in known}
    return Response(
        first.status, json.dumps({key: items}).encode(), seconds, first.trace_id, timing
    )


def _next_marker(page: Response, key: str) -> str | None:
    """Only this is taken from the link. Its host may be an inner one, and must get no token."""
    if f'"{key}_links"'.encode() not in page.data:
        return None
    links = {link["rel"]: link["href"] for link in page.body.get(f"{key}_links", ())}
    return parse_qs(urlsplit(links.get("next", "")).query).get("marker", [None])[0]


def _described(body: Any, mark: str) -> Resource:
    [(key, content)] = body.items()
    if isinstance(content, Mapping):
        return {key: {**content, "description": mark}}
    return {key: [{**item, "description": mark} for item in content]}


def _reason(data: bytes) -> str:
    """Neutron's message, or the start of a proxy's page, as one printable line."""
    try:
        text = str(json.loads(data)["NeutronError"]["message"])
    except (ValueError, KeyError, TypeError):
        text = data.decode(errors="replace")
    return one_line(text)
