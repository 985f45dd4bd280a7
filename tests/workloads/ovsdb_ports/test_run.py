"""`run ovsdb-ports`, on real ovsdb-servers."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.lab.process import daemons
from neutron_perf.results.model import Result
from neutron_perf.results.result_file import read_result
from neutron_perf.workloads.driver.progress import RunProgress
from neutron_perf.workloads.driver.trace_store import TraceStore
from neutron_perf.workloads.ovsdb_ports.clients import Native, Vsctl
from neutron_perf.workloads.ovsdb_ports.study import Study
from tests.probes.traces import eventually


@pytest.fixture
def vsctl():
    return Path(shutil.which("ovs-vsctl") or pytest.skip("ovs-vsctl is not on PATH"))


@pytest.fixture
def bare_path(vsctl, tmp_path, monkeypatch):
    """A PATH with Open vSwitch and no sudo."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("ovs-vsctl", "ovsdb-tool", "ovsdb-server"):
        (folder / name).symlink_to(daemons.find_program(name))
    monkeypatch.setenv("PATH", str(folder))
    return folder


def run(out, *flags):
    return main(["run", "ovsdb-ports", "--out", str(out), *flags])


def sizes(result, operation):
    return [sample.size for sample in result.samples if sample.operation == operation]


def test_without_sudo_it_measures_the_rest_and_explain_flags_the_command(
    bare_path, tmp_path, capsys
):
    out = tmp_path / "out"
    assert run(out, "--sizes", "4,12") == 0
    printed = capsys.readouterr()
    for text in (printed.err, (out / "report.html").read_text()):
        assert "leaving sudo out: sudo is not installed" in text
    for text in (" ".join(printed.out.split()), (out / "report.html").read_text()):
        assert "Adding and deleting 12 ports took" in text
        assert "rootwrap was left out: sudo is not installed" in text

    result = read_result(out)
    assert tempfile.gettempdir() not in (out / "result.json").read_text()
    assert {sample.operation.split(":")[0] for sample in result.samples} == {
        "ovs-vsctl",
        "ovsdbapp",
    }
    for method in ("ovs-vsctl", "ovsdbapp"):
        assert sizes(result, f"{method}: add one port") == list(range(1, 13))
        assert sizes(result, f"{method}: delete one port") == list(range(12, 0, -1))
        assert sizes(result, f"{method}: add and delete N ports") == [4, 12]
        assert result.fit(f"{method}: add N ports", "seconds").largest == 12

    assert main(["explain", str(out), "--json"]) == 0
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert {
        (f["kind"], f["operation"], f["subject"], f["evidence"]["repeats"]) for f in findings
    } == {
        ("n-plus-one", f"ovs-vsctl: {verb} ports", "exec ovs-vsctl", 12)
        for verb in ("add", "delete")
    }


def test_through_the_real_sudo_and_rootwrap(vsctl, tmp_path):
    if not shutil.which("sudo") or subprocess.run(["sudo", "-n", "true"]).returncode:
        pytest.skip("this user has no sudo without a password")
    assert run(tmp_path, "--methods", "sudo,rootwrap", "--sudo-ports", "2") == 0
    result = read_result(tmp_path)
    for method in ("sudo", "rootwrap"):
        assert sizes(result, f"{method}: add and delete N ports") == [2]
    assert "through sudo and rootwrap" in (tmp_path / "report.html").read_text()


def test_a_named_method_that_sudo_refuses_stops_the_run_at_once(bare_path, tmp_path, capsys):
    sudo = bare_path / "sudo"
    sudo.write_text("#!/bin/sh\necho 'sudo: a password is required' >&2\nexit 1\n")
    sudo.chmod(0o700)
    assert run(tmp_path / "out", "--methods", "ovs-vsctl,rootwrap") == 2
    assert "cannot run `sudo neutron-rootwrap` without a password" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_without_open_vswitch_it_says_what_to_install(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(daemons, "DAEMON_FOLDERS", ())
    assert run(tmp_path / "out") == 2
    assert "apt install openvswitch-switch" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [("--sizes=4001", "1 to 4000"), ("--sizes=1,000", "commas"), ("--methods=ssh", "not one of")],
)
def test_bad_flags(tmp_path, capsys, flag, complaint):
    assert run(tmp_path / "out", flag) == 2
    assert complaint in capsys.readouterr().err


def test_a_port_too_many_or_a_refused_transaction_is_an_error(vsctl, tmp_path):
    study = Study(
        None, Result(workload="", samples=[]), RunProgress(1), TraceStore(tmp_path, print)
    )
    with daemons.lone_switch_database() as server:
        command = Vsctl(vsctl, server.address())
        command.make_bridge()
        native = Native(server.address())
        try:
            native.add("stray")
            with pytest.raises(UserError, match="constraint violation"):
                native.add("stray")
            with pytest.raises(UserError, match="left 3 ports on the bridge instead of 2"):
                study.measure("ovsdbapp", native, command, 2)
        finally:
            native.close()


@pytest.mark.parametrize(
    ("victim", "number", "status"), [("run", signal.SIGINT, 130), ("server", signal.SIGKILL, 2)]
)
def test_a_run_that_is_cut_short_keeps_its_samples_and_leaves_nothing(
    vsctl, tmp_path, victim, number, status
):
    out = tmp_path / "out"
    flags = ["--methods", "ovs-vsctl", "--sizes", "4000", "--out", out]
    command = [sys.executable, "-m", "neutron_perf", "run", "ovsdb-ports", *flags]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: any("port3" in f.read_text() for f in tmp_path.glob("*/*/db.db")))
            children = psutil.process_iter(["ppid", "name"])
            wanted = {"ppid": process.pid, "name": "ovsdb-server"}
            (server,) = (child.pid for child in children if child.info == wanted)
            os.kill(server if victim == "server" else process.pid, number)
            complaint = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == status
    assert ("ovsdb-server process ended" in complaint) == (victim == "server")
    result = read_result(out)
    assert result.stopped
    assert sizes(result, "ovs-vsctl: add one port")[:2] == [1, 2]
    assert not psutil.pid_exists(server)
    assert list(tmp_path.iterdir()) == [out]


def test_a_server_whose_end_shows_after_the_refused_connection_is_named(
    vsctl, tmp_path, monkeypatch, capsys
):
    # The wrapper outlasts the real server's socket, as a process does on a busy host.
    wrapper, pid_file = tmp_path / "ovsdb-server", tmp_path / "pid"
    real = shlex.join([str(daemons.find_program("ovsdb-server")), f"--pidfile={pid_file}"])
    wrapper.write_text(f'#!/bin/sh\n{real} "$@" && exit\nsleep 0.5; exit 3\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    add = Vsctl.add

    def add_with_a_death(client, port):
        if port == "port3":
            server = psutil.Process(int(pid_file.read_text()))
            server.kill()
            server.wait(60)
        add(client, port)

    monkeypatch.setattr(Vsctl, "add", add_with_a_death)
    assert run(tmp_path / "out", "--methods", "ovs-vsctl", "--sizes", "5") == 2
    assert "ovsdb-server process ended with status 3" in capsys.readouterr().err
    assert sizes(read_result(tmp_path / "out"), "ovs-vsctl: add one port") == [1, 2]
