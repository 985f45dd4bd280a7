import json
import multiprocessing
import os
import resource
import shutil
import stat

import pytest

from neutron_perf.export import folder_index
from neutron_perf.export.base import ExportError
from neutron_perf.export.folder import FolderDestination
from neutron_perf.traces.formats import jaeger_writer
from tests.export.samples import sample_trace, submit

BLOCK = 4096


def store(folder, blocks, traces=1):
    """Writes traces of one block each, under a cap of `blocks`."""
    destination = FolderDestination(folder, blocks * BLOCK)
    made = [sample_trace(1) for _ in range(traces)]
    for trace in made:
        next(destination.deliveries([trace])).send()
    return [trace.trace_id for trace in made]


def stored(folder):
    return [path.name[:32] for path in sorted(folder.glob("*-*.json"), key=lambda p: p.name[33:])]


def test_files_are_private_and_parts_of_a_trace_do_not_collide(pipeline_to, tmp_path):
    folder, trace = tmp_path / "new" / "traces", sample_trace()
    pipeline = pipeline_to(f"file://{folder}")
    submit(pipeline, submit(pipeline, trace))
    pipeline.close(30)
    files = list(folder.glob(f"{trace.trace_id}*.json"))
    assert [path.read_bytes() for path in files] == [jaeger_writer.dumps(trace)] * 2
    for path in (folder, *folder.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)


def test_others_cannot_write_to_the_folders_above_whatever_the_umask(tmp_path):
    umask = os.umask(0)  # as uWSGI does when it becomes a daemon
    try:
        next(
            FolderDestination(tmp_path / "a/b/traces", 9 * BLOCK).deliveries([sample_trace(1)])
        ).send()
    finally:
        os.umask(umask)
    assert {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("a", "a/b")} == {0o755}


def test_the_cap_deletes_our_oldest_files_and_no_others(tmp_path):
    theirs = [tmp_path / "notes.json", tmp_path / f"{'a' * 32}.json"]
    for path in theirs:
        path.write_text("x" * 10 * BLOCK)
    assert store(tmp_path, 5, traces=12)[-5:] == stored(tmp_path)
    assert all(path.exists() for path in theirs)


def test_a_batch_larger_than_the_cap_keeps_its_newest(tmp_path):
    traces = [sample_trace(1) for _ in range(5)]
    next(FolderDestination(tmp_path, 2 * BLOCK).deliveries(traces)).send()
    assert stored(tmp_path) == [trace.trace_id for trace in traces[-2:]]
    assert not list(tmp_path.rglob("*.draft"))


def test_workers_share_the_cap(tmp_path):
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.starmap(store, [(tmp_path, 200, 150)] * 3)
    assert len(stored(tmp_path)) == 200


def test_the_ledger_stays_small_and_the_folder_is_listed_only_once(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_index, "_COPY_BYTES", 128)
    store(tmp_path, 10)
    monkeypatch.delattr(folder_index, "_scan")
    assert store(tmp_path, 10, traces=100)[-10:] == stored(tmp_path)
    assert (tmp_path / ".neutron-perf/ledger").stat().st_size < 1000


@pytest.mark.parametrize("keep_bytes", [0, 45])
def test_a_damaged_ledger_is_rebuilt(tmp_path, keep_bytes):
    before = store(tmp_path, 5, traces=5)
    os.truncate(tmp_path / ".neutron-perf/ledger", keep_bytes)
    assert before[2:] + store(tmp_path, 5, traces=2) == stored(tmp_path)


def test_a_newer_ledger_is_left_alone(tmp_path):
    store(tmp_path, 5)
    path = tmp_path / ".neutron-perf/ledger"
    path.write_bytes(b"npledger\x02" + path.read_bytes()[9:])
    with pytest.raises(ExportError, match="newer"):
        store(tmp_path, 5)


def test_a_removed_folder_comes_back(pipeline_to, tmp_path):
    pipeline = pipeline_to(f"file://{tmp_path}/traces")
    for _ in range(2):
        trace = submit(pipeline, sample_trace())
        pipeline.flush(30)
        assert stored(tmp_path / "traces") == [trace.trace_id]
        shutil.rmtree(tmp_path / "traces")


def test_a_write_that_fails_midway_leaves_nothing_and_export_resumes(pipeline_to, tmp_path):
    pipeline = pipeline_to(f"file://{tmp_path}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # As a full disk does, the kernel takes part of the file and refuses the rest.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, limits[1]))
    try:
        submit(pipeline, sample_trace(2000))
        pipeline.flush(30)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    submit(pipeline, sample_trace())
    pipeline.flush(30)
    assert [len(json.loads(p.read_text())["data"]) for p in tmp_path.glob("*.json")] == [1]
    assert pipeline.totals()[f"file://{tmp_path}"][:2] == (1, 1)
