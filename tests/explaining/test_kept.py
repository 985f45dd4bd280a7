"""Slow work that nobody asked to trace, explained afterwards. No option is set."""

import dataclasses
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
import sqlalchemy

from neutron_perf.cli.main import main
from neutron_perf.explaining.facts.sampled import NOT_EXACT
from neutron_perf.lab import Lab
from neutron_perf.lab.client import Client
from tests.explaining.test_causes_on_neutron import STUCK
from tests.lab.traces import eventually

PLUGIN = Path(__file__).with_name("site") / "stalling.py"


def send(lab, method, path, body=None, headers=None):
    """Gives the request's id."""
    with requests.Session() as session:
        session.trust_env = False
        headers = lab.headers() | (headers or {})
        answer = session.request(method, f"{lab.url}/v2.0/{path}", json=body, headers=headers)
    answer.raise_for_status()
    return answer.headers["X-Openstack-Request-Id"]


def text_at(place, folder=PLUGIN.parent):
    return (folder / place["file"]).read_text().splitlines()[place["line"] - 1].strip()


@pytest.fixture
def explained(capsys):
    """The command's JSON, once the server has written the trace."""

    def run(folder, *choice):
        status = main(["explain", str(folder), *choice, "--json"])
        out = capsys.readouterr().out
        return None if status else json.loads(out)

    return lambda *arguments: eventually(lambda: run(*arguments))


@pytest.fixture(scope="module")
def stalling(lab_settings):
    plugins = (*lab_settings.service_plugins, "stalling.StallingPlugin")
    settings = dataclasses.replace(
        lab_settings, python_path=[PLUGIN.parent], service_plugins=plugins
    )
    with Lab(settings) as lab:
        yield lab


@pytest.fixture(scope="module")
def rename(stalling):
    network = Client(stalling.url, stalling.headers()).create("networks")["id"]

    def put(name, **headers):
        return send(stalling, "PUT", f"networks/{network}", {"network": {"name": name}}, headers)

    for _ in range(12):
        put("healthy")
    return put


@pytest.mark.parametrize(
    ("way", "kind", "line"),
    [
        ("asleep", "wait", "time.sleep(SECONDS)"),
        ("listening", "wait", "near.recv(1)"),
        ("burning", "cpu-bound", "sum(range("),
    ],
)
def test_one_stall_in_a_callback_among_healthy_requests(
    stalling, rename, explained, way, kind, line
):
    _, request_id, _ = rename("healthy"), rename(way), rename("healthy")
    document = explained(stalling.trace_folder, request_id)
    first = document["findings"][0]
    assert (first["kind"], first["where"]["function"]) == (kind, way)
    # Where a busy machine leaves the samples in doubt, a finding names the loop and says so.
    names_the_loop = way == "burning" and NOT_EXACT in first["summary"]
    assert text_at(first["where"]).startswith("while " if names_the_loop else line)
    with_lines = [each["kind"] for each in document["findings"] if each["where"]["file"]]
    assert [each for each in with_lines if each != "slow-request"] == [kind]
    assert first["slow_request"]["request_id"] == request_id
    assert document["slow_requests"][0]["usual_us"] < first["time_us"]
    assert document["sampling"][0]["reason"] == "slow"
    assert document["unseen"] == ["1 request had only a brief trace"]

    among_all = explained(stalling.trace_folder)["findings"]
    [same] = [each for each in among_all if each["where"] == first["where"]]
    assert same["slow_request"]["request_id"] == request_id


def test_a_request_is_found_by_its_global_id(stalling, rename, explained, capsys):
    global_id = f"req-{uuid.uuid4()}"
    request_id = rename("asleep", **{"X-Openstack-Request-Id": global_id})
    explained(stalling.trace_folder, global_id)
    main(["explain", str(stalling.trace_folder), global_id])
    out, err = capsys.readouterr()
    assert f"Request {request_id} began at" in out
    assert "X-Neutron-Perf: trace" in " ".join(err.split())


def test_it_says_why_a_request_may_have_no_trace(stalling, capsys):
    assert main(["explain", str(stalling.trace_folder), f"req-{uuid.uuid4()}"]) == 2
    assert "keep_slower_than_ms" in capsys.readouterr().err


def test_a_slow_rpc_handler(stalling, explained):
    since = str(time.time())
    stalling.agent.register("L3 agent", host="listening")
    choice = "--since", since, "--operation", "rpc report_state"
    first = explained(stalling.trace_folder, *choice)["findings"][0]
    assert (first["kind"], text_at(first["where"])) == ("wait", "near.recv(1)")


def test_a_slow_task(stalling, rename, explained):
    rename("in_a_task")
    [found] = explained(stalling.trace_folder, "--operation", "task *tidy_up")["findings"]
    assert (found["kind"], text_at(found["where"])) == ("wait", "time.sleep(SECONDS)")


@pytest.mark.slow
def test_a_wait_for_a_row_lock_names_a_holder_that_was_kept_too(real_lab, explained):
    """The test locks the port. That stops one update, which has locked the port's revision."""
    client = Client(real_lab.url, real_lab.headers())
    port = client.create("ports", network_id=client.create("networks")["id"])["id"]
    path, folder = f"ports/{port}", real_lab.trace_folder
    engine = sqlalchemy.create_engine(real_lab.database_url, poolclass=sqlalchemy.NullPool)
    with ThreadPoolExecutor() as pool, engine.connect() as database:
        database.exec_driver_sql("SELECT id FROM ports WHERE id = %s FOR UPDATE", (port,))
        first = pool.submit(
            send, real_lab, "PUT", path, {"port": {"name": "a", "description": "a"}}
        )
        eventually(lambda: database.scalar(STUCK) == 1)
        second = pool.submit(send, real_lab, "PUT", path, {"port": {"description": "b"}})
        eventually(lambda: database.scalar(STUCK) == 2)
    holder, victim = (
        next(f for f in explained(folder, each.result())["findings"] if f["kind"] == "lock-wait")
        for each in (first, second)
    )
    assert holder["subject"] == "UPDATE ports"
    assert holder["where"]["file"].startswith("neutron/")
    assert "holder_trace_id" not in holder["evidence"]
    assert victim["evidence"]["holder_trace_id"] == holder["trace_id"]
    assert "CONTEXT_WRITER" in text_at(victim["also"][-1], real_lab.neutron_folder)
