"""Where a request's time went."""

from neutron_perf.explaining.facts.stalls import is_stalled, split_load, split_own
from neutron_perf.explaining.requests import BRACKETS, OUTSIDE, Request
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer

GC_OFF_CPU = "pauses off the CPU during garbage collection"
SQL_UNSEEN = "Python, or SQL that was not recorded"

_LABELS: dict[object, str] = {
    Layer.COMMIT: "SQL",
    Layer.API: "Python: API",
    Layer.RPC_HANDLER: "Python: RPC handler",
    Layer.PLUGIN: "Python: plugins",
    Layer.DRIVER: "Python: ML2 drivers",
    Layer.CALLBACK: "Python: callbacks",
    Layer.EXTENDER: "Python: extenders",
    Layer.POLICY: "Python: policy",
    Layer.TASK: "Python: task",
    Layer.THREAD: "Python: threads",
    Layer.BLOCK: "Python: caller",
    Layer.RPC_CLIENT: "RPC calls",
    Layer.HTTP_CLIENT: "HTTP calls",
    Layer.OVSDB: "OVSDB transactions",
    Layer.OVSDB_COMMAND: "Python: OVSDB commands",
    Layer.OVSDB_SCAN: "Python: OVSDB commands",
    Layer.OVSDB_CLIENT: "Python: OVSDB client",
    Layer.OVSDB_EVENT: "Python: OVSDB events",
    Layer.WAIT: "lock and connection waits",
    Layer.COMMAND: "external commands",
    Layer.RETRY: "database retries",
}
_QUEUES: dict[object, str] = {Layer.API: "API queue", Layer.OVSDB_EVENT: "OVSDB event queue"}


def add_breakdown(times: dict[str, int], request: Request) -> None:
    """Adds microseconds by label to a defaultdict. They sum to the time and the queue wait."""
    times[_QUEUES.get(request.root.layer, "RPC queue")] += request.queue_us
    if request.has_only_counts:
        sql_us = min(request.root.count(tag.SQL_US), request.time_us)
        times["SQL"] += sql_us
        rest = "outside SQL, not traced" if request.knows("statements") else SQL_UNSEEN
        times[rest] += request.time_us - sql_us
        return
    labels: dict[str | None, str] = {}
    collecting_us, sees_sql = 0, request.knows("statements")
    for span in request.spans:
        layer = span.tags[tag.LAYER]
        if layer == Layer.SQL:
            label, own_us = "SQL", span.duration_us
            times["ORM loading"] += span.count(tag.LOAD_US)
        else:
            known = labels.get(span.parent_id) if layer in BRACKETS else _LABELS.get(layer)
            if layer == Layer.WAIT and span.name not in ("wait lock", "wait db connection"):
                known = span.name.replace("wait", "waits:", 1)
            if tag.CPU_US not in span.tags and layer not in OUTSIDE:  # so it may have waited
                known = "outside SQL, not traced"
            if not sees_sql and layer not in OUTSIDE:
                known = SQL_UNSEEN
            labels[span.span_id] = label = known or str(layer)
            own_us = request.own_us(span)
        times[label] += own_us
        if is_stalled(span):
            splits = {label: split_own(span, own_us), "ORM loading": split_load(span)}
            for stalled, (_, gc_us, gil_us) in splits.items():
                times[stalled] -= gc_us + gil_us
                collecting_us += gc_us
                times["waiting for the GIL"] += gil_us
    if collecting_us:
        on_cpu_us = int(collecting_us * request.gc_cpu_share)
        on_cpu, off_cpu = collection_labels(request)
        times[on_cpu] += on_cpu_us
        times[off_cpu] += collecting_us - on_cpu_us


def collection_labels(request: Request) -> tuple[str, str]:
    """For its time on the CPU and off it. An older trace gives only bounds."""
    is_capped = request.gc_cpu_share < 1 and not request.knows_gc_cpu
    return "garbage collection" + ", at most" * is_capped, GC_OFF_CPU + ", at least" * is_capped
