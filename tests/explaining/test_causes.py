"""Each cause is named once, above its symptoms, and no time is billed to the wrong one."""

import json
from collections import Counter
from pathlib import Path

import pytest

from neutron_perf.cli.main import main
from neutron_perf.explaining.accepted import Acceptance
from neutron_perf.explaining.explanation import explain
from neutron_perf.explaining.report.findings import by_cause
from neutron_perf.explaining.report.html import write_report
from neutron_perf.explaining.report.profile import remote_work_blocks
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame, format_samples
from neutron_perf.traces.trace_reader import read_traces
from tests.explaining.synthetic import call, findings, request, sql
from tests.explaining.test_detectors import API, LIBRARY, LOOP, ONCE, busy, kinds, updates

SHIPPED = Path(__file__).parents[2] / "traces"
SECOND = 10**6


def is_accepted(finding, kind, place):
    return Acceptance(kind, *place.split(":"), "*").covers(finding)


def together(*traces, after_us=()):
    """Moves the traces in time, so that each starts so long after the first."""
    for trace, offset in zip(traces[1:], after_us, strict=True):
        shift = traces[0].spans[0].start_us + offset - trace.spans[0].start_us
        for span in trace.spans:
            span.start_us += shift
    return traces


@pytest.mark.parametrize(
    "file", sorted(SHIPPED.glob("*/*.json")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_shares_fit_in_the_shipped_traces(file):
    shares = Counter()
    for finding in explain(read_traces([file])).findings:
        shares[finding.operation] += finding.share
    assert max(shares.values(), default=0) <= 1


def test_a_symptom_at_the_same_line_is_shown_within_its_cause(capsys):
    file = str(SHIPPED / "stock" / "bind-16-subports.json")
    main(["explain", file])
    text = capsys.readouterr().out
    assert text.startswith("1 finding") and "Timeout risk: The handler uses" in text
    main(["explain", file, "--json"])
    cascade, risk = json.loads(capsys.readouterr().out)["findings"]
    assert (risk["share"], risk["counted_in"]["place"]) == (0, cascade["where"])


def test_a_long_transaction_ranks_below_what_fills_it():
    writes = call(
        "transaction write", *updates(8, 200_000), busy(), layer="transaction", stack=ONCE
    )
    cause, effect, *_ = findings(request(writes))
    assert (cause.kind, effect.kind) == ("cascade", "long-transaction")
    assert effect.time_us > cause.time_us and effect.counted_in.kind == "cascade"


def test_one_slow_run_ranks_above_its_loop():
    reads = [sql("SELECT rules", LOOP, us=us) for us in [100] * 5 + [30 * SECOND]]
    slow, loop = findings(request(*reads))
    assert (slow.kind, loop.kind) == ("slow-statement", "n-plus-one")
    assert slow.evidence["outlier"] and slow.share > 0.99


@pytest.mark.parametrize(
    ("tags", "in_request"),
    [
        ({"own_gc_us": 390_000}, {}),
        ({"own_gil_us": 390_000}, {}),
        ({"cpu": 390_000, "db_system": "mysql"}, {}),
        ({"cpu": 400_000, "db_system": "sqlite"}, {"gc_us": 390_000}),
    ],
)
def test_a_statement_is_not_billed_for_the_interpreter(tags, in_request):
    assert kinds(request(sql("SELECT things", ONCE, us=400_000, **tags), **in_request)) == []


def test_a_slow_statement_is_not_billed_for_loading_its_rows():
    stalls = {"load_gc_us": SECOND, "own_gil_us": SECOND // 2}
    read = sql("SELECT things", ONCE, us=3 * SECOND // 2, load_us=3 * SECOND, **stalls)
    explanation = explain([request(read, gc_us=SECOND, cpu=3 * SECOND)])
    times = {f.evidence.get("part", f.kind): f.time_us for f in explanation.findings}
    assert times == {"slow-statement": SECOND, "python": 2 * SECOND, "gc": SECOND}
    [row] = explanation.statements
    assert (row.timing.total_us, row.database_us) == (3 * SECOND, SECOND)
    assert explanation.breakdown["waiting for the GIL"] == SECOND // 2
    assert sum(explanation.breakdown.values()) == explanation.operations[0].timing.total_us


def test_a_slow_list_has_a_line_for_each_large_part(tmp_path):
    code = {"code_file": "policy.py", "code_line": 7, "code_function": "check"}
    checks = call("policy checks", layer="policy", us=10 * SECOND, calls=5000, **code)
    read = sql("SELECT things", ONCE, us=SECOND // 10, load_us=12 * SECOND, objects=40_000)
    explanation = explain([request(read, checks, us=6 * SECOND, gc_us=9 * SECOND, items=5000)])
    assert ("cpu-bound", "check") in [(f.kind, f.where.function) for f in explanation.findings]
    [account] = explanation.to_json()["slow_requests"]
    assert [(part["part"], part["where"]["line"]) for part in account["parts"]] == [
        ("garbage collection", 5),
        ("loading the rows of SELECT things", 5),
        ("policy checks, 5,000 calls", 7),
        ("the request's own code", 0),
        ("1 smaller part", 0),
    ]
    write_report(tmp_path / "page.html", title="", explanation=explanation)
    assert "policy checks, 5,000 calls" in (tmp_path / "page.html").read_text()


def test_samples_lead_to_the_function_beneath_the_span():
    stacks = {f"dns.py:{line} in _sort\ndns.py:4 in _extend": n for line, n in ((20, 2), (21, 3))}
    [found] = findings(
        request(busy(own_samples=format_samples(stacks | {"dns.py:5 in _extend": 4})))
    )
    assert found.where == Frame("dns.py", 21, "_sort")
    assert found.stack[1].function == "_extend"


def holding(statement="UPDATE things", us=3 * SECOND):
    opens = ["holder.py:3 in sync", *API]
    work = sql(statement, ["holder.py:9 in _mark", *opens]), call("Core.think", us=us, stack=opens)
    commit = call("COMMIT", layer="commit", cpu=0)
    writes = call("transaction write", *work, commit, layer="transaction", stack=opens)
    return request(writes, name="PUT /holder")


def waiting(statement="UPDATE things", where="name = ?", **tags):
    write = sql(statement, ["app.py:7 in _save", *ONCE], where, us=5 * SECOND // 2, **tags)
    return request(call("transaction write", write, layer="transaction", stack=ONCE))


def test_the_holder_of_a_lock_is_named_and_ranks_above_its_victims():
    traces = together(holding(), waiting(), waiting(), after_us=[SECOND // 2] * 2)
    *causes, victim = findings(*traces)
    assert {each.operation for each in causes} == {"PUT /holder"}
    assert victim.total_us > max(each.total_us for each in causes)
    assert (victim.kind, victim.where.line) == ("lock-wait", 7)
    assert victim.also == (Frame("holder.py", 9, "_mark"), Frame("holder.py", 3, "sync"))
    assert victim.evidence["holder_trace_id"] == traces[0].trace_id
    assert not is_accepted(victim, "slow-statement", "app.py:_save")
    assert not is_accepted(victim, "long-transaction", "app.py:list_things")


@pytest.mark.parametrize(
    ("holder", "waiter", "is_holder"),
    [
        (("UPDATE others",), (), False),
        (("SELECT things",), (), False),
        (("UPDATE things", 9 * SECOND), (), False),  # It still had its lock afterwards.
        (("UPDATE things", SECOND), (), False),  # The statement went on long after it.
        ((), ("SELECT things",), False),
        ((), ("SELECT things", "1 FOR UPDATE"), True),
        ((), ("INSERT parts", "thing_id"), True),
        ((), ("INSERT parts", "other_id"), False),
    ],
)
def test_who_can_have_held_a_lock(holder, waiter, is_holder):
    traces = together(holding(*holder), waiting(*waiter), after_us=[SECOND // 2])
    found = {each.kind for each in findings(*traces) if each.trace_id == traces[1].trace_id}
    assert ("lock-wait" in found, "slow-statement" in found) == (is_holder, not is_holder)


def test_a_wait_for_sqlites_lock_is_one_finding():
    def begin(**tags):
        return call("BEGIN", layer="sql", stack=ONCE, db_statement="BEGIN IMMEDIATE", **tags)

    work = begin(), call("Core.think", us=3 * SECOND, stack=ONCE)
    holder = request(call("transaction write", *work, layer="transaction"), name="PUT /holder")
    waiter = request(begin(us=5 * SECOND // 2, cpu=0))
    assert kinds(waiter) == ["wait"]
    found = findings(*together(holder, waiter, after_us=[SECOND // 2]))
    assert [each.kind for each in found if each.trace_id == waiter.trace_id] == ["lock-wait"]


def test_a_wait_that_times_out_names_a_holder_that_goes_on():
    traces = together(holding(us=60 * SECOND), waiting(error=True), after_us=[SECOND])
    assert findings(*traces)[-1].evidence["holder_operation"] == "PUT /holder"


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        ({"rows_examined": 1}, "lock-wait"),
        ({"rows_examined": 900_000}, "slow-statement"),
        ({"where": "things.id = ?"}, "lock-wait"),
    ],
)
def test_a_write_that_does_little_waited_even_if_its_holder_is_not_traced(tags, kind):
    assert kinds(waiting(**tags))[0] == kind


def test_a_getter_is_passed_over_for_the_code_that_wants_the_rows():
    asks = ["groups.py:90 in _check_rules", "groups.py:40 in create_rule", *API]
    getters = [LIBRARY, "groups.py:22 in _get_rule_group", "groups.py:18 in get_rule_group"]
    read = sql("SELECT rulegroups", [*getters, *asks], rows=200, objects=400)
    [found] = findings(request(read))
    assert (found.where.function, found.also[0].function) == ("_check_rules", "_get_rule_group")
    assert is_accepted(found, "over-fetch", "groups.py:_check_rules")


@pytest.mark.parametrize(
    "stack",
    [
        ["groups.py:22 in _get_group_ids_on_host", *ONCE],
        ["groups.py:22 in get_groups", "neutron/api/v2/base.py:1 in index", *API],
    ],
)
def test_a_getter_that_chooses_or_serves_the_client_keeps_the_blame(stack):
    [found] = findings(request(sql("SELECT groups", stack, rows=200, objects=400)))
    assert found.where.line == 22


@pytest.mark.parametrize(("rows", "expected"), [(9, ["_all_on_host", "sync"]), (40, [])])
def test_the_code_that_built_a_loops_list_is_named(rows, expected):
    build = ["db.py:3 in _get_things", "app.py:70 in _all_on_host", "app.py:20 in sync", *API]
    each = ["app.py:32 in _notify@31", "app.py:21 in sync", *API]
    work = sql("SELECT things", build, rows=rows), *[sql("SELECT rules", each)] * 9
    [found] = findings(request(*work))
    assert (found.where.line, [line.function for line in found.also]) == (32, expected)


def test_a_handlers_list_comes_from_its_sender():
    sends = ["neutron_lib/rpc.py:1 in call", "client.py:5 in bind", "agent.py:50 in _wire"]
    handler = call("rpc bind", *updates(8), layer="rpc-handler", entry=True, items_in=8)
    [found] = findings(request(call("call bind", handler, layer="rpc-client", stack=sends)))
    assert found.evidence["list_from"] == "agent.py:50 in _wire"


def pushing(agents):
    reads = [sql("SELECT rules", LOOP, us=1000)] * 9
    server = call("rpc rules_for", *reads, layer="rpc-handler", entry=True, us=1000)
    back = call("call rules_for", server, layer="rpc-client", us=11_000, cpu=0)
    agent = call("rpc changed", back, layer="rpc-handler", entry=True, us=500)
    sends = ["client.py:5 in changed", *ONCE]
    return request(call("fanout changed", *[agent] * agents, layer="rpc-client", stack=sends))


def test_agents_that_all_call_back_are_one_cost():
    explanation = explain([pushing(20)])
    cost, in_handler = explanation.findings
    assert (cost.kind, cost.operation, cost.where.line) == ("fan-out", "GET /v2.0/things", 5)
    assert (cost.time_us, cost.evidence["statements"]) == (20 * 10_500, 20 * 9)
    assert in_handler.operation == cost.evidence["handler"] == "rpc rules_for"
    totals = {row.name: row.to_json()["set_off"] for row in explanation.operations}
    assert totals[cost.operation]["handlers"] == {"rpc changed": 20, "rpc rules_for": 20}
    assert kinds(pushing(2)) == ["n-plus-one"]


def test_what_handlers_did_not_count_is_not_added_up_as_nothing():
    trace = pushing(5)
    handlers = [span for span in trace.spans if span.name == "rpc rules_for"]
    handlers[0].tags[tag.PROBES_OFF] = "sql"
    explanation = explain([trace])
    cost = explanation.findings[0]
    assert "at least 45 statements" in cost.summary and "rows" not in cost.evidence
    [totals] = [r.to_json()["set_off"] for r in explanation.operations if r.name == cost.operation]
    assert (totals["statements"], totals["rows"], totals["objects"]) == (None, None, 0)
    [row] = remote_work_blocks(explanation.operations, None)[1].rows
    assert row[3] == "-"


def test_calls_that_come_back_through_agents_without_probes_count_too():
    trace = pushing(5)
    trace.spans = [s for s in trace.spans if s.name not in ("rpc changed", "call rules_for")]
    for span in trace.spans[2:]:
        span.start_us += 1
    cost, _ = findings(trace)
    assert (cost.kind, cost.evidence["receivers"], cost.time_us) == ("fan-out", 5, 5 * 10_000)


def test_findings_of_different_functions_stay_apart():
    scan = sql("SELECT a", ["db.py:3 in _join", *LOOP], "1 JOIN a", rows=99, entities="A=2")
    step = call("Core.update_thing", *updates(1)[0][3], scan, stack=LOOP)
    [cascade], [join] = by_cause(findings(request(*[step] * 6)))
    assert (join.kind, join.share, join.counted_in.place) == ("row-explosion", 0, cascade.where)
