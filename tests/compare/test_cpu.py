"""How compare judges CPU time, on made-up figures. tests/probes/test_code.py has real ones."""

import random

import pytest

from neutron_perf.compare.comparison import Run, compare
from neutron_perf.compare.report.comparison import reasons
from neutron_perf.results.model import Result, Sample
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process, Span
from neutron_perf.traces.own_cpu import own_cpu

USUAL = {"update": 25_000, "get": 12_000, "API": 5000, "policy": 4000, "SQL": 4000, "logging": 100}


def samples(number=10, speed=1.0, size=1, statements=10, **changed):
    dice = random.Random(f"{number}{speed}{size}{changed}")
    made = []
    for _ in range(number):
        moment = speed * dice.uniform(0.8, 1.6)
        parts = {
            name: int(cpu_us * moment * dice.uniform(0.9, 1.1))
            for name, cpu_us in (USUAL | changed).items()
            if cpu_us is not None
        }
        made.append(
            Sample(operation="put", size=size, seconds=1, statements=statements, cpu_by_code=parts)
        )
    return made


def sizes(dear=()):
    return [s for n in range(1, 10) for s in samples(1, size=n, audit=24_000 * (n in dear))]


@pytest.mark.parametrize(
    ("before", "after", "verdict", "named"),
    [
        (samples(), samples(11), "same", []),
        (samples(), samples(speed=3), "same", []),
        (samples(speed=3), samples(), "same", []),
        (samples(), samples(audit=24_000), "worse", ["audit"]),
        (samples(), samples(speed=0.3, audit=24_000), "worse", ["audit"]),
        (samples(), samples(speed=3, audit=24_000), "worse", ["audit"]),
        (samples(audit=24_000), samples(), "better", ["audit"]),
        (samples(3), samples(3, audit=24_000), "worse", ["audit"]),
        (samples(2), samples(2, audit=24_000), "same", []),
        (samples(), samples(update=75_000), "worse", ["update"]),  # it was half of the whole
        (samples(), samples(logging=800), "worse", ["logging"]),
        (samples(logging=None), samples(logging=2500), "same", []),  # it was not measured
        (samples(), samples(audit=1500), "same", []),
        (samples(), samples(get=None, fetch=12_000), "same", []),  # renamed
        (samples(), samples(SQL=40_000), "same", []),  # that follows the data
        (samples(), samples(statements=5, audit=24_000), "better", []),
        (
            samples(19) + samples(1, policy=30_000),
            samples(5) + samples(15, policy=30_000),
            "same",
            [],
        ),
        (sizes(), sizes(dear=range(10)), "worse", ["audit"]),
        (sizes(), sizes(dear=(2, 5, 9)), "same", []),
        (sizes() + samples(size=99), sizes() * 3 + samples(size=99, a=24_000), "worse", ["a"]),
    ],
)
def test_verdicts(before, after, verdict, named):
    found = compare(*(Run("run", Result(workload="w", samples=side)) for side in (before, after)))
    (operation,) = found.operations
    assert (operation.verdict, [change.function for change in operation.cpu]) == (verdict, named)
    assert found.failed == (verdict == "worse")
    assert all(f"The CPU time of {name} went" in " ".join(reasons(operation)) for name in named)


def test_own_cpu_leaves_out_callees_collections_and_logging():
    def span(name, parent, layer, cpu_us, **tags):
        tags = {getattr(tag, key): value for key, value in tags.items()}
        tags |= {tag.LAYER: layer, tag.CPU_US: cpu_us}
        return Span(name, parent, name, 0, 0, tags, Process("api"))

    spans = [
        span("PUT", None, "api", 10_500, ENTRY=True, LOGGING_CPU_US=1000),
        span("update", "PUT", "plugin", 8500, OWN_GC_CPU_US=500),
        span("transaction", "update", "transaction", 4000),
        span("SELECT", "transaction", "sql", 1000),
        span("tiny", "update", "callback", 50),
    ]
    expected = {"update": 6255, "PUT": 1800, "logging": 1000, "SQL": 900, "other code": 45}
    assert own_cpu(spans) == expected
