"""Outgoing HTTP, as to Keystone, Nova and Placement. A path may hold names, so it is left out."""

import functools
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

_service_type: ContextVar[str | None] = ContextVar("neutron_perf.service_type", default=None)


@functools.lru_cache(maxsize=256)
def _label(method: str, service: str, host: str) -> SpanLabel:
    tags = {tag.SPAN_KIND: "client", tag.HTTP_METHOD: method, tag.SERVER_ADDRESS: host}
    return SpanLabel(f"HTTP {method} {service}", Layer.HTTP_CLIENT, {**tags})


def _label_of(session: Any, request: Any, /, **kwargs: Any) -> SpanLabel:
    url = urlsplit(request.url)
    host = url.hostname or ""
    # keystoneauth fetches tokens by URL, from inside the call to another service.
    service = "identity" if url.path.endswith("/auth/tokens") else _service_type.get()
    return _label(request.method, service or host, host)


def _answered(
    ledger: Ledger, node: Node, args: tuple[Any, ...], kwargs: dict[str, Any], response: Any
) -> None:
    node.set(tag.HTTP_STATUS, response.status_code)
    if response.status_code >= 400:
        node.fail(str(response.status_code))


def _service_type_of(arguments: dict[str, Any]) -> Any:
    return (arguments.get("endpoint_filter") or {}).get("service_type")


def _naming_service(probe: Probe, original: Function) -> Function:
    @functools.wraps(original)
    def request(*args: Any, **kwargs: Any) -> Any:
        if current() is None:
            return original(*args, **kwargs)
        token = _service_type.set(probe.safely(_service_type_of, kwargs))
        try:
            return original(*args, **kwargs)
        finally:
            _service_type.reset(token)

    return request


def install(probe: Probe) -> None:
    probe.patch("keystoneauth1.session:Session.request", functools.partial(_naming_service, probe))
    probe.patch(
        "requests.sessions:Session.send",
        lambda send: probe.spanned(send, _label_of, stack=True, after=_answered),
    )
