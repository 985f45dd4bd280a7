"""Timelines and stages, from events whose times are known."""

import io

import pytest
from rich.console import Console

from neutron_perf.explaining.facts.provisioning import (
    Event,
    port_events,
    provisioning_of,
    summarize,
    timelines,
)
from neutron_perf.render.page import page_of
from neutron_perf.render.terminal import print_sections
from neutron_perf.results.report.provisioning import provisioning_sections, verdict
from tests.explaining.synthetic import call, request

NAMES = {
    "requested": "binding requested",
    "details": "details fetched",
    "reported": "reported up",
    "taken": "report taken",
    "l2": "L2 block lifted",
    "dhcp": "DHCP block lifted",
    "active": "ACTIVE",
    "nova": "Nova notified",
}


def story(port_id, service="neutron-api", **seconds):
    return [
        Event(int(time * 1e6), NAMES.get(name, name), port_id, service, "0" * 32)
        for name, time in seconds.items()
    ]


def stages(events):
    (timeline,) = timelines(events)
    return {stage: time_us / 1e6 for stage, time_us in timeline.stages.items()}


def mark(event):
    return call(f"port {event}", layer="port", us=0, port_event=event, port_id="p")


def test_a_handler_says_when_the_report_was_sent_and_taken():
    trace = request(call("x", us=700), mark("l2_lifted"), layer="rpc-handler", queue_wait_us=300)
    start = trace.roots[0].start_us
    assert {event.name: event.time_us - start for event in port_events(trace)} == {
        "reported up": -300,
        "report taken": 0,
        "L2 block lifted": 700,
    }


def test_only_a_binding_through_the_api_starts_a_timeline():
    through_rpc = request(mark("bound"), mark("active"), layer="rpc-handler")
    assert provisioning_of([through_rpc]) == []
    assert provisioning_of([request(mark("bound"))]) == []
    (level,) = provisioning_of([request(call("x", mark("bound"), us=500), mark("active"))])
    assert level.stages == {"binding": 0, "activation": 0.0005}


def test_a_loop_of_parents_ends():
    trace = request(call("x", mark("active")))
    trace.spans[1].parent_id = trace.spans[2].span_id
    assert [event.name for event in port_events(trace)] == ["ACTIVE"]


@pytest.mark.parametrize(("dhcp", "waited", "activation"), [(3, 0, 4), (8, 3, 1)])
def test_dhcp_counts_only_where_it_outlasts_l2(dhcp, waited, activation):
    events = story("p", created=0, requested=1, bound=2, l2=5, dhcp=dhcp, active=9, nova=11)
    assert stages(events) == {
        "binding": 1,
        "l2_block": 3,
        "dhcp_block": waited,
        "activation": activation,
        "nova": 2,
    }


def test_a_block_that_came_back_counts_until_its_last_lifting_before_active():
    events = story("p", requested=0, bound=1, l2=2, active=5) + story("p", l2=4) + story("p", l2=9)
    assert stages(events) == {"binding": 1, "l2_block": 3, "activation": 1}


def test_stages_add_up_when_another_clock_is_ahead():
    events = story("p", requested=0, bound=1, details=7, l2=3, active=4)
    assert sum(stages(events).values()) == 4


def test_each_binding_has_a_timeline_and_repeated_events_count_once():
    first = story("p", requested=0, bound=1, active=2)
    events = first + first + story("p", requested=10, bound=11, active=15)
    assert [each.total_us for each in timelines(events)] == [2e6, 5e6]


def test_concurrency_is_inferred_from_the_ports_under_way():
    events = story("alone", requested=0, active=1) + story("lost", requested=2)
    for number in range(4):
        events += story(f"p{number}", requested=10 + number, active=20)
    levels = summarize(timelines(events))
    found = [(level.concurrency, level.ports, level.unfinished) for level in levels]
    assert found == [(1, 3, 1), (2, 1, 0), (4, 2, 0)]


@pytest.fixture
def levels():
    events = story("warm-up", requested=0, bound=50, active=99)
    events += story("a", requested=0, bound=2, reported=2, taken=2.5, active=3, nova=4)
    events += story("b", requested=0, bound=4, reported=4, taken=6, active=7, nova=17)
    events += story("<c>\x1b", "<i>", requested=0, bound=2, reported=2, taken=8, active=9)
    events += story("lost", requested=0, bound=1)
    return summarize(timelines(events), {"a": 1, "b": 8, "<c>\x1b": 8, "lost": 8})


def test_means_by_the_given_concurrency(levels):
    high = levels[1]
    assert (high.ports, high.unfinished, high.mean_seconds, high.p95_seconds) == (3, 1, 8, 9)
    assert high.stages == {"binding": 3, "wiring": 0, "queue": 4, "activation": 1, "nova": 10}
    assert verdict(levels) == (
        "At concurrency 8 a port takes 8.0 s to become ACTIVE. The largest stage is report in the "
        "queue, with 50 %. From concurrency 1, report in the queue grows the most: 500 ms to 4.0 s."
    )


def test_the_terminal_shows_each_level_and_what_is_simulated(levels):
    console = Console(file=io.StringIO(), width=100)
    print_sections(console, provisioning_sections(levels, "simulated"))
    shown = console.file.getvalue()
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert {"report in the queue 500 ms 4.0 s", "not seen ACTIVE 0 1"} <= set(lines)
    assert "The agent is simulated" in " ".join(lines)
    assert "<c>\\x1b" in shown


def test_the_page_keeps_text_as_text(levels):
    page = page_of("", provisioning_sections(levels, "ovn"))
    assert "&lt;c&gt;" in page and "&lt;i&gt;" in page
    assert "Nova is simulated" in page


def test_a_level_at_which_no_port_finished():
    levels = summarize(timelines(story("lost", requested=0, bound=1)), {"lost": 4})
    assert "No port was seen to become ACTIVE." in page_of("", provisioning_sections(levels))
