import errno
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.counters.model import Counted, Window
from neutron_perf.counters.store import layout, merge
from neutron_perf.counters.store import writer as counters
from neutron_perf.counters.store.reader import CounterFolders
from neutron_perf.counters.store.writer import CounterWriter
from neutron_perf.recording import outages
from tests.counters.simulated_counters import EVER, usage_in
from tests.lab.traces import eventually

ONE = Counted("GET /v2.0/ports", time_us=1000)
PATIENCE = 60


@pytest.fixture
def writer(tmp_path):
    made = CounterWriter(tmp_path, 2**28)
    yield made
    made.close(PATIENCE)


def run(script, folder):
    preamble = (
        "import os, pathlib, sys, time\n"
        "from neutron_perf.counters.store.writer import CounterWriter\n"
        "from neutron_perf.counters.model import Counted\n"
        "writer = CounterWriter(pathlib.Path(sys.argv[1]), 2**28)\n"
    )
    first, _, rest = script.partition("\n---\n")
    command = [sys.executable, "-W", "ignore", "-c", f"{first}\n{preamble}{rest}", folder]
    subprocess.run(command, check=True, timeout=2 * PATIENCE)


def test_nothing_is_written_until_something_is_counted(writer, tmp_path):
    assert writer.flush(PATIENCE)
    assert list(tmp_path.iterdir()) == []


def test_counts_from_many_threads_reach_the_folder_unasked_and_are_merged(writer, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: [writer.submit(ONE) for _ in range(1000)], range(8)))
    eventually(lambda: usage_in(tmp_path).calls == 8000)
    eventually((tmp_path / layout.ROOT / layout.TOTAL).exists)
    assert usage_in(tmp_path).time_us == 8_000_000


def test_a_fork_without_pythons_hooks_repeats_none_of_its_parents_counts(tmp_path):
    script = """import ctypes
---
from neutron_perf.runtime.process import per_process
writer = per_process(lambda: CounterWriter(pathlib.Path(sys.argv[1]), 2**28))
writer().submit(Counted("parent"))
time.sleep(0.2)  # the parent's thread is waiting, and wants no interpreter lock
if child := ctypes.PyDLL(None).fork():
    assert os.waitpid(child, 0)[1] == 0
else:
    writer().submit(Counted("child"))
assert writer().close(60)
os._exit(0)
"""
    run(script, tmp_path)
    assert set(CounterFolders([tmp_path]).read("operations", EVER, {}).rows) == {
        ("parent", ""),
        ("child", ""),
    }
    assert usage_in(tmp_path).calls == 2


def test_under_eventlet_a_stuck_disk_holds_up_no_green_thread(tmp_path):
    script = """import eventlet; eventlet.monkey_patch()
---
from neutron_perf.counters.store import layout
disk, write = eventlet.patcher.original("threading").Event(), layout.write
layout.write = lambda *args, **kwargs: disk.wait() and write(*args, **kwargs)
writer.submit(Counted("first"))
flushing = eventlet.spawn(writer.flush, 60)
eventlet.sleep(0.2)
list(eventlet.GreenPool().imap(writer.submit, [Counted("more")] * 3000))
assert not flushing.dead
disk.set()
assert flushing.wait() and writer.close(60)
"""
    run(script, tmp_path)
    assert usage_in(tmp_path).calls == 3001


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_refuses_is_reported_once_and_loses_nothing(
    writer, tmp_path, monkeypatch, caplog, code
):
    def refuse(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    caplog.set_level(logging.INFO)
    with monkeypatch.context() as patch:
        patch.setattr(layout, "write", refuse)
        start = counters.time.time() - 1000
        for step in range(30):
            with monkeypatch.context() as clock:
                clock.setattr(counters.time, "time", lambda step=step: start + 10 * step)
                writer.submit(ONE)
            assert not writer.flush(PATIENCE)
    assert writer.flush(PATIENCE)
    warning, recovery = (record.getMessage() for record in caplog.records)
    assert os.strerror(code) in warning and str(tmp_path) in warning
    assert "works again" in recovery
    assert usage_in(tmp_path).calls == 30
    assert len(layout.listing(tmp_path / layout.ROOT / "inbox")) <= counters.MAX_UNWRITTEN_SLOTS
    source = CounterFolders([tmp_path])
    source.read("clients", EVER, {})
    assert any("could not be written" in each for each in source.warnings)


def test_a_folder_that_cannot_be_made_is_named_in_the_log(tmp_path, caplog):
    (tmp_path / "file").touch()
    writer = CounterWriter(tmp_path / "file" / "counters", 2**28)
    writer.submit(ONE)
    assert not writer.close(PATIENCE)
    assert "Not a directory" in caplog.text


def test_an_inbox_that_is_not_merged_stays_within_the_cap(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(merge.Merger, "run", lambda self: None)
    writer = CounterWriter(tmp_path, 2**16)
    for _ in range(20):
        writer.submit(ONE)
        writer.flush(PATIENCE)
    writer.close(PATIENCE)
    assert sum(path.stat().st_blocks * 512 for path in tmp_path.rglob("*.zip")) < 2**15
    assert "its inbox is full" in caplog.text


def test_a_probe_that_makes_a_worker_miss_calls_is_reported_without_any_call(tmp_path):
    writer = CounterWriter(tmp_path, 2**28, off_since=lambda _: ("http", "joins"))
    writer.submit(ONE)
    eventually(lambda: set(CounterFolders([tmp_path]).probes_off(EVER)) == {"http"})
    assert writer.close(PATIENCE)
    assert usage_in(tmp_path).calls == 1


def test_a_probe_that_fails_before_the_first_count_is_reported(tmp_path, monkeypatch):
    writer = CounterWriter(tmp_path, 2**28, off_since=outages.off_since)
    for name, empty in {"_back_at": {}, "resting": set(), "listeners": [writer.start]}.items():
        monkeypatch.setattr(outages, name, empty)
    outages.Switch("http").rest()
    eventually(lambda: set(CounterFolders([tmp_path]).probes_off(EVER)) == {"http"})
    assert writer.close(PATIENCE)
    assert usage_in(tmp_path).calls == 0


def test_a_clock_that_is_set_is_reported_for_the_window_that_it_left_short(
    writer, tmp_path, monkeypatch
):
    real = counters.time.time
    for error in (0, -86_400, 0):
        monkeypatch.setattr(counters.time, "time", lambda error=error: real() + error)
        writer.submit(ONE)
        assert writer.flush(PATIENCE)
    source = CounterFolders([tmp_path])
    source.read("clients", Window(real() - 7200, real() - 3600), {})
    assert not source.warnings
    assert source.read("clients", Window(real() - 3600, real()), {}).rows
    (warning,) = source.warnings
    assert "was set from" in warning and "misplaced in time" in warning
