"""A brief trace lacks stacks, and borrows some. That must give no false finding."""

from neutron_perf.explaining.explanation import explain
from neutron_perf.traces.declared import RELATIONSHIP, Declared, format_declared
from neutron_perf.traces.frames import Frame
from tests.explaining.synthetic import call, findings, request, sql

HERE = ["neutron/a.py:10 in work@9", "neutron/api.py:1 in serve"]
THERE = ["neutron/b.py:20 in other", "neutron/api.py:2 in serve"]


def brief(*children, **tags):
    return request(*children, brief_us=1000, **tags)


def reads(count, stack=HERE, **tags):
    return [sql("SELECT ports", stack, **tags)] * count


def test_a_loop_counts_the_runs_that_borrowed_its_stack_and_says_so():
    [found] = findings(brief(*reads(4, stack_inferred=True), *reads(2)))
    assert (found.kind, found.evidence["repeats"], found.evidence["inferred"]) == (
        "n-plus-one",
        6,
        4,
    )


def test_one_walked_run_does_not_make_a_loop():
    assert not findings(brief(*reads(4, stack_inferred=True), *reads(1)))


def test_borrowed_stacks_make_no_loop_where_several_lines_run_the_statement():
    assert not findings(brief(*reads(4, stack_inferred=True), *reads(2), *reads(1, THERE)))


def test_small_reads_without_stacks_are_not_one_large_read():
    def loads(stack):
        return [sql(f"SELECT t{n}", stack, rows=20, objects=20) for n in range(5)]

    assert [each.kind for each in findings(brief(*loads(HERE)))] == ["over-fetch"]
    assert not findings(brief(*loads(())))


def test_an_eager_load_is_no_loop_though_its_query_has_no_stack():
    loader = format_declared(
        [Declared(RELATIONSHIP, "Port.tags", "selectin", Frame("m.py", 3, "Port"))]
    )
    load = sql("SELECT tags", HERE, "port_id IN (...)", loaded_by=loader)
    assert not findings(brief(sql("SELECT ports", ()), *[load] * 8))


def test_a_line_that_only_the_largest_size_shows_has_not_grown():
    def listing(items, stack):
        work = [sql(f"UPDATE t{n}", stack) for n in range(4)]
        return brief(call("get", *work), items=items)

    assert not findings(listing(2, ()), listing(3, ()), listing(5, HERE))
    assert not findings(listing(2, HERE), listing(3, HERE), listing(5, ()))


def test_a_finding_says_that_its_line_is_not_known():
    [found] = findings(brief(*reads(12, (), duplicates=1)))
    assert (found.kind, found.evidence["line_unknown"]) == ("duplicate-read", True)


def test_a_request_that_was_kept_below_a_second_has_an_account_and_a_finding():
    kept = brief(call("wait token cache", layer="wait", us=210_000, cpu=0), reason="slow")
    explanation = explain([kept])
    [found], [account] = explanation.findings, explanation.slow_requests
    assert "memcached" in found.summary
    assert "memcached" in account.rows[0].part


def test_a_wait_for_a_service_ranks_by_its_time_though_it_has_no_line():
    wait = call("wait token cache", layer="wait", us=2_000_000, cpu=0)
    found = findings(brief(wait, *reads(12, HERE, duplicates=1), reason="slow"))
    assert [(each.kind, bool(each.where.file)) for each in found] == [
        ("wait", False),
        ("n-plus-one", True),
    ]


def test_one_stall_in_a_loop_is_a_finding_of_its_own():
    def turn(**times):
        stalling = call("callback look_up", layer="callback", code_file="neutron/c.py", **times)
        return call("Plugin.get_port", sql("SELECT ports", THERE + HERE), stalling, stack=HERE)

    for kind, cpu in (("wait", 0), ("cpu-bound", 8_000_000)):
        first, second = findings(request(*[turn()] * 9, turn(us=8_000_000, cpu=cpu)))
        assert (first.kind, first.subject, second.kind) == (kind, "callback look_up", "n-plus-one")
    [found] = findings(request(*[turn(us=800_000, cpu=0)] * 10))
    assert found.kind == "n-plus-one"


def test_a_slow_statement_without_a_count_is_explained_by_its_plan():
    plan = "table=ports type=ALL rows=90000"
    slow = sql("SELECT ports", HERE, "ports.device_id = ?", us=2_000_000, rows=1, db_plan=plan)
    [found] = findings(brief(slow))
    assert found.kind == "slow-statement"
    assert "The plan scans ports" in found.summary
    assert "device_id" in found.suggestion


def test_a_memory_jump_without_a_span_ranks_after_the_read():
    read = sql("SELECT ports", HERE, us=150_000, cpu=150_000, rows=9000, objects=9000)
    kinds = [
        f.kind for f in findings(brief(read, us=850_000, memory_growth=2**26, memory_stack=HERE[1]))
    ]
    assert kinds.index("over-fetch") < kinds.index("memory-jump")


def test_it_says_that_a_request_had_no_core():
    def worst(waits):
        return findings(brief(us=2_000_000, cpu=90_000, waits_us=waits))

    [found] = worst("database=5,core=1700000")
    assert (found.kind, found.evidence["queue"]) == ("wait", "core")
    assert "waited 1.7 s for a free CPU core" in str(found.slow_request)
    [found] = worst("database=5,core=1500")
    assert (found.kind, found.slow_request.core_wait_us) == ("slow-request", 0)


def test_a_loop_that_gets_its_extenders_span_halfway_is_one_finding():
    stack = ["neutron/qos.py:5 in extend", *HERE]
    early = [*reads(24, stack, stack_inferred=True), *reads(8, stack)]
    late = call("extend Qos.extend", *reads(68, stack), layer="extender", calls=68)
    [found] = findings(brief(call("get_ports", *early, late, stack=HERE[1:]), items=100))
    assert (found.where.function, found.evidence["statements"]) == ("extend", 100)
    assert found.evidence["repeats"] == 100
