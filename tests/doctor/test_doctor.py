import json
import os
import pwd
import subprocess
import sys

import pytest

from neutron_perf.cli.main import main
from neutron_perf.doctor import probes
from neutron_perf.probes import catalog
from neutron_perf.server import lasting
from tests.export.scripted import ScriptedCollector, answer

HEALTHY = """
[DEFAULT]
state_path = {folder}
service_plugins = trunk,neutron_perf
api_workers = 4
[database]
connection = mysql+pymysql://neutron:hunter2@db/neutron
max_overflow = 59
[ml2]
mechanism_drivers = openvswitch,neutron_perf
[profiler]
enabled = true
hmac_keys = hunter2
connection_string = redis://:hunter2@cache
[neutron_perf]
sample_rate = 0.1
trace_folder_max_mb = 1
exporters = file://$state_path/traces
"""


@pytest.fixture
def healthy(tmp_path):
    path = tmp_path / "neutron.conf"
    path.write_text(HEALTHY.format(folder=tmp_path))
    return path


@pytest.fixture
def doctor(healthy, capsys, monkeypatch):
    """The exit status and the complaints for the healthy file, followed by this one."""
    # The real check imports Neutron, which the last test does in a process of its own.
    monkeypatch.setattr(catalog, "check", lambda: {"sql": None, "rpc": None})
    monkeypatch.setattr(probes, "CORE_MODULES", ())
    monkeypatch.setattr(lasting, "MOUNTS", healthy.with_name("mounts"))  # /tmp may be in memory.

    def run(text, *arguments):
        later = healthy.with_name("later.conf")
        later.write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["doctor", "--json", "--config-file", str(healthy), str(later), *arguments])
        out, error = capsys.readouterr()
        assert "hunter2" not in out + error
        if error:
            return status, error
        complaints = [note for note in json.loads(out)["notes"] if note["level"] != "ok"]
        assert all(note["fix"] for note in complaints)
        return status, [f"{note['subject']} {note['message']} {note['fix']}" for note in complaints]

    return run


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[NEUTRON_PERF]\r\nsample_rate: '1'\r\n",
        "[DEFAULT]\nservice_plugins = neutron_perf.server.plugin.PerfPlugin",
        "[database]\nmax_overflow = -1",
        "[profiler]\nenabled = false\nhmac_keys = SECRET_KEY",
        "[uwsgi]\nprocesses = %k",
        "[DEFAULT]\napi_workers = 1\n[uwsgi]\nprocesses = 4",
        "[database]\nconnection_debug = 49",
        "[neutron_perf]\nsample_rate = 0",
        "[keystone_authtoken]\nmemcached_servers = cache:11211",
        "[DEFAULT]\nauth_strategy = noauth\n[keystone_authtoken]\npassword = hunter2",
        "[uwsgi]\nprocesses = 4\nlisten = 100\nhttp-socket = 127.0.0.1:9696",
        "[DEFAULT]\nrpc_workers = 0\n[database]\nmax_overflow = 10",
        "[DEFAULT]\nrpc_thread_pool_size = 15\n[database]\nmax_overflow = 10",
        "[neutron_perf]\nsample_rate = 0\nauto_traces_per_minute = 6",
        "[neutron_perf]\nprojects = 4bf92f3577b34da6a3ce929d0e0e4736",
    ],
)
def test_a_healthy_server_has_no_complaints(doctor, tmp_path, text):
    assert doctor(text, "--strict") == (0, [])
    assert {path.name for path in tmp_path.iterdir()} == {"neutron.conf", "later.conf"}


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("[DEFAULT]\nservice_plugins = trunk neutron_perf", 1, "does not load neutron_perf"),
        ("[ml2]\nmechanism_drivers = neutron_perf", 1, "binds no port"),
        ("[neutron_perf]\nsampel_rate = 1", 1, "Rename it to sample_rate"),
        ("[neutron-perf]\nsample_rate = 1", 1, "Rename it to [neutron_perf]"),
        ("[DEFAULT]\nsample_rate = 1", 1, "Move it to [neutron_perf]"),
        ("[neutron_perf]\nsample_rate =", 1, "not a number from 0 to 1"),
        ("[neutron_perf]\ninclude = rpc * # for now", 1, "has a comment"),
        ("[neutron_perf]\nservice_name = api ; for now", 1, "has a comment"),
        ("[neutron_perf]\nsample_rate = nan", 1, "not a number from 0 to 1"),
        ("[neutron_perf]\nmax_spans =", 1, "not a whole number"),
        ("[neutron_perf]\ninclude = a,\n  password = hunter2", 1, "indented"),
        ("[neutron_perf]\nexporters = file://$state_path/a,\n  hunter2", 1, "entry 2 of"),
        ("[neutron_perf]\nexporters = file:///a\n  password = hunter2", 1, "indented"),
        ("[neutron_perf]\nexport_headers hunter2:x", 1, "Rename it to export_headers"),
        ("[neutron_perf]\nsample_rate = 50", 1, "not a number from 0 to 1"),
        ("[neutron_perf]\nsample_rate = 1\n  export_headers = A:hunter2", 1, "indented"),
        ("[neutron_perf]\nexport_headers = hunter2", 1, "Name:value"),
        ("[neutron_perf]\nexporters = otlp+http://me:a$hunter2@x", 1, "Write $$"),
        ("[neutron_perf]\nexporters = $exporters", 1, "Write $$"),
        ("[neutron_perf]\nexporters =", 1, "go nowhere"),
        ("[neutron_perf]\nexporters = http://me:hunter2@x", 1, "not of the form"),
        ("[neutron_perf]\nexporters = file://$state_path/neutron.conf/x", 1, "not a folder"),
        ("[neutron_perf]\nexport_ca_file = /no/such.pem", 1, "cannot be read"),
        ("[neutron_perf]\nexclude = *", 1, "nothing to sample"),
        (
            "[neutron_perf]\nexclude = *\nsample_rate = 0\nauto_traces_per_minute = 6",
            1,
            "nothing to",
        ),
        ("[uwsgi]\nmaster = true", 0, "is not in these files, and its default gives"),
        ("[neutron_perf]\ncounters_folder =", 1, "is empty"),
        ("[neutron_perf]\ncounters_folder = counters", 1, "not an absolute path"),
        ("[neutron_perf]\ncounters_folder = $state_path/neutron.conf/x", 1, "cannot be written"),
        ("[neutron_perf]\ncounters = false", 0, "nothing to show"),
        ("[neutron_perf]\nprojects = demo", 0, "Give ids"),
        ("[profiler]\nhmac_keys = hunter2,SECRET_KEY", 1, "default HMAC key"),
        ("[neutron_perf]\nhunter2==", 0, "unknown option"),
        ("[neutron_perf]\nsample_rate = 0\nkeep_slower_than_ms = 0", 0, "only requests that ask"),
        ("[neutron_perf]\ndisabled_probes = sqll", 0, "Choose from sql, rpc"),
        ("[neutron_perf]\ntrace_folder_max_mb = 9999999999", 0, "less than its cap"),
        ("[ml2]\nmechanism_drivers = ovn", 0, "life cycles"),
        ("[profiler]\nconnection_string = jaeger://me:hunter2@x", 0, "removed"),
        ("[profiler]\nconnection_string = messaging://", 0, "grows until"),
        ("[DEFAULT]\napi_workers = 0", 0, "single API worker"),
        ("[uwsgi]\nprocesses = 1", 0, "single API worker"),
        ("[keystone_authtoken]\npassword = hunter2", 0, "memcached_servers = HOST"),
        ("[keystone_authtoken]\nuse_oslo_cache = true", 0, "[cache] enabled"),
        ("[uwsgi]\nprocesses = 4\nlisten = 16", 0, "listen = 1024"),
        ("[uwsgi]\nprocesses = 4\nsocket = /run/api.socket", 0, "X-Request-Start"),
        ("[DEFAULT]\ndebug = True", 0, "debug = false"),
        ("[database]\nconnection_debug = 50", 0, "every SQL statement"),
        ("[database]\nmax_overflow = 10", 0, "15 connections for the 64 threads"),
        ("[uwsgi]\nprocesses = 4\nthreads = 100", 0, "Set max_overflow = 95"),
    ],
)
def test_each_fault_is_named_once_with_its_fix(doctor, text, status, words):
    got_status, (complaint,) = doctor(text)
    assert got_status == status
    assert words in complaint
    assert doctor(text, "--strict")[0] == 1


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[a]\nhunter2\n", "line 2"),
        (b"key = hunter2\n[a]\n", "Section"),
        (b"\xef\xbb\xbf[DEFAULT]\n", "byte-order mark"),
        ("[DEFAULT]\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_neutron_cannot_read_is_bad_input(doctor, content, words):
    status, error = doctor(content)
    assert status == 2
    assert words in error
    assert error.count("\n") == 1


def test_missing_files_and_folders_are_bad_input(doctor):
    assert doctor("", "--config-file", "/no/such.conf")[0] == 2
    assert doctor("", "--config-dir", "/no/such")[0] == 2


def test_a_config_dir_has_the_last_word(doctor, tmp_path):
    folder = tmp_path / "conf.d"
    folder.mkdir()
    (folder / "quiet.conf").write_text("[DEFAULT]\ndebug = false")
    assert doctor("[DEFAULT]\ndebug = true", "--config-dir", str(folder)) == (0, [])


def test_a_folder_that_others_can_read(doctor, tmp_path):
    (tmp_path / "traces").mkdir()
    (tmp_path / "traces").chmod(0o755)
    assert "mode 755" in doctor("")[1][0]


def test_a_folder_whose_bookkeeping_is_blocked(doctor, tmp_path):
    (tmp_path / "traces").mkdir()
    (tmp_path / "traces/.neutron-perf").touch()
    assert "Delete it" in doctor("")[1][0]


def test_the_user_is_the_one_whose_rights_were_tried(doctor, monkeypatch):
    monkeypatch.setenv("LOGNAME", "someone-else")
    (complaint,) = doctor("[neutron_perf]\nexport_ca_file = /no/such.pem")[1]
    assert f"cannot be read by {pwd.getpwuid(os.geteuid()).pw_name} " in complaint


def test_a_probe_that_does_not_fit(doctor, monkeypatch):
    monkeypatch.setattr(catalog, "check", lambda: {"sql": "no such method"})
    (complaint,) = doctor("")[1]
    assert "no such method" in complaint
    assert "not counted: statements, rows, time in SQL" in complaint
    assert doctor("[neutron_perf]\ndisabled_probes = sql") == (0, [])


def test_a_neutron_that_cannot_be_imported_is_a_problem(doctor, monkeypatch):
    monkeypatch.setattr(probes, "CORE_MODULES", ("neutron.service",))
    monkeypatch.setitem(sys.modules, "neutron.service", None)
    status, (complaint,) = doctor("")
    assert (status, "cannot be imported" in complaint) == (1, True)
    assert "Update" not in complaint


def test_the_variables_that_neutron_would_see_are_checked(doctor, monkeypatch):
    with ScriptedCollector(answer(401)) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{collector.address}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2")
        assert "HTTP 401" in doctor("[neutron_perf]\nexporters =")[1][0]
    assert collector.requests[0].headers["Key"] == "hunter2"
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "hunter2")
    assert "name=value" in doctor("")[1][0]
    monkeypatch.delenv("OTEL_RESOURCE_ATTRIBUTES")
    monkeypatch.setenv("OS_NEUTRON_PERF__SAMPLE_RATE", "nan")
    assert "not a number" in doctor("")[1][0]


def test_only_the_named_collectors_are_contacted(doctor):
    with ScriptedCollector(answer(401, b"hunter2")) as collector, ScriptedCollector() as source:
        source.verify_request = lambda *request: source.requests.append(request)
        text = (
            f"[neutron_perf]\nexporters = otlp+http://me:hunter2@{collector.address}\n"
            "[DEFAULT]\nconfig_source = far\n"
            f"[far]\ndriver = remote_file\nuri = http://{source.address}\n"
        )
        assert doctor(text, "--offline") == (0, [])
        assert not collector.requests
        status, (complaint,) = doctor(text)
        assert (status, "HTTP 401" in complaint) == (1, True)
        assert doctor(text) == (0, [])
    assert (len(collector.requests), collector.spans(), source.requests) == (2, [], [])


def test_a_real_jaeger_passes_and_its_ui_port_does_not(doctor, jaeger):
    assert doctor(f"[neutron_perf]\nexporters = {jaeger.exporter}") == (0, [])
    assert doctor(f"[neutron_perf]\nexporters = jaeger+{jaeger.url}")[0] == 1
    assert doctor(f"[neutron_perf]\nexporters = otlp+{jaeger.url}")[0] == 1


def test_every_probe_fits_the_real_neutron_with_no_lab_package(healthy):
    program = (
        "import sys; from neutron_perf.cli.main import main;"
        "sys.modules.update(dict.fromkeys(['neutron_perf.lab', 'rich', 'pygal', 'pyuwsgi']));"
        "sys.exit(main())"
    )
    command = [sys.executable, "-c", program, "doctor", "--strict", "--config-file", healthy]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert ", ".join(catalog.SERVER_PROBES) in done.stdout


def test_folders_that_vanish_with_the_container(doctor, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    lasting.MOUNTS.write_text(
        f"1 0 0:1 / / rw - overlay overlay rw\n2 1 8:1 / {logs} rw - xfs a rw"
    )
    status, (traces, counters) = doctor("")
    assert status == 0 and f"{tmp_path}/traces is in no volume" in traces
    assert f"{tmp_path}/neutron_perf/counters is in no volume" in counters
    assert doctor(f"[DEFAULT]\nlog_dir = {logs}") == (0, [traces])
