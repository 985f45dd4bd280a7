"""compare on folders of traces: real recordings, and made-up traffic that shows one rule each."""

import random
import re
import shutil
from pathlib import Path

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.compare.folders import compare_folders
from neutron_perf.compare.known import figures_of
from neutron_perf.compare.report.comparison import headline
from neutron_perf.compare.traffic import Traffic
from neutron_perf.traces import tags as tag
from neutron_perf.traces.formats import jaeger_writer
from neutron_perf.traces.model import Process, Span, Trace
from neutron_perf.traces.trace_reader import read_traces

STOCK, PATCHED = (Path(__file__).parents[2] / "traces" / name for name in ("stock", "patched"))
FAILED = {tag.HTTP_STATUS: 500}


def request(statements, items=1, name="GET /v2.0/ports", ms=50, tags=()):
    known = {tag.LAYER: "api", tag.ENTRY: True, tag.STATEMENTS: statements, tag.ITEMS: items}
    return Trace("t", [Span("1", None, name, 0, ms * 1000, known | dict(tags), Process("api"))])


def requests(*counts, **more):
    return [request(statements, **more) for statements in counts]


def compared(before, after):
    return compare_folders(Traffic("a", before), Traffic("b", after))


@pytest.fixture
def compare(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def compare(*arguments):
        status = main(["compare", *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return compare


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (requests(10) * 3, requests(10) * 300, "same"),
        (requests(10) * 3, requests(11) * 30, "worse"),
        (requests(11) * 30, requests(10) * 3, "better"),
        (requests(10), requests(11), "unclear"),
        (requests(10), requests(30), "worse"),
        (requests(14, 10, 10), requests(100, 104, 100), "worse"),  # the first met cold caches
        (requests(10, 100), requests(120, 130), "unclear"),
        (requests(10, 40) * 30, requests(12, 42) * 20, "worse"),
        (requests(*[10] * 95, *[40] * 5), requests(*[10] * 5, *[40] * 95), "unclear"),
        (
            requests(10) * 9 + requests(90, items=80),
            requests(10) + requests(90, items=80) * 9,
            "same",
        ),
        (requests(110, items=100) * 3, requests(130, items=120) * 3, "same"),
        (requests(10, items=100) * 3, requests(130, items=120) * 3, "worse"),
        (requests(10) * 3, requests(10, ms=90) * 3, "same"),
        (requests(10) * 3, requests(10, ms=900) * 3, "unclear"),
        (requests(10) * 3, requests(10) * 6 + requests(10, ms=30_000), "unclear"),
        (requests(10) * 20, requests(10) * 19 + requests(10, tags=FAILED), "unclear"),
        (requests(10) * 20, requests(10, tags=FAILED) * 20, "worse"),
        (requests(10), requests(10) + requests(90, tags={tag.HTTP_STATUS: 404}) * 20, "same"),
        (requests(10), requests(10) + requests(90, tags={tag.PARTIAL: True}) * 20, "same"),
        (requests(10), requests(10) + requests(90, tags={tag.QUERY_KEYS: "name"}) * 20, "same"),
        (
            requests(9, tags={tag.ROWS_EXAMINED: 9}),
            requests(9, tags={tag.ROWS_EXAMINED: 10**5}),
            "worse",
        ),
        (
            requests(9, tags={tag.ROWS_EXAMINED: 9}),
            requests(9, tags={tag.SQLITE_STEPS: 10**5}),
            "same",
        ),
    ],
)
def test_verdicts(before, after, verdict):
    comparison = compared(before, after)
    assert [operation.verdict for operation in comparison.operations] == [verdict]
    assert comparison.failed == (verdict == "worse")


def traffic(chance, per_item=0):
    """Five operations. Each folder has its own number of requests, sizes and share of dear ones."""
    found = []
    for operation in range(5):
        dear, largest = chance.uniform(0.2, 0.8), chance.choice((5, 50, 500))
        for _ in range(chance.randint(30, 90)):
            items = chance.choice((1, chance.randint(1, largest)))
            statements = 10 + items // 5 + chance.randint(0, 3) + 20 * (chance.random() < dear)
            extra = per_item * items * (operation == 0)
            found.append(request(statements + extra, items, f"GET /{operation}"))
    return found


def test_other_traffic_is_seldom_a_regression_and_a_query_per_item_is_noticed():
    chance = random.Random(1)
    assert sum(compared(traffic(chance), traffic(chance)).failed for _ in range(20)) <= 1
    for _ in range(5):
        found = compared(traffic(chance), traffic(chance, per_item=2)).operations
        assert {each.name: each.verdict for each in found}["GET /0"] in ("worse", "unclear")


def test_what_was_not_compared_is_said():
    before = requests(10) + requests(10, name="GET /old") + requests(10, items=2, name="GET /far")
    after = requests(10) + requests(99, items=90, name="GET /far")
    comparison = compared(before, after + requests(1, tags={tag.COUNTS_ONLY: True}))
    assert headline(comparison).text.endswith("1 same, 2 not compared.")
    for words in ("Not compared: GET /old; GET /far", "2 of the 3 requests in a", "b: 1 request"):
        assert words in " ".join(comparison.warnings)
    with pytest.raises(UserError, match="no requests of a like size in common"):
        compared(before[1:], after[1:])


def test_recordings_get_opposite_verdicts_and_the_same_lines_in_both_directions(compare):
    (worse, there), (better, back) = (
        compare(PATCHED, STOCK, "--all"),
        compare(STOCK, PATCHED, "--all"),
    )
    assert (worse, better) == (1, 0)
    assert "3 worse" in there and "3 better" in back
    places = [sorted(re.findall(r"\S+:\d+ in \S+", text)) for text in (there, back)]
    assert places[0] == places[1]
    assert "neutron/services/trunk/plugin.py:89 in _extend_port_trunk_details" in places[0]


def test_another_mix_of_the_same_recordings_is_the_same(compare, tmp_path):
    shutil.copy(STOCK / "list-parent-16.json", tmp_path)
    for other in (tmp_path, tmp_path / "list-parent-16.json"):
        status, printed = compare(STOCK, other)
        assert status == 0 and "0 better, 1 same, 2 not compared" in printed


def test_a_folder_without_traces_is_named_and_a_trace_is_never_replaced(compare, tmp_path):
    status, printed = compare(STOCK, tmp_path)
    assert status == 2 and f"{tmp_path} has no result.json or traces" in printed
    file = shutil.copy(STOCK / "list-parent-16.json", tmp_path)
    status, printed = compare(STOCK, tmp_path, "--junit", file)
    assert status == 2 and "would overwrite an input" in printed


def test_lost_spans_are_said_and_their_orphans_are_no_operations(compare, tmp_path):
    [trace] = read_traces([STOCK / "list-parent-16.json"])
    lost = next(span for span in trace.spans if span.name == "Ml2Plugin.get_ports")
    trace.spans.remove(lost)
    (tmp_path / "lost.json").write_bytes(jaeger_writer.dumps(trace))
    status, printed = compare(STOCK / "list-parent-16.json", tmp_path)
    assert status == 0 and "0 better, 1 same." in printed
    assert "Spans are missing from 1 trace" in printed


def test_another_tracers_lack_of_rows_is_no_change():
    theirs = request(10)
    theirs.spans[0].process.tags[tag.SOURCE] = "OSProfiler"
    comparison = compared([theirs], requests(10, tags={tag.ROWS: 500, tag.OBJECTS: 500}))
    assert comparison.operations[0].verdict == "same"
    assert "a has traces from OSProfiler" in comparison.warnings[0]


def blinded(traces, probe, *keys):
    """As the server records them while the probe is off."""
    for trace in traces:
        if probe == "sql":
            trace.spans = [span for span in trace.spans if span.layer != tag.Layer.SQL]
        for span in trace.spans:
            span.tags = {key: value for key, value in span.tags.items() if key not in keys}
            if span.tags.get(tag.ENTRY):
                span.tags[tag.PROBES_OFF] = probe
    return traces


@pytest.mark.parametrize(
    ("probe", "keys"),
    [("sql", (tag.STATEMENTS, tag.ROWS)), ("orm", (tag.OBJECTS,)), ("threads", ())],
)
def test_a_probe_that_was_off_is_no_gain_and_no_loss(probe, keys):
    whole, blind = (list(read_traces([STOCK / "add-subport-16.json"])) for _ in range(2))
    blind = blinded(blind, probe, *keys)
    for sides in ((whole, blind), (blind, whole)):
        found = compared(*sides)
        assert {each.verdict for each in found.operations} == {"unclear"}
        assert not any(each.statements for each in found.operations)
        assert "not known, because a probe was off" in found.operations[0].doubts[0]
    assert {each.verdict for each in compared(whole, blind + whole).operations} == {"same"}
    assert figures_of(blind[0])["objects" if probe == "orm" else "statements"] is None


def test_what_grew_is_not_hidden_behind_the_gains(compare):
    found = compared(read_traces([STOCK]), read_traces([PATCHED]))
    [bind] = (each for each in found.operations if each.name == "rpc update_subport_bindings")
    grown = [change for change in bind.statements if change.is_worse]
    assert bind.verdict == "better" and bind.statements.index(grown[0]) > 5
    most = max(grown, key=lambda change: change.increase())
    _, printed = compare(STOCK, PATCHED)
    assert f" {most.fingerprint}; {most.figures()}" in printed
    assert (
        "mixed: SELECT ports by id; statements 16 -> 2, rows 16 -> 17"
        in compare(STOCK, PATCHED, "--all")[1]
    )
    assert "Its joins may come from another line" in printed
    rests = re.findall(r"and (\d+) more: (.*) \(--all\)", printed)
    assert rests and all(int(n) == sum(map(int, re.findall(r"\d+", kinds))) for n, kinds in rests)


def test_sides_that_count_an_executemany_differently_say_so():
    old, new = request(3), request(12, tags={tag.EXTRA_STATEMENTS: 9})
    new.spans[0].process.tags[tag.COUNTS_EXECUTEMANY] = True
    assert "That alone makes 9 fewer" in compared([old], [new]).operations[0].statements_note
    assert not compared([new], [new]).operations[0].statements_note
