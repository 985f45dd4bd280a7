"""What `top --json` prints."""

from typing import Any

from neutron_perf.counters.model import BUCKETS_US, OTHER, UNKNOWN_IN, Usage, Window
from neutron_perf.counters.top.change import Change
from neutron_perf.counters.top.ranking import Culprit, Ranking
from neutron_perf.counters.top.trace_hints import TraceHint
from neutron_perf.counters.top.windows import Entry

FORMAT_VERSION = 1
Json = dict[str, Any]


def document_of(ranking: Ranking) -> Json:
    return {
        "format": FORMAT_VERSION,
        "by": ranking.query.by,
        "window": _window(ranking.windows.covered),
        "against": _window(ranking.windows.earlier) if ranking.windows.earlier else None,
        "buckets_us": BUCKETS_US,
        "story": _culprit(ranking.culprit) if ranking.culprit else None,
        "total": _usage(ranking.total.usage) | _change(ranking.total.change),
        "rows": [_row(entry) for entry in ranking.entries],
        "rows_left_out": ranking.left_out,
        "memory_jumps": [_row(entry) for entry in ranking.jumps],
        "probes_off": ranking.windows.probes_off,
        "warnings": ranking.warnings,
    }


def _window(window: Window) -> Json:
    return {"since": round(window.since, 3), "until": round(window.until, 3)}


def _row(entry: Entry) -> Json:
    row: Json = {"name": next(iter(entry.names.values()))}
    if (filters := entry.names.get("filters")) is not None:
        row["filters"] = filters.split(",") if filters and row["name"] != OTHER else []
    return row | _usage(entry.usage) | _change(entry.change) | _hint(entry.hint)


def _usage(usage: Usage) -> Json:
    counts = usage._asdict() | {"waits_us": usage.waits_us}
    del counts["waits"], counts["calls_without_wait"]
    counts |= {count: usage.total_of(count) for count in UNKNOWN_IN}
    if usage.time_us and not usage.slowest_us:  # as from Prometheus, which holds no maxima
        counts |= {"slowest_us": None, "largest_growth_bytes": None}
    means = {count: usage.mean_of(count) for count in UNKNOWN_IN if counts[count] is None}
    percentiles = {f"p{n}_us": usage.percentile_us(n / 100) for n in (50, 95, 99)}
    return counts | percentiles | ({"means_of_known": means} if means else {})


def _change(change: Change | None) -> Json:
    if change is None:
        return {}
    split = change.split
    return {
        "before": _usage(change.before),
        "change": {
            "cause": change.cause,
            "time_us": round(change.time_us) if change.calls_known else None,
            "from_calls_us": round(change.from_calls_us) if change.calls_known else None,
            "from_cost_us": round(change.from_cost_us) if change.calls_known or split else None,
            "only_waits": change.only_waits,
            "per_call_us": split and {name: round(us) for name, us in split._asdict().items()},
            "dearer_in": change.dearer_in,
        },
    }


def _hint(hint: TraceHint) -> Json:
    return {"trace_id": hint.trace_id, "command": hint.command, "settings": dict(hint.settings)}


def _culprit(culprit: Culprit) -> Json:
    row = _row(culprit.operation)
    told: Json = {"operation": row["name"], "filters": row["filters"]}
    for name, caller in (("project", culprit.project), ("client", culprit.client)):
        told[name] = caller.name if caller else None
        told[f"{name}_share"] = round(caller.share, 3) if caller else None
    return told | _hint(culprit.hint)
