"""Folding keeps a trace small and its totals exact, whatever the shape of the work."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from neutron_perf.recording.callers import EMPTY
from neutron_perf.recording.group import Group
from neutron_perf.recording.ledger import Ledger
from neutron_perf.recording.nodes import SpanLabel
from neutron_perf.recording.spans import to_partial_trace, to_trace
from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process
from neutron_perf.traces.tags import Layer
from neutron_perf.traces.trace_reader import join
from tests.probes.traces import assert_well_formed, named

PROCESS = Process("test")
STATEMENTS = [SpanLabel(f"SELECT t{n}", Layer.SQL) for n in range(40)]
CALLS = [SpanLabel(f"Plugin.call{n}", Layer.PLUGIN) for n in range(3)]
CALLS.append(SpanLabel("summed", Layer.EXTENDER, summed=True))

# A step is a statement, or a call with how often it repeats and its own steps.
steps = st.recursive(
    st.sampled_from(STATEMENTS),
    lambda inner: st.tuples(st.sampled_from(CALLS), st.integers(1, 5), st.lists(inner, max_size=5)),
    max_leaves=12,
)


def perform(ledger, step, ran):
    if isinstance(step, SpanLabel):
        statement = ledger.begin_statement(step, EMPTY)
        ledger.end_statement(statement)
        ran[step.name] += 1
        return
    label, times, inner = step
    for _ in range(times):
        node = ledger.open(label)
        for each in inner:
            perform(ledger, each, ran)
        if node is not None:
            ledger.close(node)


def record(work, max_spans):
    ledger, ran = Ledger(SpanLabel("root", Layer.API), Group(max_spans)), Counter()
    for step in work:
        perform(ledger, step, ran)
    ledger.finish()
    return to_trace([ledger], PROCESS), ran


def totals_by_statement(trace):
    totals = Counter()
    for span in trace.spans:
        if span.layer == Layer.SQL and not span.tags.get(tag.FOLDED):
            totals[span.name] += span.calls + span.count(tag.FOLDED_CALLS)
    return totals


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(steps, max_size=8), st.sampled_from([10, 40, 5000]))
def test_totals_are_exact_and_size_is_bounded(work, max_spans):
    trace, ran = record(work, max_spans)
    assert_well_formed(trace)
    assert trace.costs.statements == ran.total()
    assert len(trace.spans) <= 3 * max_spans


def test_a_cascade_of_1024_keeps_each_call_and_each_statements_total():
    trace, ran = record([(CALLS[0], 1024, [(CALLS[1], 4, STATEMENTS)])], 5000)
    assert [span.costs.statements for span in named(trace.spans, CALLS[0].name)] == [160] * 1024
    assert totals_by_statement(trace) == ran
    assert len(trace.spans) < 5500


def test_a_partial_export_and_the_rest_join_to_the_whole():
    ledger, ran = Ledger(SpanLabel("root", Layer.API), Group(200)), Counter()
    perform(ledger, (CALLS[0], 5, STATEMENTS), ran)
    early = to_partial_trace(ledger, PROCESS)
    perform(ledger, (CALLS[0], 5, STATEMENTS), ran)
    ledger.finish()
    late = to_trace([ledger], PROCESS)
    for parts in ([early, late], [late, early]):
        (whole,) = join(parts)
        assert_well_formed(whole)
        assert totals_by_statement(whole) == ran
    assert len(late.spans) == len(whole.spans)  # The early part may have been lost.


def test_a_span_that_ends_out_of_order_closes_its_children():
    ledger = Ledger(SpanLabel("root", Layer.API), Group(200))
    outer, inner = ledger.open(CALLS[0]), ledger.open(CALLS[1])
    ledger.close(outer)
    ledger.close(inner)
    assert ledger.current is ledger.root
    ledger.finish()
    assert_well_formed(to_trace([ledger], PROCESS))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=30))
def test_closing_ends_whatever_threads_that_share_a_context_have_done(moves):
    ledger = Ledger(SpanLabel("root", Layer.API), Group(200))
    for opens, number in moves:
        if opens:
            ledger.open(CALLS[number % len(CALLS)])
        else:  # Another thread's open() or close() has the last word.
            ledger.current = ledger.nodes[number % len(ledger.nodes)]
    for node in reversed(ledger.nodes[1:]):
        ledger.close(node)
    ledger.finish()
    assert not any(node.entered for node in ledger.nodes)
