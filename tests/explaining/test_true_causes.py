"""The cause is named, and not its victim or its messenger."""

import pytest

from neutron_perf.explaining.explanation import explain
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process
from tests.explaining.synthetic import PROCESS, call, findings, request, sql
from tests.explaining.test_detectors import API, ONCE, kinds

SECOND = 10**6


def handler(name, *children, at, **tags):
    code = {"code_file": "rpc.py", "code_line": 1, "code_function": name}
    trace = request(*children, name=f"rpc {name}", layer="rpc-handler", **code, **tags)
    shift_us = at * SECOND - trace.spans[0].start_us
    for span in trace.spans:
        span.start_us += shift_us
    return trace


def holder():
    return handler("sync", call("Core.sync", stack=ONCE, us=25 * SECOND), at=0)


def victim(**tags):
    return handler("ping", at=25, us=28_000, queue_wait_us=25 * SECOND, rpc_timeout_s=30, **tags)


def test_a_queues_holder_is_named_and_ranks_above_its_victims():
    cause, *victims = findings(*(victim() for _ in range(9)), held := holder())
    assert (cause.operation, cause.kind) == ("rpc sync", "cpu-bound")
    assert sorted(each.kind for each in victims) == ["timeout-risk", "wait"]
    assert all("rpc sync" in each.summary for each in victims)
    [wait] = (each for each in victims if each.kind == "wait")
    assert (wait.where.function, wait.evidence["holder_trace_id"]) == ("sync", held.trace_id)


def test_the_holder_is_found_among_traces_that_were_not_asked_for():
    found = explain([victim()], neighbours=iter([holder()])).findings
    assert [each.evidence["holder_us"] for each in found if each.kind == "wait"] == [25 * SECOND]


def test_the_server_names_a_holder_that_left_no_trace():
    flood = {"queue_holder": "rpc flood", "queue_holder_us": 24 * SECOND, "queue_holder_calls": 900}
    [wait] = (each for each in findings(victim(**flood)) if each.kind == "wait")
    assert "held by rpc flood, which ran for 24.0 s in 900 calls" in wait.summary
    assert wait.where.function != "ping"


def test_work_in_another_process_or_at_another_time_holds_no_queue():
    elsewhere, later = holder(), handler("sync", at=26, us=25 * SECOND)
    for span in elsewhere.spans:
        span.process = Process(PROCESS.service, PROCESS.tags | {tag.PID: 2})
    [wait] = (each for each in findings(victim(), elsewhere, later) if "queue" in each.evidence)
    assert "do not show what held the queue" in wait.summary


def test_a_wait_in_the_queue_does_not_hide_a_handlers_own_fault():
    slow = sql("SELECT things", ONCE, us=SECOND)
    assert "slow-statement" in kinds(handler("sync", slow, at=25, queue_wait_us=25 * SECOND))


def test_a_short_wait_for_a_core_is_no_finding_beside_a_long_queue():
    starved = handler("ping", at=25, us=400_000, cpu=90_000, queue_wait_us=25 * SECOND)
    starved.spans[0].tags[tag.WAITS_US] = "core=300000"
    assert [each.evidence["queue"] for each in findings(starved)] == ["rpc"]


def retry(*raised):
    tags = {"error_type": "NoneLeft", "error_stack": "\n".join((*raised, *API))}
    return call("db retry", layer="retry", stack=API, us=1000, cpu=0, **tags)


def test_a_retry_names_the_write_that_came_too_late_and_is_no_loop():
    pick = sql("SELECT ids", ["ids.py:9 in first_free", "pool.py:4 in allocate", *API], rows=1)
    take = sql("UPDATE ids", ["ids.py:20 in take", "pool.py:5 in allocate", *API])
    [found] = findings(request(*[pick, take, retry("pool.py:7 in allocate")] * 6, pick, take))
    assert (found.kind, found.where.line, found.evidence["retries"]) == ("retry", 5, 6)
    assert [line.line for line in found.also] == [9, 7]


def test_a_retry_names_the_statement_that_failed():
    failed = sql("UPDATE things", ONCE, error=True)
    [found] = findings(request(failed, retry("app.py:30 in commit")))
    assert found.where.line == 5 and "UPDATE things failed" in found.summary


def test_a_retry_in_a_brief_trace_names_the_line_that_raised():
    work = sql("UPDATE ids", []), retry("neutron_lib/db.py:2 in check", "pool.py:7 in allocate")
    [found] = findings(request(*work, brief_us=SECOND))
    assert str(found.where) == "pool.py:7 in allocate"


SENDER = ["client.py:9 in _to_each@8", "client.py:30 in things_updated"]
RELAY, CALLER = "db.py:50 in notify_thing_updated", "db.py:70 in update_thing"


def casts(*stack):
    return [call("cast things_updated", layer="rpc-client", stack=[*stack, *API])] * 12


@pytest.mark.parametrize(
    ("callers", "function"),
    [
        ([RELAY, CALLER], "update_thing"),
        (["db.py:60 in _notify_address_change", CALLER], "_notify_address_change"),
        (["neutron_lib/callbacks/manager.py:1 in publish", CALLER], "things_updated"),
    ],
)
def test_needless_messages_are_blamed_on_who_had_them_sent(callers, function):
    [found] = findings(request(*casts(*SENDER, *callers)))
    assert (found.where.function, found.loop.function) == (function, "_to_each")


def test_needless_messages_are_blamed_on_the_lookup_of_their_receivers():
    asks = ["client.py:7 in _to_each", SENDER[1], RELAY, CALLER, *API]
    top = ["hosts.py:3 in get_hosts", *asks]
    subnets = sql("SELECT ports", ["hosts.py:20 in _subnets", "hosts.py:11 in _for", *top], rows=2)
    hosts = sql("SELECT hosts", ["hosts.py:30 in _on", "hosts.py:12 in _for", *top], rows=12)
    lookup = call("L3.get_hosts", subnets, hosts, stack=asks, items=12)
    [found] = findings(request(lookup, *casts(*SENDER, RELAY, CALLER), items=1))
    assert [line.line for line in (found.where, *found.also)] == [12, 30, 70, 9]


def start(*children, **tags):
    return request(*children, name="start-up neutron-api", layer="task", reason="start-up", **tags)


def test_a_start_is_blamed_for_its_loops_and_not_for_its_imports():
    insert = sql("INSERT vlans", ["vlan.py:9 in sync@8"], us=20)
    loads = sql("SELECT vlans", ["vlan.py:5 in sync"], rows=4094, objects=4094, us=50_000)
    healthy = {"us": 4 * SECOND, "memory_growth": 2**26}
    assert kinds(start(loads, *[insert] * 6, **healthy)) == []
    assert kinds(start(loads, *[insert] * 400, **healthy)) == ["n-plus-one"]
    assert kinds(start(us=40 * SECOND)) == ["cpu-bound"]


def test_a_starts_thread_may_sleep_but_the_start_may_not():
    sleeps = {"stack": ONCE, "us": 10 * SECOND, "cpu": 0}
    assert kinds(start(call("thread sync", layer="thread", entry=True, **sleeps))) == []
    assert kinds(start(call("callback connect", layer="callback", **sleeps))) == ["wait"]
