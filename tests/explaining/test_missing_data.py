import json
from pathlib import Path

import pytest

import neutron_perf
from neutron_perf.cli.main import main
from neutron_perf.explaining.missing_data import NAMED_TRACES, MissingData
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer
from neutron_perf.traces.model import Process, Trace
from neutron_perf.workloads.driver import trace_trimming
from tests.explaining.synthetic import call, request, sql

RECORDED = Path(__file__).parents[2] / "traces"
READ = sql("SELECT things", ["app.py:5 in show"])


def recorded(name):
    return neutron_perf.read_traces(RECORDED / "stock" / f"{name}.json")[0]


def without(trace, is_lost):
    return Trace(trace.trace_id, [span for span in trace.spans if not is_lost(span)])


def said(*traces):
    missing = MissingData()
    for trace in traces:
        missing.add(trace)
    return "\n".join(missing.warnings())


def agents_call(service="neutron-openvswitch-agent", **tags):
    handler = call("rpc sync", READ, layer="rpc-handler", entry=True, queue_wait_us=5)
    trace = request(call("call sync", handler, layer="rpc-client", **tags), layer="task")
    for span in trace.spans[:2]:
        span.process = Process(service, {tag.FORMAT: 1})
    return trace


def test_whole_traces_raise_no_alarm():
    from_a_client = recorded("list-parent-2")
    from_a_client.roots[0].parent_id = "f" * 16
    counts_only = request(statements=40, counts_only=True)
    assert not said(*neutron_perf.read_traces(RECORDED), from_a_client, counts_only, agents_call())


def test_a_trimmed_trace_is_whole(monkeypatch):
    monkeypatch.setattr(trace_trimming, "DETAILED_SPANS", 10)
    first, second = recorded("add-subport-2"), recorded("add-subport-16")
    trimmed = trace_trimming.join_trimmed(first.trace_id, [first, second])
    assert len(trimmed.spans) == len(first.spans) + 2
    assert not said(trimmed)


def test_the_loss_of_any_one_span_is_noticed():
    trace = recorded("list-parent-16")
    last = max(trace.spans, key=lambda span: span.span_id)
    for lost in trace.spans:
        if lost is not last or last.layer == "sql":  # Nothing refers to a last leaf without SQL.
            assert "spans are missing" in said(without(trace, lost.__eq__)), lost.name


def test_it_says_what_is_missing():
    trace = request(call("Core.get", call("Core.inner", READ), READ, READ))
    assert said(without(trace, lambda s: s.name == "Core.get")).endswith(
        "there is no parent for Core.inner and 2 other spans; "
        "there is no span for 3 statements of GET /v2.0/things"
    )
    assert said(without(trace, lambda s: s.layer == "api")).endswith("no parent for Core.get")
    assert said(without(trace, trace.spans[-1].__eq__)).endswith("1 statement of Core.get")
    policy = without(recorded("list-parent-16"), lambda s: s.name.startswith("extend Trunk"))
    assert "of 59 are lost" in said(policy)


def test_the_part_of_a_process_is_missing():
    def is_servers(span):
        return span.layer in ("rpc-handler", "sql")

    assert "handled call sync has no part" in said(without(agents_call(), is_servers))
    assert "no parent for rpc sync" in said(without(agents_call(), lambda s: not is_servers(s)))
    assert not said(without(agents_call(error=True), is_servers))
    assert not said(without(agents_call("neutron-server"), is_servers))


def test_many_broken_traces_are_counted():
    broken = [without(request(READ), lambda s: s.layer == "sql") for _ in range(NAMED_TRACES + 2)]
    assert said(*broken).splitlines()[NAMED_TRACES:] == ["spans are missing from 2 more traces too"]


def test_every_medium_says_so_and_the_check_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    whole = recorded("list-unrelated-16")
    Path("t.json").write_bytes(jaeger_writer.dumps(whole))
    assert main(["explain", "t.json", "--check"]) == 0
    Path("t.json").write_bytes(jaeger_writer.dumps(without(whole, lambda s: "SELECT" in s.name)))
    assert main(["explain", "t.json"]) == 0
    capsys.readouterr()

    assert main(["explain", "t.json", "--check", "--json", "--html", "page.html"]) == 1
    out, err = capsys.readouterr()
    document = json.loads(out)
    [warning] = document["warnings"]
    assert (document["findings"], document["traces_with_lost_spans"]) == ([], 1)
    assert warning in err
    assert warning[1:] in Path("page.html").read_text()
    with pytest.warns(UserWarning, match="spans are missing"):
        neutron_perf.explain(neutron_perf.read_traces("t.json"))
