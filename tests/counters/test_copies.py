"""Folders that were copied over earlier copies, or written while the clock was wrong."""

import shutil
import time
from itertools import pairwise

import pytest

from neutron_perf.counters.model import Counted, Usage, Window
from neutron_perf.counters.store import layout, merge
from neutron_perf.counters.store.reader import CounterFolder, CounterFolders
from tests.counters.simulated_counters import DAY, MIDNIGHT, Host, usage_in

ONE = Counted("GET /v2.0/ports", time_us=1000)
HOUR, YEAR = 3600, 365 * DAY


def copy(host, place):
    shutil.copytree(host.folder, place, dirs_exist_ok=True, copy_function=shutil.copyfile)


def expire(host, before):
    """What a busy host would have deleted by then."""
    for tier, age in ((layout.SLOTS, HOUR), (layout.MINUTES, 50 * HOUR)):
        for start, name in layout.listing(host.root / tier.name):
            if start < before - age:
                (host.root / tier.name / name).unlink()


def assert_true_to(folder, moments, windows):
    source = CounterFolders([folder])
    for window in map(Window._make, windows):
        steps = source.timeline("operations", window, {})
        assert all(a.covered.until == b.covered.since for a, b in pairwise(steps))
        for reading in (source.read("operations", window, {}), *steps):
            since, until = reading.covered
            calls = sum(Usage.from_row(row).calls for row in reading.rows.values())
            assert calls == sum(since <= moment < until for moment in moments), reading.covered
        assert source.read("operations", window, {}).rows


def test_the_inbox_of_an_earlier_copy_is_not_added_again(tmp_path):
    host, more = Host(tmp_path / "host"), layout.REMEMBERED_BATCHES + 40
    moments = [MIDNIGHT + 5 * (n // 100) for n in range(30 + more + 7)]
    for done, moment in enumerate(moments, 1):
        host.count(moment, ONE)
        if done == 30:
            copy(host, tmp_path / "copy")
        if done == 30 + more:
            host.merge()
    copy(host, tmp_path / "copy")
    assert len(layout.listing(tmp_path / "copy" / layout.ROOT / layout.INBOX)) == 37
    windows = [(MIDNIGHT, MIDNIGHT + length) for length in (10, 300, HOUR, DAY)]
    assert_true_to(tmp_path / "copy", moments, windows)
    (total,) = CounterFolder(tmp_path / "copy").totals().tables["operations"].values()
    assert Usage.from_row(total).calls == len(moments)


def test_a_server_on_such_a_copy_merges_late_batches_but_no_leftovers(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "REMEMBERED_BATCHES", 6)
    host, restored = Host(tmp_path / "host"), Host(tmp_path / "copy")
    for worker in ("dead", "dead", "abc"):
        host.count(MIDNIGHT, ONE, worker=worker)
    copy(host, restored.folder)
    for step in range(1, 21):
        host.count(MIDNIGHT + 5 * step, ONE)
        if not step % 10:
            host.merge()
    for worker in ("abc", "fee"):  # held in memory while the disk was full
        host.count(MIDNIGHT, ONE, worker=worker)
    copy(host, restored.folder)
    restored.merge()
    assert not layout.listing(restored.root / layout.INBOX)
    (total,) = CounterFolder(restored.folder).totals().tables["operations"].values()
    assert Usage.from_row(total).calls == usage_in(restored.folder).calls == 25
    assert usage_in(restored.folder, (MIDNIGHT, MIDNIGHT + 5)).calls == 5


def test_copies_a_week_apart_read_as_the_later_one(tmp_path):
    host = Host(tmp_path / "host")
    early = [MIDNIGHT + HOUR + 100 * n for n in range(8)]
    later = [early[-1] + 5, *range(early[-1] + 700, MIDNIGHT + 7 * DAY, 2 * HOUR + 700)]
    for moments in (early, later):
        for moment in moments:
            host.count(moment, ONE)
        host.merge()
        expire(host, moments[-1])
        copy(host, tmp_path / "copy")
    windows = [(at - 900, at + 1800) for at in (early[-1], *later[::9], later[-1])]
    assert_true_to(tmp_path / "copy", early + later, [*windows, (early[2], later[30])])


@pytest.mark.parametrize("second", ["copy/counters", "another"])
def test_only_the_newest_copy_of_a_folder_is_read(tmp_path, second):
    host = Host(tmp_path / "counters")
    for hour, place in enumerate(["copy", second]):
        host.count(MIDNIGHT + hour * HOUR, ONE)
        copy(host, tmp_path / "hosts" / place)
        host.merge()
    assert usage_in(tmp_path / "hosts").calls == 2
    assert usage_in(tmp_path / "hosts" / second.partition("/")[0]).calls == 2
    assert "the first is left out" in CounterFolders([tmp_path / "hosts"]).warnings[0]


def test_two_hosts_of_one_name_that_began_together_are_both_read(tmp_path):
    for name in "ab":
        Host(tmp_path / name / "counters").count(MIDNIGHT, ONE)
    assert usage_in(tmp_path).calls == 2


def test_fine_files_from_a_clock_that_was_behind_leave_no_window_short(tmp_path):
    host = Host(tmp_path)
    moments = [*range(MIDNIGHT, MIDNIGHT + 3 * DAY, HOUR + 700)]
    for moment in moments:
        host.count(moment, ONE)
    host.merge()
    expire(host, moments[-1])
    host.count(MIDNIGHT - YEAR, ONE)
    host.merge()
    assert_true_to(tmp_path, moments, [(at - 1000, at + 2000) for at in moments[1::7]])


@pytest.mark.parametrize("wrong", [YEAR, -YEAR])
def test_a_wrong_clocks_files_push_out_none_of_the_right_ones(tmp_path, monkeypatch, wrong):
    host, now = Host(tmp_path), layout.SLOTS.start_of(time.time())
    slots = layout.SLOTS._replace(files=3)
    monkeypatch.setattr(merge, "TIERS", (slots, *layout.TIERS[1:]))
    for clock in (now - 50, now + wrong, now):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda clock=clock: clock)
            for moment in range(clock - 20, clock, 5):
                host.count(moment, ONE)
            host.merge()
    kept = [start for start, _ in layout.listing(host.root / slots.name) if start < now]
    assert kept == [now - 15, now - 10, now - 5]


def warnings_of(folder, window):
    source = CounterFolders([folder])
    source.read("clients", window, {})
    return "\n".join(source.warnings)


def test_a_stopped_server_is_named_though_it_has_counts_from_the_future(tmp_path):
    host, now = Host(tmp_path), time.time()
    host.count(now - HOUR, ONE)
    host.count(now + YEAR, ONE)
    said = warnings_of(tmp_path, Window(now - 60, now))
    assert "check the clocks" in said and "has no counts after" in said


def test_a_host_that_lacks_a_part_of_the_window_is_named(tmp_path):
    now = time.time()
    for name, ages in {"whole": (3700, 0), "copied": (3700, 600), "late": (1800, 0)}.items():
        for age in ages:
            Host(tmp_path / name).count(now - age, ONE)
    copied, late = warnings_of(tmp_path, Window(now - HOUR, now)).splitlines()
    assert "copied has no counts in the last 10m of the window" in copied
    assert "late adds only its counts from" in late
