"""Commands, scans and the parts of a transaction, with real ovsdbapp and a real ovsdb-server."""

import gc
import signal
import subprocess
import sys
import threading
import traceback
from collections import Counter

import pytest
import sqlalchemy
from ovsdbapp.backend.ovs_idl import idlutils
from ovsdbapp.exceptions import TimeoutException

from neutron_perf import explain
from neutron_perf.basics.errors import UserError
from neutron_perf.compare.noise import CountChange
from neutron_perf.compare.statements import statement_changes
from neutron_perf.counters.model import Usage
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.explaining import explanation
from neutron_perf.explaining.sizes import Step
from neutron_perf.lab.process import daemons
from neutron_perf.probes import catalog
from neutron_perf.probes.ovn import commands, scans, transactions
from neutron_perf.recording import blocks, spans
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.tracer import TRACER
from neutron_perf.runtime.threads import frames_of_others
from neutron_perf.testing import assert_growth, budget, measure
from neutron_perf.testing.baseline_file import BaselineFile
from neutron_perf.testing.baselines import Perf
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer
from tests.lab.traces import in_layer
from tests.probes import northbound
from tests.probes.northbound import BURN_US, Calling, burn, switch_with_ports


@pytest.fixture
def server():
    try:
        daemons.require(["ovsdb-server", "ovn-northd"], "this test")
    except UserError as error:
        pytest.skip(str(error))
    with daemons.lone_switch_database() as running:
        schema = daemons.find_schema("ovn-northd", "ovn", "ovn-nb.ovsschema")
        running.start_database("nb", "nb", schema)
        yield running


@pytest.fixture
def api(server):
    with measure():  # It turns the probes on.
        api = northbound.connect(server.address("nb"))
    gc.disable()  # One full collection of pytest's objects would outweigh a command's CPU time.
    yield api
    gc.enable()
    api.ovsdb_connection.stop(60)
    assert catalog.installed["ovsdb"].on


def in_full(work):
    with measure() as cost:
        work()
    return cost.trace


def in_brief(work):
    """As a request that nobody asked to trace."""
    run = TRACER.start(None, SpanLabel("PUT /a", Layer.API))
    run.ledger.group.max_spans = run.ledger.group.unfolded_spans = 1000
    with blocks.running(run):
        work()
    assert not run.ledger.detailed
    return spans.to_trace([run.ledger], TRACER.process)


recordings = pytest.mark.parametrize("record", [in_full, in_brief])


def found(trace):
    return [(each.kind, each.where.function) for each in explain(trace) if each.kind in BY_COUNTS]


BY_COUNTS = {"ovsdb-per-item", "ovsdb-transactions", "idl-scan", "n-plus-one"}


def delete_each(api, switch, ports):
    with api.transaction(check_error=True) as txn:
        for number in range(ports):
            txn.add(api.lsp_del(f"{switch}-{number}", switch))


def commit_each(api, names):
    for name in names:
        api.ls_add(name).execute(check_error=True)


def find_port(api):
    return api.db_find_rows("Logical_Switch_Port", ("type", "=", "s3cret")).execute()


def find_for_each(api):
    for _ in range(5):
        find_port(api)


@recordings
def test_a_commands_python_is_the_callers_cpu_and_no_wait(api, record):
    def queue_it():
        Calling(api, burn).execute(check_error=True)

    trace = record(queue_it)
    [command], [whole] = in_layer(trace, Layer.OVSDB_COMMAND), in_layer(trace, Layer.OVSDB)
    assert command.parent_id == whole.span_id
    assert whole.start_us <= command.start_us <= command.end_us <= whole.end_us
    assert trace.costs.cpu_us >= whole.costs.cpu_us >= command.costs.cpu_us >= 0.95 * BURN_US
    assert trace.costs.cpu_us < 2 * command.costs.cpu_us
    [python] = [each for each in explain(trace) if each.kind == "ovsdb-python"]
    assert (python.where.function, python.also[0].function) == ("run_idl", "queue_it")
    assert "cpu-bound" not in [each.kind for each in explain(trace)]


def held_up(api, until, release):
    """A transaction that waits for at least 0.3 s from the moment that `until` holds."""

    def let_go():
        northbound.wait_for(until)
        threading.Event().wait(0.3)
        release()

    releasing = threading.Thread(target=let_go)
    releasing.start()
    trace = in_full(api.ls_add().execute)
    releasing.join()
    [whole] = in_layer(trace, Layer.OVSDB)
    parts = {s.name: s.duration_us for s in trace.spans if s.parent_id == whole.span_id}
    return parts, whole.duration_us - sum(parts.values())


def test_a_wait_behind_another_transaction_is_the_queue(api):
    begun, may_end = threading.Event(), threading.Event()
    other = threading.Thread(target=Calling(api, lambda: [begun.set(), may_end.wait()]).execute)
    other.start()
    begun.wait()
    parts, _ = held_up(api, api.ovsdb_connection.txns.full, may_end.set)
    other.join()
    assert parts["wait ovsdb queue"] >= 300_000


def test_what_the_parts_leave_is_the_servers_answer(api, server):
    process = server.supervisor.children["nb"].process

    def waits_for_the_answer():
        with frames_of_others() as frames:
            stack = traceback.walk_stack(frames[api.ovsdb_connection.thread.ident])
            return {"commit_block", "block"} <= {frame.f_code.co_name for frame, _ in stack}

    process.send_signal(signal.SIGSTOP)
    _, answer_us = held_up(api, waits_for_the_answer, lambda: process.send_signal(signal.SIGCONT))
    assert answer_us >= 250_000


def test_a_connection_that_waits_for_other_threads_does_not_blame_the_server(api, monkeypatch):
    def yield_to_a_busy_thread():
        busy = threading.Thread(target=burn)
        busy.start()
        busy.join()

    monkeypatch.setattr(api.idl, "cooperative_yield", yield_to_a_busy_thread)
    trace = in_brief(api.ls_add().execute)
    [client] = in_layer(trace, Layer.OVSDB_CLIENT)
    assert client.duration_us >= client.count(tag.OWN_GIL_US) >= 0.9 * BURN_US > client.costs.cpu_us


def test_a_transaction_that_times_out_shows_the_command_that_still_runs(api):
    may_end = threading.Event()
    txn = api.create_transaction(check_error=True)
    txn.add(Calling(api, may_end.wait))
    real_get = txn.results.get

    def give_up(timeout):
        northbound.wait_for(lambda: may_end._cond._waiters)
        return real_get(timeout=0.1)

    txn.results.get = give_up
    with measure() as cost, pytest.raises(TimeoutException):
        txn.commit()
    may_end.set()
    [command] = in_layer(cost.trace, Layer.OVSDB_COMMAND)
    assert command.duration_us >= 100_000
    assert cost.ovsdb_commands == 1


def test_a_request_that_hangs_in_a_command_names_it_and_its_line(api):
    begun, may_end, partial = threading.Event(), threading.Event(), []
    run = TRACER.start(None, SpanLabel("PUT /a", Layer.API))

    def report():
        begun.wait()
        run.tag_samples()
        partial.append(spans.to_partial_trace(run.ledger, TRACER.process))
        may_end.set()

    def queue_it():
        Calling(api, lambda: [begun.set(), may_end.wait()]).execute()

    threading.Thread(target=report).start()
    with blocks.running(run):
        queue_it()
    [hang] = [each for each in explain(partial) if each.kind == "hang"]
    assert (hang.where.function, hang.evidence["command"]) == ("queue_it", "ovsdb command Calling")


def test_sql_within_a_command_is_the_callers(api, tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db")

    def read():
        with engine.connect() as connection:
            connection.execute(sqlalchemy.text("SELECT 1 UNION SELECT 2")).all()

    read()
    with measure() as here:
        read()
    with measure() as there:
        Calling(api, read).execute(check_error=True)
    engine.dispose()
    assert (there.statements, there.rows) == (here.statements, here.rows) == (1, 2)


@recordings
def test_a_command_per_item_names_its_loop(api, record):
    switch = switch_with_ports(api, "s3cret", 40)
    trace = record(lambda: delete_each(api, switch, 40))
    assert trace.ovsdb_counts == {"ovsdb_commands": 40, "idl_rows": sum(range(41))}
    assert found(trace) == [("ovsdb-per-item", "delete_each")]
    assert "s3cret" not in str(trace)


@recordings
def test_a_transaction_per_item_names_its_loop(api, record):
    assert found(record(lambda: commit_each(api, "abc"))) == [("ovsdb-transactions", "commit_each")]
    assert found(record(lambda: switch_with_ports(api, "few", 5))) == []


@recordings
def test_a_scan_names_its_line_or_the_loop_that_repeats_it(api, record):
    switch_with_ports(api, "s", 500)
    once, often = record(lambda: find_port(api)), record(lambda: find_for_each(api))
    assert once.ovsdb_counts == {"ovsdb_commands": 1, "idl_rows": 500}
    assert found(once) == [("idl-scan", "find_port")]
    assert found(often) == [("idl-scan", "find_for_each")]
    assert "s3cret" not in str(once)

    def one():
        idlutils.row_by_value(api.idl, "Logical_Switch_Port", "type", "none", None)

    def another():
        idlutils.row_by_value(api.idl, "Logical_Switch_Port", "type", "none", None)

    assert found(record(one)) == [("idl-scan", "one")]
    [lookup] = [f for f in explain(record(lambda: [one(), another()])) if f.kind == "idl-scan"]
    assert lookup.where.file == "ovsdbapp/backend/ovs_idl/idlutils.py"
    assert record(lambda: api.lookup("Logical_Switch_Port", "s-7")).ovsdb_counts["idl_rows"] == 0


def test_a_small_scan_that_grows_with_the_cloud_is_found(api):
    traces = []
    for size in (40, 80, 160):
        switch_with_ports(api, f"s{size}", size)
        traces.append(in_full(lambda: find_port(api)))
    steps = {each.trace_id: Step("find", 100 * 2**n, True) for n, each in enumerate(traces)}
    assert found(traces) == []
    [scan] = [f for f in explanation.explain(traces, steps).findings if f.kind == "idl-scan"]
    assert scan.growth.points == ((100, 40), (200, 120), (400, 280))


def test_a_full_trace_keeps_exact_totals(api):
    with blocks.capture("many", max_spans=10) as captured:
        commit_each(api, map(str, range(30)))
    assert len(captured.trace().spans) <= 15
    assert captured.trace().ovsdb_counts["ovsdb_commands"] == 30


def test_budgets_and_growth(api):
    def build(size):
        return switch_with_ports(api, f"s{len(api.ls_list().execute())}", size), size

    built = build(4)
    with (
        pytest.raises(AssertionError, match=r"(?s)4 OVSDB commands.*LspDelCommand.*delete_each"),
        budget(ovsdb_commands=3),
    ):
        delete_each(api, *built)
    limits = {"ovsdb_commands": 1, "sizes": (4, 8)}
    assert_growth(build, lambda built: delete_each(api, *built), **limits)
    with pytest.raises(AssertionError, match=r"(?s)IDL rows grow by 6.5.*Logical_Switch.ports"):
        assert_growth(build, lambda built: delete_each(api, *built), idl_rows=1, **limits)


def test_baselines_and_compare_name_the_command(api, tmp_path):
    file = BaselineFile(tmp_path / "test.perf.yaml")
    with Perf(file, "t", update=True).baseline() as before:
        commit_each(api, "a")
    assert "OVSDB LsAddCommand: [1, 0]" in file.path.read_text()
    with Perf(file, "t").baseline():
        commit_each(api, "b")
    with (
        pytest.raises(AssertionError, match=r"(?s)OVSDB commands 1 -> 2.*2 times by .*commit_each"),
        Perf(file, "t").baseline() as after,
    ):
        commit_each(api, "cd")
    same, more = CountChange(0, 0, 0), CountChange(1, 2, 1)
    counts = {"statements": same, "idl_rows": same, "ovsdb_commands": more}
    [change] = statement_changes(counts, before.trace.spans, after.trace.spans)
    assert (change.fingerprint, change.kind) == ("OVSDB LsAddCommand", "grew")
    assert change.where.function == "commit_each"


SABOTAGED = [
    *((commands, name) for name in ("_made", "_open", "label_of")),
    *((scans, name) for name in ("_note", "_add_time", "_reader")),
    *((transactions._Errand, name) for name in ("__init__", "begin", "collect")),
    (transactions, "adopt"),
]


def test_a_fault_of_ours_changes_no_answer(api, monkeypatch):
    def raising(*args):
        raise RuntimeError

    probe, faults = catalog.installed["ovsdb"], []
    monkeypatch.setattr(probe, "fail", lambda: faults.append(name))
    for owner, name in SABOTAGED:
        with monkeypatch.context() as patched, measure():
            patched.setattr(owner, name, raising)
            assert len(api.lsp_list(switch_with_ports(api, name, 2)).execute()) == 2
            assert api.ls_list().execute()
    assert set(faults) == {name for _, name in SABOTAGED}


@pytest.mark.parametrize("threads", ["threads", "eventlet"])
def test_the_counters_have_the_cpu_once_and_the_connections_events(server, tmp_path, threads):
    program = [sys.executable, "-W", "ignore", northbound.__file__]
    command = [*program, server.address("nb"), tmp_path, threads]
    process_us = int(subprocess.check_output(command, timeout=600))
    tables = CounterFolder(tmp_path).totals().tables
    rows = {key[0]: Usage.from_row(row) for key, row in tables["operations"].items()}
    request = rows["PUT /a"]
    assert 0.95 * process_us <= sum(usage.cpu_us for usage in rows.values()) <= process_us
    assert request.cpu_us + sum(request.waits) <= 1.02 * request.time_us
    events, others = Counter(), Counter()
    for (event, operation), row in tables["events"].items():
        (events if operation == "PUT /a" else others)[event] += Usage.from_row(row).calls
    # The neighbour's CPU time is not the command's, although they share a thread under eventlet.
    code = {key[0]: Usage.from_row(row).time_us for key, row in tables["code"].items()}
    assert 0.95 * BURN_US <= code["ovsdb command Calling"] < 1.8 * BURN_US
    assert request.cpu_us >= 0.95 * events["ovsdb_cpu_us"] >= 0.9 * BURN_US
    assert (events["ovsdb_transactions"], events["ovsdb_commands"]) == (3, 33)
    assert events["idl_rows"] >= 30
    # The switch, the switch again with its 30 ports, and all 31 once more after the reconnect.
    assert others == {"idl_updates": 1 + 31 + 31, "ovsdb_reconnects": 1, "hash_ring_unowned": 1}
