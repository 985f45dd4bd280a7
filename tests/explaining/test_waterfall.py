from neutron_perf.explaining.report.waterfall import MAX_ROWS, count_note, fold_note, waterfall
from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import Frame
from neutron_perf.traces.model import Process, Span, Trace


def span(id, parent, name, start, duration, **counts):
    tags = {f"neutron_perf.{key}": value for key, value in ({"layer": "plugin"} | counts).items()}
    return Span(str(id), parent and str(parent), name, start, duration, tags, Process("api"))


def test_interleaved_repeats_fold_with_exact_totals():
    spans = [span(1, None, "root", 0, 10_000)]
    for n in range(10):
        spans.append(span(f"a{n}", 1, "update", n * 1000, 600, statements=7))
        spans.append(span(f"b{n}", 1, "get", n * 1000 + 600, 400))
        spans.append(span(f"c{n}", f"a{n}", "SELECT", n * 1000, 100, calls=7))
    rows = waterfall(Trace("t", spans)).whole.walk()[1:]
    assert [(row.name, row.calls, row.duration_us) for row in rows] == [
        ("root", 1, 10_000),
        ("update", 10, 6000),
        ("SELECT", 70, 1000),
        ("get", 10, 4000),
    ]
    assert rows[1].total(tag.STATEMENTS) == 70


def test_a_brief_cast_stays_for_the_work_that_it_starts():
    spans = [
        span(1, None, "root", 0, 100),
        span(2, 1, "trifle", 0, 50),
        span(3, 1, "cast", 60, 1),
        span(4, 3, "handler", 200, 1_000_000),
    ]
    names = [row.name for row in waterfall(Trace("t", spans)).whole.walk()[1:]]
    assert names == ["root", "cast", "handler"]


def test_a_very_deep_trace_is_cut():
    spans = [span(n, n - 1 or None, f"call {n}", 0, 10) for n in range(1, 5000)]
    assert len(waterfall(Trace("t", spans)).whole.walk()[1:]) == MAX_ROWS


def test_a_marked_call_keeps_its_row_and_its_count():
    """Though it is tiny, has namesakes, and runs in two kinds of transaction and in none."""
    spans = [span(1, None, "root", 0, 10**6), span(2, None, "root", 0, 10**6)]
    spans += [span(kind, 1, kind, 0, 10**5, layer="transaction") for kind in ("read", "write")]
    for number, parent in enumerate(("read", "write", 1, 2)):
        spans.append(span(f"s{number}", parent, "SELECT", 5, 1, layer="sql", stack="a.py:1 in f"))
    spans.append(span("other", 1, "SELECT", 9, 10**5, layer="sql", stack="b.py:1 in g"))
    spans[4].tags[tag.FOLDED_CALLS] = 20

    drawn = waterfall(Trace("t", spans), {"s0": None})
    [(row, [mark])] = drawn.marks.items()
    assert row in drawn.whole.walk()
    assert (row.runs, mark.alike, fold_note(row)) == (23, 24, "20 in folded calls")


def test_a_line_that_is_reached_in_several_ways_is_marked_at_each():
    stacks = [f"a.py:89 in extend\nb.py:{n} in caller" for n in range(3)] + ["c.py:1 in other"]
    spans = [span(1, None, "root", 0, 10**6)]
    spans += [span(f"g{n}", 1, "get_ports", n, 1, stack=stack) for n, stack in enumerate(stacks)]

    drawn = waterfall(Trace("t", spans), {"g1": Frame("a.py", 89, "extend")})
    marks = {mark.span_id: (mark, row) for row, its in drawn.marks.items() for mark in its}
    assert {id: (mark.follows, row.runs) for id, (mark, row) in marks.items()} == {
        "g0": ("g1", 2),
        "g1": ("", 1),
        "g2": ("g1", 2),
    }
    assert count_note(*marks["g1"]) == (
        "a.py:89 makes 3 of the 4 such calls in this request, and this row has 1."
    )
    [(row, [mark])] = waterfall(Trace("t", spans), {"g1": Frame("z.py", 1, "f")}).marks.items()
    assert count_note(mark, row) == "This row has 1 of the 4 such calls in its request."


def test_a_count_beneath_folded_calls_says_how_many_it_covers():
    spans = [span(1, None, "root", 0, 4000)]
    spans += [span(f"u{n}", 1, "update", n * 1000, 1000) for n in range(4)]
    spans.append(span("d", "u0", "driver", 0, 500))
    spans += [
        span(f"f{n}", f"u{n}", "SQL", n * 1000, 1, layer="sql", folded=True) for n in (1, 2, 3)
    ]
    notes = {row.name: fold_note(row) for row in waterfall(Trace("t", spans)).whole.walk()[1:]}
    assert notes == {
        "root": "",
        "update": "",
        "driver": "in 1 of 4 calls",
        "SQL": "each is also counted in its statement's row",
    }
