"""The wait before a worker, on real web servers."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from neutron_perf.lab.process import uwsgi
from neutron_perf.lab.process.processes import LOOPBACK, listen
from neutron_perf.probes.process import web_server
from tests.devstack.conftest import Host, listens
from tests.export.receivers import free_port
from tests.probes.split import TICK_US
from tests.probes.traces import eventually

APP = "tests.probes.queue_app"
NOW_US = 1_800_000_002_000_000


@pytest.mark.parametrize(
    ("stamp", "waited"),
    [
        ("t=1800000001750000", 250_000),  # Apache
        ("t=1800000001.750", 250_000),  # nginx
        ("t=1800000001750", 250_000),  # HAProxy
        ("1800000001750000000", 250_000),
        ("t=1800000002000000", 0),
        ("t=1800000002000001", None),
        ("t=1700000001750000", None),
        ("t=1800000001", None),
        ("t=1800000001750000,t=1800000001750000", None),
        *((bad, None) for bad in ("", "t=", "nan", "-1800000001.750", "1e9", "9" * 5000)),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_proxys_stamp(stamp, waited):
    assert web_server.since_stamp_us(stamp, NOW_US) == waited


@contextlib.contextmanager
def running(command, listener=None, **variables):
    with subprocess.Popen(
        command,
        pass_fds=[listener.fileno()] if listener else [],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **variables},
    ) as process:
        try:
            yield
        finally:
            process.terminate()


@pytest.fixture(params=["uwsgi", "eventlet"])
def port(request):
    with listen() as listener:
        command = {
            "uwsgi": uwsgi.command(sys.executable, listener, APP),
            "eventlet": [sys.executable, "-m", APP, str(listener.fileno())],
        }[request.param]
        with running(command, listener):
            answer(ask(listener.getsockname()[1]))
            yield listener.getsockname()[1]


def ask(port, path="/0", body=None, **headers):
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=60)
    connection.request("POST", path, body, headers)
    return connection


def answer(connection):
    with contextlib.closing(connection):
        return json.load(connection.getresponse())


def behind_a_slow_one(port, path="", **headers):
    """The answers to three requests that waited for most of its second, and how long all took."""
    started = time.monotonic()
    slow = ask(port, f"{path}/1")
    time.sleep(0.2)
    waiting = [ask(port, f"{path}/0", **headers) for _ in range(3)]
    least_us = (1 - (time.monotonic() - started)) * 1e6
    answers = [answer(each) for each in (slow, *waiting)]
    return answers, least_us, (time.monotonic() - started) * 1e6


def test_a_request_behind_a_slow_one_has_queued(port):
    (slow, *others), least_us, most_us = behind_a_slow_one(port)
    assert all(least_us - TICK_US <= each["queued"] <= most_us for each in others)
    if "processes" in slow:
        assert (slow["processes"], slow["threads"], slow["listen"][0]) == (1, 1, 3)
        assert slow["listen"][1] >= 3


def test_an_idle_connection_and_a_slow_sender_have_not_queued(port):
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=60)
    connection.connect()
    connection.send(b"GET /0 HTTP/1.1\r\n")
    time.sleep(0.5)
    started = time.monotonic()
    connection.send(b"Host: any\r\n\r\n")
    with contextlib.closing(connection), http.client.HTTPResponse(connection.sock) as response:
        response.begin()
        assert json.load(response)["queued"] <= (time.monotonic() - started) * 1e6 + TICK_US


def test_the_wait_is_unknown_for_a_body_that_may_still_be_on_its_way(port):
    assert answer(ask(port, body=b"x" * 1000))["queued"] is not None
    assert answer(ask(port, body=b"x" * 200_000))["queued"] is None


@pytest.mark.parametrize("is_told", [True, False])
def test_devstacks_apache_before_a_unix_socket(tmp_path, is_told):
    apache = Path(shutil.which("apache2") or pytest.skip("apache2 is not on PATH")).resolve()
    Host(tmp_path, "").run("stack")
    port, names = free_port(), ("mpm_event", "authz_core", "headers", "proxy", "proxy_uwsgi")
    modules = apache.parents[1] / "lib/apache2/modules"
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/api")
        listener.listen(50)
        for path in (folder, f"{folder}/api"):  # Apache gives up root.
            Path(path).chmod(0o733)
        lines = [
            *(f"LoadModule {name}_module {modules}/mod_{name}.so" for name in names),
            *(f"Listen {LOOPBACK}:{port}", "ServerName localhost", "User nobody", "Group nogroup"),
            *("ErrorLog errors", "PidFile pid", "DefaultRuntimeDir ."),
            f'ProxyPass "/networking" "unix:{folder}/api|uwsgi://uwsgi-uds-neutron-api" retry=0',
            "Include sites/neutron-perf.conf",
        ]
        (tmp_path / "httpd.conf").write_text("\n".join(lines))
        api = uwsgi.command(sys.executable, listener, APP)
        api = [str(word).replace("--http-socket", "--socket") for word in api]
        option = {"PROXY_SETS_REQUEST_START": "1"} if is_told else {}
        proxy = [apache, "-d", tmp_path, "-f", "httpd.conf", "-DFOREGROUND"]
        with running(api, listener, **option), running(proxy):
            eventually(lambda: listens((LOOPBACK, port)))
            answer(ask(port, "/networking/0"))
            from_client = {"X-Request-Start": f"t={time.time() - 600:.3f}"}
            (slow, *others), least_us, most_us = behind_a_slow_one(
                port, "/networking", **from_client
            )
    assert slow["listen"] == [3, 50]
    for each in others:
        # Apache stamps a request a little after the client has sent it.
        assert least_us / 2 <= each["queued"] <= most_us if is_told else each["queued"] is None
