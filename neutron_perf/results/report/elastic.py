"""A result as the body of a request to Elasticsearch's or OpenSearch's _bulk."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from neutron_perf.results.calls import CallStatistics, breaches, call_statistics
from neutron_perf.results.model import Result

FORMAT_VERSION = 1


def bulk_lines(result: Result, build: str, index: str, *, samples: bool) -> Iterator[str]:
    """Ids come from the run itself, so that sending it again replaces its documents."""
    run = {
        "format": FORMAT_VERSION,
        "@timestamp": result.started or None,
        "workload": result.workload,
        "settings": _given(dataclasses.asdict(result.settings)),
        "stopped": result.stopped,
        "sla_met": not (result.stopped or any(breaches(result))) if result.sla else None,
    }
    run_id = _digest([run, [sample.seconds for sample in result.samples]])
    if samples:
        # Each function's name would become a field of the index.
        plain = (dataclasses.replace(sample, cpu_by_code=None) for sample in result.samples)
        kind, bodies = "sample", map(dataclasses.asdict, plain)
    else:
        kind, bodies = "call", map(_call, call_statistics(result.samples))
    for number, body in enumerate(bodies):
        yield json.dumps({"index": {"_index": index, "_id": f"{run_id}-{kind}-{number}"}})
        yield json.dumps(_given({**run, "run": run_id, "build": build, "kind": kind, **body}))


def _call(each: CallStatistics) -> dict[str, Any]:
    seconds = each.times._asdict() if each.times else {}
    seconds |= each.split._asdict() if each.split else {}
    seconds |= _given({"cpu": each.cpu_seconds})
    return {
        **{name: getattr(each, name) for name in ("operation", "size", "concurrency")},
        "calls": each.calls,
        "failures": each.failures,
        # A first value of 0 would make the field an integer in the index.
        **{f"{name}_seconds": round(float(value), 6) for name, value in seconds.items()},
        **each.counts,
    }


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]
