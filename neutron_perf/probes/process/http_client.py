"""Outgoing HTTP, as to Keystone, Nova and Placement. A path may hold names, so it is left out."""

import functools
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.waiting import waiting
from neutron_perf.recording.ledger import Ledger, count_failure, current
from neutron_perf.recording.nodes import Node, SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

# By service type. Any other service's wait is "http".
WAITS = {
    "identity": "keystone",
    "compute": "http/nova",
    "placement": "http/placement",
    "dns": "http/designate",
    "baremetal": "http/ironic",
}
_PAUSES: dict[str | None, SpanLabel] = {
    service: SpanLabel(f"wait {service}", Layer.WAIT, wait=wait) for service, wait in WAITS.items()
}
_OTHER_PAUSE = SpanLabel("wait HTTP", Layer.WAIT, wait="http")

_service_type: ContextVar[str | None] = ContextVar("neutron_perf.service_type", default=None)


@functools.lru_cache(maxsize=256)
def _label(method: str, service: str, host: str) -> SpanLabel:
    tags = {tag.SPAN_KIND: "client", tag.HTTP_METHOD: method, tag.SERVER_ADDRESS: host}
    wait = WAITS.get(service, "http")
    return SpanLabel(f"HTTP {method} {service}", Layer.HTTP_CLIENT, {**tags}, wait=wait)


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
    if response.status_code >= 500:
        count_failure(node.label.wait)


def _service_type_of(arguments: dict[str, Any]) -> Any:
    """A call that names none, such as the discovery of versions, serves the one round it."""
    return (arguments.get("endpoint_filter") or {}).get("service_type") or _service_type.get()


def calling(probe: Probe, service: str | None, call: Function, /, *args: Any, **kwargs: Any) -> Any:
    """What it waits for, the sleeps between its tries included, is put down to that service."""
    token = _service_type.set(service)
    try:
        return waiting(probe, _PAUSES.get(service, _OTHER_PAUSE), call)(*args, **kwargs)
    finally:
        _service_type.reset(token)


def install(probe: Probe) -> None:
    def naming_service(original: Function) -> Function:
        @functools.wraps(original)
        def request(*args: Any, **kwargs: Any) -> Any:
            if current() is None:
                return original(*args, **kwargs)
            return calling(probe, probe.safely(_service_type_of, kwargs), original, *args, **kwargs)

        return request

    probe.patch("keystoneauth1.session:Session.request", naming_service)
    probe.patch(
        "requests.sessions:Session.send",
        lambda send: probe.spanned(send, _label_of, stack=True, after=_answered),
    )
