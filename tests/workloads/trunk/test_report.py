import dataclasses
from pathlib import Path

import pytest

from neutron_perf.explaining.blame import stack_of
from neutron_perf.explaining.explanation import explain
from neutron_perf.results.model import Result, Sample, Settings
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.workloads import trunk as op
from neutron_perf.workloads.trunk.conclusions import conclude
from neutron_perf.workloads.trunk.report import report

LISTS = (op.LIST_PARENT, op.LIST_UNRELATED, op.LIST_UNKNOWN, op.LIST_ALL)


def titles(objects_by_operation):
    samples = [
        Sample(operation=operation, size=n, seconds=0.1, statements=20, objects=objects(n))
        for operation, objects in objects_by_operation.items()
        for n in (1, 2, 3, 4)
    ]
    result = conclude(Result(workload="trunk", samples=samples))
    return [card.title for s in report(result).sections if not s.detail for card in s.blocks]


def test_a_neutron_without_the_faults_is_not_said_to_have_them():
    assert titles(dict.fromkeys((op.ADD_ONE, op.BOOT_BIND, *LISTS), lambda n: 40)) == [
        "Adding a subport loads as much on a large trunk as on a small one",
        "Binding subports",
        "With 4 subports, the parent lists as cheaply as any port",
    ]


@pytest.mark.parametrize(
    ("each", "adding", "listing"),
    [
        (9, "adding N subports is quadratic", "loads more when it is a trunk's parent"),
        (1, "loads only 1 object for each subport", "loads only 1 object for each subport"),
    ],
)
def test_one_object_for_each_listed_subport_is_not_called_the_fault(each, adding, listing):
    growing = dict.fromkeys((op.ADD_ONE, op.LIST_PARENT), lambda n: 9 + each * n)
    first, second = titles(dict.fromkeys(LISTS, lambda n: 7) | growing)
    assert adding in first and listing in second


def test_an_unknown_count_gives_no_verdict_on_the_list():
    counts = dict.fromkeys(LISTS, lambda n: 7) | {op.LIST_PARENT: lambda n: None}
    assert titles(counts) == ["Listing a trunk's parent"]


@pytest.mark.parametrize(
    ("seconds", "title"),
    [
        (120, "About 8 subports fit the RPC timeout"),
        (3, "About 320 subports may fit the RPC timeout"),
        (0.1, "All 4,094 subports may fit the RPC timeout"),
    ],
)
def test_a_limit_beyond_what_was_measured_is_a_guess(seconds, title):
    samples = [Sample(operation=op.BOOT_BIND, size=16, seconds=seconds, objects=1)]
    result = Result(workload="trunk", settings=Settings(rpc_timeout_s=60), samples=samples)
    assert report(conclude(result)).sections[0].blocks[-1].title == title


def test_a_card_links_to_its_own_traces_call_when_the_findings_worst_is_elsewhere():
    traces = read_traces([Path(__file__).parents[3] / "traces/stock/add-subport-16.json"])
    [trace], findings = traces, explain(traces).findings
    elsewhere = [dataclasses.replace(each, trace_id="other", span_id="other") for each in findings]
    traced = {"request": trace.roots[0].name, "trace_id": trace.trace_id}
    sample = Sample(operation=op.ADD_ONE, size=16, seconds=1, objects=1, **traced)
    result = conclude(Result(workload="trunk", samples=[sample]))
    [link] = report(result, traces, elsewhere).sections[0].cited_traces()
    [call] = (span for span in trace.spans if span.span_id == link.span_id)
    assert link.line.function == "_extend_port_trunk_details" and link.line in stack_of(call)


def test_a_run_cut_off_among_its_first_lists_says_nothing_of_them():
    assert titles({op.LIST_PARENT: lambda n: 9 * n}) == []


def test_the_one_screen_does_not_hide_a_timeout():
    samples = [
        Sample(operation=op.BOOT_BIND, size=64, seconds=70, statements=9000, objects=7000),
        Sample(operation=op.BOOT_SETTLED, size=64, seconds=60, outcome="timeout"),
    ]
    screen = report(conclude(Result(workload="trunk", samples=samples))).screen
    assert "At N = 64 an RPC call timed out" in str(screen)


def test_the_screen_gives_an_effect_the_line_from_its_trace():
    traces = read_traces([Path(__file__).parents[3] / "traces/stock/bind-16-subports.json"])
    traced = {"request": op.BIND_HANDLER, "trace_id": traces[0].trace_id}
    sample = Sample(operation=op.BOOT_BIND, size=16, seconds=3, objects=1, **traced)
    result = conclude(Result(workload="trunk", samples=[sample]))
    card = report(result, traces, explain(traces).findings).screen[0]
    assert "Ml2Plugin.update_port for each subport" in card.title
    assert card.blocks[-1].text.startswith("neutron/services/trunk/rpc/server.py:")
