"""Real Neutron's start, with no option set for it."""

import dataclasses
import json
from collections import Counter
from pathlib import Path

import pytest

from neutron_perf.cli.main import main
from neutron_perf.explaining.explanation import explain
from neutron_perf.lab import Lab
from neutron_perf.probes.base import Probe
from neutron_perf.probes.process import start_up
from neutron_perf.recording.run import RUN
from neutron_perf.runtime import process
from neutron_perf.traces import tags as tag
from neutron_perf.traces.trace_reader import read_traces
from tests.lab.traces import eventually
from tests.probes.starter import READS

pytestmark = pytest.mark.releases


def starts(lab):
    files = [f for f in lab.trace_folder.glob("*.json") if '"start-up' in f.read_text()]
    parts = [part for file in files for part in lab.trace_folder.glob(f"{file.name[:32]}*.json")]
    return list(read_traces(set(parts))) if parts else []


def rows(lab, capsys):
    choice = "--since", "1d", "--operation", "start-up *"
    main(["top", str(lab.counters_folder), "--json", *choice])
    return {row["name"]: row for row in json.loads(capsys.readouterr().out or "{}").get("rows", ())}


def test_with_the_driver_it_sees_the_type_drivers_fill_their_tables(lab):
    [trace] = eventually(lambda: starts(lab))
    [root] = trace.roots
    assert tag.UNSEEN_PLUGINS not in root.tags
    assert root.count(tag.UNSEEN_US) > 0 and root.count(tag.UNSEEN_CPU_US) > 0
    assert any("in _sync_vlan_allocations" in span.text(tag.STACK) for span in trace.spans)
    explanation = explain([trace])
    assert not [each for each in explanation.findings if "repeats" in each.evidence]
    assert any("cannot see its first" in warning for warning in explanation.warnings)


def test_forked_workers_do_not_count_their_parents_start(real_lab, capsys):
    def all_started():
        found = rows(real_lab, capsys)
        names = ("neutron-api", "neutron-rpc-server", "RpcWorker")
        return found if all(f"start-up {name}" in found for name in names) else None

    counted = eventually(all_started)
    roots = [trace.roots[0] for trace in starts(real_lab)]
    assert max(Counter(root.process.tags[tag.PID] for root in roots).values()) == 1
    parents = [root for root in roots if root.name == "start-up neutron-rpc-server"]
    parent, worker = counted["start-up neutron-rpc-server"], counted["start-up RpcWorker"]
    assert parent["calls"] == len(parents)
    assert parent["statements"] == sum(root.costs.statements for root in parents) > 0
    # The imports, which are most of a start's CPU time, are in the parent's row and in no other.
    assert parent["cpu_us"] > parents[0].count(tag.UNSEEN_CPU_US) > worker["cpu_us"]


def test_a_start_has_left_the_process_before_it_forks(monkeypatch):
    probe, wraps, order = Probe("start_up"), {}, []
    monkeypatch.setattr(probe, "patch", wraps.__setitem__)
    monkeypatch.setattr(probe, "finish", lambda run: order.append("end"))
    monkeypatch.setattr(process, "flush_sinks", lambda: order.append("flush"))
    monkeypatch.setattr(start_up, "_open", [RUN.get()])
    start_up.install(probe)
    launch = wraps["neutron.service:_start_workers"](lambda: order.append("fork"))
    launch()
    launch()
    assert order == ["end", "flush", "fork", "fork"]


def test_the_plugin_alone_follows_threads_and_says_what_it_missed(lab_settings):
    settings = dataclasses.replace(
        lab_settings,
        driver=False,
        load_first=True,
        service_plugins=("tests.probes.starter.Starter",),
        python_path=[Path(__file__).parents[2]],
        config={"neutron_perf": {"partial_after_seconds": 1}},
    )

    def whole():
        for trace in starts(lab):
            entries = {span.name: span for span in trace.spans if tag.ENTRY in span.tags}
            ended = [span for span in entries.values() if tag.PARTIAL not in span.tags]
            if len(ended) == 2:
                return trace, entries
        return None

    with Lab(settings) as lab:
        trace, entries = eventually(whole)
    assert entries["thread sync"].costs.statements >= READS
    assert "thread idle" not in entries
    explanation = explain([trace])
    loops = [each for each in explanation.findings if each.kind == "n-plus-one"]
    assert [each.where.function for each in loops] == ["read_one_by_one"]
    assert "hang" not in [each.kind for each in explanation.findings]
    assert any("Ml2Plugin had started by then" in each for each in explanation.warnings)
