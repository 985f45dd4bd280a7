"""The service plugin that makes the lab's counts repeat. It runs in the lab's process.

The server handles one request or RPC message at a time, with the garbage collector off, and
keeps each forced trace until the test asks for it.
"""

import contextlib
import functools
import gc
import json
import threading
from collections.abc import Iterator
from typing import Any

from neutron_lib.services.base import ServicePluginBase

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.neutron import policy_cache
from neutron_perf.recording import spans
from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.tracer import TRACER
from neutron_perf.recording.watcher import Watcher
from neutron_perf.server.activation import activate
from neutron_perf.testing.outbound import TRACES_PATH, unnoticed
from neutron_perf.traces.formats import jaeger_writer

MAX_SPANS = 50_000
MAX_KEPT_TRACES = 2000
# Only a handler that waits for another needs so long. It then goes on out of turn.
TURN_SECONDS = 600
# The simulated agent shares the process. This is its handler, which calls the server.
AGENT_METHOD = "push"
DHCP_AGENT = "neutron_perf.lab.inside.dhcp_agent"

_turn = threading.RLock()
_kept: dict[str, list[Ledger]] = {}


class SteadyPlugin(ServicePluginBase):
    supported_extension_aliases = ()
    __filter_validation_support = True

    def __init__(self) -> None:
        super().__init__()
        activate()  # first, so that a trace ends within its turn
        probe = Probe("steady")
        probe.patch("paste.urlmap:URLMap.__call__", _serving)
        probe.patch("oslo_messaging.rpc.dispatcher:RPCDispatcher._do_dispatch", _handling)
        # A look at a request's stack keeps its objects alive, and they are then not loaded again.
        Watcher.add = lambda *_: None  # type: ignore[method-assign]
        probe.patch("neutron.notifiers.batch_notifier:BatchNotifier.queue_event", _outside_trace)
        probe.apply()
        policy_cache.make_steady()
        vars(TRACER)["new_group"] = functools.partial(Group, MAX_SPANS, collect=_keep)

    def get_plugin_type(self) -> str:
        return "neutron_perf_steady"

    def get_plugin_description(self) -> str:
        return "Makes counts repeat, for tests"


def _keep(ledger: Ledger) -> None:
    _kept.setdefault(ledger.group.trace_id, []).append(ledger)
    for trace_id in list(_kept)[:-MAX_KEPT_TRACES]:
        _kept.pop(trace_id, None)


def _threads(ledgers: list[Ledger]) -> int:
    return sum(not isinstance(errand, str) for errand in list(ledgers[0].group.unfinished))


@contextlib.contextmanager
def _in_turn() -> Iterator[None]:
    has_turn = _turn.acquire(timeout=TURN_SECONDS)
    gc.disable()
    try:
        yield
    finally:
        if not any(map(_threads, filter(None, list(_kept.values())))):
            gc.enable()
        if has_turn:
            _turn.release()


def _serving(original: Function) -> Function:
    def call(url_map: Any, environ: dict[str, Any], start_response: Function) -> Any:
        with _in_turn():
            if environ.get("PATH_INFO", "").startswith(TRACES_PATH):
                return _answer(environ, start_response)
            return original(url_map, environ, start_response)

    return call


def _handling(original: Function) -> Function:
    def dispatch(dispatcher: Any, endpoint: Any, method: str, *rest: Any) -> Any:
        is_agents = method == AGENT_METHOD or type(endpoint).__module__ == DHCP_AGENT
        with contextlib.nullcontext() if is_agents else _in_turn():
            return original(dispatcher, endpoint, method, *rest)

    return dispatch


def _outside_trace(original: Function) -> Function:
    """Which request's thread sends a batch of events to Nova is a matter of timing."""
    return unnoticed()(original)


def _answer(environ: dict[str, Any], start_response: Function) -> list[bytes]:
    trace_id = environ["PATH_INFO"].removeprefix(TRACES_PATH)
    ledgers = _kept.get(trace_id)
    start_response("200 OK" if ledgers else "404 Not Found", [])
    if not ledgers:
        return []
    if environ["REQUEST_METHOD"] == "DELETE":
        return [jaeger_writer.dumps(spans.to_trace(_kept.pop(trace_id), TRACER.process))]
    return [json.dumps({"ended": len(ledgers), "threads": _threads(ledgers)}).encode()]
