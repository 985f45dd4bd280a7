"""oslo.messaging: handlers, calls, casts, fanouts and notifications.

A trace travels as one more top-level key of the message's context. A receiver without
our probes ignores such a key, whereas a new key inside OSProfiler's trace_info breaks it.
"""

import functools
import time
from contextvars import ContextVar
from typing import Any

from neutron_perf.probes.base import Function, Probe
from neutron_perf.probes.naming import client_name, code_tags, longest_list, tag_caller
from neutron_perf.probes.process import osprofiler
from neutron_perf.probes.waiting import book_queue
from neutron_perf.recording import traceparent
from neutron_perf.recording.group import Group, new_id
from neutron_perf.recording.ledger import Ledger, traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.run import Run
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.tags import Layer, Reason

CONTEXT_KEY = "neutron_perf"
SYSTEM = "oslo.messaging"
# A stock agent's thread forwards the first OSProfiler trace that it saw for ever.
STALE_SIGNATURE_SECONDS = 600

# AMQP's driver starts one for each message that it takes from the broker.
_stopwatch: ContextVar[Any] = ContextVar("neutron_perf.stopwatch", default=None)


@functools.lru_cache(maxsize=1024)
def _client_label(verb: str, method: str, topic: str) -> SpanLabel:
    kind = "client" if verb == "call" else "producer"
    tags: Tags = {tag.SPAN_KIND: kind, tag.RPC_SYSTEM: SYSTEM, tag.RPC_METHOD: method}
    tags[tag.RPC_TOPIC] = topic
    wait = "rpc" if verb == "call" else "broker"
    return SpanLabel(f"{verb} {method}", Layer.RPC_CLIENT, tags, wait=wait)


def _sending(verb: str, client: Any, /, ctxt: Any, method: str, **arguments: Any) -> SpanLabel:
    return _client_label("fanout" if client.target.fanout else verb, method, client.target.topic)


def _notifying(
    transport: Any, target: Any, ctxt: Any, message: Any, *a: Any, **k: Any
) -> SpanLabel:
    return _client_label("notify", message["event_type"], target.topic)


def _with_trace(ledger: Ledger, ctxt: Any, timeout: float | None) -> Any:
    group, node = ledger.group, ledger.current
    if not isinstance(ctxt, dict):
        return None
    ledger.handed_off = True
    TRACER.remember(group)
    carried: dict[str, Any] = {
        "traceparent": traceparent.build(group.trace_id, ledger.span_id(node)),
        "group": group.token,
        "kept": TRACER.keeps(ledger),
        "examines": group.examines,
        "detailed": group.detailed,
        "sent_us": time.time_ns() // 1000,
        "timeout": timeout,
    }
    if group.collect is not None:
        carried["message"] = f"message {new_id(64):x}"
        group.unfinished.add(carried["message"])
    if timeout and node.label.layer == Layer.RPC_CLIENT:
        node.set(tag.RPC_TIMEOUT_S, timeout)
    return {**ctxt, CONTEXT_KEY: carried}


def _carried(ctxt: dict[str, Any], key: str, kind: Any) -> Any:
    """A field of our key. Any client of the broker can write it, so its type is checked."""
    carried = ctxt.get(CONTEXT_KEY)
    value = carried.get(key) if isinstance(carried, dict) else None
    return value if isinstance(value, kind) else None


def _join(ctxt: dict[str, Any]) -> tuple[Group | None, str | None]:
    """The sender's trace, if there is one, and the span that sent the message."""
    signed = osprofiler.ids_of(ctxt.get("trace_info"))
    if ids := traceparent.parse(_carried(ctxt, "traceparent", str)):
        group = TRACER.rejoin((_carried(ctxt, "group", str) or "")[:32], ids[0])
        group.kept |= bool(_carried(ctxt, "kept", bool))
        group.examines |= bool(_carried(ctxt, "examines", bool))
        group.detailed |= group.examines or bool(_carried(ctxt, "detailed", bool))
        group.signed |= signed is not None and signed[0] == group.trace_id
        return group, ids[1]
    if signed:
        group = TRACER.rejoin(signed[0], signed[0])
        if time.monotonic() - group.born < STALE_SIGNATURE_SECONDS:
            group.kept = group.signed = group.examines = group.detailed = True
            return group, signed[1]
    return None, None


def _calling_host(endpoint: Any, arguments: Any) -> str:
    """Most of an agent's calls name its host. A state report has it two levels down."""
    if getattr(getattr(endpoint, "target", None), "namespace", None) == "metadata":
        return "metadata-agent"  # Its calls name no host.
    while isinstance(arguments.get("agent_state"), dict):
        arguments = arguments["agent_state"]
    return client_name(arguments.get("host"))


def _held_us() -> int | None:
    """By default the broker hands messages over at once, so they queue here, for a thread."""
    stopwatch = _stopwatch.get()
    return None if stopwatch is None else int(stopwatch.elapsed() * 1e6)


def _begin(endpoint: Any, method: str, ctxt: Any, arguments: Any) -> Run:
    ctxt = ctxt if isinstance(ctxt, dict) else {}
    timeout = _carried(ctxt, "timeout", int | float)
    sent_us = _carried(ctxt, "sent_us", int)
    kind = "consumer" if sent_us and not timeout else "server"
    tags: Tags = {tag.SPAN_KIND: kind, tag.RPC_SYSTEM: SYSTEM, tag.RPC_METHOD: method}
    tags |= code_tags(getattr(endpoint, method))
    tags[tag.ITEMS_IN] = longest_list(arguments)
    if timeout:
        tags[tag.RPC_TIMEOUT_S] = timeout
    run = TRACER.begin(SpanLabel(f"rpc {method}", Layer.RPC_HANDLER, tags))
    tag_caller(run.ledger, *map(ctxt.get, ("project_id", "request_id", "global_request_id")))
    run.ledger.client = _calling_host(endpoint, arguments)
    group, parent_id = _join(ctxt)
    if group is None:
        book_queue(run.ledger, _held_us())
        return TRACER.choose(run)
    ledger = run.ledger
    ledger.join(group, parent_id)
    ledger.root.set(tag.REASON, Reason.CALLER)
    ledger.pending_entry = _carried(ctxt, "message", str)
    if sent_us:
        started_us = (ledger.epoch_ns + ledger.root.start) // 1000
        ledger.queue_wait_us = max(0, started_us - sent_us)
    elif group.signed:
        osprofiler.name_parent(ledger, ctxt["trace_info"])
    # By the sender's clock, which may be wrong, the wait is only for the trace.
    book_queue(ledger, _held_us(), show=False)
    return run


def _count_reply(run: Run, reply: Any) -> None:
    root = run.ledger.root
    root.items = longest_list(reply) or int(reply is not None)
    root.set(tag.ITEMS, root.items)


def install(probe: Probe) -> None:
    def carrying(original: Function) -> Function:
        @functools.wraps(original)
        def send(transport: Any, target: Any, ctxt: Any, /, *args: Any, **kwargs: Any) -> Any:
            ledger = traced()
            if ledger is not None:
                ctxt = probe.safely(_with_trace, ledger, ctxt, kwargs.get("timeout")) or ctxt
            return original(transport, target, ctxt, *args, **kwargs)

        return send

    def receiving(original: Function) -> Function:
        @functools.wraps(original)
        def receive(dispatcher: Any, incoming: Any) -> Any:
            _stopwatch.set(getattr(incoming, "stopwatch", None))
            return original(dispatcher, incoming)

        return receive

    def handling(original: Function) -> Function:
        @functools.wraps(original)
        def dispatch(dispatcher: Any, endpoint: Any, method: str, ctxt: Any, args: Any) -> Any:
            run = probe.safely(_begin, endpoint, method, ctxt, args)

            def handle() -> Any:
                reply = original(dispatcher, endpoint, method, ctxt, args)
                if run is not None:
                    probe.safely(_count_reply, run, reply)
                return reply

            try:
                return probe.run(run, handle)
            finally:
                probe.safely(osprofiler.forget_trace)

        return dispatch

    for verb in ("call", "cast"):
        label = functools.partial(_sending, verb)
        wrap = functools.partial(probe.spanned, label=label, stack=True)
        probe.patch(f"oslo_messaging.rpc.client:_BaseCallContext.{verb}", wrap)
    probe.patch("oslo_messaging.transport:Transport._send", carrying)
    probe.patch(
        "oslo_messaging.transport:Transport._send_notification",
        lambda original: probe.spanned(original, _notifying, stack=True),
    )
    probe.patch("oslo_messaging.rpc.dispatcher:RPCDispatcher.dispatch", receiving)
    probe.patch("oslo_messaging.rpc.dispatcher:RPCDispatcher._do_dispatch", handling)
