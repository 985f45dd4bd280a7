"""Which line of a stack is named for work that repeats, beside the nearest case that differs."""

import pytest

from neutron_perf.traces.frames import format_samples
from tests.explaining.synthetic import call, findings, request, sql
from tests.explaining.test_detectors import API, LIBRARY, LOOP, ONCE


def places(*traces):
    return [(found.kind, found.where.function) for found in findings(*traces)]


def shown(found):
    return {line.function for line in (found.where, *found.also)}


def test_helpers_of_one_function_that_runs_for_each_item_are_one_cause():
    rules = sql("SELECT rules", ["qos.py:20 in _rates", "qos.py:5 in describe", *LOOP])
    labels = sql("SELECT labels", ["qos.py:30 in _labels", "qos.py:6 in describe", *LOOP])
    [found] = findings(request(*[rules, labels] * 8))
    assert [line.line for line in (found.where, *found.also)] == [5, 6, 20, 30]
    assert places(request(*[rules] * 8)) == [("n-plus-one", "_rates")]


@pytest.mark.parametrize(("helper", "named"), [("_get_flags", "list_things"), ("_mark", "_mark")])
def test_a_function_that_calls_its_namesake_is_passed_over(helper, named):
    read = sql("SELECT nets", ["store.py:3 in get_flags", f"app.py:70 in {helper}", *LOOP])
    [found] = findings(request(*[read] * 8))
    assert found.where.function == named
    assert helper in shown(found)


@pytest.mark.parametrize(
    ("reader", "named"),
    [
        ("zones.py:9 in get_zones", "get_zones"),
        ("zones.py:9 in get_hosts", "_extend"),
        ("neutron/objects/host.py:9 in get_by_zone", "_extend"),
    ],
)
def test_an_extender_does_not_choose_how_often_it_runs(reader, named):
    read = sql("SELECT hosts", [LIBRARY, reader, "extra.py:4 in _extend", *LOOP])
    [found] = findings(request(*[call("extend Extra._extend", read, layer="extender")] * 8))
    assert found.where.function == named
    assert "_extend" in shown(found)


def test_a_needless_read_ranks_above_the_loop_over_its_rows():
    everything = sql("SELECT things", ONCE, rows=90, objects=90)
    checks = [sql("SELECT grants", ["app.py:40 in _may_see", *LOOP])] * 90
    assert [kind for kind, _ in places(request(everything, *checks))] == [
        "over-fetch",
        "n-plus-one",
    ]
    assert places(request(everything, *checks[:20]))[0][0] == "n-plus-one"


@pytest.mark.parametrize(
    ("tags", "size", "named"),
    [({"fields": 2}, 90, "get_things"), ({"fields": 2}, 9000, "_convert"), ({}, 90, "_convert")],
)
def test_a_loop_that_the_fields_cannot_need_is_the_fault_of_the_call(tags, size, named):
    stack = ["thing.py:8 in _convert@7", "plugin.py:3 in get_things", *API]
    listing = call("Core.get_things", *[sql("SELECT parts", stack)] * 60, stack=API, **tags)
    [found] = findings(request(listing, http_response_size=size))
    assert found.where.function == named
    assert "_convert" in shown(found)


@pytest.mark.parametrize(("calls", "named"), [(6000, "_hide"), (200, "check")])
def test_a_quick_function_is_not_blamed_for_how_often_it_is_called(calls, named):
    code = {"code_file": "policy.py", "code_line": 7, "code_function": "check"}
    samples = format_samples({"policy.py:9 in check\nhook.py:40 in _hide\nhook.py:5 in after": 9})
    checks = call("policy checks", us=190_000, calls=calls, own_samples=samples, **code)
    [found] = findings(request(checks, items=200))
    assert (found.kind, found.where.function) == ("cpu-bound", named)
    assert "check" in shown(found)


def test_one_sample_is_enough_to_name_the_loop_round_quick_calls():
    code = {"code_file": "policy.py", "code_line": 7, "code_function": "check"}
    sample = "1\nwithin\nhook.py:5 in after"
    checks = call("policy checks", us=190_000, calls=6000, own_samples=sample, **code)
    assert places(request(checks, items=200)) == [("cpu-bound", "after")]


def test_an_accessor_with_a_second_caller_is_passed_over():
    def read(*callers):
        return sql("SELECT nets", ["app.py:70 in _get_mtu", *callers])

    [found] = findings(request(read("app.py:80 in _check", *ONCE), *[read(*LOOP)] * 8))
    assert found.where.function == "list_things"
    assert "_get_mtu" in shown(found)


@pytest.mark.parametrize(("caller", "named"), [("convert", "_fill"), ("describe", "describe")])
def test_a_librarys_loop_is_named_if_its_caller_only_hands_on(caller, named):
    library = ["neutron_lib/base.py:8 in _fill@7", "neutron_lib/base.py:2 in convert"]
    read = sql("SELECT parts", [LIBRARY, *library, f"thing.py:4 in {caller}", *LOOP])
    [found] = findings(request(*[read] * 8))
    assert found.where.function == named
    assert caller in shown(found)


def test_a_memory_jump_shows_no_plan():
    trace = request(sql("SELECT things", ONCE, db_plan="SCAN things"), memory_growth=2**26)
    trace.spans[0].tags["neutron_perf.memory_span"] = trace.spans[1].span_id
    [found] = findings(trace)
    assert (found.kind, found.subject, found.plan) == ("memory-jump", "SELECT things", None)


@pytest.mark.parametrize("module", ["visibility", "sparse_loading", "port_batch"])
def test_a_helper_that_the_patches_add_is_passed_over(module):
    read = sql("SELECT nets", [f"neutron/db/{module}.py:3 in narrow", *LOOP])
    assert places(request(*[read] * 8)) == [("n-plus-one", "list_things")]
