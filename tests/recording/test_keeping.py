"""Which requests leave a trace unasked. Each one's time is set, not waited for."""

import tracemalloc

import pytest

from neutron_perf.counters.model import QUEUE_WAIT
from neutron_perf.recording import keeping
from neutron_perf.recording.ledger import CURRENT, traced
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.sampling import Rules
from neutron_perf.recording.tracer import Tracer
from neutron_perf.traces import tags as tag
from neutron_perf.traces.tags import Layer, Reason

SELECTS = [SpanLabel(f"SELECT t{n}", Layer.SQL) for n in range(1000)]


class Worker:
    def __init__(self, **options):
        self.tracer, self.traces, self.counted = Tracer(), [], []
        rules = Rules(**{"keep_slower_than_ms": 1000} | options)
        self.tracer.rules = lambda: rules
        self.tracer.submit = lambda build, *details: self.traces.append(build())
        self.tracer.count = self.counted.append

    def begin(self, ms, operation="a", anonymous=False, project=""):
        run = self.tracer.begin(SpanLabel(operation, Layer.API), anonymous=anonymous)
        run.ledger.project = project
        run.ledger.root.entered -= ms * 10**6
        return run

    def serve(self, ms, *caller, statements=0, queued_ms=0, **more):
        """Whether it left a trace."""
        run = self.begin(ms, *caller, **more)
        run.ledger.waits[QUEUE_WAIT] = queued_ms * 10**6
        for number in range(statements):
            run.ledger.end_statement(run.ledger.begin_statement(SELECTS[number % len(SELECTS)]))
        self.tracer.finish(run)
        return bool(self.counted[-1].trace_id)


def test_a_second_is_slow_and_the_queue_counts():
    worker = Worker()
    assert [worker.serve(500), worker.serve(1000), worker.serve(5, queued_ms=2000)] == [0, 1, 1]
    assert [trace.spans[0].tags[tag.REASON] for trace in worker.traces] == [Reason.SLOW] * 2
    assert [trace.trace_id for trace in worker.traces] == [c.trace_id for c in worker.counted[1:]]


@pytest.mark.parametrize(
    ("usual", "ms", "kept"), [(20, 400, True), (2, 90, False), (150, 400, False)]
)
def test_far_above_the_usual_is_slow_too(usual, ms, kept):
    worker = Worker()
    assert not any([worker.serve(900), *(worker.serve(usual) for _ in range(30))])
    assert worker.serve(ms) == kept


def test_a_flood_spares_other_operations_and_a_worse_call_and_is_counted(monkeypatch):
    worker = Worker()
    worker.serve(2000)
    assert sum(worker.serve(1500) for _ in range(99)) == keeping.TRACES - 1
    assert sum(call.dropped for call in worker.counted) == 100 - keeping.TRACES
    assert [worker.serve(1000, "b"), worker.serve(3000), worker.serve(2500)] == [True, True, False]
    later = keeping.time.monotonic() + keeping.WINDOW_SECONDS
    monkeypatch.setattr(keeping.time, "monotonic", lambda: later)
    assert worker.serve(1500)


def test_large_traces_use_the_budget_up_sooner():
    worker = Worker()
    assert [worker.serve(ms, statements=2900) for ms in (90_000, 9000, 9000)] == [True, True, False]


def test_callers_without_a_token_share_one_budget_and_take_nobody_elses():
    worker = Worker(auto_traces_per_minute=100)
    worker.serve(9000, anonymous=True)
    assert sum(worker.serve(2000, f"{n}", anonymous=True) for n in range(50)) == keeping.TRACES - 1
    assert worker.serve(2000, "49")


@pytest.mark.parametrize(
    "options",
    [{"exclude": ["a"]}, {"include": ["b"]}, {"projects": ["p"]}, {"keep_slower_than_ms": 0}],
)
def test_the_options_can_rule_a_call_out(options):
    worker = Worker(**options)
    assert not worker.serve(5000, project="q")
    assert not worker.counted[0].dropped
    assert worker.serve(5000, "b", project="p") == ("keep_slower_than_ms" not in options)


@pytest.mark.parametrize("project", ["p", "q"])
def test_a_hang_is_reported_if_the_options_allow_and_is_followed_no_further(project):
    worker = Worker(projects=["p"])
    run = worker.begin(30_000, project=project)
    worker.tracer.report_overdue(run)
    assert len(worker.traces) == (project == "p")
    token = CURRENT.set(run.ledger)
    followed = traced()
    CURRENT.reset(token)
    assert followed is None


def test_detail_starts_halfway_and_only_while_the_budget_has_room():
    def proves_slow(ms):
        ledger = worker.begin(ms).ledger
        return ledger.has_proved_slow(ledger)

    worker = Worker()
    assert [proves_slow(100), proves_slow(500)] == [False, True]
    for _ in range(keeping.TRACES):
        worker.serve(5000)
    assert [proves_slow(3000), proves_slow(9000)] == [False, True]


def test_costly_calls_and_cheap_ones_that_add_up_are_kept_if_asked():
    worker = Worker(auto_traces_per_minute=4)
    assert [worker.serve(1, statements=n) for n in (249, 250, 250, 250, 250)] == [0, 1, 1, 1, 0]
    assert [worker.serve(450, "b") for _ in range(10)] == [0, 0, 0, 0, 1, 0, 0, 0, 0, 0]
    assert {trace.spans[0].tags[tag.REASON] for trace in worker.traces} == {Reason.AUTO}


def test_150_000_statements_take_bounded_memory_and_are_counted_exactly():
    worker = Worker(keep_slower_than_ms=0, max_spans=500)
    tracemalloc.start()
    try:
        worker.serve(1, statements=150_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    (counted,) = worker.counted
    assert counted.statements == 150_000
    assert sum(calls for name, calls, *_ in counted.sql if name == "SELECT t7") == 150
    assert peak < 2 * 2**20


def test_calls_that_only_queued_take_no_room_from_one_that_is_slow_itself():
    worker = Worker()
    worker.serve(5, queued_ms=21_000)
    assert sum(worker.serve(5, queued_ms=20_000) for _ in range(50)) == keeping.TRACES - 1
    ledger = worker.begin(600).ledger
    assert ledger.has_proved_slow(ledger)
    assert worker.serve(8000)


def test_a_long_queue_does_not_make_a_slow_call_the_worst():
    worker = Worker()
    for _ in range(keeping.TRACES):
        worker.serve(2000, queued_ms=60_000)
    assert worker.serve(8000)


def test_invented_routes_do_not_make_a_worker_forget_the_real_ones(monkeypatch):
    monkeypatch.setattr(keeping, "MAX_OPERATIONS", 50)
    worker = Worker()
    for _ in range(30):
        worker.serve(20)
    for number in range(200):
        worker.serve(1, f"invented {number}")
    assert worker.serve(900)
    assert len(worker.tracer._worker().histories) <= 50
