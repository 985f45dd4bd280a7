"""`flame --keep` with real py-spy, confined by --pid to processes that these tests start."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest

from neutron_perf.cli.main import main
from neutron_perf.flame import discovery
from neutron_perf.flame.discovery import Lookout
from neutron_perf.flame.operations import MAIN_THREAD
from neutron_perf.flame.store import listing, read_round
from tests.export.samples import wait_for
from tests.export.scripted import ScriptedCollector, answer
from tests.flame.test_flame import python
from tests.lab.client import Api

SERVER = """
import sys
from neutron_perf.recording.stack_room import run_named
def compute():
    while True: sum(range(10_000))
run_named("outer", lambda: run_named(sys.argv[1], compute))
"""
# For each line, it replaces its server by one that runs the operation of that name.
SUPERVISOR = """
import subprocess, sys
server = None
try:
    for line in sys.stdin:
        if server: server.kill(); server.wait()
        server = subprocess.Popen([sys.executable, sys.argv[1], line.strip()])
finally:
    if server: server.kill()
"""


@pytest.fixture
def server_program(tmp_path):
    (program := tmp_path / "neutron-rpc-server").write_text(SERVER)
    return program


@contextlib.contextmanager
def keeping(store, *options):
    words = ("flame", "--keep", "--store", store, "--every", 1, "--rate", 20, *options)
    with python("-m", "neutron_perf", *words) as service:
        assert "Keeping samples" in service.stderr.readline()
        yield service
        service.terminate()
        service.wait(120)


def processes_in(store):
    return [each for file in listing(store) for each in read_round(file.path).processes]


def operations_in(store):
    return {row.operation for each in processes_in(store) for row in each.rows}


def test_servers_come_and_go_and_a_kill_loses_no_stored_round(tmp_path, server_program, capsys):
    store = tmp_path / "store"
    with (
        python("-c", SUPERVISOR, server_program) as host,
        python(server_program, "not ours") as stranger,
        keeping(store, "--pid", host.pid) as service,
    ):
        try:
            for operation in ("rpc first", "rpc second (of two)"):
                print(operation, file=host.stdin, flush=True)
                wait_for(lambda name=operation: name in operations_in(store), 120)
            assert main(f"flame --keep --store {store} --pid {host.pid}".split()) == 2
            assert "another `flame --keep`" in capsys.readouterr().err
            service.send_signal(signal.SIGSTOP)
            spies = psutil.Process(service.pid).children()
            service.kill()
        finally:
            host.stdin.close()
            host.wait()
    wait_for(lambda: not any(map(lives, spies)), 120)
    assert stranger.pid not in {each.pid for each in processes_in(store)}
    assert {"rpc first", "rpc second (of two)"} <= operations_in(store)

    command = ["flame", "--store", str(store), "--operation", "rpc second (of two)"]
    assert main([*command, "--out", str(tmp_path / "out")]) == 0
    stacks = (tmp_path / "out/stacks.folded").read_text()
    assert stacks.startswith("neutron-rpc-server;rpc second (of two);compute (neutron-rpc-server) ")
    assert "first" not in stacks


def lives(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def has_sampled(service_pid, server_pid):
    """Its py-spy, once that has woken for many samples."""
    assert "TracerPid:\t0\n" in Path(f"/proc/{server_pid}/status").read_text()
    with contextlib.suppress(psutil.NoSuchProcess):
        for spy in psutil.Process(service_pid).children():
            if spy.num_ctx_switches().voluntary > 100:
                return spy
    return None


def test_the_least_rights_do_and_a_stop_keeps_the_last_round(tmp_path, server_program):
    """py-spy has no other capability than the unit file gives, and never stops the server."""
    store = tmp_path / "store"
    rights = ["setpriv", "--bounding-set=-all,+sys_ptrace"] if os.geteuid() == 0 else []
    with python(server_program, "rpc one") as server:
        words = f"flame --keep --store {store} --every 300 --rate 50 --pid {server.pid}".split()
        with subprocess.Popen([*rights, sys.executable, "-m", "neutron_perf", *words]) as service:
            try:
                spy = wait_for(lambda: has_sampled(service.pid, server.pid), 120)
            finally:
                service.terminate()
            assert service.wait(120) == 0
    assert not lives(spy)
    assert "rpc one" in operations_in(store)


def test_a_process_that_cannot_be_sampled_is_said_and_stops_nothing(
    tmp_path, server_program, capsys
):
    store = tmp_path / "store"
    with python(server_program, "rpc one") as server, subprocess.Popen(["sleep", "600"]) as other:
        try:
            with keeping(store, "--pid", server.pid, other.pid) as service:
                wait_for(lambda: "rpc one" in operations_in(store), 120)
                other.kill()
                server.kill()
                assert service.wait(120) == 0
                assert "have ended" in service.stderr.read()
        finally:
            other.kill()
    assert main(f"flame --store {store} --out {tmp_path / 'out'}".split()) == 0
    assert f"cannot sample process {other.pid}" in capsys.readouterr().err


def test_pyroscope_gets_each_round_and_its_refusal_costs_no_samples(tmp_path, server_program):
    store = tmp_path / "store"
    with ScriptedCollector(answer(500)) as pyroscope, python(server_program, "rpc one") as server:
        url = f"http://127.0.0.1:{pyroscope.server_port}/below/"
        with keeping(store, "--pid", server.pid, "--pyroscope", url) as service:
            wait_for(lambda: sum(b"rpc one" in each.body for each in pyroscope.requests) > 1, 120)
            service.terminate()
            assert "it answered 500" in service.stderr.read()
    sent = 0
    for request in pyroscope.requests:
        address = urlsplit(request.path)
        query = dict(parse_qsl(address.query))
        assert (address.path, query["sampleRate"]) == ("/below/ingest", "20")
        assert query["name"].startswith("neutron.cpu{host=")
        assert query["name"].endswith(",program=neutron-rpc-server}")
        assert (int(query["from"]), int(query["until"])) in [file[:2] for file in listing(store)]
        sent += sum(int(line.rpartition(b" ")[2]) for line in request.body.splitlines())
    assert sent == sum(row.samples for each in processes_in(store) for row in each.rows)


def test_untraced_requests_of_real_neutron_are_told_apart(lab, tmp_path):
    api, store = Api(lab), tmp_path / "store"
    port = api.port_on_new_network()
    wanted = {"GET /v2.0/networks/{id}", "PUT /v2.0/ports/{id}"}

    def ask():
        for _ in range(5):
            api.succeed("GET", f"networks/{port['network_id']}", None)
            api.succeed("PUT", f"ports/{port['id']}", {"port": {"name": str(time.time())}})
        functions = {name: set() for name in wanted}
        for stored in (read_round(file.path) for file in listing(store)):
            for row in (row for each in stored.processes for row in each.rows):
                functions.setdefault(row.operation, set()).update(
                    frame.function.rpartition(".")[2] for frame in stored.stack(row)
                )
        is_done = (
            "update_port" in functions[max(wanted)] and "get_network" in functions[min(wanted)]
        )
        return is_done and functions

    with keeping(store, "--pid", *lab.pids["api"]):
        functions = wait_for(ask, 120)
    assert "update_port" not in functions[min(wanted)] | functions.get(MAIN_THREAD, set())


def test_an_old_process_is_seldom_read_again(monkeypatch):
    lookout, reads = Lookout([os.getpid()]), []
    monkeypatch.setattr(psutil, "pids", lambda: [os.getpid(), os.getppid()])
    monkeypatch.setattr(psutil.Process, "ppid", lambda process: reads.append(process.pid) or 0)
    for second in range(0, 3600, 2):
        monkeypatch.setattr(time, "monotonic", lambda second=second: second)
        lookout.servers()
    assert 12 < reads.count(os.getppid()) < 25


def test_the_service_leaves_out_a_namesake_from_another_login(monkeypatch):
    logins = {}
    monkeypatch.setattr(discovery, "login_of", lambda pid: logins.get(pid, discovery.NO_LOGIN))
    with subprocess.Popen(["neutron-rpc-server"], executable="cat", stdin=subprocess.PIPE) as ours:

        def is_found(*roots, **how):
            return ours.pid in {target.pid for target in Lookout(roots, **how).servers()}

        wait_for(is_found)
        logins[ours.pid] = "1001"
        assert not is_found()
        assert is_found(ours.pid)
        assert is_found(any_login=True)
        logins[os.getpid()] = "1001"  # as under sudo
        assert is_found()
