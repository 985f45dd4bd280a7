"""The files of steps, and answers that several hosts' folders make together."""

import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.ports import journal
from neutron_perf.ports.journal import Journal
from neutron_perf.ports.reader import find_folders, read_record
from neutron_perf.ports.steps import Did, State, Step
from tests.export.samples import wait_for
from tests.ports.asking import ask, explain, missing

PORT = "0f0e0d0c-0b0a-4908-8706-050403020100"
ON_OVN = State(2, "DOWN", "ovs", True, "compute-1", ovn=True)
BOOT = [
    Step(1, PORT, Did.CREATED, state=State(1, "DOWN", ovn=True)),
    Step(2, PORT, Did.OVN_PORT_CREATED),
    Step(3, PORT, Did.BLOCK_ADDED, "L2"),
    Step(4, PORT, Did.BOUND, state=ON_OVN),
]


def write(folder, steps, max_bytes=2**24):
    writer = Journal(folder, max_bytes)
    for step in steps:
        writer.add(step)
    assert writer.close(120)


def steps_in(folder, port=PORT):
    return read_record(find_folders([folder]), port).steps


def test_workers_that_write_and_pack_at_once_lose_nothing(tmp_path):
    def work(worker):
        write(tmp_path, [Step(n + 1, PORT, Did.BOUND, str(worker)) for n in range(3000)], 2**20)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(4)))
    assert len(list(tmp_path.glob("ports/*.gz"))) > 4
    assert len(steps_in(tmp_path)) == 12_000


def test_the_cap_holds_and_the_newest_stay(tmp_path):
    ports = [str(uuid.uuid4()) for _ in range(19_000)]
    write(tmp_path, [Step(n + 1, port, Did.CREATED) for n, port in enumerate(ports)], 2**18)
    assert 2**16 < sum(file.stat().st_size for file in tmp_path.glob("ports/*")) <= 2**18
    assert steps_in(tmp_path, ports[-1])
    assert not steps_in(tmp_path, ports[0])


def test_a_line_that_was_cut_and_a_damaged_file_cost_only_themselves(tmp_path):
    write(tmp_path, BOOT[:2])
    latest = tmp_path / "ports/latest.steps"
    latest.write_bytes(latest.read_bytes()[:-9])
    (tmp_path / "ports/0000000001.steps.gz").write_bytes(b"")
    (tmp_path / "ports/0000000002.steps.gz").write_bytes(b"not packed")
    write(tmp_path, BOOT[2:])
    answer = ask(tmp_path, PORT)
    assert [step["time"] for step in answer["steps"]] == [1, 3, 4]
    assert "damaged" in answer["warnings"][0]


def test_steps_wait_for_the_disk_and_those_without_room_are_said(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(journal, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(journal, "MAX_WAITING", 3)
    (obstacle := tmp_path / "ports").write_text("")
    writer = Journal(tmp_path, 2**20)
    for step in BOOT:
        writer.add(step)
    assert not writer.flush(120)
    obstacle.unlink()
    answer = wait_for(lambda: ask(tmp_path, PORT), 120)
    writer.close(120)
    assert len(answer["steps"]) == 3
    assert "could not write some steps" in answer["warnings"][0]


def test_hosts_make_one_story_though_a_clock_is_behind(tmp_path, monkeypatch):
    active = ON_OVN._replace(revision=3, status="ACTIVE")
    others = [
        Step(3.5, PORT, Did.BLOCK_LIFTED, "L2"),
        Step(3.6, PORT, Did.STATUS_SET, state=active),
    ]
    for host, steps in (("a", BOOT), ("b", others)):
        monkeypatch.setattr(socket, "gethostname", lambda host=host: host)
        write(tmp_path / host / "counters", steps)
    answer = ask(tmp_path, PORT)
    assert (answer["state"]["status"], answer["hosts"]) == ("ACTIVE", ["a", "b"])
    (tmp_path / "b/traces").mkdir()
    assert "Its creation is not in these" in ask(tmp_path / "b/traces", PORT)["warnings"][0]


@pytest.mark.parametrize(
    ("later", "did", "words"),
    [
        (["ovn_up_seen other", "ovn_up_seen here"], "reported_up", "queued the event"),
        (["ovn_up_seen here", "reported_up", "failed DBError"], "block_lifted", "raised DBError"),
        (["ovn_up_seen here", "reported_up", "block_lifted L2"], "status_set", "no block"),
        (["reported_up", "block_lifted L2", "block_added L2"], "block_lifted", "added again"),
        (["reported_up", "reported_down", "block_added L2"], "ovn_up_seen", "took it down"),
        (["reported_up", "block_lifted L2", "block_added acme"], "block_lifted", "acme block"),
        (["a_later_release's"], "ovn_up_seen", "No worker saw"),
    ],
)
def test_made_up_races_and_failures_on_ovn(tmp_path, later, did, words):
    write(tmp_path, [*BOOT, *(Step(5 + n, PORT, *each.split()) for n, each in enumerate(later))])
    answer = ask(tmp_path, PORT)
    assert missing(answer) == did
    assert words in answer["missing"]["words"]
    assert words in " ".join(explain(tmp_path, PORT).split())
