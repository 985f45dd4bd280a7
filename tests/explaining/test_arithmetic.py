"""On random requests, the figures that `explain` gives agree with each other and with the trace."""

import json
import random
import re
from collections import Counter

import pytest

from neutron_perf.explaining.accepted import add_accepted, read_accepted, unaccepted_faults
from neutron_perf.explaining.explanation import explain
from neutron_perf.explaining.finding import NOWHERE
from neutron_perf.explaining.requests import split_requests
from neutron_perf.explaining.sizes import Step
from neutron_perf.traces import tags as tag
from tests.explaining.synthetic import call, request, sql
from tests.explaining.test_detectors import API

SECOND = 10**6


def random_work(dice, callers, depth=0):
    looping = dice.random() < 0.3
    stack = [f"app.py:{dice.randint(2, 9)} in f{dice.randint(0, 5)}{'@1' * looping}", *callers]
    us = int(10 ** dice.uniform(1, 6.3))
    stalls = {
        key: dice.randint(0, us) for key in ("own_gc_us", "own_gil_us") if dice.random() < 0.2
    }
    if depth > 2 or dice.random() < 0.5:
        rows = dice.choice([0, 1, 90, 900])
        work = sql(
            f"{dice.choice(['SELECT', 'SELECT', 'UPDATE'])} t{dice.randint(0, 3)}",
            stack,
            dice.choice(["t.id = ?", "1 JOIN a"]),
            **{"us": us, "rows": rows, "objects": rows, "entities": "A=2", **stalls},
            load_us=dice.choice([0, us]),
            duplicates=dice.randint(0, 1),
        )
    else:
        layer = dice.choice(["plugin", "plugin", "transaction", "thread", "retry", "wait"])
        inside = [each for _ in range(3) for each in random_work(dice, stack, depth + 1)]
        name = "transaction write" if layer == "transaction" else f"{layer}{dice.randint(0, 3)}"
        tags = {"entry": True} if layer == "thread" else {"items": dice.choice([1, 90])}
        cpu = dice.choice([0, us])
        work = call(name, *inside, layer=layer, stack=stack, us=us, cpu=cpu, **tags, **stalls)
    return [work] * (6 if looping and depth != 1 else 1)


def random_trace(dice):
    tags = {"queue_wait_us": dice.choice([0, 9 * SECOND]), "memory_growth": dice.choice([0, 2**26])}
    work = [each for _ in range(dice.randint(0, 3)) for each in random_work(dice, API)]
    trace = request(*work, layer="rpc-handler", rpc_timeout_s=dice.choice([2, 600]), **tags)
    by_id = {span.span_id: span for span in trace.spans}
    trace.spans[0].tags[tag.GC_US] = dice.choice([0, SECOND])
    for span in trace.spans:  # A thread's total has each of its collections.
        thread = span
        while tag.ENTRY not in thread.tags:
            thread = by_id[thread.parent_id]
        thread.tags[tag.GC_US] = thread.count(tag.GC_US) + span.count(tag.OWN_GC_US)
    for thread in (span for span in trace.spans if tag.ENTRY in span.tags):
        if dice.random() < 0.5:  # An older trace lacks it.
            most_us = min(thread.count(tag.GC_US), thread.count(tag.CPU_US))
            thread.tags[tag.GC_CPU_US] = dice.randint(0, most_us)
    return trace


@pytest.fixture(scope="module")
def cases():
    """Each is a seed, its requests by trace id, and their explanation."""
    made = []
    for seed in (*range(150), 1183):  # In the last, the estimate of short collections is high.
        dice = random.Random(seed)
        traces = [random_trace(dice) for _ in range(dice.choice([1, 1, 2]))]
        steps = {trace.trace_id: Step("step", size) for size, trace in enumerate(traces, 1)}
        requests = {each.trace_id: each for each in split_requests(traces)}
        made.append((seed, requests, explain(traces, steps)))
    assert len({f.kind for *_, explanation in made for f in explanation.findings}) >= 12
    return made


def test_shares_and_parts_add_up(cases):
    for seed, requests, explanation in cases:
        for each in requests.values():
            shares = [
                f.to_json()["share"] for f in explanation.findings if f.trace_id == each.trace_id
            ]
            assert min(shares, default=0) >= 0 and sum(shares) <= 1 + 1e-9, seed
            assert not each.is_slow or (explanation.findings and explanation.slow_requests), seed
        for account in explanation.slow_requests:
            each = requests[account.trace_id]
            assert account.time_us == each.time_us + each.queue_us, seed
            assert min(row.time_us for row in account.rows) > 0, seed
        total_us = sum(each.time_us + each.queue_us for each in requests.values())
        assert sum(explanation.breakdown.values()) == total_us, seed


def test_no_more_cpu_is_claimed_than_was_used(cases):
    seen = Counter()
    for seed, requests, explanation in cases:
        used = {trace_id: each.costs.cpu_us for trace_id, each in requests.items()}
        parts = explanation.breakdown.items()
        collecting_us = sum(us for part, us in parts if part.startswith("garbage collection"))
        assert collecting_us <= sum(used.values()), seed
        for account in explanation.slow_requests:
            for row in (row for row in account.rows if row.part.startswith("garbage collection")):
                seen["gc"] += 1
                assert row.time_us <= used[account.trace_id], seed
        claimed = Counter()
        for finding in explanation.findings:
            seen[finding.evidence.get("part", finding.kind)] += 1
            claimed[finding.trace_id] += finding.evidence.get("cpu_us", 0)
        assert all(claimed[trace_id] <= used[trace_id] for trace_id in used), seed
    assert seen["gc"] and seen["gc_off_cpu"] and seen["cpu-bound"]


def test_counts_are_those_of_the_trace(cases):
    loops = 0
    for seed, requests, explanation in cases:
        spans = [span for each in requests.values() for span in each.spans if span.layer == "sql"]
        rows = explanation.statements
        assert sum(row.timing.count for row in rows) == len(spans), seed
        assert sum(row.rows for row in rows) == sum(span.costs.rows for span in spans), seed
        assert all(row.database_us <= row.timing.total_us for row in rows), seed
        for finding in explanation.findings:
            each, evidence = requests[finding.trace_id], finding.evidence
            assert 1 <= finding.requests <= len(requests), seed
            assert finding.time_us <= min(finding.total_us, each.time_us + each.queue_us), seed
            for count in ("statements", "rows", "objects"):
                assert evidence.get(count, 0) <= getattr(each.costs, count), seed
            if "repeats" in evidence:
                runs = sum(span.name == finding.subject for span in each.spans)
                assert f", {evidence['repeats']:,} times" in finding.summary, seed
                assert evidence["repeats"] <= runs, seed
            if quoted := re.search(
                r"runs (\d+) of (\d+) statements", finding.summary.replace(",", "")
            ):
                loops += 1
                figures = evidence["statements"], each.costs.statements
                assert tuple(map(int, quoted.groups())) == figures, seed
    assert loops


def test_a_line_comes_first_and_then_a_cause_before_its_symptoms(cases):
    for seed, _, explanation in cases:
        found = explanation.findings
        has_line = [each.where != NOWHERE or bool(each.also) for each in found]
        assert has_line == sorted(has_line, reverse=True), seed
        for index, finding in enumerate(found):
            if (outer := finding.counted_in) and (outer.place != NOWHERE or not has_line[index]):
                assert any(outer in each.identities for each in found[:index]), seed
            assert finding.suggestion.count("Untried advice: ") == 1, seed
        json.dumps(explanation.to_json(), allow_nan=False)


def test_accepting_a_finding_hides_it_and_no_other_kind_or_fault(cases, tmp_path):
    for seed, _, explanation in cases:
        for number, finding in enumerate(explanation.findings):
            file = tmp_path / f"{seed}-{number}"
            add_accepted(file, [finding])
            entries = read_accepted(file, [finding.kind])
            hidden = [f for f in explanation.findings if not unaccepted_faults(f, entries)]
            assert finding in hidden, seed
            assert all(f.kind == finding.kind and f.faults <= finding.faults for f in hidden), seed
