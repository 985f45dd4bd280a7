"""compare, on results that are made up to show one rule each. test_check.py has real ones."""

import dataclasses
import io
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neutron_perf.cli.main import main
from neutron_perf.compare import comparison
from neutron_perf.flame.sample_files import write_steps
from neutron_perf.flame.samples import Profile
from neutron_perf.results.fitting import fit_curves
from neutron_perf.results.model import COUNTS, Result, Sample, Settings
from neutron_perf.results.result_file import write_result
from neutron_perf.traces.frames import Frame

BASE = Sample(operation="list", size=8, seconds=0.1, status=200, statements=10, rows=50, objects=50)


def sample(**fields):
    return dataclasses.replace(BASE, **fields)


SERVER = {"cpu_seconds": 0.05, "sql_seconds": 0.01}
UNCOUNTED = sample(statements=None, rows=None, objects=None)


def reruns(*times, **fields):
    return [sample(seconds=seconds, rerun=n, **fields) for n, seconds in enumerate(times)]


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def save(name, samples, **fields):
        (tmp_path / name / "traces").mkdir(parents=True)
        result = Result(workload="w", samples=samples, curves=fit_curves(samples), **fields)
        write_result(result, tmp_path / name)

    return save


@pytest.fixture
def compare(capsys):
    def compare(*options):
        status = main(["compare", "a", "b", *options])
        return status, " ".join("".join(capsys.readouterr()).split())

    return compare


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        ([BASE], [BASE], 0, "No regression: 0 worse, 0 better, 1 same."),
        ([BASE], [sample(statements=11, seconds=0.01)], 1, "Statements went from 10 to 11"),
        ([BASE], [sample(statements=9, rows=51)], 1, "Rows went from 50 to 51"),
        ([BASE], [sample(objects=54)], 0, "1 same"),
        ([BASE], [sample(objects=60)], 1, "Objects went from 50 to 60"),
        ([sample(examined=50)], [sample(examined=9000)], 1, "Examined went from 50 to 9,000"),
        ([sample(examined=9000)], [sample(examined=50)], 0, "1 better"),
        ([sample(examined=50)], [sample(examined=900)], 0, "1 same"),
        ([sample(examined=9000)], [sample(examined=12_000)], 0, "1 same"),
        ([BASE], [sample(examined=9000)], 0, "1 same"),
        ([BASE], [sample(rows=5)], 0, "1 better"),
        ([BASE, sample(statements=28)], [sample(statements=28)], 0, "1 same"),
        ([BASE], [sample(outcome="timeout")], 1, "Failures went from 0.0% to 100.0%"),
        ([BASE] * 5, [sample(seconds=9)] * 5, 0, "Time is not judged"),
        (reruns(0.1, 0.2, 0.3), reruns(0.2, 0.3, 0.4), 0, "1 same"),
        (reruns(0.1, 0.1, 0.1), reruns(0.105, 0.105, 0.105), 0, "1 same"),
        (reruns(0.1, 0.11, 0.09), reruns(0.2, 0.21, 0.19), 1, "Time went from 100 ms to 200 ms"),
        (reruns(0.1, 0.1, **SERVER), reruns(0.9, 0.9, **SERVER), 1, "difference is elsewhere"),
        ([BASE] * 5, [sample(seconds=9)] * 5, 0, "No clear regression: 0 worse, 1 unclear"),
        ([BASE], [sample(statements=None, objects=9)], 0, "Statements were counted only before"),
        ([sample(objects=None)], [BASE], 0, "1 unclear"),
        ([UNCOUNTED], [UNCOUNTED], 0, "Only failures could be judged"),
        (
            [BASE, sample(operation="show")],
            [BASE, sample(operation="show", size=9, statements=99)],
            0,
            "1 same, 1 not compared",
        ),
        (
            [sample(size=n, statements=n * n) for n in (1, 32, 64)],
            [sample(size=n, statements=n * n) for n in (1, 32, 64, 256)],
            0,
            "1 same",
        ),
        ([BASE] * 20, [sample(seconds=0.075)] * 20, 0, "improvement +25 %"),
        (
            [sample(size=n) for n in (1, 2, 4)],
            [sample(size=n, statements=10 + n) for n in (8, 16, 32)],
            1,
            "Statements went from constant to linear",
        ),
        ([BASE], [sample(size=9)], 2, "no size or concurrency in common"),
        ([BASE], [sample(operation="show")], 2, "no operation in common"),
    ],
)
def test_verdicts(save, compare, before, after, status, words):
    save("a", before)
    save("b", after)
    exit_status, printed = compare("--all")
    assert words in printed
    assert exit_status == status


COUNT = st.none() | st.integers(0, 500)
SAMPLES = st.lists(
    st.builds(
        sample,
        operation=st.sampled_from(["list", "show"]),
        size=st.sampled_from([1, 2, 4, 8]),
        seconds=st.floats(0.001, 10),
        outcome=st.sampled_from(["ok", "ok", "error"]),
        rerun=st.integers(0, 2),
        statements=COUNT,
        rows=COUNT,
        objects=COUNT,
    ),
    min_size=1,
    max_size=24,
)


def judged(before, after):
    results = (Result(workload="w", samples=s, curves=fit_curves(s)) for s in (before, after))
    return comparison.compare(*(comparison.Run("run", each, lambda _: None) for each in results))


@settings(derandomize=True, deadline=None)
@given(SAMPLES)
def test_a_run_is_the_same_as_itself(samples):
    found = judged(samples, samples[::-1])
    assert {each.verdict for each in found.operations} == {"same"} and not found.warnings


@settings(derandomize=True, deadline=None)
@given(SAMPLES, SAMPLES)
def test_changing_sides_reverses_every_direction(one, other):
    one, other = [BASE, *one], [BASE, *other]
    forth, back = (judged(*sides).operations for sides in ((one, other), (other, one)))
    counts = [
        {
            (e.name, r.load, c): way.direction
            for e in side
            for r in e.rows
            for c, way in r.counts.items()
        }
        for side in (forth, back)
    ]
    assert counts[0] == {key: -direction for key, direction in counts[1].items()}


@settings(derandomize=True, deadline=None)
@given(SAMPLES, st.sets(st.sampled_from(COUNTS), min_size=1))
def test_a_count_that_went_missing_is_neither_a_gain_nor_a_loss(samples, missing):
    blind = [dataclasses.replace(each, **dict.fromkeys(missing)) for each in samples]
    for sides in ((samples, blind), (blind, samples)):
        assert {each.verdict for each in judged(*sides).operations} <= {"same", "unclear"}


def test_exact_counts_get_no_slack(save, compare):
    save("a", [BASE], parameters={"counts": "exact"})
    save("b", [sample(objects=51)], parameters={"counts": "exact"})
    assert compare()[0] == 1


def test_a_folder_of_runs_is_reruns(save, compare):
    for number in range(3):
        save(f"a/{number}", [sample(seconds=0.1 + number / 1000)])
        save(f"b/{number}", [sample(seconds=0.2 + number / 1000)])
    assert compare()[0] == 1
    save("b/other", [BASE], settings=Settings(database="mysql"))
    assert compare() == (
        2,
        "neutron-perf: the runs in b are no reruns: their workloads or settings differ",
    )


def test_other_settings_warn_and_a_run_cut_short_fails(save, compare):
    save("a", [BASE, sample(operation="show")], settings=Settings(api_workers=4))
    save("b", [BASE], settings=Settings(api_workers=1), stopped="the server stopped")
    status, printed = compare()
    assert status == 1
    assert "settings differ: api_workers (4 -> 1)" in printed and "1 not reached" in printed


def test_a_busy_machines_times_are_doubted(save, compare):
    save("a", reruns(0.1, 0.1))
    save("b", reruns(0.9, 0.9), load=8.0)
    assert "Warning: b: The machine was busy" in compare()[1]


def test_every_output_keeps_markup_as_text(save, compare, tmp_path):
    name = "<b>[red]x|y\x1b[2J"
    save("a", [sample(operation=name), BASE])
    save("b", [sample(operation=name, rows=99), BASE])
    _, printed = compare("--html", "c.html", "--markdown", "c.md", "--junit", "c.xml")
    assert r"<b>[red]x|y\x1b[2J worse" in printed
    assert r"### \<b\>\[red\]x\|y\\x1b\[2J: worse" in (tmp_path / "c.md").read_text()
    page = (tmp_path / "c.html").read_text()
    assert "&lt;b&gt;[red]" in page and "<b>[red]" not in page and "<iframe" not in page
    failed, passed = ElementTree.parse(tmp_path / "c.xml").findall(".//testcase")
    assert failed.find("failure").get("message") == "Rows went from 50 to 99 at N = 8."
    assert passed.find("failure") is None


def test_samples_on_both_sides_give_a_differential_flamegraph(save, compare, tmp_path):
    for name in "ab":
        save(name, [BASE])
        (tmp_path / name / "flames").mkdir()
        stack = (Frame("neutron/x.py", 1, f"only_in_{name}"),)
        write_steps({"listing": Profile(50, Counter({stack: 3_000_000}))}, tmp_path / name)
    compare("--html", "c.html")
    page = (tmp_path / "c.html").read_text()
    assert "<iframe" in page and "only_in_a" in page and "only_in_b" in page


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": 1, "work', "cut short"), ('{"format": 2}', "newer")]
)
def test_a_bad_result_is_named_and_kept(save, compare, tmp_path, text, cause):
    save("a", [BASE])
    save("b", [BASE])
    (tmp_path / "b/result.json").write_text(text)
    status, printed = compare("--html", "c.html")
    assert status == 2 and "b/result.json" in printed and cause in printed
    assert (tmp_path / "b/result.json").read_text() == text
    assert not (tmp_path / "c.html").exists()


@pytest.mark.parametrize("file", ["a/result.json", "b/report.html", "a/traces/x", "a", "no/x"])
def test_an_output_never_replaces_part_of_a_run(save, compare, file):
    save("a", [BASE])
    save("b", [BASE])
    status, printed = compare("--html", file)
    assert status == 2 and f"--html {file}" in printed


def test_an_ascii_terminal_gets_escapes(save, monkeypatch):
    for name in "ab":
        save(name, [sample(operation="café")])
    printed = io.BytesIO()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(printed, encoding="ascii"))
    assert main(["compare", "a", "b"]) == 0
    assert rb"caf\xe9" in printed.getvalue()
