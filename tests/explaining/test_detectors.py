"""Each kind of finding, beside the nearest healthy case."""

import pytest

from neutron_perf.explaining.sizes import Step
from neutron_perf.traces.frames import Frame
from tests.explaining.synthetic import call, findings, request, sql

API = ["api.py:1 in index"]
LOOP = ["app.py:12 in list_things@11", *API]
ONCE = ["app.py:5 in list_things", *API]
LIBRARY = "neutron_lib/db/model_query.py:9 in get_collection"


def kinds(*traces, **options):
    return [finding.kind for finding in findings(*traces, **options)]


def test_interleaved_statements_of_one_loop_are_one_finding():
    a = sql("SELECT rules", [LIBRARY, "app.py:30 in _rules_of", *LOOP])
    b = sql("SELECT labels", [LIBRARY, "app.py:13 in list_things@11", *API], rows=1)
    [found] = findings(request(*[a, b] * 20, items=20))
    assert (found.kind, found.where) == ("n-plus-one", Frame("app.py", 30, "_rules_of"))
    assert (found.loop.line, [line.line for line in found.also]) == (11, [13])
    assert found.summary.startswith("SELECT rules, 20 times for 20 items, all empty")
    assert found.share == pytest.approx(40 / 41)


@pytest.mark.parametrize(("repeats", "expected"), [(4, []), (5, ["n-plus-one"])])
def test_the_least_number_of_repeats(repeats, expected):
    assert kinds(request(*[sql("SELECT rules", LOOP)] * repeats)) == expected


def test_one_statement_from_many_lines_is_no_loop():
    reads = [sql("SELECT rules", [f"app.py:{line} in show", *API]) for line in range(9)]
    assert kinds(request(*reads)) == []


def test_eager_loads_of_one_query_are_no_loop():
    tags = sql("SELECT tags", ONCE, "id IN (...)", lazy_load=False, duplicates=1)
    assert kinds(request(sql("SELECT things", ONCE), *[tags] * 12)) == []


def test_an_accessor_in_another_file_is_passed_over():
    read = sql("SELECT nets", [LIBRARY, "common.py:70 in _get_net", *LOOP])
    [found] = findings(request(*[read] * 8))
    assert found.where == Frame("app.py", 12, "list_things")


def test_an_accessor_that_many_functions_share_is_passed_over():
    def read(*callers):
        return sql("SELECT nets", ["app.py:70 in _get_net", *callers])

    looping = request(*[read(*LOOP)] * 8)
    others = request(read("app.py:80 in show"), read("app.py:90 in remove"))
    assert findings(looping)[0].where.function == "_get_net"
    assert findings(looping, others)[0].where.function == "list_things"


def test_two_functions_that_a_list_calls_per_item_are_two_causes():
    reads = [sql(f"SELECT {name}", [f"{name}.py:3 in _extend", *LOOP]) for name in ("dns", "qos")]
    assert {found.where.file for found in findings(request(*reads * 8))} == {"dns.py", "qos.py"}


def updates(count, us=100):
    inner = [sql("UPDATE things", [f"core.py:{n} in update_thing", *LOOP]) for n in range(10)]
    return [call("Core.update_thing", *inner, stack=LOOP, us=us)] * count


def test_a_cascade_is_one_finding_at_its_caller():
    [found] = findings(request(*updates(8)))
    assert (found.kind, found.subject, found.where.line) == ("cascade", "Core.update_thing", 12)
    assert found.evidence["statements_per_repeat"] == 10


def test_folded_calls_count_in_full():
    first = sql("UPDATE things", ["core.py:1 in update_thing", *LOOP], folded_calls=990)
    folded = call("SQL (folded)", layer="sql", folded=True, calls=10, statements=10)
    calls = [call("Core.update_thing", child, stack=LOOP) for child in [first] + [folded] * 99]
    [found] = findings(request(*calls))
    assert (found.kind, found.evidence["repeats"]) == ("n-plus-one", 100)
    assert found.evidence["statements"] == 991


@pytest.mark.parametrize("layer", ["rpc-client", "http-client", "command"])
def test_remote_calls_and_commands_per_item(layer):
    [found] = findings(request(*[call("ask", layer=layer, stack=LOOP)] * 6))
    assert (found.kind, found.where.line) == ("n-plus-one", 12)


def test_the_size_at_which_a_handler_times_out():
    def handler(us):
        return request(*updates(10, us), name="rpc bind", layer="rpc-handler", rpc_timeout_s=60)

    cascade, risk = findings(handler(199_000))
    assert (risk.kind, risk.where) == ("timeout-risk", cascade.where)
    assert risk.evidence["crosses_at"] == 300
    assert kinds(handler(1000)) == ["cascade"]


def test_a_handler_is_explained_under_its_own_name():
    handler = call("rpc bind", *updates(8), layer="rpc-handler", entry=True)
    [found] = findings(request(call("cast bind", handler, layer="rpc-client")))
    assert found.operation == "rpc bind"


@pytest.mark.parametrize(("rows", "expected"), [(400, ["row-explosion"]), (20, [])])
def test_joins(rows, expected):
    join = sql(
        "SELECT things", ONCE, "1 JOIN a JOIN b", rows=rows, objects=41, entities="A=20,B=20"
    )
    assert kinds(request(join, items=2)) == expected


@pytest.mark.parametrize(
    ("items", "size", "expected"), [(1, 900, ["over-fetch"]), (100, 900, []), (1, 90_000, [])]
)
def test_objects_against_the_answer(items, size, expected):
    read = sql("SELECT things", ONCE, rows=100, objects=800)
    assert kinds(request(read, items=items, http_response_size=size)) == expected


def test_a_nested_list_is_blamed_on_its_caller():
    asks = ["trunk.py:40 in _extend", *ONCE]
    read = sql("SELECT things", ["core.py:7 in get_things", *asks], rows=100, objects=800)
    inner = call("Core.get_things", read, stack=asks, items=100)
    [found] = findings(request(call("Core.get_thing", inner, stack=API), items=1))
    assert found.where == Frame("trunk.py", 40, "_extend")


@pytest.mark.parametrize(("again", "expected"), [(10, ["duplicate-read"]), (9, [])])
def test_the_same_read_from_many_lines(again, expected):
    lines = range(again + 1)
    reads = [sql("SELECT nets", [f"app.py:{n} in show"], duplicates=int(n > 0)) for n in lines]
    assert kinds(request(*reads)) == expected


def test_a_slow_statement_comes_with_its_plan():
    [found] = findings(request(sql("SELECT things", ONCE, us=400_000, db_plan="SCAN things")))
    assert (found.kind, found.plan, found.where.line) == ("slow-statement", "SCAN things", 5)


@pytest.mark.parametrize(("others_us", "is_outlier"), [(500, True), (300_000, False)])
def test_a_read_that_is_otherwise_quick_is_shown_as_an_outlier(others_us, is_outlier):
    reads = (sql("SELECT things", ONCE, us=us) for us in [400_000, *[others_us] * 5])
    [found] = findings(*map(request, reads))
    assert (found.kind, found.time_us) == ("slow-statement", 400_000)
    assert ("outlier" in found.summary) == ("outlier" in found.evidence) == is_outlier


def busy(**tags):
    code = {"code_file": "dns.py", "code_line": 3, "code_function": "_extend"}
    return call("extend Dns._extend", layer="extender", us=900_000, **code, **tags)


def test_busy_python_is_told_from_sleep_collection_and_a_busy_machine():
    [found] = findings(request(busy()))
    assert (found.kind, found.where) == ("cpu-bound", Frame("dns.py", 3, "_extend"))
    assert kinds(request(busy(cpu=200))) == ["wait"]
    assert kinds(request(busy(cpu=40_000))) == ["slow-request"]
    assert kinds(request(busy(cpu=40_000), waits_us="core=850000")) == []
    [found] = findings(request(busy(), gc_us=850_000))
    assert (found.kind, found.evidence["part"]) == ("slow-request", "gc")


def test_the_first_request_may_fill_caches():
    assert kinds(request(busy()), request()) == []
    assert kinds(request(busy()), request(busy())) == ["cpu-bound"]
    assert kinds(request(busy(), busy()), request()) == ["cpu-bound"]
    [later] = findings(request(), request(busy()), request())
    assert (later.kind, later.evidence["outlier"]) == ("cpu-bound", True)


def test_retries_waits_and_long_transactions():
    retry = call("db retry", layer="retry", stack=ONCE, error_type="DBDeadlock")
    [found] = findings(request(retry, retry))
    assert (found.kind, found.evidence) == ("retry", {"retries": 2, "error": "DBDeadlock"})
    assert kinds(request(call("wait lock", layer="wait", stack=ONCE, us=10**6, cpu=0))) == ["wait"]
    assert kinds(request(layer="rpc-handler", queue_wait_us=10**6)) == ["wait"]
    writes = [sql("UPDATE things", [f"app.py:{n} in save"], us=50_000) for n in range(50)]
    [found] = findings(request(call("transaction write", *writes, layer="transaction", stack=ONCE)))
    assert (found.kind, found.where.line) == ("long-transaction", 5)
    starved = call("transaction write", layer="transaction", stack=ONCE, us=3 * 10**6, cpu=90_000)
    assert kinds(request(starved)) == ["slow-request"]


def at_sizes(make, sizes=(1, 2, 4)):
    traces = [make(size) for size in sizes]
    steps = {trace.trace_id: Step("step", n) for trace, n in zip(traces, sizes, strict=True)}
    return findings(*traces, steps=steps)


def test_growth_that_no_single_request_shows():
    [found] = at_sizes(lambda n: request(sql("SELECT things", ONCE, rows=n, objects=8 * n)))
    assert (found.kind, found.where.line, found.growth.per_item) == ("growth", 5, 8)


def test_growth_with_the_answer_is_healthy():
    assert not at_sizes(lambda n: request(sql("SELECT things", ONCE, objects=8 * n), items=n))


def test_growth_joins_the_finding_that_explains_it_also_without_given_sizes():
    [found] = findings(*(request(*[sql("SELECT rules", LOOP)] * n, items=n) for n in (2, 8, 16)))
    assert (found.kind, found.requests) == ("n-plus-one", 2)
    assert found.growth.points == ((2, 2), (8, 8), (16, 16))


def test_deep_and_circular_parents_end():
    trace = request(*[call("Core.get", stack=ONCE)] * 5000)
    for parent, child in zip(trace.spans, trace.spans[1:], strict=False):
        child.parent_id = parent.span_id
    ring = request(call("a"), call("b"))
    ring.spans[0].parent_id = ring.spans[1].span_id
    assert findings(trace, ring) == []


@pytest.mark.parametrize("tags", [{}, {"error": True, "error_type": "404"}])
def test_a_refused_request_is_no_point_on_a_curve(tags):
    def refused(n):
        return request(sql("SELECT things", ONCE, rows=n, objects=8 * n), http_status=404, **tags)

    assert not at_sizes(refused)
