import json
import random
import shutil
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest

from neutron_perf.basics.errors import UserError
from neutron_perf.counters.model import Counted, Usage, Window
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.reader import CounterFolder, CounterFolders
from tests.counters.simulated_counters import DAY, EVER, MIDNIGHT, Host, usage_in

ONE = Counted("GET /v2.0/ports", time_us=1000, cpu_us=400)
DICE = random.Random(1)
# Ever denser towards the end of three days.
MOMENTS = sorted(MIDNIGHT + int(3 * DAY * (1 - DICE.random() ** 4)) - 1 for _ in range(150))


@pytest.fixture(scope="module")
def aged(tmp_path_factory):
    """The finer tiers have lost their older files, and the last batches are not merged."""
    host = Host(tmp_path_factory.mktemp("aged"))
    for moment in MOMENTS[:-5]:
        host.count(moment, ONE)
    host.merge()
    for moment in MOMENTS[-5:]:
        host.count(moment, ONE)
    for tier, keep in ((layout.SLOTS, 20), (layout.MINUTES, 30), (layout.HOURS, 30)):
        for _, name in layout.listing(host.root / tier.name)[:-keep]:
            (host.root / tier.name / name).unlink()
    return host.folder


@pytest.fixture
def host(tmp_path):
    made = Host(tmp_path / "host")
    made.count(MIDNIGHT, ONE)
    made.count(MIDNIGHT + DAY, ONE)
    made.merge()
    return made


def calls(reading):
    return sum(Usage.from_row(row).calls for row in reading.rows.values())


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name[:-5]: json.loads(archive.read(name)) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in members.items():
            archive.writestr(f"{name}.json", json.dumps(value))


def test_any_window_holds_exactly_what_it_says_it_covers(aged):
    source, dice, resolutions = CounterFolders([aged]), random.Random(2), set()
    for _ in range(200):
        ends = (MIDNIGHT + 3.01 * DAY - 3.5 * DAY * dice.random() ** 4 for _ in range(2))
        window = Window(*sorted(ends))
        reading = source.read("operations", window, {})
        since, until = reading.covered
        assert calls(reading) == sum(since <= moment < until for moment in MOMENTS)
        resolution = source.folders[0].resolution(window.since)
        resolutions.add(resolution)
        if window.since >= MOMENTS[0]:
            assert 0 <= window.since - since < resolution.seconds
    assert resolutions == set(layout.TIERS)


@pytest.mark.parametrize("hours", [0.2, 5, 30, 100])
def test_a_timelines_steps_adjoin_and_add_up_to_the_window(aged, hours):
    source = CounterFolders([aged])
    window = Window(MOMENTS[-1] + 7 - hours * 3600, MOMENTS[-1] + 7)
    steps = source.timeline("operations", window, {})
    assert 1 < len(steps) <= 401
    assert all(a.covered.until == b.covered.since for a, b in pairwise(steps))
    assert sum(map(calls, steps)) == sum(moment >= steps[0].covered.since for moment in MOMENTS)


def test_hosts_add_up_however_they_are_named(host, tmp_path):
    other = Host(tmp_path / "other" / "neutron_perf" / "counters")
    other.count(MIDNIGHT + 5, ONE)
    (tmp_path / "link").symlink_to(host.folder)
    for paths in (
        [tmp_path],
        [host.root, other.folder],
        [tmp_path, host.folder, tmp_path / "link"],
    ):
        assert calls(CounterFolders(paths).read("operations", EVER, {})) == 3

    shutil.copytree(host.folder, tmp_path / "again")
    assert any("copies of one folder" in each for each in CounterFolders([tmp_path]).warnings)
    assert usage_in(tmp_path).calls == 3


def test_a_read_does_not_depend_on_the_one_before(host):
    host.count(MIDNIGHT, *(ONE._replace(project=p, client=c) for p in "ab" for c in "xy"))
    wheres = [{}, {"project": {"a"}}, {"project": {"a", "b"}}, {"client": {"x"}, "project": {"a"}}]
    for first in wheres:
        for second, expected in zip(wheres, (6, 2, 4, 1), strict=True):
            source = CounterFolders([host.folder])
            source.read("requests", EVER, first)
            assert calls(source.read("requests", EVER, second)) == expected


def test_reading_writes_nothing(host):
    def state():
        return {path: path.stat().st_mtime_ns for path in host.folder.rglob("*")}

    host.count(MIDNIGHT + DAY, ONE)
    before = state()
    assert usage_in(host.folder).calls == 3
    assert CounterFolder(host.folder).totals().tables["operations"]
    assert state() == before


def test_a_merge_during_a_read_changes_no_figure(host):
    host.count(MIDNIGHT + DAY, ONE)
    source = CounterFolders([host.folder])
    host.merge()
    assert calls(source.read("operations", EVER, {})) == 3


def test_no_damage_gives_wrong_figures_or_passes_in_silence(host):
    path = layout.DAYS.path(host.root, MIDNIGHT)
    whole, dice = path.read_bytes(), random.Random(3)
    for _ in range(300):
        data = bytearray(whole[: dice.choice([len(whole), dice.randrange(1, len(whole))])])
        data[dice.randrange(len(data))] ^= 1 << dice.randrange(8)
        path.write_bytes(data)
        source = CounterFolders([host.folder])
        found = calls(source.read("operations", EVER, {}))
        assert (found, any(f"{path} is damaged" in each for each in source.warnings)) in {
            (2, False),
            (1, True),
        }


@pytest.mark.parametrize(
    "rows", [[["1"] * 9], [[1.5] * 9], [[]], [None], [[10**400] * 9], [], "rows"]
)
def test_a_table_of_the_wrong_shape_is_called_damaged(host, rows):
    rewrite(layout.DAYS.path(host.root, MIDNIGHT), lambda all: all["operations"].update(rows=rows))
    source = CounterFolders([host.folder])
    assert calls(source.read("operations", EVER, {})) == 1
    assert any("is damaged" in each for each in source.warnings)


def test_a_count_that_a_later_release_adds_is_passed_over(host):
    def add_count(members):
        members["header"]["fields"].insert(4, "examined")
        members["operations"]["rows"][0].insert(4, 999)

    before = usage_in(host.folder)
    rewrite(layout.DAYS.path(host.root, MIDNIGHT), add_count)
    assert usage_in(host.folder) == before


def test_a_newer_format_is_refused_and_never_overwritten(host, tmp_path):
    (host.folder / "format-2").mkdir()
    assert any("format 2" in each for each in CounterFolders([host.folder]).warnings)
    (tmp_path / "new" / "format-2").mkdir(parents=True)
    with pytest.raises(UserError, match="format 2; update neutron-perf"):
        CounterFolders([tmp_path / "new"])

    path = layout.DAYS.path(host.root, MIDNIGHT)
    rewrite(path, lambda members: members["header"].update(format=2))
    newer = path.read_bytes()
    host.count(MIDNIGHT, ONE)
    for attempt in (host.merge, lambda: usage_in(host.folder)):
        with pytest.raises(UserError, match="format 2; update neutron-perf"):
            attempt()
    assert path.read_bytes() == newer


def test_stored_files_of_format_1_open_whole_and_can_be_added_to(tmp_path):
    """The sample holds one request in the merged files, and the same again in the inbox."""
    shutil.copytree(Path(__file__).with_name("counters"), tmp_path, dirs_exist_ok=True)
    names = ("GET /v2.0/ports", "device_id", "de" * 16, "openstacksdk")
    both = Usage(30_000, 4096, 2, 60_000, 18_000, 6, 14, 10, 40_000, 8, 2, 0, 8192)
    both = both._replace(histogram=(0, 0, 0, 2, *[0] * 11))
    statement = Usage(calls=6, time_us=18_000, db_us=18_000, statements=6, rows=14, objects=10)
    expected = {
        "operations": {names[:2]: both},
        "projects": {names[2:3]: both},
        "clients": {names[3:]: both},
        "requests": {names: both},
        "statements": {("SELECT ports by device_id", *names[:2]): statement},
    } | {table: {} for table in ("code", "events", "workers", "memory", "leaks")}
    for _ in range(2):
        source = CounterFolders([tmp_path])
        for table, lifetime in source.folders[0].totals().tables.items():
            for rows in (lifetime, source.read(table, EVER, {}).rows):
                assert {key: Usage.from_row(row) for key, row in rows.items()} == expected[table]
        assert source.examples(EVER) == {names: ("5" * 32, 30_000, 4096, MIDNIGHT + 5)}
        assert source.trace_stores() == ["file:///var/lib/neutron/neutron_perf/traces"]
        assert usage_in(tmp_path, (MIDNIGHT, MIDNIGHT + 5)).calls == 1
        Host(tmp_path).merge()


def test_a_window_across_the_upgrade_says_that_more_is_counted_now(tmp_path):
    shutil.copytree(Path(__file__).with_name("counters"), tmp_path, dirs_exist_ok=True)
    Host(tmp_path).count(MIDNIGHT + DAY, ONE)
    source = CounterFolders([tmp_path])
    for day, is_said in enumerate((False, True)):
        source.read("clients", Window(MIDNIGHT + day * DAY, MIDNIGHT + day * DAY + 3600), {})
        assert any("after an upgrade" in each for each in source.warnings) == is_said


def test_check_writable_names_the_cause_and_makes_nothing(tmp_path):
    layout.check_writable(tmp_path / "new")
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Not a directory"):
        layout.check_writable(tmp_path / "file" / "counters")
