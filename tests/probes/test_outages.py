"""A probe that is off is named, its counts are not given as 0, and it comes back."""

import dataclasses
import gc
import sys

import pytest
import sqlalchemy as sa

from neutron_perf.lab import Lab
from neutron_perf.probes import catalog
from neutron_perf.probes.base import Probe
from neutron_perf.probes.database import statements
from neutron_perf.probes.process import interpreter
from neutron_perf.recording import outages
from neutron_perf.recording.blocks import capture
from neutron_perf.traces import headers
from neutron_perf.traces import tags as tag
from tests.lab.client import Api
from tests.lab.traces import whole_trace


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock by which probes fall due. Other tests see none of these outages."""
    monkeypatch.setattr(outages, "_back_at", {})
    monkeypatch.setattr(outages, "resting", set())

    def pass_seconds(seconds):
        for switch in outages.resting:
            switch._due -= seconds * 10**9

    return pass_seconds


def fail(*arguments):
    raise KeyError


def test_one_fault_makes_counts_unknown_only_while_the_probe_rests(wait, monkeypatch):
    catalog.install(["sql", "orm"])
    monkeypatch.setattr(outages, "FIRST_REST_S", 200)

    def trace():
        with capture("block") as captured, sa.create_engine("sqlite://").connect() as connection:
            connection.exec_driver_sql("SELECT 1").all()
        return captured.trace()

    with monkeypatch.context() as broken:
        broken.setattr(statements, "_begin", fail)
        failed = trace()
    resting = trace()
    wait(outages.LONGEST_REST_S)
    outages.wake_those_due()
    mended = trace()

    for each in (failed, resting):
        assert each.probes_off == {"sql"}
        assert each.unknown_counts == {"statements", "rows", "db_us", "examined"}
        assert each.spans[0].tags.keys() & {tag.STATEMENTS, tag.ROWS, tag.OBJECTS} == {tag.OBJECTS}
    assert (mended.probes_off, mended.costs.statements) == (set(), 1)


def test_work_that_spans_an_outage_names_it(wait):
    probe = Probe("example")
    with capture("block") as captured:
        probe.safely(fail)
        wait(1)
        assert probe.safely(str, 7) == "7"
    assert captured.trace().probes_off == {"example"}


def test_the_rest_doubles_up_to_a_limit_and_starts_afresh_after_a_calm(wait):
    switch = outages.Switch("example")
    assert [switch.rest() for _ in range(10)] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 256]
    wait(100)
    assert not switch.wake_if_due()
    wait(outages.LONGEST_REST_S + outages.CALM_S)
    assert switch.wake_if_due()
    assert switch.rest() == 1


def test_a_resting_probe_still_attaches_and_one_that_cannot_stays_off(wait):
    probe, attached = Probe("example"), []
    probe.safely(fail)
    probe.attach(attached.append, "plugin")
    assert attached == ["plugin"]
    wait(1000)
    probe.attach(fail)
    assert not probe.wake_if_due()


def test_a_fault_in_a_collection_is_not_printed(wait, monkeypatch):
    printed = []
    monkeypatch.setattr(sys, "unraisablehook", printed.append)
    monkeypatch.setattr(interpreter, "_time_collection", fail)
    catalog.install(["runtime"])
    with capture("block") as captured:
        gc.collect()
    wait(outages.LONGEST_REST_S)
    outages.wake_those_due()
    assert (printed, captured.trace().probes_off) == ([], {"runtime"})
    assert tag.GC_US not in captured.trace().spans[0].tags


def test_a_probe_that_does_not_fit_is_off(wait, monkeypatch):
    monkeypatch.setattr(catalog, "installed", {})
    catalog.install(["no_such_probe"])
    with capture("block") as captured:
        pass
    assert captured.trace().probes_off == {"no_such_probe"}


def test_neutron_gives_no_figure_of_a_disabled_probe(lab_settings):
    config = {"neutron_perf": {"disabled_probes": "sql"}}
    with Lab(dataclasses.replace(lab_settings, config=config)) as lab:
        response = Api(lab, "admin", traced=True).request("GET", "networks")
        trace = whole_trace(lab, response.headers[headers.TRACE_ID])
    timing = response.headers[headers.SERVER_TIMING].split(", ")
    assert {entry.partition(";")[0] for entry in timing} == {"total", "cpu", "objects"}
    assert trace.probes_off == {"sql"}
    assert not any(tag.STATEMENTS in span.tags for span in trace.spans)
    assert trace.spans[0].process.tags[tag.CHANGED_FILES] == 0
