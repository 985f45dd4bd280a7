"""What `top --json` prints."""

from typing import Any

from neutron_perf.counters.model import (
    BUCKETS_US,
    OTHER,
    SLOW,
    SLOW_DROPPED,
    UNKNOWN_IN,
    WAITS,
    Slow,
    Usage,
    Window,
    Workers,
)
from neutron_perf.counters.top.change import Change
from neutron_perf.counters.top.code import CodeRow, Cost
from neutron_perf.counters.top.ranking import CODE, Culprit, Ranking
from neutron_perf.counters.top.trace_hints import TraceHint
from neutron_perf.counters.top.windows import Entry

FORMAT_VERSION = 1
MAX_SLOWEST = 100
Json = dict[str, Any]


def document_of(ranking: Ranking) -> Json:
    rows, left_out = [_row(entry) for entry in ranking.entries], ranking.left_out
    if ranking.query.by == CODE:
        rows = [_code(row) for row in ranking.code[: ranking.query.limit]]
        left_out = len(ranking.code) - len(rows)
    has_events = bool(ranking.total.usage.calls_with_waits or ranking.events) and (
        ranking.windows.where.keys() <= {"operation"}
    )
    return {
        "format": FORMAT_VERSION,
        "by": ranking.query.by,
        "window": _window(ranking.windows.covered),
        "against": _window(ranking.windows.earlier) if ranking.windows.earlier else None,
        "buckets_us": BUCKETS_US,
        "story": _culprit(ranking.culprit) if ranking.culprit else None,
        "total": _total(ranking.total, ranking.background),
        "rows": rows,
        "rows_left_out": left_out,
        "dearer_code": _code(ranking.dearer_code) if ranking.dearer_code else None,
        "slowest": [_request(each, ranking) for each in ranking.slow[:MAX_SLOWEST]],
        "slow_requests": ranking.events[SLOW] if has_events else None,
        "slow_dropped": ranking.events[SLOW_DROPPED] if has_events else None,
        "unfinished": [
            _request(each.request, ranking)
            | {"host": each.host, "is_running": each.is_running, "is_lost": each.is_lost}
            for each in ranking.unfinished
        ],
        "workers": [_workers(each) for each in ranking.workers],
        "worker_memory": [each._asdict() for each in ranking.memory],
        "events": dict(ranking.events) if has_events else None,
        "ovsdb": ranking.ovn.to_json() if ranking.ovn else None,
        "memory_jumps": [_row(entry) for entry in ranking.jumps],
        "probes_off": ranking.windows.probes_off,
        "warnings": ranking.warnings,
    }


def _total(calls: Entry, background: Entry) -> Json:
    def with_background(counts: Json, cpu_us: int) -> Json:
        whole_us = None if counts["cpu_us"] is None else counts["cpu_us"] + cpu_us
        return counts | {"cpu_us": whole_us, "background_cpu_us": cpu_us}

    total = with_background(_usage(calls.usage), background.usage.cpu_us) | _change(calls.change)
    if background.change:
        total["before"] = with_background(total["before"], background.change.before.cpu_us)
    return total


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
    if partly := {n: calls for n in WAITS if 0 < (calls := usage.calls_with_wait(n)) < usage.calls}:
        counts["calls_with_wait"] = partly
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
            "waits_per_call_us": {name: round(us) for name, us in change.waits.items()} or None,
            "grown_wait": change.grown_wait,
        },
    }


def _code(row: CodeRow) -> Json:
    told = {"name": row.function, "kind": row.kind, "sampled": row.is_sampled} | _cost(row.now)
    if row.before is None:
        return told
    dearer_us = round(row.dearer_us) if row.cause != "not known" else None
    change = {"cause": row.cause, "cpu_us": dearer_us, "is_dearer": row.is_dearer}
    return told | {"before": _cost(row.before), "change": change}


def _cost(cost: Cost) -> Json:
    names = ("cpu_us", "calls", "requests", "per_call_us", "per_request_us")
    figures = {name: getattr(cost, name) if any(cost) else None for name in names}
    return {name: None if value is None else round(value) for name, value in figures.items()}


def _request(request: Slow, ranking: Ranking) -> Json:
    hint = ranking.hints.to_request(request)
    return request._asdict() | {
        "filters": request.filters.split(",") if request.filters else [],
        "request_id": request.request_id or None,
        "wait": request.wait or None,
        "wait_us": request.wait_us if request.wait else None,
        "trace_id": hint.trace_id,
        "command": hint.command,
    }


def _workers(workers: Workers) -> Json:
    names = ("host", "kind", "facts", "busy", "at_once", "full_seconds", "listen_peak")
    return {name: getattr(workers, name) for name in names}


def _hint(hint: TraceHint) -> Json:
    return {"trace_id": hint.trace_id, "command": hint.command, "settings": dict(hint.settings)}


def _culprit(culprit: Culprit) -> Json:
    row = _row(culprit.operation)
    told: Json = {"operation": row["name"], "filters": row["filters"]}
    for name, caller in (("project", culprit.project), ("client", culprit.client)):
        told[name] = caller.name if caller else None
        told[f"{name}_share"] = round(caller.share, 3) if caller else None
    return told | _hint(culprit.hint)
