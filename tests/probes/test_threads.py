"""Traces and counters follow a request's own work into other threads, and nobody else's."""

import json
import time
import uuid

import pytest

from neutron_perf.counters.model import Usage
from neutron_perf.counters.store.layout import SLOTS
from neutron_perf.counters.store.reader import CounterFolder
from tests.lab.client import Api
from tests.probes.traces import NewTraces, beneath, eventually, named, trace_of

pytestmark = pytest.mark.releases


@pytest.mark.parametrize("action", ["thread", "late_thread", "pool stdlib", "pool futurist"])
def test_a_trace_follows_into_a_thread(witnessed_lab, admin, do, action):
    assert do(f"{action} agents").ok
    trace = trace_of(witnessed_lab, admin.trace_id, "thread query")
    (thread,) = named(trace.spans, "thread query")
    assert named(beneath(trace, thread), "SELECT agents")
    assert thread.parent_id == named(trace.spans, "callback Witness.act")[0].span_id


@pytest.mark.parametrize("pool", ["stdlib", "futurist"])
def test_a_pooled_thread_keeps_no_old_trace(witnessed_lab, admin, do, pool):
    new = NewTraces(witnessed_lab)
    assert do(f"pool {pool} agents").ok
    assert do(f"pool {pool} routers", Api(witnessed_lab)).ok
    assert do(f"pool {pool} trunks").ok
    trace_of(witnessed_lab, admin.trace_id, "SELECT trunks")
    tables = {"SELECT agents", "SELECT routers", "SELECT trunks"}
    seen = [sorted(tables & {span.name for span in trace.spans}) for trace in new.all()]
    assert sorted(filter(None, seen)) == [["SELECT agents"], ["SELECT trunks"]]


def test_a_batching_thread_is_followed_for_its_first_batch_only(witnessed_lab, admin, do):
    assert do("batches").ok
    trace = trace_of(witnessed_lab, admin.trace_id, "SELECT agents")
    assert not named(trace.spans, "SELECT routers")


def test_each_run_of_a_task_is_a_trace_of_its_own(witnessed_lab, do, configure):
    configure(sample_rate=1, include="task *")
    new = NewTraces(witnessed_lab)
    assert do("tasks").ok
    for name in ("poll_once", "maintain_once"):
        (task,) = eventually(lambda name=name: new.entries(f"task Witness.do_tasks.{name}"))
        assert task.parent_id is None
        assert task.costs.rows == 1
        assert "error" not in task.tags


def test_a_trace_follows_the_l3_agents_queue_and_leaves_its_thread(witnessed_lab, admin, do):
    name, trace_ids = "queued Agent._process_update", []
    # The agent's one thread serves an untraced update between two traced ones.
    for api in (Api(witnessed_lab), admin, Api(witnessed_lab), admin):
        do("refuse l3_update", api)
        trace_ids += filter(None, [api.trace_id])
    for trace_id in reversed(trace_ids):
        trace = trace_of(witnessed_lab, trace_id, name, "rpc sync_routers")
        (handler,), (job,) = named(trace.spans, "rpc routers_updated"), named(trace.spans, name)
        (call,) = named(trace.spans, "call sync_routers")
        assert (job.parent_id, call.parent_id) == (handler.span_id, job.span_id)
        assert "neutron_perf.queue_wait_us" in job.tags


def counted(lab, table="requests"):
    rows = CounterFolder(lab.counters_folder).totals().tables[table]
    return {key: Usage.from_row(row) for key, row in rows.items()}


def own_client(lab, **keywords):
    api, name = Api(lab, **keywords), uuid.uuid4().hex
    api.headers["User-Agent"] = name
    return api, name


@pytest.mark.parametrize("traced", [False, True])
def test_work_handed_to_threads_is_counted_once_for_its_caller(witnessed_lab, do, traced):
    api, client = own_client(witnessed_lab, traced=traced)
    actions = ["thread", "late_thread", "pool stdlib", "pool futurist"]
    own = [json.loads(do(f"refuse {each} agents", api).headers["X-Witness"]) for each in actions]

    def by_operation():
        rows = {key[0]: usage for key, usage in counted(witnessed_lab).items() if key[3] == client}
        return rows if sum(usage.calls for usage in rows.values()) >= 8 else None

    rows = eventually(by_operation)
    request, thread = (
        rows.pop("POST /v2.0/networks"),
        rows.pop("thread query for POST /v2.0/networks"),
    )
    assert not rows and (request.calls, thread.calls) == (4, 4)
    assert request.statements == sum(each.get("statements", 0) for each in own)
    assert thread.rows >= 4 and 0 < thread.cpu_us <= thread.time_us


def test_each_batch_is_counted_once_as_a_task(witnessed_lab, admin, do):
    def batches():
        tables = counted(witnessed_lab, "statements").items()
        own = {key[0]: usage.calls for key, usage in tables if "do_batches.send" in key[1]}
        return [own.get(f"SELECT {table}", 0) for table in ("agents", "routers")]

    time.sleep(2 * SLOTS.seconds)  # for those of earlier tests
    expected = [calls + 2 for calls in batches()]
    for api in (admin, Api(witnessed_lab)):
        do("refuse batches", api)
    eventually(lambda: batches() == expected)
    # Between its batches, the thread has only a background row.
    own = [usage for key, usage in counted(witnessed_lab).items() if "synced_send" in key[0]]
    assert not [usage for usage in own if usage.calls or usage.statements]


def test_the_push_to_agents_is_in_its_requests_own_counts(witnessed_lab, admin):
    admin.create("network")
    trace = trace_of(witnessed_lab, admin.trace_id, "fanout push")
    (request,) = named(trace.spans, "POST /v2.0/networks")
    threads = [span for span in trace.spans if span.name.startswith("thread ")]
    assert named(beneath(trace, request), "fanout push")
    assert not any(named(beneath(trace, thread), "fanout push") for thread in threads)
