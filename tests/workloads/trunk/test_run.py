import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from neutron_perf.cli.main import main
from neutron_perf.results.result_file import read_result
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.workloads import trunk as op
from neutron_perf.workloads.runner.folder import claim

COMMAND = [sys.executable, "-m", "neutron_perf", "run", "trunk"]


def run(*flags, cwd=None):
    done = subprocess.run(
        [*COMMAND, *map(str, flags)], capture_output=True, text=True, timeout=900, cwd=cwd
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def study(tmp_path_factory, jaeger):
    """The whole study, small, with no --out."""
    cwd = tmp_path_factory.mktemp("run")
    flags = ("--sizes", "1,2,4", "--batch", "2", "--repeats", "2", "--export", jaeger.exporter)
    printed = run(*flags, cwd=cwd)
    [folder] = (cwd / "out").iterdir()
    return SimpleNamespace(folder=folder, printed=printed, result=read_result(folder))


def test_each_add_loads_more_with_the_same_statements(study):
    adds = study.result.by_operation()[op.ADD_ONE]
    assert {size: len(repeats) for size, repeats in adds.items()} == {1: 2, 2: 2, 3: 1, 4: 2}
    assert len({sample.statements for size in (2, 3, 4) for sample in adds[size]}) == 1
    assert study.result.fit(op.ADD_ONE, "objects").shape == "linear"
    assert study.result.fit(op.ADD_ALL, "objects").shape == "quadratic"
    assert "adding N subports is quadratic" in study.printed


def test_the_cascade_is_measured_and_named(study):
    assert study.result.fit(op.BOOT_BIND, "statements").slope > 100
    assert "Ml2Plugin.update_port for each subport" in study.printed
    assert study.result.advice.rpc_timeout_s == 60


def test_only_the_parents_list_grows_with_one_port_to_show(study):
    lists = study.result.by_operation()
    assert lists[op.LIST_PARENT][4][0].items == lists[op.LIST_UNRELATED][4][0].items == 1
    assert study.result.fit(op.LIST_PARENT, "objects").shape == "linear"
    assert study.result.fit(op.LIST_UNRELATED, "objects").shape == "constant"
    assert "loads more when it is a trunk's parent" in study.printed


def test_it_ends_with_one_screen_of_effects_their_growth_and_the_reports_path(study):
    lines = study.printed.splitlines()
    assert len(lines) <= 23 and lines[-1] == f"Report: out/{study.folder.name}/report.html"
    assert re.findall(r"^(\d)\. ", study.printed, re.MULTILINE) == ["1", "2", "3"]
    assert len(re.findall(r"\d \+ [\d.]+ N (objects|statements): ", study.printed)) == 3
    assert "GC pauses" not in study.printed


def test_explain_gives_a_stored_run_its_own_sections(study, tmp_path):
    assert main(["explain", str(study.folder), "--html", str(tmp_path / "again.html")]) == 0
    assert "adding N subports is quadratic" in (tmp_path / "again.html").read_text()


def test_each_step_has_its_pauses_and_memory(study):
    assert all(s.gc_seconds is not None and s.memory_mb > 50 for s in study.result.samples)
    assert any(sample.gc_seconds for sample in study.result.samples)


def test_each_kept_trace_is_one_file_that_agrees_with_its_samples(study):
    files = list((study.folder / "traces").iterdir())
    assert {file.stem for file in files} == {s.trace_id for s in study.result.samples} - {None}
    [boot] = study.result.by_operation()[op.BOOT_SETTLED][4]
    [trace] = read_traces([study.folder / "traces" / f"{boot.trace_id}.json"])
    assert [root.name for root in trace.roots] == ["PUT /v2.0/ports/{id}"]
    assert trace.costs.statements == boot.statements


def test_the_result_and_report_hold_nothing_of_this_machine(study):
    for name in ("result.json", "report.html"):
        text = (study.folder / name).read_text()
        assert not [word for word in (sys.prefix, str(study.folder), "127.0.0.1") if word in text]
    assert json.loads((study.folder / "result.json").read_text())["format"] == 1
    assert "simulated agent" in study.printed


def test_an_earlier_run_is_left_alone(study, capsys):
    before = (study.folder / "result.json").read_bytes()
    assert main(["run", "trunk", "--out", str(study.folder)]) == 2
    assert "holds an earlier run" in capsys.readouterr().err
    assert (study.folder / "result.json").read_bytes() == before


@pytest.mark.slow
def test_on_mariadb_and_rabbitmq_a_real_timeout_is_an_outcome(
    tmp_path, database_url, transport_url, jaeger
):
    printed = run(
        *("--out", tmp_path, "--sizes", "1,64", "--workflows", "at-boot", "--rpc-timeout", "3"),
        *("--database", database_url, "--transport", transport_url, "--jaeger", "-v"),
    )
    result = read_result(tmp_path)
    boots = {s.size: s for s in result.samples if s.operation == op.BOOT_SETTLED}
    assert (boots[1].outcome, boots[64].outcome, result.stopped) == ("ok", "timeout", None)
    assert result.by_operation()[op.BOOT_BIND][64][0].seconds > 3
    assert 1 <= result.advice.largest_trunk < 64
    assert (result.settings.database, result.settings.transport) == ("mysql", "rabbit")
    assert database_url not in (tmp_path / "result.json").read_text()

    [trace] = read_traces([tmp_path / "traces" / f"{boots[1].trace_id}.json"])
    assert len({span.process.service for span in trace.spans}) == 3
    assert any(span.layer == "rpc-queue" for span in trace.spans)
    assert "GC pauses" in printed and "At N = 64 an RPC call timed out" in printed
    links = re.findall(r"http://127\.0\.0\.1:\d+/trace/(\w+)", printed)
    assert sorted(links) == sorted(file.stem for file in (tmp_path / "traces").iterdir())


def end_the_server(process):
    children = psutil.Process(process.pid).children(recursive=True)
    max(children, key=lambda child: child.memory_info().rss).kill()


@pytest.mark.parametrize(
    ("stop", "status", "cause"),
    [
        (lambda process: os.killpg(process.pid, signal.SIGINT), 130, "interrupted by SIGINT"),
        pytest.param(
            lambda process: process.terminate(), 143, "by SIGTERM", marks=pytest.mark.slow
        ),
        pytest.param(end_the_server, 2, "ended with signal 9", marks=pytest.mark.slow),
    ],
    ids=["Ctrl-C", "SIGTERM", "server dies"],
)
def test_a_run_that_is_stopped_keeps_what_it_measured(tmp_path, stop, status, cause):
    command = [*COMMAND, "--out", tmp_path, "--sizes", "1,1024", "--repeats", "1"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            while not (tmp_path / "result.json").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.1)
            children = psutil.Process(process.pid).children(recursive=True)
            stop(process)
            _, errors = process.communicate(timeout=180)
        finally:
            process.kill()

    assert process.returncode == status
    assert cause in errors.splitlines()[-1]
    assert "Traceback" not in errors
    result = read_result(tmp_path)
    assert result.stopped and result.by_operation()[op.ADD_ONE][1][0].trace_id
    assert "This run ended early" in (tmp_path / "report.html").read_text()
    assert not psutil.wait_procs(children, timeout=30)[1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["trnk"], "invalid choice: 'trnk'"),
        (["trunk", "--sizes", "1,eight"], "'eight' is not a number from 1 to 4094"),
        (["trunk", "--sizes", "0"], "'0' is not a number"),
        (["trunk", "--sizes", "4095"], "'4095' is not a number"),
        (["trunk", "--sizes", ""], "'' is not a number"),
        (["trunk", "--sizes", "64,1,024"], "write 1,024 as 1024"),
        (["trunk", "--batch", "2.5"], "--batch: '2.5' is not a number"),
        (["trunk", "--workflows", "boot"], "'boot' is not one of one-by-one, at-boot, batches"),
        (["trunk", "--export", "jeager+http://127.0.0.1:1"], "is not of the form"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_starts(
    flags, cause, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "socket", None)  # The lab's first act is to open one.
    assert main(["run", *flags]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_runs_started_together_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with claim(None, "trunk") as first, claim(None, "trunk") as second:
        assert first != second
    assert not list(Path("out").iterdir())


@pytest.mark.slow
def test_flame_puts_the_steps_flamegraphs_in_the_report(tmp_path):
    run("--out", tmp_path, "--sizes", "2", "--workflows", "at-boot", "--flame")
    assert "update_port" in (tmp_path / "flames" / "at-boot-binding-N-subports.svg").read_text()
    assert "<b>at boot: binding N subports" in (tmp_path / "report.html").read_text()
    assert read_result(tmp_path).settings.flame
