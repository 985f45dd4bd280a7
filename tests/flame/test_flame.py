"""Real py-spy, attached only to processes that these tests start."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
import urllib3

from neutron_perf.basics.errors import UserError
from neutron_perf.cli.main import main
from neutron_perf.flame.discovery import role_of, servers_among, target_of
from neutron_perf.flame.join import join
from neutron_perf.flame.sample_files import read_timeline, write_timeline
from neutron_perf.flame.sampler import Sampler
from neutron_perf.flame.spy_output import short_path
from neutron_perf.lab.process import uwsgi
from neutron_perf.traces import tags as tag
from neutron_perf.traces.trace_reader import read_traces

BUSY = "def busy():\n print(flush=True)\n while True: pass\nbusy()"


@contextlib.contextmanager
def python(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    with python(Path(__file__).with_name("two_requests.py"), folder) as target:
        assert target.stdout.readline() == "ready\n"
        with Sampler([target_of(target.pid)], print, rate=100, timed=True, pause=True) as sampler:
            print(file=target.stdin, flush=True)
            assert target.stdout.readline() == "done\n"
            write_timeline(sampler.timeline(), folder)
    return folder


def test_concurrent_requests_get_their_own_code(recorded):
    """Each thread runs both, so neither the thread alone nor the time alone would do."""
    timeline, traces = read_timeline(recorded), read_traces([recorded])
    assert len(traces) == 4
    for trace in traces:
        times = Counter()
        for stack, time_us in join(
            timeline, [trace], print, request=trace.trace_id
        ).time_us.items():
            for name in {"list_ports", "bind_port"} & {frame.function for frame in stack[1:]}:
                times[name] += time_us
        assert times[trace.roots[0].name] > 0.8 * times.total()


def test_no_code_is_seen_before_its_request_began(recorded):
    timeline = read_timeline(recorded)
    delays = []
    for trace in read_traces([recorded]):
        span = trace.roots[0]
        slices = timeline.threads[span.process.tags[tag.PID], span.tags[tag.THREAD_ID]]
        seen = next(s for s in slices if span.name in [frame.function for frame in s.stack])
        delays.append(seen.start_us - span.start_us)
    print("clock error and delays, us:", timeline.clock_error_us, delays)
    assert -timeline.clock_error_us - 1000 <= min(delays) < 300_000


def test_a_warning_reaches_the_graph(recorded, tmp_path):
    (cut := tmp_path / "cut.json").write_text('{"data": [')
    assert main(f"flame --from {recorded} --traces {recorded} {cut} --out {tmp_path}".split()) == 0
    assert f"Warning: {cut}" in (tmp_path / "flame.svg").read_text()


def test_one_operation_from_an_earlier_recording(recorded, tmp_path):
    command = f"flame --from {recorded} --traces {recorded} --operation bind_port --out {tmp_path}"
    assert main(command.split()) == 0
    assert "two_requests.py" in (svg := (tmp_path / "flame.svg").read_text())
    assert str(Path(__file__).parent) not in svg
    assert main(command.split()) == 2  # It would overwrite.


@pytest.mark.parametrize("out", ["run/flames", "run/traces/new", "run/result.json", "link", "loop"])
def test_out_cannot_be_part_of_a_run(recorded, tmp_path, out, capsys):
    (tmp_path / "run/flames").mkdir(parents=True)
    (tmp_path / "run/result.json").write_text("{}")
    (tmp_path / "link").symlink_to("run/flames")
    (tmp_path / "loop").symlink_to("loop")
    before = sorted(tmp_path.rglob("*"))
    assert main(f"flame --from {recorded} --traces {recorded} --out {tmp_path / out}".split()) == 2
    assert "--out" in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("flag", ["--out", "--from", "--traces"])
def test_an_unknown_users_home_is_named(flag, capsys):
    assert main(["flame", flag, "~nosuchuser/x"]) == 2
    assert "no such user" in capsys.readouterr().err


def test_what_cannot_be_joined_is_explained(recorded):
    timeline, traces = read_timeline(recorded), list(read_traces([recorded]))
    with pytest.raises(UserError, match="only 'bind_port', 'list_ports'"):
        join(timeline, traces, print, operation="other")
    traces[0].spans[0].process.tags[tag.CONCURRENCY] = "eventlet"
    with pytest.raises(UserError, match="under eventlet"):
        join(timeline, traces[:1], print)


def test_ctrl_c_keeps_the_samples(tmp_path):
    with python("-c", BUSY) as target:
        target.stdout.readline()
        options = ("--pid", target.pid, "--duration", 600, "--out", tmp_path)
        with python("-m", "neutron_perf", "flame", *options) as flame:
            assert "Sampling" in flame.stderr.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                flame.wait(1.5)
            flame.send_signal(signal.SIGINT)
            assert flame.wait(120) == 0
    assert "busy" in (tmp_path / "flame.svg").read_text()
    frames = json.loads((tmp_path / "speedscope.json").read_text())["shared"]["frames"]
    assert "busy" in [frame["name"] for frame in frames]


def test_a_refusal_says_how_to_get_permission(monkeypatch, capsys, tmp_path):
    # Not dumpable: without privileges, even its own user may not read it.
    with python("-c", f"import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n{BUSY}") as target:
        target.stdout.readline()
        if os.geteuid() == 0:
            popen, unprivileged = subprocess.Popen, ["setpriv", "--bounding-set=-sys_ptrace"]
            monkeypatch.setattr(subprocess, "Popen", lambda a, **k: popen([*unprivileged, *a], **k))
        assert main(["flame", "--pid", str(target.pid), "--out", str(tmp_path / "new")]) == 2
    assert "Run as root: sudo" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("command", "role"),
    [
        ("/usr/bin/python3 /usr/bin/neutron-server --config-file x", "neutron-server"),
        ("neutron-server: rpc worker (/usr/bin/python3 x)", "neutron-server"),
        ("python3.12 -s /bin/neutron-rpc-server", "neutron-rpc-server"),
        ("python3 /bin/neutron-periodic-workers", "neutron-periodic-workers"),
        ("python3 /bin/neutron-ovn-maintenance-worker", "neutron-ovn-maintenance-worker"),
        ("python -m neutron_perf.lab.inside neutron-server 5", "neutron-server"),
        ("neutron-apiuWSGI worker 1", "neutron-api"),
        ("neutron-api uWSGI worker 2", "neutron-api"),
        ("/bin/uwsgi --ini /etc/neutron/neutron-api-uwsgi.ini", "neutron-api"),
        ("neutron-api uWSGI master", None),
        ("/bin/uwsgi --ini /etc/nova/api.ini", None),
        ("python3 /bin/neutron-l3-agent", None),
        ("tail -f neutron-server", None),
        ("", None),
    ],
)
def test_roles(command, role):
    assert role_of(command.split()) == role_of([command]) == role


@pytest.mark.parametrize(("flags", "workers"), [(["--master"], [8, 9]), ([], [7, 8, 9])])
def test_an_untitled_uwsgi_master_is_no_worker(flags, workers):
    command = ["uwsgi", "--module=neutron.wsgi.api:application", *flags]
    processes = [(1, 0, ["init"]), (7, 1, command), (8, 7, command), (9, 7, command)]
    assert [target.pid for target in servers_among(processes)] == workers


@pytest.mark.parametrize("root", ["/v/lib/python3.11/site-packages", "/opt/stack/neutron"])
def test_paths_start_at_the_import_root(root):
    assert short_path(f"{root}/neutron/db/api.py") == "neutron/db/api.py"


@pytest.fixture(scope="module")
def uwsgi_worker():
    """Its process id, and a function that sends it a request."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        command = uwsgi.command(Path(sys.executable), listener, "tests.flame.waiting_app")
        options = {"cwd": Path(__file__).parents[2], "pass_fds": [listener.fileno()]}
        with subprocess.Popen(list(map(str, command)), **options) as master:
            try:
                urllib3.request("GET", url, timeout=120)
                [worker] = psutil.Process(master.pid).children()
                yield worker.pid, lambda path: urllib3.request("GET", url + path, timeout=120)
            finally:
                master.terminate()


@pytest.mark.parametrize("pause", [False, True])
def test_a_uwsgi_worker_is_drawn_only_while_it_computes(uwsgi_worker, pause):
    pid, get = uwsgi_worker
    with Sampler([target_of(pid)], print, rate=100, pause=pause) as sampler:
        time.sleep(1)
        get("wait")
        get("compute")
        times = sampler.profile().time_us
    computing = sum(us for stack, us in times.items() if stack[-1].function == "compute")
    assert computing > 0.9 * times.total()


def test_an_idle_server_is_called_idle(uwsgi_worker, tmp_path, capsys):
    assert main(f"flame --pid {uwsgi_worker[0]} --duration 1 --out {tmp_path}".split()) == 0
    assert "the processes were idle" in capsys.readouterr().err
