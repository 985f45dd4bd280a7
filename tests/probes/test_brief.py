"""What a ledger notes before its request has proved slow."""

import pytest
import sqlalchemy as sa

from neutron_perf.probes.base import Probe
from neutron_perf.recording import ledger
from neutron_perf.recording.blocks import capture
from neutron_perf.recording.callers import watch_package
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.spans import to_trace
from neutron_perf.recording.totals import counted
from neutron_perf.recording.tracer import TRACER
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import parse_stack
from neutron_perf.traces.tags import Layer
from tests.probes.test_databases import engine  # noqa: F401

ONE = sa.text("SELECT n FROM things WHERE n = 1")


@pytest.fixture
def briefly(engine, monkeypatch):  # noqa: F811
    """Gives the statements' spans, and what was counted."""
    watch_package(__name__)
    monkeypatch.setattr("neutron_perf.probes.database.statements.SLOW_NS", 10**12)

    def run(work):
        with engine.connect() as connection:
            begun = TRACER.begin(SpanLabel("work", Layer.TASK))
            Probe("test").run(begun, lambda: work(connection))
        spans = to_trace([begun.ledger], TRACER.process).spans
        return [span for span in spans if span.layer == Layer.SQL], counted(begun.ledger)

    return run


def issuer(span):
    return next((frame.function for frame in parse_stack(span.tags.get(tag.STACK, ""))), None)


def test_only_a_large_or_failed_statement_has_its_stack(briefly):
    def work(connection):
        connection.execute(ONE).all()
        connection.execute(sa.text("SELECT n FROM things")).all()
        with pytest.raises(sa.exc.DBAPIError):
            connection.execute(sa.text("SELECT n FROM nothing"))

    spans, totals = briefly(work)
    assert list(map(issuer, spans)) == [None, "work", "work"]
    assert (totals.statements, totals.rows) == (3, 51)


def test_few_runs_of_a_repeat_are_walked_and_the_others_say_that_they_borrow(briefly):
    def work(connection):
        for _ in range(300):
            connection.execute(ONE).all()

    spans, totals = briefly(work)
    assert set(map(issuer, spans)) == {"work"}
    walked = [number for number, span in enumerate(spans, 1) if tag.STACK_INFERRED not in span.tags]
    assert walked[0] == ledger.REPEATS
    assert len(walked) < 30
    assert (totals.statements, totals.rows) == (300, 300)


def test_a_request_counts_the_work_of_a_block_that_has_its_own_trace(briefly):
    def work(connection):
        connection.execute(ONE).all()
        with capture("block"):
            connection.execute(ONE).all()

    spans, totals = briefly(work)
    assert (len(spans), totals.statements, totals.rows) == (1, 2, 2)
