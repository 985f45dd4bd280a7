"""What `explain` says follows from the trace, or it says what is not known.

The traces in recorded/ are from Neutron 29. They have no CPU time for their collections.
"""

import json
from pathlib import Path

import pytest

from neutron_perf.cli.main import main
from neutron_perf.explaining.explanation import explain
from neutron_perf.explaining.report.bug_report import bug_report
from neutron_perf.explaining.report.findings import by_cause
from neutron_perf.explaining.sizes import Step
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer
from neutron_perf.traces.model import Process
from neutron_perf.traces.trace_reader import read_traces
from tests.explaining.synthetic import PROCESS, call, findings, request, sql
from tests.explaining.test_detectors import API, LOOP, ONCE, busy, updates

SECOND = 10**6


def recorded(name):
    return explain(read_traces([Path(__file__).with_name("recorded") / name]))


def test_a_collection_on_a_busy_machine_is_not_billed_as_work():
    explanation = recorded("collection-by-the-clock")
    [found] = explanation.findings
    assert found.evidence["part"] == "gc_off_cpu"
    assert "uses 801 ms of CPU" in found.summary and found.summary.endswith("at least")
    assert "Load less" not in found.suggestion
    assert explanation.breakdown["garbage collection, at most"] <= 800_764
    assert "garbage collection" not in explanation.breakdown


def collecting(name="GET /a", objects=0, gc_cpu_us=2 * SECOND):
    read = sql("SELECT things", ONCE, objects=objects)
    stall = {"own_gc_us": 2 * SECOND, "gc_us": 2 * SECOND, "gc_cpu_us": gc_cpu_us}
    return request(read, name=name, us=2 * SECOND, **stall)


def test_the_collectors_own_cpu_time_splits_its_pause():
    found = findings(collecting(gc_cpu_us=SECOND // 2))
    times = {each.evidence["part"]: each.time_us for each in found}
    assert times == {"gc_off_cpu": 3 * SECOND // 2, "gc": SECOND // 2}
    assert not any("at least" in each.summary or "at most" in each.summary for each in found)


@pytest.mark.parametrize(("objects", "is_told"), [(86, False), (5000, True)])
def test_only_a_request_that_loads_much_is_told_to_load_less(objects, is_told):
    [found] = findings(collecting(objects=objects))
    assert ("Load less" in found.suggestion) == bool(found.where.file) == is_told


def test_stalls_and_queues_are_one_cause_each_and_rank_below_any_line():
    names = [f"GET /{letter}" for letter in "abcde"]
    queued = [request(name=f"rpc {n}", layer="rpc-handler", queue_wait_us=SECOND) for n in "ab"]
    small = request(*[sql("SELECT rules", LOOP)] * 5)
    loop, stalls, queues = by_cause(findings(*map(collecting, names), *queued, small))
    assert [each.kind for each in loop] == ["n-plus-one"]
    assert [each.operation for each in stalls] == names
    assert [each.evidence["queue"] for each in queues] == ["rpc", "rpc"]


def test_different_reads_that_each_repeat_another_are_not_called_the_same():
    [found] = [f for f in recorded("same-parameters").findings if f.where.line == 312]
    assert "10 times, all of which repeat an earlier read" in found.summary
    assert "before the loop" not in found.suggestion


@pytest.mark.parametrize(
    ("earlier", "duplicates", "remark"),
    [
        (0, [0, 1, 1, 1, 1, 1], ", all with the same parameters"),
        (1, [1, 1, 1, 1, 1, 1], ", all with the same parameters"),
        (1, [0, 1, 1, 1, 1, 1], ", 5 of which repeat an earlier read"),
        (2, [1, 1, 1, 1, 1, 1], ", all of which repeat an earlier read"),
        (0, [0, 0, 1, 1, 1, 1], ""),
    ],
)
def test_when_parameters_are_known_to_be_the_same(earlier, duplicates, remark):
    before = [sql("SELECT rules", ONCE, rows=1)] * earlier
    loop = [sql("SELECT rules", LOOP, rows=1, duplicates=n) for n in duplicates]
    [found] = findings(request(*before, *loop, sql("SELECT rules", ONCE, rows=1)))
    assert found.summary == f"SELECT rules, 6 times{remark}"


def test_a_lazy_loads_list_holds_objects_of_its_class():
    [found] = recorded("wrong-list").findings
    assert "may come from _get_security_groups_on_port, to judge by its 12 items" in found.summary
    assert not any("ipam" in line.file for line in found.also)


@pytest.mark.parametrize(("returned", "is_named"), [(1, False), (6, True)])
def test_a_list_must_get_out_of_the_call_that_read_it(returned, is_named):
    asks = ["other.py:8 in prepare", *API]
    read = sql("SELECT leases", ["ipam.py:3 in _free", *asks], rows=6)
    inner = call("Core.allocate", read, stack=asks, items=returned)
    [found] = findings(request(inner, *[sql("SELECT rules", LOOP)] * 6, items=1))
    assert ("list_from" in found.evidence) == is_named


def creating(items, default_rules=4):
    defaults = sql("SELECT defaults", ["groups.py:3 in _defaults", *API], items=default_rules)
    return request(defaults, *[sql("SELECT rules", LOOP)] * items, items_in=items)


def test_a_size_is_one_that_was_sent():
    [found] = findings(creating(1), creating(20))
    assert found.growth.points == ((1, 1), (20, 20))


def test_a_request_that_took_another_way_is_no_point():
    [found] = findings(request(items_in=2), request(items=0), creating(20))
    assert found.growth is None


def test_the_size_of_an_inner_list_is_always_that_of_the_same_call():
    def showing(parts):
        defaults = sql("SELECT defaults", ["groups.py:3 in _defaults", *API], items=4)
        inner = call("Core.get_parts", stack=ONCE, items=parts)
        return request(defaults, inner, *[sql("SELECT rules", LOOP)] * parts, items=1)

    [found] = findings(showing(2), showing(20))
    assert str(found.growth).startswith("2 statements when Core.get_parts returns 2, and 20 when")


def test_an_empty_list_has_no_items():
    [found] = findings(request(sql("SELECT things", ONCE, rows=100, objects=800), items=0))
    assert found.summary.endswith("in a request for 0 items")


def test_the_classes_of_a_repeated_read_add_up_to_its_objects():
    read = sql("SELECT things", ONCE, rows=100, objects=300, entities="A=200,B=100")
    [found] = findings(request(read, read))
    assert "600 objects (400 A, 200 B)" in found.summary


def test_the_largest_size_is_no_outlier():
    traces = [request(*updates(n, 20_000)) for n in (1, 1, 1, 2, 200)]
    assert not any("outlier" in each.evidence for each in findings(*traces))


@pytest.mark.parametrize(("size", "rows", "is_outlier"), [(1, 1, 1), (50, 1, 0), (1, 40, 0)])
def test_a_statement_is_an_outlier_only_among_runs_of_its_size(size, rows, is_outlier):
    quick = [request(sql("SELECT things", ONCE, us=500, rows=1)) for _ in range(5)]
    slow = request(sql("SELECT things", ONCE, us=400_000, rows=rows))
    steps = {each.trace_id: Step("step", 1) for each in quick} | {slow.trace_id: Step("s", size)}
    [found] = findings(*quick, slow, steps=steps)
    assert ("outlier" in found.evidence) == is_outlier


def printed(tmp_path, capsys, traces, *flags):
    for trace in traces:
        (tmp_path / f"{trace.trace_id}.json").write_bytes(jaeger_writer.dumps(trace))
    status = main(["explain", str(tmp_path), *flags])
    out, err = capsys.readouterr()
    return status, out if "--json" in flags else " ".join(out.split()), err


def test_with_a_probe_off_no_findings_is_not_the_whole_answer(tmp_path, capsys):
    traces = [request(probes_off="sql")]
    status, out, err = printed(tmp_path, capsys, traces, "--check")
    assert status == 1
    assert (
        "No findings in 1 request. Not all was seen: 1 request ran with the sql probe off." in out
    )
    assert "0 statements" not in out and "0 rows" not in out
    assert "not known for: statements, rows" in err
    document = json.loads(printed(tmp_path, capsys, [], "--json")[1])
    [row] = document["operations"]
    assert (row["statements"], row["rows"], row["objects"]) == (None, None, 0)
    assert document["probes_off"] == {"sql": 1}
    assert "the sql probe off" in bug_report(explain(traces), traces, [], None, None)


def test_a_probe_that_counts_nothing_is_named_and_fails_no_check(tmp_path, capsys):
    status, out, _ = printed(tmp_path, capsys, [request(probes_off="policy")], "--check")
    assert status == 0 and "the policy probe off" in out and "0 statements" in out


def test_whole_traces_get_no_caveat_and_untraced_requests_do():
    assert explain([request()]).caveat == ""
    assert "only totals" in explain([request(counts_only=True)]).caveat


def test_an_unknown_count_is_in_no_median_no_growth_and_no_sentence():
    blind = [request(items=n, probes_off="orm,sql") for n in (2, 3, 4)]
    explanation = explain([*blind, request(*[sql("SELECT rules", LOOP)] * 9, items=9)])
    assert explanation.operations[0].counts["statements"] == 9
    assert explanation.findings[0].growth is None
    [jump] = findings(request(memory_growth=2**26, probes_off="orm,sql"))
    assert "an unknown number of rows and an unknown number of objects" in jump.summary
    assert jump.evidence == {"bytes": 2**26, "probes_off": "orm,sql"}
    [loop] = findings(request(*[sql("SELECT rules", LOOP)] * 9, probes_off="sql"))
    assert "empty" not in loop.summary and "the sql probe off" in loop.summary


def test_a_checkout_is_named_by_its_commit_and_not_taken_for_the_release():
    trace = request(busy())
    tags = PROCESS.tags | {tag.NEUTRON_VERSION: "29.0.0", tag.NEUTRON_COMMIT: "abc123" * 6}
    for span in trace.spans:
        span.process = Process("neutron-api", tags)
    text = bug_report(explain([trace]), [trace], [], None, None)
    assert "- Neutron at commit abc123abc123" in text and "- Neutron 29.0.0" not in text
    assert "the trace is of Neutron at commit" in text


def test_one_executemany_is_no_loop():
    many = sql("INSERT things", ONCE, calls=50, statements=50, extra_statements=49)
    assert findings(request(many, items_in=50)) == []


def test_short_collections_are_not_billed_to_a_wait():
    waits = call("COMMIT", layer="commit", stack=ONCE, us=10 * SECOND, cpu=0)
    [account] = explain([request(waits, us=100_000, gc_us=30_000)]).slow_requests
    assert (account.rows[0].part, account.rows[0].time_us) == ("COMMIT", 10 * SECOND)


def test_a_collections_cpu_is_not_billed_to_the_sleep_beside_it():
    stall = {"own_gc_us": SECOND, "own_gc_cpu_us": SECOND}
    sleeps = call("Core.poll", stack=ONCE, us=2 * SECOND, cpu=SECOND, **stall)
    found = findings(request(sleeps, gc_us=SECOND, gc_cpu_us=SECOND))
    assert [each.evidence.get("part", each.kind) for each in found] == ["wait", "gc"]


def test_cpu_time_that_is_not_known_makes_no_finding():
    trace = request(busy(), probes_off="runtime")
    assert [each.kind for each in findings(trace)] == ["cpu-bound"]
    trace.spans[0].process = Process("neutron-api", PROCESS.tags | {tag.CONCURRENCY: "eventlet"})
    [found] = findings(trace)
    assert found.kind == "slow-request" and "of CPU" not in found.summary


def test_with_no_finding_the_slowest_request_is_still_named(tmp_path, capsys):
    traces = [request(sql("SELECT things", ONCE, us=us)) for us in (2_000, 9_000, 4_000)]
    _, out, _ = printed(tmp_path, capsys, traces)
    assert "No findings in 3 requests. The slowest: " in out
    assert "Its largest part is the database running SELECT things, with 9.0 ms, at " in out
