"""A little less time makes a finding weaker. It does not make a strong one vanish."""

import copy
import random
from pathlib import Path

import pytest

from neutron_perf.explaining.facts.limits import least_us, reaches, share_needed
from neutron_perf.traces.trace_reader import read_traces
from tests.explaining.synthetic import call, findings, request, sql
from tests.explaining.test_detectors import API, ONCE, kinds

LIMITS = ((100_000, 0.4), (1_000_000, 0.2))
HELPER = {"code_file": "app.py", "code_line": 3, "code_function": "get_things"}


def scaled(trace, factor):
    trace = copy.deepcopy(trace)
    began_us = trace.spans[0].start_us
    for span in trace.spans:
        span.start_us = began_us + round((span.start_us - began_us) * factor)
        span.duration_us = round(span.duration_us * factor)
        span.tags |= {k: round(v * factor) for k, v in span.tags.items() if k.endswith("_us")}
    return trace


def part(dice, number, us):
    stack = [f"app.py:{number} in f{number}", *API]
    return dice.choice(
        [
            call(f"f{number}", stack=stack, us=us),
            call(f"f{number}", stack=stack, us=us, cpu=0),
            call(f"f{number}", stack=stack, us=us, cpu=us // 3),
            call(f"f{number}", stack=stack, us=us, own_gc_us=us),
            call("wait lock", layer="wait", stack=stack, us=us, cpu=0),
            sql(f"SELECT t{number}", stack, us=us),
            sql(f"SELECT t{number}", stack, us=10, load_us=us),
            sql(f"UPDATE t{number}", stack, "t.id = ?", us=us),
        ]
    )


def test_the_curve_passes_through_its_limits_and_has_no_step():
    assert [share_needed(us, LIMITS) for us, _ in LIMITS] == pytest.approx([0.4, 0.2])
    for us in range(50_000, 2_000_000, 1000):
        assert 1 <= share_needed(us, LIMITS) / share_needed(us * 1.01, LIMITS) < 1.03
    least = least_us(LIMITS)
    assert reaches(least + 1, least + 1, LIMITS) and not reaches(least - 1, least - 1, LIMITS)


def test_a_strong_finding_outlives_a_tenth_less_time():
    dice, strong = random.Random(1), 0
    for _ in range(400):
        weights = [dice.random() ** 2 for _ in range(dice.randint(1, 6))]
        whole_us = 10 ** dice.uniform(5, 6.3)
        times = (int(whole_us * weight / sum(weights)) + 1 for weight in weights)
        trace = request(*(part(dice, number, us) for number, us in enumerate(times, 2)))
        lines = {f.where for f in findings(trace) if f.share >= 0.4 and f.time_us >= 250_000}
        if lines and whole_us >= 700_000:
            strong += 1
            for factor in (0.9, 1.1):
                assert lines <= {each.where for each in findings(scaled(trace, factor))}, trace
    assert strong > 50


@pytest.mark.parametrize("seed", range(8))
def test_a_finding_that_has_come_stays_as_all_times_grow(seed):
    dice = random.Random(seed)
    trace = request(*(part(dice, number, dice.randint(1, 40_000)) for number in range(2, 6)))
    found = [bool(findings(scaled(trace, 1.1**step))) for step in range(-10, 50)]
    assert found == sorted(found) and found[-1] and not found[0]


@pytest.mark.parametrize("whole_us", [1_000_000, 900_000, 800_000, 700_000])
def test_a_list_keeps_its_large_parts_below_a_second(whole_us):
    load = sql("SELECT things", ONCE, us=10, load_us=300)
    rest = [call(f"f{n}", us=225 if n < 2 else 25) for n in range(1, 21)]
    trace = scaled(request(load, *rest, us=0), whole_us / 1010)
    assert [round(each.share, 1) for each in findings(trace)] == [0.3, 0.2]


@pytest.mark.parametrize("whole_us", [900_000, 500_000, 250_000])
def test_cpu_in_a_helper_beside_many_statements(whole_us):
    reads = [sql(f"SELECT t{n}", [f"app.py:{n} in f"], us=whole_us * 3 // 100) for n in range(20)]
    work = call("Core.get_things", *reads, us=whole_us * 4 // 10, **HELPER)
    assert kinds(request(work, earlier_calls=1)) == ["cpu-bound"]


def test_a_first_call_may_take_that_long_to_compile_its_statements():
    reads = [sql(f"SELECT t{n}", ONCE, us=9000) for n in range(20)]
    assert kinds(request(call("Core.get_things", *reads, us=120_000, **HELPER))) == []


def test_a_healthy_real_request_gains_nothing_on_a_slower_machine():
    for path in (Path(__file__).parents[2] / "traces").glob("*/list-*-2.json"):
        [trace] = read_traces([path])
        assert kinds(scaled(trace, 3)) == kinds(trace)
