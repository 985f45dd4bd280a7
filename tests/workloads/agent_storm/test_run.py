import signal
import subprocess
import sys
import time

import pytest

from neutron_perf.cli.main import main
from neutron_perf.results.result_file import read_result
from neutron_perf.workloads.agent_storm.journal import JOURNAL_FILE
from tests.conftest import new_vhost, service_url

SERVICES = "--database mysql+pymysql://root@127.0.0.1/ --transport rabbit://127.0.0.1/unused"


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("", "needs MariaDB and RabbitMQ"),
        (f"{SERVICES} --fill 50000", "raise --ports-per-host"),
        (f"{SERVICES} --fill 200000 --ports-per-host 100", "at most 100,000"),
    ],
)
def test_it_refuses_before_it_starts_anything(flags, reason, tmp_path, capsys):
    assert main(["run", "agent-storm", "--out", str(tmp_path / "out"), *flags.split()]) == 2
    assert reason in capsys.readouterr().err


@pytest.fixture
def start(tmp_path):
    with new_vhost() as transport:
        command = [sys.executable, "-m", "neutron_perf", "run", "agent-storm"]
        command += ["--database", service_url("DATABASE"), "--transport", transport]
        command += ["--out", tmp_path / "out", "--lab-folder", tmp_path / "lab"]
        yield lambda *flags: subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_a_small_storm_settles(start, tmp_path):
    run = start("--fill", "40", "--ports-per-host", "4")
    screen, _ = run.communicate(timeout=1200)
    assert run.returncode == 0
    storm = read_result(tmp_path / "out").storm
    calls = {cost.method: cost.calls for cost in storm.costs}
    assert not storm.unsettled
    assert calls["tunnel_sync"] == storm.agents["Open vSwitch agent"]
    assert calls["get_active_networks_info"] == storm.agents["DHCP agent"]
    assert calls["get_router_ids"] == storm.agents["L3 agent"]
    assert {"bulk_pull", "update_device_list", "sync_routers", "dhcp_ready_on_ports"} <= {*calls}
    for text in (screen, (tmp_path / "out/report.html").read_text()):
        assert "simulated agents" in text and f"{storm.costs[0].method} costs most" in text


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_measured(start, tmp_path):
    run, journal = start("--fill", "400"), tmp_path / "lab" / JOURNAL_FILE
    while not (journal.exists() and '"settled"' in journal.read_text()):
        assert run.poll() is None
        time.sleep(0.1)
    run.send_signal(signal.SIGINT)
    screen, _ = run.communicate(timeout=600)
    result = read_result(tmp_path / "out")
    assert run.returncode == 130 and "did not settle" in screen
    assert result.stopped and result.storm.settled_after and result.storm.unsettled
