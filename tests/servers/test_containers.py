"""Where counters and traces go in a container. The containers are simulated."""

import shlex
from pathlib import Path

import pytest

from neutron_perf.counters.store.reader import USUAL_FOLDERS
from neutron_perf.server import lasting
from neutron_perf.traces.trace_reader import read_traces

OVERLAY = "1 0 0:1 / / rw shared:1 - overlay overlay rw"
DISK = "1 0 8:1 / / rw - ext4 /dev/sda1 rw"
EMPTY_DIR = "/var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir/state"


def volume(point, root="/volume", kind="xfs"):
    return f"2 1 8:2 {root} TOP/{point} rw - {kind} /dev/sda2 rw"


@pytest.fixture
def mount(tmp_path, monkeypatch):
    monkeypatch.setattr(lasting, "MOUNTS", tmp_path / "mounts")
    (tmp_path / "the logs").mkdir()
    return lambda *lines: lasting.MOUNTS.write_text("\n".join(lines).replace("TOP", str(tmp_path)))


LOGS = volume(r"the\040logs")


@pytest.mark.parametrize(
    ("mounts", "chosen", "is_lost"),
    [
        ([DISK, LOGS], "state", False),
        ([OVERLAY, LOGS], "the logs", False),
        ([OVERLAY], "state", True),
        ([OVERLAY, LOGS, volume("state")], "state", False),
        ([OVERLAY, LOGS, volume("sta")], "the logs", False),
        ([OVERLAY, LOGS, volume("state", EMPTY_DIR)], "the logs", False),
        ([OVERLAY, LOGS, volume(r"the\040logs", kind="tmpfs")], "state", True),
    ],
)
def test_the_default_folder(tmp_path, mount, mounts, chosen, is_lost):
    mount(*mounts)
    logs = f"{tmp_path}/the logs"
    for options in ((logs, None), (None, f"{logs}/api.log"), (logs, "api.log")):
        folder = lasting.default_folder(f"{tmp_path}/state", *options)
        assert folder == tmp_path / chosen / "neutron_perf"
        assert bool(lasting.why_lost(folder)) is is_lost


def test_it_stays_without_a_log_or_with_earlier_data(tmp_path, mount):
    mount(OVERLAY, LOGS)
    usual = tmp_path / "neutron_perf"
    assert lasting.default_folder(str(tmp_path), None, None) == usual
    usual.mkdir()
    assert lasting.default_folder(str(tmp_path), f"{tmp_path}/the logs", None) == usual


@pytest.mark.parametrize("log_file", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_it_stays_if_the_log_is_a_stream(tmp_path, mount, monkeypatch, log_file):
    mount(OVERLAY, "2 1 0:2 / /proc rw - proc proc rw", "3 1 0:3 / /dev rw - devtmpfs udev rw")
    monkeypatch.setattr(lasting.os, "access", lambda *_: True)  # as for root
    assert lasting.default_folder(str(tmp_path), None, log_file) == tmp_path / "neutron_perf"


def test_top_looks_in_kollas_folders_of_every_release():
    for folder in ("lib/neutron/kolla/neutron_perf", "log/kolla/neutron/neutron_perf"):
        assert Path("/var", folder, "counters") in USUAL_FOLDERS


@pytest.mark.slow
def test_counters_and_traces_outlive_a_container(server):
    state, server.data = server.data.parent, server.logs / "neutron_perf"
    inside = f"mount -t tmpfs none {state} && exec {shlex.join(map(str, server.uwsgi()))}"
    with server.running(["unshare", "--map-root-user", "--mount", "sh", "-c", inside]):
        server.answer(server.ask("networks"))
    assert server.calls("GET") == 1
    assert read_traces([server.data / "traces"])
    assert f"writes to {server.data}/counters" in (server.logs / "neutron-server.log").read_text()
