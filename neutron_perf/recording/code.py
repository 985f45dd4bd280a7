"""Splits a request's CPU time among callbacks, drivers, extenders, policy, logs and middleware."""

from neutron_perf.recording.ledger import Code, Ledger
from neutron_perf.recording.nodes import Node
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

MIDDLEWARE = "middleware"
LOGGING: Code = ("logging", "logging")
COLLECTING: Code = ("garbage collection", "gc")
# Every request has spans for the first three. Only one that is drawn is sure to have the others.
ALWAYS = frozenset({Layer.CALLBACK, Layer.DRIVER, Layer.OVSDB_COMMAND})
IF_DRAWN = ALWAYS | {Layer.EXTENDER, Layer.POLICY}

# By callback or driver method: the share of its time that was not extenders' or policy's, when
# that was last seen.
_own_shares: dict[Code, float] = {}


def cpu_by_code(ledger: Ledger) -> list[tuple[str, str, int, int]]:
    """Each function's name, kind, calls and microseconds.

    A function's time holds the plugin calls and the SQL that it makes, but no other function here.
    """
    layers = IF_DRAWN if ledger.code_weight else ALWAYS
    sums: dict[Code, list[int]] = {}  # calls, own time, and the time of IF_DRAWN calls inside
    owners: dict[Node | None, list[int]] = {}
    collected, collecting_ns = ledger.has_long_collection, 0
    for node in ledger.nodes:
        if node.statements and not (collected and node.tags):  # as most are
            continue
        owner = owners.get(node.parent)
        if (layer := node.label.layer) in layers:
            if owner is not None:
                owner[1] -= node.cpu
                owner[2] += 0 if layer in ALWAYS else node.cpu
            owner = sums.setdefault((node.label.name, layer), [0, 0, 0])
            owner[0] += node.calls
            owner[1] += node.cpu
        if owner is not None:
            owners[node] = owner
        # A long collection is no fault of the function that it happens to stop.
        if collected and node.tags:
            ns = 1000 * sum(int(node.get(k, 0)) for k in (tag.OWN_GC_CPU_US, tag.LOAD_GC_CPU_US))
            collecting_ns += ns
            if owner is not None:
                owner[1] -= ns
    if collecting_ns:
        sums[COLLECTING] = [1, collecting_ns, 0]
    for (code, inside), (calls, ns) in ledger.code_without_span.copy().items():
        total = sums.setdefault(code, [0, 0, 0])
        total[0] += calls
        total[1] += ns
        if owner := owners.get(inside):
            owner[1] -= ns
    rows = []
    for code, (calls, ns, inner_ns) in sums.items():
        if code[1] in ALWAYS and not ledger.code_weight:
            ns = int(ns * _own_shares.get(code, 1))
        elif code[1] in ALWAYS and ns > 0:
            _own_shares[code] = ns / (ns + inner_ns)
        rows.append((*code, calls, max(ns, 0) // 1000))
    return rows


def logging_ns(ledger: Ledger) -> int:
    booked = ledger.code_without_span.copy().items()
    return sum(ns for (code, _), (_, ns) in booked if code is LOGGING)
