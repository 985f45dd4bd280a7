"""compare, trend and elastic, on load results that are made up to show one rule each."""

import json

import pytest

from neutron_perf.cli.main import main
from neutron_perf.results.calls import Times, breaches, call_statistics, throughput
from neutron_perf.results.model import Result, Round, Sample, Settings, Sla
from neutron_perf.results.result_file import write_result

CALL, ITERATION = "w: create port", "w: whole iteration"


def sample(operation=CALL, **fields):
    return Sample(operation=operation, size=4, concurrency=8, **fields)


def calls(queued, server):
    figures = {"server_seconds": server, "cpu_seconds": server * 0.9, "statements": 30}
    return [sample(seconds=queued + server + n / 1000, rerun=n, **figures) for n in range(3)]


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def save(name, samples, workers=4, started="2026-01-01T00:00:00Z"):
        (tmp_path / name / "traces").mkdir(parents=True)
        result = Result(workload="w", started=started, sla=Sla(), samples=samples)
        result.settings = Settings(api_workers=workers)
        write_result(result, tmp_path / name)

    return save


def test_statistics_leave_failed_calls_out_of_the_times():
    samples = [sample(seconds=n) for n in range(200, 0, -1)]
    [found] = call_statistics([*samples, sample(seconds=999, outcome="timeout")])
    assert found.times == Times(mean=100.5, median=100.5, p95=190, p99=198, minimum=1, maximum=200)
    assert (found.calls, found.failures, found.split) == (201, 1, None)


@pytest.mark.parametrize(
    ("sla", "missed"),
    [
        (Sla(seconds=4, failures_per_cent=25), []),
        (Sla(seconds=3.9, failures_per_cent=25), [("seconds", 4)]),
        (Sla(), [("failures_per_cent", 25)]),
    ],
)
def test_the_sla_judges_iterations(sla, missed):
    samples = [sample(ITERATION, seconds=n) for n in (1, 2, 3)]
    samples += [sample(ITERATION, seconds=4, outcome="error"), sample(seconds=9, outcome="error")]
    rounds = [Round(workload="w", concurrency=8, rerun=0, seconds=6, client_cpu_seconds=0)]
    result = Result(workload="w", sla=sla, samples=samples, rounds=rounds)
    assert [(each.limit, each.measured) for each in breaches(result)] == missed
    assert throughput(result) == {("w", 8): 0.5}


@pytest.mark.parametrize(
    ("after", "status", "present", "absent"),
    [
        (calls(0.7, 0.1), 1, "Queueing explains 1 of 1 slower call. API workers went from 4", ""),
        (calls(0.7, 0.1), 1, "wait for an API worker went from 201 ms to 701 ms", ""),
        (calls(0.2, 0.6), 1, "improvement -100 %", "ueueing"),
        (calls(0.7, 0.6), 1, "improvement -224 %", "ueueing"),
        (calls(0.0, 0.2), 0, "Queueing explains 1 of 1 faster call.", ""),
        (calls(0.2, 0.2), 0, "improvement +0 %", "ueueing"),
    ],
)
def test_compare_tells_queueing_from_work(save, capsys, tmp_path, after, status, present, absent):
    save("a", calls(0.2, 0.2))
    save("b", after, workers=1)
    assert main(["compare", "a", "b", "--markdown", "c.md", "--html", "c.html"]) == status
    printed = " ".join(capsys.readouterr().out.split())
    assert present in printed
    assert not absent or absent not in printed
    assert "| improvement |" in (tmp_path / "c.md").read_text()


def test_the_trend_goes_by_start_and_names_the_build_that_got_worse(save, capsys, tmp_path):
    for day, (name, queued) in enumerate([("c", 0.2), ("<b>a", 0.9), ("b", 0.9)], 1):
        save(f"runs/{name}", calls(queued, 0.1), started=f"2026-01-0{day}T00:00:00Z")
    assert main(["trend", "runs", "runs/c"]) == 0
    printed = capsys.readouterr().out.splitlines()
    assert printed[3:] == ["", "Charts: trend.html"]
    lines = [line.split()[:3] for line in printed[:3]]
    assert lines == [["1", "c", "Nothing"], ["2", "<b>a", "Regression:"], ["3", "b", "No"]]
    page = (tmp_path / "trend.html").read_text()
    assert "worse in build 2" in page and "in build 3" not in page
    assert "&lt;b&gt;a" in page and "<b>a" not in page


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("trend a", "needs two runs"),
        ("trend a b --html a/result.json", "would overwrite"),
        ("elastic a missing", "missing"),
        ("elastic a --index Perf", "no index name"),
    ],
)
def test_bad_input_prints_nothing_but_its_cause(save, capsys, words, cause):
    save("a", calls(0.2, 0.1))
    save("b", calls(0.3, 0.1))
    assert main(words.split()) == 2
    printed = capsys.readouterr()
    assert cause in printed.err and not printed.out


def test_bulk_documents(save, capsys):
    save("28/run", calls(0.2, 0.1))
    save("29/run", calls(0.3, 0.1))

    def bulk(*words):
        assert main(["elastic", *words]) == 0
        lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
        return [action["index"] for action in lines[::2]], lines[1::2]

    actions, (first, _) = bulk("28/run", "29/run", "--index", "perf")
    assert [action["_index"] for action in actions] == ["perf", "perf"]
    assert actions[0]["_id"] != actions[1]["_id"]
    assert bulk("28/run", "--build", "renamed")[0][0]["_id"] == actions[0]["_id"]
    wanted = {
        "@timestamp": "2026-01-01T00:00:00Z",
        "build": "28/run",
        "operation": CALL,
        "concurrency": 8,
        "calls": 3,
        "failures": 0,
        "statements": 30,
        "sla_met": True,
        "median_seconds": 0.301,
        "p99_seconds": 0.302,
        "queued_seconds": 0.201,
    }
    assert {name: first[name] for name in wanted} == wanted
    assert [document["rerun"] for document in bulk("28/run", "--samples")[1]] == [0, 1, 2]
