"""Takes over what another thread recorded, while it worked for a request that waited for it."""

from time import perf_counter_ns

from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import Node, Work

_SUMS = ("statements", "rows", "objects", "items", "duplicates", "examined", "load_ns")


def adopt(ledger: Ledger, helper: Ledger, layer: str) -> list[Node]:
    """Copies the helper's outermost spans of that layer, with all beneath them, and returns them.

    They go beneath the current span. The helper may still be running.
    """
    top, taken = ledger.current, []
    twins: dict[Node | None, Node] = {helper.root: top}
    try:
        for node in helper.nodes[1:]:
            is_outermost = node.parent is helper.root
            if node.label.layer == layer if is_outermost else node.parent in twins:
                ledger.current = twins[node.parent]
                twins[node] = _copy(ledger, helper, node)
                taken += [node] * is_outermost
    finally:
        ledger.current = top
    ledger.has_details |= helper.has_details
    ledger.examined_unit = ledger.examined_unit or helper.examined_unit
    return taken


def times_of(helper: Ledger, node: Node) -> tuple[int, int]:
    """Its time and CPU time so far."""
    if not (entered := node.entered):
        return node.duration, node.cpu
    cpu_clock = helper.root.cpu_entered + helper.cpu_ns
    running = perf_counter_ns() - entered
    return node.duration + running, node.cpu + min(max(cpu_clock - node.cpu_entered, 0), running)


def _copy(ledger: Ledger, helper: Ledger, node: Node) -> Node:
    """Returns the span that stands for it: its parent's, if the trace is full."""
    duration, cpu = times_of(helper, node)
    twin = ledger.place(node.label, node.stack, node.start)
    if node.statements:
        ledger.statements += node.statements
        ledger.database_wait_ns += duration - cpu
        ledger.runs[node.label] = ledger.runs.get(node.label, 0) + 1
        _add_work(twin or ledger.work_without_span(node.label.fingerprint), node)
    if twin is None:
        return ledger.current
    twin.duration += duration
    twin.cpu += cpu
    twin.calls += node.calls - 1
    twin.deferred = twin.deferred or node.deferred
    for key, value in dict(node.tags or ()).items():
        if type(value) is int:
            twin.add(key, value)
        else:
            twin.set(key, value)
    return twin


def _add_work(total: Work, more: Work) -> None:
    for name in _SUMS:
        setattr(total, name, getattr(total, name) + getattr(more, name))
    total.entities = total.entities or more.entities
