import json
import socket
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from neutron_perf.cli.main import main
from neutron_perf.results.calls import ITERATION, parts
from neutron_perf.results.result_file import read_result
from neutron_perf.traces.trace_reader import read_traces
from neutron_perf.workloads.load.scenarios import SCENARIOS, rehearse
from tests.cli.relay import relay
from tests.conftest import new_vhost
from tests.workloads.test_plans import plan

NETWORK = {"create network": 1, "create subnet": 1}
CALLS = {
    "create-list-network": {"create network": 1, "list networks": 1},
    "create-list-subnet": {**NETWORK, "list subnets": 1},
    "create-list-port": {"create network": 1, "create port": 1, "list ports": 1},
    "create-list-router": {**NETWORK, "create router": 1, "add interface": 1, "list routers": 1},
    "create-list-security-group": {"create security group": 1, "list security groups": 1},
    "netcreate-boot": {**NETWORK, "create port": 1, "boot": 1, "boot until ACTIVE": 1},
    "subnet-router-create": {**dict.fromkeys([*NETWORK, "add interface"], 2), "create router": 1},
    "securitygroup-port": {**NETWORK, "create security group": 1, "create port": 1},
}


def run(*words):
    command = [sys.executable, "-m", "neutron_perf", "run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=1800)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """All the workloads, small, under an SLA that no server meets."""
    folder = tmp_path_factory.mktemp("load")
    sizes = ("--times", 2, "--concurrency", 2, "--reruns", 1, "--networks", 2, "--traced", 1)
    done = run("load", "--out", folder, *sizes, "--sla-seconds", "0.001", "--timeout", 600)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    return SimpleNamespace(folder=folder, done=done, result=read_result(folder))


@pytest.mark.parametrize("workload", SCENARIOS)
def test_each_workload_makes_its_calls(study, workload):
    named = ((*parts(s.operation), s.outcome) for s in study.result.samples)
    made = Counter((call, outcome) for name, call, outcome in named if name == workload)
    wanted = {**CALLS[workload], ITERATION: 1}
    assert made == {(call, "ok"): 2 * count for call, count in wanted.items()}
    assert rehearse(workload, 2).count == sum(CALLS[workload].values())
    assert f"{workload}\n  2 clients" in study.done.stdout
    assert workload in (study.folder / "report.html").read_text()


def test_a_traced_call_has_the_servers_figures_and_its_trace(study):
    plain, traced = sorted(
        study.result.by_operation()["create-list-port: create port"][2],
        key=lambda sample: bool(sample.trace_id),
    )
    assert plain.statements is None
    assert 0 < traced.server_seconds < traced.seconds
    [trace] = read_traces([study.folder / "traces" / f"{traced.trace_id}.json"])
    assert trace.roots[0].name == traced.request == "POST /v2.0/ports"
    assert trace.roots[0].costs.statements == traced.statements
    files = {file.stem for file in (study.folder / "traces").iterdir()}
    assert files == {sample.trace_id for sample in study.result.samples} - {None}


def test_a_boot_has_its_stages(study):
    [level] = study.result.provisioning
    assert (level.concurrency, level.unfinished) == (2, 0)
    assert level.stages["binding"] > 0 and level.stages["activation"] > 0
    assert "Port provisioning" in study.done.stdout
    assert 'id="provisioning"' in (study.folder / "report.html").read_text()


def test_a_missed_sla_is_the_exit_status(study):
    assert study.done.returncode == 1
    assert "SLA missed by securitygroup-port with 2 clients" in study.done.stdout
    assert "the limit is 0.001 s" in (study.folder / "report.html").read_text()


def test_the_other_commands_read_it(study, capsys):
    assert main(["elastic", str(study.folder)]) == 0
    documents = list(map(json.loads, capsys.readouterr().out.splitlines()[1::2]))
    assert len(documents) == sum(len(calls) + 1 for calls in CALLS.values())
    assert main(["compare", str(study.folder), str(study.folder)]) == 0
    assert "mean by stage, 2 clients" in capsys.readouterr().out


@pytest.mark.parametrize(("times", "traced"), [(500, 16), (17, 16), (16, 16), (3, 1), (9, 0)])
def test_as_many_iterations_are_traced_as_asked_for(times, traced):
    chosen = plan(f"load --times {times} --traced {traced} --concurrency 1 --reruns 1")
    assert sum(map(chosen.traces, range(times))) == traced


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("create-list-port,create-list-prot", "invalid choice: 'create-list-prot'"),
        ("create-list-port,trunk", "create-list-port and trunk cannot share a run"),
        ("--out trunk load --sizes 1", "unrecognized arguments: --sizes"),
        ("load --concurrency 8,0", "'0' is not a number from 1 to 256"),
        ("load --times 8", "--times 8 cannot keep 32 clients busy"),
        ("load --times 2500", "the limit of one run is 400,000"),
        ("load --sla-seconds nan", "'nan' is not a number"),
        ("load --sla-failures 101%", "'101%' is not a number from 0 to 100"),
        ("load --host compute-1", "--host needs --cloud"),
        ("load --cloud=", "the name is empty"),
        ("load --cloud x", "either --image and --flavor, or --host"),
        ("trunk --cloud x --image cirros", "either --image and --flavor, or --host"),
        ("create-list-port --cloud x --release 28", "--release is for the lab"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_starts(
    words, cause, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket, "socket", None)
    assert main(["run", *words.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_compare_puts_the_loss_of_workers_down_to_queueing(tmp_path, database_url, capsys):
    """The database is made slow, so that workers help however few cores are free."""
    database = urlsplit(database_url)
    for workers in (3, 1):
        lab = tmp_path / f"lab-{workers}"

        def delay(lab=lab):
            return 0.04 if any(lab.glob("api-worker-*.ready")) else 0

        with new_vhost() as transport, relay(database.port, delay=delay) as port:
            far = database_url.replace(f":{database.port}", f":{port}")
            done = run(
                *("create-list-network", "--out", tmp_path / str(workers), "--lab-folder", lab),
                *("--times", 6, "--concurrency", 6, "--api-workers", workers),
                *("--database", far, "--transport", transport),
            )
        assert done.returncode == 0, done.stderr
    assert main(["compare", str(tmp_path / "3"), str(tmp_path / "1")]) == 1
    printed = " ".join(capsys.readouterr().out.split())
    assert "The cause is queueing" in printed
    assert "API workers went from 3 to 1." in printed
