import os
import random
import shutil
import time

import pytest

from neutron_perf.counters.model import OTHER, Counted, Usage
from neutron_perf.counters.store import layout, merge
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.store.reader import CounterFolder, CounterFolders
from tests.counters.simulated_counters import DAY, MIDNIGHT, Host, usage_in

ONE = Counted("GET /v2.0/ports", time_us=1000)
# Each is read from another tier.
WINDOWS = [(MIDNIGHT, MIDNIGHT + seconds) for seconds in (15, 300, 3600, DAY)]


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "host")


def lifetime_calls(folder, table="operations"):
    rows = CounterFolder(folder).totals().tables[table]
    return {key[0]: Usage.from_row(row).calls for key, row in rows.items()}


def three_calls_and_a_later_one(host):
    for second in (0, 5, 10):
        host.count(MIDNIGHT + second, ONE)
    host.count(MIDNIGHT + 2 * DAY, Counted("later"))


@pytest.mark.parametrize("writes", range(8))
def test_a_merge_that_dies_at_any_point_loses_and_repeats_nothing(host, monkeypatch, writes):
    three_calls_and_a_later_one(host)
    real, allowed = layout.write, iter(range(writes))

    def write(*arguments, **keywords):
        if next(allowed, None) is None:
            raise SystemExit
        real(*arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(layout, "write", write)
        host.merge()
    for _ in range(2):
        assert [usage_in(host.folder, window).calls for window in WINDOWS] == [3] * 4
        assert lifetime_calls(host.folder) == {ONE.operation: 3, "later": 1}
        host.merge()
    assert not layout.listing(host.root / layout.INBOX)


def test_a_copy_that_took_the_inbox_before_a_merge_counts_nothing_twice(host, tmp_path):
    three_calls_and_a_later_one(host)
    shutil.copytree(host.folder, tmp_path / "copy")
    host.merge()
    shutil.copytree(host.folder, tmp_path / "copy", dirs_exist_ok=True)
    assert [usage_in(tmp_path / "copy", window).calls for window in WINDOWS] == [3] * 4
    assert usage_in(tmp_path / "copy").calls == 4


def test_the_cap_takes_detail_before_it_takes_any_of_14_days(tmp_path):
    host = Host(tmp_path, max_bytes=2**19)
    for hour in range(0, 20 * 24, 4):
        host.count(MIDNIGHT + hour * 3600, ONE)
    host.merge()
    assert sum(path.stat().st_blocks * 512 for path in tmp_path.rglob("*.zip")) <= 2**19
    assert usage_in(tmp_path, (MIDNIGHT + 6 * DAY, MIDNIGHT + 20 * DAY)).calls == 14 * 6
    assert lifetime_calls(tmp_path) == {ONE.operation: 120}
    assert host.reports == []

    small = Host(tmp_path, max_bytes=2**15)
    small.merge()
    assert "counters_max_mb is too small for 14 days" in small.reports
    assert lifetime_calls(tmp_path) == {ONE.operation: 120}


@pytest.mark.parametrize("jump", [-50 * 365 * DAY, -3600, 30 * 365 * DAY])
def test_a_clock_that_jumps_deletes_nothing_and_loses_nothing(host, jump):
    for moment in (MIDNIGHT - 3600, MIDNIGHT, MIDNIGHT + jump, MIDNIGHT + 5):
        host.count(moment, ONE)
        host.merge()
    assert usage_in(host.folder, (MIDNIGHT, MIDNIGHT + 10)).calls == 2
    assert usage_in(host.folder).calls == 4
    future = any("check the clocks" in each for each in CounterFolders([host.folder]).warnings)
    assert future == (jump > 0)


def test_lifetime_totals_never_fall_and_a_heavy_newcomer_gets_a_name(host, monkeypatch):
    monkeypatch.setitem(layout.TOTAL_LIMITS, "projects", 10)
    dice, seen = random.Random(1), {}

    def look():
        nonlocal seen
        now = lifetime_calls(host.folder, "projects")
        assert len(now) <= 10
        assert all(now[name] >= calls for name, calls in seen.items() if name in now)
        seen = now

    for minute in range(12):
        light = [ONE._replace(project=str(dice.randrange(4 + 4 * minute))) for _ in range(20)]
        heavy = [ONE._replace(project="heavy", time_us=10**7)] * (minute >= 9)
        host.count(MIDNIGHT + 60 * minute, *light, *heavy)
        look()
        other = seen.get(OTHER, 0)
        host.merge()
        look()
        assert seen.get(OTHER, 0) - other <= 20  # no displaced series' past is moved there
    assert seen["heavy"] == 3
    assert seen[OTHER] > 0


def test_a_damaged_file_is_set_aside_and_counting_goes_on(host):
    host.count(MIDNIGHT, ONE)
    host.merge()
    layout.DAYS.path(host.root, MIDNIGHT).write_bytes(b"")
    host.count(MIDNIGHT + 5, ONE)
    host.merge()
    assert "is damaged" in host.reports[0]
    assert lifetime_calls(host.folder) == {ONE.operation: 2}
    assert any(".damaged was damaged" in each for each in CounterFolders([host.folder]).warnings)


def test_the_merge_falls_to_a_process_without_callers_and_stays_with_it(host):
    host.count(MIDNIGHT, ONE)
    merged, other = (Merger(host.root, 2**28, print) for _ in range(2))
    merged.run()

    def due_after(share):
        then = time.time() - share * merge.MERGE_SECONDS
        os.utime(host.root / layout.LOCK, (then, then))
        choices = ((merged, False), (other, False), (other, True))
        return [merger.is_due(has_callers=callers) for merger, callers in choices]

    assert due_after(0.5) == [False, False, False]
    assert due_after(1.01) == [True, False, False]
    assert due_after(1.21) == [True, True, False]
    assert due_after(1.71) == due_after(-1000) == [True, True, True]
