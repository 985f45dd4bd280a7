import argparse
import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import requests
from oslo_config import cfg

from neutron_perf.cli import serve
from neutron_perf.cli.main import main
from neutron_perf.counters.model import Usage
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.lab.client import Client
from neutron_perf.lab.config import neutron_options, value_of, write_config
from neutron_perf.lab.services import broker
from tests.lab.traces import eventually


@contextlib.contextmanager
def serving(*flags, **variables):
    command = [sys.executable, "-m", "neutron_perf", "serve", "--port", "0"]
    command += ["--no-background-workers", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | variables, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, ending):
    text = ""
    while not text.rstrip().endswith(ending):
        line = process.stdout.readline()
        assert line, process.stderr.read()
        text += line
    return text


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def assert_all_end(processes):
    def ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    assert processes
    eventually(lambda: all(map(ended, processes)))


@pytest.mark.usefixtures("jaeger")
def test_a_session_as_the_instructions_describe_it(tmp_path):
    traces = tmp_path / "my traces, kept"
    with serving("--background-workers", "--jaeger", "--traces", str(traces)) as process:
        instructions = read_until(process, "Ctrl-C stops it.")
        clouds = shlex.split(re.search("OS_CLIENT_CONFIG_FILE=(.*)", instructions)[1])[0]

        def openstack(role, words):
            return subprocess.run(
                [Path(sys.executable).with_name("openstack"), "--os-cloud", f"lab-{role}", *words],
                env={"OS_CLIENT_CONFIG_FILE": clouds, "HOME": str(tmp_path)},
                capture_output=True,
                text=True,
            )

        create = ["network", "create", "--share", "demo", "-f", "value", "-c", "name"]
        assert "403" in openstack("member", create).stderr
        assert openstack("admin", create).stdout == "demo\n"
        assert openstack("member", ["network", "list", "-fvalue", "-cName"]).stdout == "demo\n"

        link = read_until(process, "POST /v2.0/networks").splitlines()[-1].split()[0]
        eventually(lambda: requests.get(link.replace("/trace/", "/api/traces/"), timeout=30).ok)
        children = descendants(process)
        addresses = {
            connection.laddr.ip
            for child in children
            for connection in child.net_connections()
            if not connection.raddr
        }
        assert addresses == {"127.0.0.1"}
        eventually(Path(clouds).with_name("neutron-periodic-workers.ready").exists, seconds=300)

        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert_all_end(children)
    assert not os.path.exists(clouds)
    assert any(traces.glob("*.json"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_the_start_leaves_nothing(number):
    with serving() as process:
        neutron = eventually(
            lambda: [each for each in descendants(process) if "neutron-server" in each.cmdline()]
        )
        folder, children = neutron[0].cwd(), descendants(process)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert_all_end(children)
    assert not os.path.exists(folder)


def test_odd_folders_sighup_and_a_server_that_pages_its_lists(tmp_path):
    folder, traces = tmp_path / "why? #1: 100%41, $é", tmp_path / "a,b?c"
    temporary = tmp_path / ("long" * 30)
    temporary.mkdir()
    counters = tmp_path / "$counted #1"
    flags = ["--lab-folder", folder, "--traces", traces, "--counters", counters]
    flags += ["--set", "DEFAULT.pagination_max_limit=2"]
    with serving(*flags, TMPDIR=str(temporary)) as process:
        url = re.search(r"ready at (\S+)", read_until(process, "Ctrl-C stops it."))[1]
        children = descendants(process)
        next(c for c in children if "neutron-server" in c.cmdline()).send_signal(signal.SIGHUP)
        with contextlib.closing(Client(url)) as client:
            made = sorted(network["id"] for network in client.create_many("networks", [{}] * 5))
            assert len(client.request("GET", "networks").body["networks"]) == 2
            assert [network["id"] for network in client.list("networks")] == made
            assert len(client.list("networks", id=made[:3], fields="name")) == 3
            assert len(client.list("networks", limit=1)) == 1
            page, whole = (
                client.whole_list("networks", query=q, trace=True) for q in ({"limit": 2}, {})
            )
            assert whole.timing["statements"] > 2 * page.timing["statements"]
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0
    assert_all_end(children)
    assert (folder / "neutron.sqlite").stat().st_size and any(traces.glob("*.json"))
    assert set(tmp_path.iterdir()) == {folder, traces, counters, temporary}
    assert not any(temporary.iterdir())
    operations = CounterFolder(counters).totals().tables["operations"]
    calls = {key[0]: Usage.from_row(row).calls for key, row in operations.items()}
    assert calls["POST /v2.0/networks"] == 1


def test_it_ends_when_neutron_dies():
    with serving() as process:
        read_until(process, "Ctrl-C stops it.")
        children = descendants(process)
        next(each for each in children if "neutron-server" in each.cmdline()).kill()
        assert process.wait(60) == 2
        assert process.stderr.read().endswith("the lab's api process ended with signal 9\n")
    assert_all_end(children)


@pytest.mark.slow
def test_sigkill_leaves_no_worker_of_a_deployment_and_frees_its_virtual_host(
    database_url, transport_url
):
    with serving("--database", database_url, "--transport", transport_url) as process:
        read_until(process, "Ctrl-C stops it.")
        children = descendants(process)
    with broker.claim(transport_url):
        assert_all_end(children)


def test_a_port_in_use_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with serving("--port", str(port)) as process:
            error = process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert error.splitlines() == [
        f"neutron-perf: cannot listen on port {port}: address already in use; choose another"
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--port 70000", "from 0 to 65535"),
        ("--sample-rate nan", "from 0 to 1"),
        ("--export otlp+htp://127.0.0.1:4318", "not of the form"),
        ("--set debug=true", "DEFAULT.debug=true"),
        ("--api-workers 4", "--transport"),
    ],
)
def test_a_bad_flag_gets_one_line(capsys, flags, message):
    assert main(["serve", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_missing_jaeger_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with serving("--jaeger") as process:
        assert "conda install" in process.communicate(timeout=60)[1]
    assert process.returncode == 2


@pytest.mark.parametrize(
    ("flags", "sample_rate", "keep_slower_than_ms"),
    [
        ([], 1, ""),
        (["--sample-rate", "0"], 0, ""),
        (["--rally"], 0, "0"),
        (["--rally", "--sample-rate", "0.5"], 0.5, ""),
        (["--rally", "--set", "neutron_perf.keep_slower_than_ms=200"], 0, "200"),
    ],
)
def test_with_rally_only_its_iterations_are_traced(flags, sample_rate, keep_slower_than_ms):
    parser = argparse.ArgumentParser()
    serve.add_arguments(parser)
    settings = serve.lab_settings(parser.parse_args(flags), None)
    assert settings.sample_rate == sample_rate
    assert value_of(settings.config, "neutron_perf", "keep_slower_than_ms") == keep_slower_than_ms


def settings_of(*flags):
    parser = argparse.ArgumentParser()
    serve.add_arguments(parser)
    return serve.lab_settings(parser.parse_args(flags), None)


def test_the_background_workers_run_unless_they_are_turned_off():
    assert settings_of().background_workers
    assert not settings_of("--no-background-workers").background_workers
    assert not settings_of("--allow-database-changes").background_workers


def test_a_repeated_option_keeps_every_value_as_a_file_would(tmp_path):
    providers = ["FIREWALL_V2:a:one.Driver:default", "VPN:b:two.Driver"]
    given = [f"service_providers.service_provider={each}" for each in providers]
    given += ["DEFAULT.host=first", "default.host=last"]
    settings = settings_of(*(f"--set={each}" for each in given))
    write_config(tmp_path / "neutron.conf", {"DEFAULT": {"host": "ours"}}, settings.config)
    read = cfg.ConfigOpts()
    read.register_opt(cfg.MultiStrOpt("service_provider"), "service_providers")
    read.register_opt(cfg.StrOpt("host"))
    read([], default_config_files=[str(tmp_path / "neutron.conf")], default_config_dirs=[])
    assert read.service_providers.service_provider == providers
    assert read.host == value_of(settings.config, "DEFAULT", "host") == "last"


def test_no_plugin_leaves_all_of_ours_out(tmp_path, capsys):
    parser = argparse.ArgumentParser()
    serve.add_arguments(parser)
    settings = serve.lab_settings(parser.parse_args(["--no-plugin"]), None)
    options = neutron_options(settings, Path("/lab"), Path("/t"), Path("/c"), "sqlite://")
    assert "neutron_perf" not in repr([options, settings.config])
    assert main(["serve", "--no-plugin", "--traces", str(tmp_path)]) == 2
    assert "--traces needs the plugin" in capsys.readouterr().err
