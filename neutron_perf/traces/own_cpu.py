"""Which code used the CPU time of some spans."""

from collections import Counter
from collections.abc import Sequence
from typing import Final

from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Span
from neutron_perf.traces.tags import Layer

SQL: Final = "SQL"
LOGGING: Final = "logging"
REST: Final = "other code"
LEAST_SHARE = 0.01  # of the whole; smaller parts are added to REST

_SQL_LAYERS = frozenset({Layer.SQL, Layer.COMMIT})
# What runs inside these is the code of the span around them.
_BRACKETS = frozenset({Layer.TRANSACTION, Layer.OSPROFILER})


def own_cpu(spans: Sequence[Span]) -> dict[str, int]:
    """Microseconds by function, without its callees' spans or garbage collections."""
    by_id = {span.span_id: span for span in spans}
    parts: Counter[str] = Counter()
    for span in spans:
        cpu_us = span.count(tag.CPU_US)
        collecting_us = span.count(tag.OWN_GC_CPU_US) + span.count(tag.LOAD_GC_CPU_US)
        parts[_function_of(span, by_id)] += cpu_us - collecting_us
        if not span.tags.get(tag.ENTRY) and (parent := by_id.get(span.parent_id or "")):
            parts[_function_of(parent, by_id)] -= cpu_us
    total = (parts := +parts).total()
    if not total:
        return {}
    # Log calls have no spans, so each function gives up a like share to them.
    logged = [span.count(tag.LOGGING_CPU_US) for span in spans if tag.LOGGING_CPU_US in span.tags]
    logging_us = min(max(sum(logged), 0), total)
    kept = 1 - logging_us / total
    shared: Counter[str] = Counter()
    for name, cpu_us in parts.items():
        shared[name if cpu_us >= LEAST_SHARE * total else REST] += round(cpu_us * kept)
    if logged:
        shared[LOGGING] = logging_us
    return dict(shared.most_common())


def _function_of(span: Span, by_id: dict[str, Span]) -> str:
    for _ in by_id:  # A damaged trace may have a cycle.
        if span.layer not in _BRACKETS or span.parent_id not in by_id:
            break
        span = by_id[span.parent_id]
    return SQL if span.layer in _SQL_LAYERS else span.name
