"""Root and a real second user share folders, as a root agent and Neutron's servers do."""

import ctypes
import multiprocessing
import os
import pwd
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from neutron_perf.cli.main import main
from neutron_perf.counters.model import Counted, Usage
from neutron_perf.counters.store import layout
from neutron_perf.counters.store.merge import Merger
from neutron_perf.counters.store.reader import CounterFolder
from neutron_perf.counters.store.writer import CounterWriter
from neutron_perf.export import ownership
from neutron_perf.export.ownership import as_owner
from tests.export.test_folder import store, stored

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
USER = pwd.getpwnam("daemon")


@pytest.fixture
def top():
    """Not tmp_path, which the second user cannot reach."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def state(top):
    (top / "state").mkdir(0o750)
    os.chown(top / "state", USER.pw_uid, USER.pw_gid)
    return top / "state"


@pytest.fixture
def roots(top):
    """A folder that only root and root's group may write to. Root is in it, as under sudo."""
    (top / "roots").mkdir()
    (top / "roots").chmod(0o775)
    groups = os.getgroups()
    os.setgroups([0])
    yield top / "roots"
    assert os.getgroups() == [0]
    os.setgroups(groups)


def as_user(work, *arguments):
    def run():
        os.setgroups([])
        os.setgid(USER.pw_gid)
        os.setuid(USER.pw_uid)
        work(*arguments)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    assert process.exitcode == 0


def owners(folder):
    return {(path.lstat().st_uid, path.lstat().st_gid) for path in folder.rglob("*")}


@pytest.mark.parametrize("kind", ["the user's", "the group's", "behind root's link"])
def test_the_user_can_write_after_root_wrote_first(top, state, kind):
    folder = state / "neutron_perf/traces"
    if kind == "the group's":
        os.chown(state, 0, USER.pw_gid)
        state.chmod(0o770)
    elif kind == "behind root's link":
        (top / "link").symlink_to("state")
        folder = top / "link/neutron_perf/traces"
    store(folder, 3, traces=2)
    as_user(store, folder, 3, 2)
    assert store(folder, 3) == stored(folder)[2:]
    assert owners(state) == {(USER.pw_uid, USER.pw_gid)}


@pytest.mark.parametrize("has_state_path", [True, False])
def test_below_a_folder_for_everyone_root_writes_as_the_owner_of_state_path(
    top, state, has_state_path, monkeypatch
):
    (top / "tmp").mkdir()
    (top / "tmp").chmod(0o1777)
    monkeypatch.setattr(ownership, "_state_path", state if has_state_path else top / "none")
    store(top / "tmp/perf/traces", 3)
    assert owners(top / "tmp") == {(USER.pw_uid, USER.pw_gid) if has_state_path else (0, 0)}
    store(top / "roots-own/traces", 3)
    assert owners(top / "roots-own") == {(0, 0)}


def test_doctor_as_root_names_the_folders_that_root_has_taken(state, capsys):
    config = state.parent / "neutron.conf"
    config.write_text(f"[DEFAULT]\nstate_path = {state}\nservice_plugins = neutron_perf\n")

    def warnings():
        main(["doctor", "--offline", "--json", "--config-file", str(config)])
        return capsys.readouterr().out.count(f"{state}/neutron_perf is root's")

    assert warnings() == 0
    (state / "neutron_perf").mkdir(0o700)
    assert warnings() == 2


def count_and_merge(folder):
    writer = CounterWriter(folder, 2**28)
    writer.submit(Counted("GET /v2.0/ports", time_us=1000))
    assert writer.close(60)
    Merger(folder / layout.ROOT, 2**28, pytest.fail).run()


def test_the_user_can_count_after_root_counted_and_looked(state, capsys):
    folder, config = state / "neutron_perf/counters", state.parent / "neutron.conf"
    config.write_text(f"[DEFAULT]\nstate_path = {state}\nservice_plugins = neutron_perf\n")
    main(["doctor", "--offline", "--config-file", str(config)])
    assert str(folder) in capsys.readouterr().out
    for command in ("top", "metrics"):
        assert main([command, str(folder)]) == 2
    assert not list(state.iterdir())
    count_and_merge(folder)
    assert main(["top", str(folder)]) == 0
    as_user(count_and_merge, folder)
    [row] = CounterFolder(folder).totals().tables["operations"].values()
    assert Usage.from_row(row).time_us == 2000
    assert owners(state) == {(USER.pw_uid, USER.pw_gid)}


@pytest.mark.parametrize("link", ["counters", f"counters/{layout.ROOT}"])
def test_the_users_link_takes_roots_counters_nowhere_either(state, roots, link):
    as_user(os.makedirs, (state / link).parent, 0o700, True)
    as_user(os.symlink, roots, state / link)
    writer = CounterWriter(state / "counters", 2**28)
    writer.submit(Counted("GET /v2.0/ports"))
    assert not writer.close(60)
    with pytest.raises(PermissionError):
        Merger(state / "counters" / layout.ROOT, 2**28, pytest.fail).run()
    assert not list(roots.iterdir())


@pytest.mark.parametrize("link", ["perf", "perf/traces", "perf/traces/.neutron-perf"])
def test_the_users_link_takes_root_nowhere_that_the_user_cannot_write(state, roots, link):
    as_user(os.makedirs, (state / link).parent, 0o700, True)
    as_user(os.symlink, roots, state / link)
    with pytest.raises(PermissionError):
        store(state / "perf/traces", 3)
    assert not list(roots.iterdir())
    assert roots.stat().st_uid == 0


def test_the_users_link_to_a_folder_of_its_own_works(state):
    as_user(os.mkdir, state / "disk")
    as_user(os.symlink, "disk", state / "traces")
    assert store(state / "traces", 3) == stored(state / "disk")
    assert owners(state) == {(USER.pw_uid, USER.pw_gid)}


def test_roots_own_folder_stays_roots_and_cannot_be_swapped_meanwhile(state, roots):
    (state / "run").mkdir(0o700)
    assert store(state / "run/traces", 3) == stored(state / "run/traces")
    assert owners(state) == {(0, 0)}
    with as_owner(state / "run") as folder:
        as_user(os.rename, state / "run", state / "moved")
        as_user(os.symlink, roots, state / "run")
        (folder / "file").touch()
    assert (state / "moved/file").exists()
    assert not list(roots.iterdir())


def test_other_threads_stay_root_and_this_one_is_root_again(state, roots):
    descriptors = os.listdir("/proc/self/fd")
    with ThreadPoolExecutor(1) as other:
        other.submit(int).result()
        with pytest.raises(PermissionError), as_owner(state):
            other.submit((roots / "beside").touch).result()
            (roots / "within").touch()
    (roots / "after").touch()
    assert sorted(path.name for path in roots.iterdir()) == ["after", "beside"]
    assert owners(roots) == {(0, 0)}
    assert os.listdir("/proc/self/fd") == descriptors
    assert ctypes.CDLL(None).prctl(3, 0, 0, 0, 0) == 1, "the process can no longer be sampled"


def test_a_loop_of_links_is_an_error(top):
    (top / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="levels of symbolic links"):
        store(top / "loop/traces", 3)


def test_two_writers_that_overlap_leave_the_process_open_to_sampling(state):
    first, second = as_owner(state), as_owner(state)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        other.submit(second.__exit__, None, None, None).result()
    assert ctypes.CDLL(None).prctl(3, 0, 0, 0, 0) == 1
