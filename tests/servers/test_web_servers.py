"""Counts, waits, starts and flame's workers, with real Neutron under uWSGI and mod_wsgi."""

import os
import signal
import subprocess
import sys
import time

import pytest

from neutron_perf.flame.discovery import Lookout
from neutron_perf.lab.services import database
from neutron_perf.runtime import threads
from neutron_perf.traces.trace_reader import read_traces
from tests.servers.web_servers import SCHEMA

START = "start-up neutron-api"
MAIN_INTERPRETER = "WSGIApplicationGroup %{GLOBAL}"
PRELOAD = "WSGIImportScript SCRIPT process-group=api application-group=%{GLOBAL}"


def workers_of(server):
    found = Lookout([server.process.pid]).servers()
    return [target.pid for target in found if target.pid != server.process.pid]


def serve(server, requests):
    for _ in range(requests):
        server.answer(server.ask("networks"))


def check_the_wait(server, slots):
    """Every thread is held by the database, and two more requests wait for them."""
    began = time.monotonic()
    with server.holding_requests():
        asked = []
        while len(asked) < slots:  # one by one, since nothing else says that a request is in
            asked.append(server.ask("subnetpools"))
            time.sleep(0.1)
        server.wait_until(lambda: len(server.counters.unfinished()) == slots)
        behind = time.monotonic()
        asked += [server.ask("subnets") for _ in range(2)]
        time.sleep(3)
    for each in asked:
        server.answer(each)
    ended = time.monotonic()
    server.wait_until(lambda: server.calls("GET") == server.answered)
    (held,), (waiting,) = server.rows("GET /v2.0/subnetpools"), server.rows("GET /v2.0/subnets")
    assert 1.5 < waiting.waits_us["queue"] / 2e6 < ended - behind + 0.01
    assert held.waits_us["queue"] / slots / 1e6 < behind - began - 1.9  # It had hung for 2 s.


def stop_during_a_request(server, pids):
    with server.holding_requests():
        last = server.ask("agents")
        server.wait_until(lambda: [u for u in server.counters.unfinished() if u.is_running])
        for pid in pids:
            os.kill(pid, signal.SIGTERM)
        time.sleep(1)
    server.answer(last)


def check_after_the_stop(server, starts):
    assert server.calls("GET") == server.answered
    assert server.calls(START) == starts
    roots = [span for trace in read_traces([server.data / "traces"]) for span in trace.spans]
    assert [span.name for span in roots].count(START) == starts
    assert server.rows("background neutron-perf counters")[0].cpu_us
    assert not server.counters.probes_off(server.ever)
    assert "Fatal Python" not in (server.folder / "output").read_text()


def facts_of(server):
    facts = server.counters.latest().facts["api"]
    return facts["processes"], facts["threads"]


def test_kollas_uwsgi(server):
    with server.running(server.uwsgi(processes=1, max_requests=20, min_worker_lifetime=0)):
        serve(server, 25)
        assert len(workers_of(server)) == 1  # and not the HTTP router
        check_the_wait(server, slots=1)
        stop_during_a_request(server, [server.process.pid])
    check_after_the_stop(server, starts=2)
    assert facts_of(server) == (1, 1)


@pytest.mark.slow
def test_uwsgi_without_lazy_apps(server):
    options = {"processes": 2, "threads": 2, "max_requests": 10, "min_worker_lifetime": 0}
    with server.running(server.uwsgi(lazy_apps="false", **options)):
        serve(server, 1)
        server.wait_until(lambda: len(workers_of(server)) == 2)
        first = workers_of(server)
        check_the_wait(server, slots=4)
        serve(server, 40)
        assert workers_of(server) != first
        assert not threads.run_in(server.process.pid)
    check_after_the_stop(server, starts=1)
    assert facts_of(server) == (2, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("processes", "lines"),
    [
        pytest.param(1, [MAIN_INTERPRETER], id="loaded by a request"),
        pytest.param(2, [MAIN_INTERPRETER, PRELOAD, "WSGIDestroyInterpreter Off"], id="no atexit"),
    ],
)
def test_mod_wsgi(server, processes, lines):
    limit = 1000 if processes > 1 else 20
    daemon = f"processes={processes} threads=2 maximum-requests={limit} shutdown-timeout=15"
    with server.running(server.apache(daemon, *lines)):
        serve(server, 25)
        server.wait_until(lambda: server.calls(START) == 2)
        assert len(workers_of(server)) == processes  # and none of Apache's other processes
        check_the_wait(server, slots=2 * processes)
        server.process.send_signal(signal.SIGSTOP)  # Apache would start new workers at once.
        try:
            stop_during_a_request(server, workers_of(server))
        finally:
            server.process.terminate()
            server.process.send_signal(signal.SIGCONT)
    check_after_the_stop(server, starts=2)
    assert facts_of(server) == (processes, 2)


@pytest.mark.slow
def test_mod_wsgi_in_a_sub_interpreter(server, database_url):
    """Apache's default. It is on MariaDB, since Python's sqlite3 hangs there."""
    url = database.private_url(database_url)
    database.create(url)
    try:
        subprocess.run([sys.executable, "-c", SCHEMA, url], check=True)
        with (server.folder / "neutron.conf").open("a") as config:
            config.write(f"[database]\nconnection = {url}\n")
        with server.running(server.apache("threads=2 maximum-requests=20")):
            serve(server, 25)
    finally:
        database.drop(url)
    check_after_the_stop(server, starts=2)
