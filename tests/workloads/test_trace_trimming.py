from neutron_perf.traces import tags as tag
from neutron_perf.traces.model import Process, Span, Trace
from neutron_perf.workloads.driver.trace_trimming import DETAILED_SPANS, join_trimmed


def request(number, name, statements, parent=None):
    process = Process("rpc", {tag.PID: 7})
    entry_tags = {tag.ENTRY: True, tag.STATEMENTS: statements}
    spans = [Span(f"{number}", parent, name, number, 10**6, entry_tags, process)]
    spans += [
        Span(f"{number}.{n}", f"{number}", "SELECT", number, 2, {tag.LAYER: "sql"}, process)
        for n in range(statements)
    ]
    return Trace("t", spans)


def test_a_small_trace_is_joined_whole():
    joined = join_trimmed("t", [request(1, "rpc a", 100), request(2, "rpc a", 100, "1")])
    assert len(joined.spans) == 202
    assert len({id(span.process) for span in joined.spans}) == 1


def test_a_large_trace_folds_repeated_requests_and_keeps_its_totals_and_its_one_root():
    parts = [request(1, "rpc a", DETAILED_SPANS)]
    parts += [request(n, "rpc a", 1000, "1") for n in range(2, 52)]
    parts += [request(60, "rpc b", 100, "1"), request(61, "rpc push", 0, "30.999")]
    joined = join_trimmed("t", parts)

    assert len(joined.spans) == DETAILED_SPANS + 1 + 50 * 2 + 101 + 1
    assert joined.costs.statements == DETAILED_SPANS + 50_100
    assert [span.span_id for span in joined.roots] == ["1"]
    folded = [span for span in joined.spans if span.tags.get(tag.FOLDED)]
    assert {(span.calls, span.duration_us) for span in folded} == {(1000, 2000)}
