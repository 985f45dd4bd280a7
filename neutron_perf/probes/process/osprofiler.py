"""Joins OSProfiler's trace to ours.

OSProfiler checks the signature and says which trace a request belongs to. Its trace points
then become spans of our ledger instead of notifications of their own, so that each
appears once, in one tree, and without the arguments and parameters that they carry.
"""

import functools
import uuid
from typing import Any

from osprofiler import profiler

from neutron_perf.probes.base import Function, Probe
from neutron_perf.recording.ledger import Ledger, current
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Tags
from neutron_perf.traces.tags import Layer, Reason, is_uuid

# The attribute of a profiler that lists the spans that its points have open.
OPEN = "_neutron_perf_open"

forget_trace = profiler.clean


def _as_uuid(text: object) -> uuid.UUID:
    try:
        return uuid.UUID(str(text))
    except ValueError:
        return uuid.uuid5(uuid.NAMESPACE_OID, str(text))


def ids_of(trace_info: object) -> tuple[str, str | None] | None:
    """Our trace id and parent span id for OSProfiler's. Its own exporter also takes 64 bits."""
    if not isinstance(trace_info, dict) or not trace_info.get("base_id"):
        return None
    base, parent = trace_info["base_id"], trace_info.get("parent_id")
    return _as_uuid(base).hex, _as_uuid(parent).hex[16:] if parent and parent != base else None


def name_parent(ledger: Ledger, trace_info: dict[str, Any]) -> None:
    if ledger.parent_id and is_uuid(trace_info["parent_id"]):
        ledger.root.set(tag.OSPROFILER_PARENT, trace_info["parent_id"])


def _joined(stock: Any) -> Ledger | None:
    ledger = current()
    if ledger is None or not ledger.group.signed:
        return None
    return ledger if _as_uuid(stock.get_base_id()).hex == ledger.group.trace_id else None


def _adopt(stock: Any) -> None:
    """OSProfiler's middleware has accepted the signature of the request being recorded."""
    ledger = current()
    if ledger is None or ledger.root.label.layer != Layer.API or ledger.handed_off:
        return
    trace_info = {"base_id": stock.get_base_id(), "parent_id": stock._trace_stack[-1]}
    if ledger.group.detailed and (ids := ids_of(trace_info)):
        ledger.group.trace_id, ledger.parent_id = ids
        ledger.group.kept = ledger.group.signed = ledger.group.examines = True
        ledger.root.set(tag.REASON, Reason.SIGNED)
        name_parent(ledger, trace_info)


@functools.lru_cache(maxsize=1024)
def _label(name: str, function: str | None) -> SpanLabel:
    tags: Tags = {tag.CODE_FUNCTION: function} if function else {}
    return SpanLabel(name, Layer.OSPROFILER, tags)


def _start(stock: Any, name: str, info: Any = None) -> bool:
    ledger = _joined(stock)
    if ledger is None:
        return False
    function = (info or {}).get("function")
    label = _label(str(name), function.get("name") if isinstance(function, dict) else None)
    outer = ledger.current
    vars(stock).setdefault(OPEN, []).append((ledger, ledger.open(label)))
    if "db" in (info or {}):  # Our span of the statement includes its fetches, which come later.
        ledger.current = outer
    return True


def _stop(stock: Any, info: Any = None) -> bool:
    if not vars(stock).get(OPEN):
        return False
    ledger, node = vars(stock)[OPEN].pop()
    if node is not None:
        if error_type := (info or {}).get("etype"):
            node.fail(str(error_type).rpartition(".")[2])
        ledger.close(node)
    return True


def _current_id(stock: Any) -> str | None:
    """What Nova or an agent will name as its parent."""
    ledger = _joined(stock)
    if ledger is None:
        return None
    ledger.handed_off = True
    return str(uuid.UUID(int=ledger.first_id + ledger.current.index))


def install(probe: Probe) -> None:
    def adopting(original: Function) -> Function:
        @functools.wraps(original)
        def init(stock: Any, /, *args: Any, **kwargs: Any) -> None:
            original(stock, *args, **kwargs)
            probe.safely(_adopt, stock)

        return init

    def rerouted(original: Function, ours: Function) -> Function:
        @functools.wraps(original)
        def point(stock: Any, /, *args: Any, **kwargs: Any) -> None:
            if not probe.safely(functools.partial(ours, stock, *args, **kwargs)):
                original(stock, *args, **kwargs)

        return point

    def identifying(original: Function) -> Function:
        return functools.wraps(original)(
            lambda stock: probe.safely(_current_id, stock) or original(stock)
        )

    probe.patch("osprofiler.profiler:_Profiler.__init__", adopting)
    probe.patch("osprofiler.profiler:_Profiler.start", functools.partial(rerouted, ours=_start))
    probe.patch("osprofiler.profiler:_Profiler.stop", functools.partial(rerouted, ours=_stop))
    probe.patch("osprofiler.profiler:_Profiler.get_id", identifying)
