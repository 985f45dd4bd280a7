"""The store of samples, and the windows that are drawn from it."""

import errno
import gzip
import os
import time
from contextlib import closing

import pytest

from neutron_perf.cli.main import main
from neutron_perf.flame import past, store
from neutron_perf.flame.past import read_past
from neutron_perf.flame.pyroscope import folded
from neutron_perf.flame.spy_output import UNREADABLE, raw_counts
from neutron_perf.flame.store import Round, Row, Sampled, StoreWriter, listing
from neutron_perf.traces.frames import Frame

T = 1_700_000_010  # on a half minute
FRAMES = [Frame("neutron/db.py", 1, name) for name in ("handle", "usual", "new")]
LIST, RPC = "GET /v2.0/ports", "rpc sync"


def a_round(*rows, rate=1):
    return Round(1, "host", rate, FRAMES, [Sampled(7, "neutron-api", [Row(*row) for row in rows])])


def fill(folder, rounds, megabytes=1):
    with closing(StoreWriter(folder, megabytes * 2**20)) as writer:
        for index, samples in rounds.items():
            writer.add(T + 30 * index, T + 30 * index + 30, samples)


def window(folder, first, last, operation=None):
    return read_past([folder], (T + 30 * first, T + 30 * last), operation, time.time())


def test_a_window_has_its_own_rounds_and_operation(tmp_path):
    fill(tmp_path, {n: a_round((LIST, 1 + n, "0 1"), (RPC, 10, "0 2"), rate=2) for n in range(6)})
    assert window(tmp_path, 1, 3, "GET *").profile.time_us.total() == (2 + 3) * 500_000
    halves = [window(tmp_path, *ends) for ends in ((0, 2.4), (2.4, 6))]
    assert sum(half.profile.samples for half in halves) == 21 + 60
    assert not halves[0].warnings + halves[1].warnings
    assert window(tmp_path, 2.1, 2.2).period == (T + 60, T + 90)


def test_each_kind_of_gap_is_said(tmp_path):
    usual, refused = a_round((LIST, 5, "0 1")), Sampled(8, "neutron-api", problem="no right")
    rounds = {0: usual, 3: usual, 4: usual, 5: usual, 6: Round(1, "host", 1, [], [])}
    fill(tmp_path, rounds | {7: Round(1, "host", 1, [], [refused])})
    damaged = listing(tmp_path)[2].path
    damaged.write_bytes(damaged.read_bytes()[:-9])
    found = window(tmp_path, -4, 10)
    assert (found.seconds, found.profile.samples) == (90, 15)
    said = ["for 2m, |store begins", "for 1m, |not running", "for 1m, |store ends"]
    said += ["for 30s|damaged", "for 30s|no Neutron server", "for 30s|no right"]
    for warning, parts in zip(found.warnings, said, strict=True):
        assert all(part in warning for part in parts.split("|"))


def test_the_round_that_is_under_way_is_no_gap(tmp_path):
    fill(tmp_path, {0: a_round((LIST, 5, "0 1"))})
    assert not read_past([tmp_path], (T, T + 65), None, T + 65).warnings
    assert read_past([tmp_path], (T, T + 90), None, T + 90).warnings


def test_a_long_window_keeps_its_total_and_its_shares(tmp_path, monkeypatch):
    monkeypatch.setattr(past, "MOST_SAMPLES", 2000)
    fill(tmp_path, {n: a_round((LIST, 1000, "0 1" if n < 15 else "0 2")) for n in range(20)})
    profile = window(tmp_path, 0, 20).profile
    assert (profile.samples, profile.time_us.total()) == (2000, 20_000 * 10**6)
    assert max(profile.time_us.values()) / profile.time_us.total() == pytest.approx(0.75, abs=0.03)


def test_a_difference_is_not_fooled_by_a_gap(tmp_path, capsys):
    before = {n: a_round((LIST, 100, "0 1")) for n in range(2)}
    fill(
        tmp_path, before | {n: a_round((LIST, 100, "0 1"), (LIST, 50, "0 2")) for n in range(4, 8)}
    )
    words = f"flame --store {tmp_path} --since @{T + 120} --until @{T + 240} --against"
    assert main([*words.split(), "--out", str(tmp_path / "out")]) == 0
    svg = (tmp_path / "out/flame.svg").read_text()
    assert "usual (neutron/db.py:1): 400.0 s before, 400.0 s after" in svg
    assert "new (neutron/db.py:1): 0.0 ms before, 200.0 s after" in svg
    assert "Warning: in the earlier window, no samples for 1m" in svg


def test_hosts_add_up_and_one_named_twice_counts_once(tmp_path):
    stores = [tmp_path / "a", tmp_path / "b", tmp_path / "b/../a"]
    for folder in stores[:2]:
        fill(folder, {0: a_round((LIST, 5, "0 1"))})
    assert read_past(stores, (T, T + 30), None, T + 30).profile.samples == 10


def test_the_cap_holds_across_restarts_and_spares_other_files(tmp_path):
    (other := tmp_path / "notes.samples").write_text("mine")
    (draft := tmp_path / f".{T}-{T}-0123abcd.samples.99.tmp").write_text("of a killed service")
    for first in (0, 200):
        fill(tmp_path, {first + n: a_round((LIST, 1, "0")) for n in range(200)})
    assert [file.since for file in listing(tmp_path)] == [T + 30 * n for n in range(144, 400)]
    assert other.exists()
    assert not draft.exists()


def test_a_full_disk_damages_nothing_and_its_rounds_come_later(tmp_path, monkeypatch):
    def write_half(file, data):
        file.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    samples = a_round((LIST, 1, "0"))
    with closing(StoreWriter(tmp_path, 2**20)) as writer:
        writer.add(T, T + 30, samples)
        with monkeypatch.context() as full:
            full.setattr(store, "MAX_HELD_BYTES", 3 * listing(tmp_path)[0].path.stat().st_size)
            full.setattr(type(tmp_path), "write_bytes", write_half)
            for since in range(T + 30, T + 180, 30):
                with pytest.raises(OSError, match="No space"):
                    writer.add(since, since + 30, samples)
            assert len(list(tmp_path.iterdir())) == 1
        writer.add(T + 180, T + 210, samples)
    found = window(tmp_path, 0, 7)
    assert found.profile.samples == 5
    assert ["for 1m," in warning for warning in found.warnings] == [True]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--store {}/none", "holds no samples. The service"),
        ("--store {} --since 1m", "the store ends at 2023"),
        (f"--store {{}} --since @{T} --operation nothing", "only 'GET /v2.0/ports'"),
        (f"--store {{}} --since @{T} --until @{T + 30} --against", "nothing was sampled"),
        ("--store {} --duration 5", "--duration goes with a live recording"),
        ("--keep --store {} --pid {pid} --pause", "--pause goes with"),
        ("--store {} --every 5", "--every goes with --keep"),
    ],
)
def test_a_mistake_is_named(tmp_path, capsys, words, said):
    fill(tmp_path, {0: a_round((LIST, 5, "0 1"))})
    out = [] if "--keep" in words else ["--out", str(tmp_path / "out")]
    assert main(["flame", *words.format(tmp_path, pid=os.getpid()).split(), *out]) == 2
    assert said in capsys.readouterr().err


def test_a_newer_format_is_not_called_damage(tmp_path, capsys):
    (tmp_path / f"{T}-{T + 30}-0123abcd.samples").write_bytes(gzip.compress(b'{"format": 2}'))
    assert main(f"flame --store {tmp_path} --since @{T} --out {tmp_path}/out".split()) == 2
    assert "upgrade neutron-perf" in capsys.readouterr().err


def test_text_from_a_torn_stack_is_not_kept(tmp_path):
    frames = "serve (/usr/bin/neutron-server:3);a user's value (/x/api.py:4);get (secret);<x> y"
    (raw := tmp_path / "raw").write_text(f"{frames} 2\n")
    assert raw_counts(raw) == {(Frame("neutron-server", 3, "serve"), *[UNREADABLE] * 3): 2}


def test_folded_stacks_keep_within_what_pyroscope_reads():
    deep = (Frame("neutron/db.py", 1, "a;b\nc"),) * 4000
    [line] = folded([(deep, 3), (deep[:-1], 4)]).splitlines()
    stack, _, count = line.rpartition(b" ")
    assert len(line) < 2**16
    assert (set(stack.split(b";")), count) == ({b"a,b\\nc (neutron/db.py)"}, b"7")
