"""Counters and top on the real topology: uWSGI workers, the RPC server, MariaDB and RabbitMQ."""

import contextlib
import io
import json
import os
import shlex
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import sqlalchemy

from neutron_perf.cli.main import main
from neutron_perf.counters.store import layout
from neutron_perf.traces import headers
from neutron_perf.traces import tags as tag
from tests.docs.pages import blocks
from tests.lab.client import Api
from tests.lab.traces import eventually, whole_trace

PHASE_SECONDS = 10
PORTS = 25


def printed(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(list(map(str, words))) == 0
    return output.getvalue()


def top(lab, *words):
    return json.loads(printed("top", lab.counters_folder, "--json", *words))


class Tenant(Api):
    def __init__(self, lab, client, role="member", **keywords):
        self.project = uuid.uuid4().hex
        super().__init__(lab, f"{role}:{self.project}", **keywords)
        self.headers["User-Agent"] = f"{client}/1.2 python-requests/2.32"

    def total(self):
        return top(self.lab, "--project", self.project)["total"]


def until_every_worker_answers(lab):
    def worker_of_a_request(_):
        api = Api(lab, traced=True)
        api.succeed("GET", "networks?name=none")
        return whole_trace(lab, api.trace_id).roots[0].process.tags[tag.PID]

    def all_answered():
        seen.update(pool.map(worker_of_a_request, range(4)))
        return len(seen & set(lab.pids["api"][1:])) == lab.settings.api_workers

    seen = set()
    with ThreadPoolExecutor(4) as pool:
        eventually(all_answered, 300)


def end(pids, how):
    workers = [psutil.Process(pid) for pid in pids]
    for pid in pids:
        os.kill(pid, how)
    assert not psutil.wait_procs(workers, 120)[1]


@pytest.mark.releases
def test_totals_are_exact_over_workers_a_restart_and_a_kill(real_lab):
    tenant = Tenant(real_lab, "counted")
    sent = 0

    def send(count=20):
        nonlocal sent
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: tenant.succeed("GET", "networks?name=none"), range(count)))
        sent += count

    # Stopped at once, as systemctl stops them: no timer has yet written these counts.
    send()
    end(real_lab.pids["api"][1:], signal.SIGHUP)
    assert tenant.total()["calls"] == sent

    until_every_worker_answers(real_lab)
    send()
    eventually(lambda: tenant.total()["calls"] == sent)
    end(real_lab.pids["api"][1:2], signal.SIGKILL)
    send()
    until_every_worker_answers(real_lab)
    eventually(lambda: tenant.total()["calls"] >= sent)

    # A new worker's first request may be slow enough to leave a trace, so this has its own client.
    tenant.headers[headers.TRACE_REQUEST] = headers.TRACE_REQUEST_VALUE
    tenant.headers["User-Agent"] = "traced/1.2"
    send(1)
    eventually(lambda: tenant.total()["calls"] >= sent)
    [row] = top(real_lab, "--project", tenant.project)["rows"]
    assert (row["name"], row["filters"], row["calls"]) == ("GET /v2.0/networks", ["name"], sent)
    assert sum(row["histogram"]) == sent
    [traced] = top(real_lab, "--project", tenant.project, "--client", "traced")["rows"]
    assert (traced["calls"], traced["trace_id"]) == (1, tenant.trace_id)
    assert row["statements"] >= sent
    assert 0 < row["cpu_us"] < row["time_us"]


@pytest.mark.releases
def test_a_folder_that_cannot_be_written_changes_no_answer(real_lab):
    tenant = Tenant(real_lab, "patient")
    answers = [tenant.succeed("GET", "networks?name=none")]
    eventually(lambda: tenant.total()["calls"])

    def is_reported():
        answers.append(tenant.succeed("GET", "networks?name=none"))
        time.sleep(0.5)
        return "counts are held in memory" in real_lab.logs["api"].read_text()

    # Permissions would not stop root, so a file takes the inbox's place.
    inbox = real_lab.counters_folder / layout.ROOT / layout.INBOX
    aside = inbox.rename(inbox.with_name("aside"))
    inbox.touch()
    try:
        eventually(is_reported)
    finally:
        inbox.unlink()
        inbox.mkdir(exist_ok=True)
        for batch in aside.iterdir():
            batch.rename(inbox / batch.name)
    assert answers == [{"networks": []}] * len(answers)
    eventually(lambda: tenant.total()["calls"] == len(answers))
    assert any("could not be written" in each for each in top(real_lab)["warnings"])


@pytest.fixture
def catching_lab(real_lab):
    """With the setting that the how-to gives, and sample_rate = 0."""
    [setting] = (
        text for kind, text in blocks("docs/how-to/slow-cloud.md") if "auto_traces" in text
    )
    name, value = setting.splitlines()[1].split(" = ")
    real_lab.configure({"neutron_perf": {name: value, "sample_rate": 0}})
    yield real_lab
    real_lab.reset()


def test_from_a_slow_cloud_to_the_line(catching_lab):
    lab = catching_lab
    nova, horizon = Tenant(lab, "python-neutronclient", "service"), Tenant(lab, "openstacksdk")
    poller = Tenant(lab, "inventory-sync")
    policy = Api(lab).create("policy", name="gold", shared=True)
    rule = {"minimum_bandwidth_rule": {"min_kbps": 1000}}
    Api(lab).succeed("POST", f"qos/policies/{policy['id']}/minimum_bandwidth_rules", rule)
    made = poller.succeed("POST", "networks", {"networks": [{}] * PORTS})["networks"]
    ports = [{"network_id": each["id"], "qos_policy_id": policy["id"]} for each in made]
    poller.succeed("POST", "ports", {"ports": ports})
    horizon.create("network")
    port = nova.port_on_new_network()
    nova.boot(port["id"])

    def usual():
        nova.succeed("GET", f"ports?device_id={uuid.uuid4()}")
        horizon.succeed("GET", "networks?fields=id&fields=name")
        nova.update("port", port["id"], name=uuid.uuid4().hex)
        time.sleep(1)

    def keep_on(action):
        while not done.is_set():
            action()

    def poll():
        poller.succeed("GET", "ports")
        time.sleep(0.1)

    done = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        try:
            loads = [pool.submit(keep_on, usual)]
            slot = layout.SLOTS
            began = slot.start_of(time.time()) + slot.seconds + PHASE_SECONDS
            time.sleep(began - time.time())
            loads.append(pool.submit(keep_on, poll))
            time.sleep(PHASE_SECONDS)
            window = ["--since", began, "--against", f"{PHASE_SECONDS}s"]
            eventually(lambda: (top(lab, *window)["story"] or {}).get("trace_id"), 120)
        finally:
            done.set()
    for load in loads:
        load.result()

    # Both windows must be as long, however long a busy machine took to make the trace.
    window[-1] = f"{slot.start_of(time.time() - began) + slot.seconds}s"
    text = printed("top", lab.counters_folder, *window)
    story = text.partition("What changed most\n")[2].splitlines()
    assert story[0] == "GET /v2.0/ports"
    assert f"Project {poller.project} accounts for 100 % of the time gained." in story
    assert "Client inventory-sync accounts for 100 % of that." in story
    way = top(lab, *window)["story"]["command"]
    assert way in text
    program, *command = shlex.split(way)
    assert (program, command[0]) == ("neutron-perf", "explain")
    findings = json.loads(printed(*command, "--json"))["findings"]
    # A worker whose policy cache is cold has a second loop, in the policy checks.
    loops = {
        (f["operation"], f["where"]["function"]) for f in findings if f["kind"] == "n-plus-one"
    }
    assert ("GET /v2.0/ports", "_extend_port_resource_request_bulk") in loops


def test_a_request_shows_while_it_hangs_and_leads_to_its_own_trace_afterwards(real_lab):
    tenant = Tenant(real_lab, "stalled")
    port = tenant.port_on_new_network()["id"]
    only = ("--project", tenant.project, "--operation", "PUT /v2.0/ports/{id}")
    engine = sqlalchemy.create_engine(real_lab.database_url, poolclass=sqlalchemy.NullPool)
    with ThreadPoolExecutor(1) as pool, engine.begin() as database:
        database.exec_driver_sql("SELECT id FROM ports WHERE id = %s FOR UPDATE", (port,))
        stalled = pool.submit(tenant.request, "PUT", f"ports/{port}", {"port": {"name": "late"}})
        [hanging] = eventually(lambda: top(real_lab, *only)["unfinished"])
    request_id = stalled.result().headers["x-openstack-request-id"]
    assert (hanging["request_id"], hanging["is_running"]) == (request_id, True)

    tenant.update("port", port, name="healthy")
    eventually(lambda: top(real_lab, *only)["total"]["calls"] == 2)
    eventually(lambda: any(each["command"] for each in top(real_lab, *only)["slowest"]))
    document = top(real_lab, *only)
    [slow] = (each for each in document["slowest"] if each["request_id"] == request_id)
    assert not document["unfinished"]
    assert slow["wait"] == "database" and slow["command"].endswith(request_id)
    assert slow["trace_id"] in printed(*shlex.split(slow["command"])[1:], "--json")
    total = document["total"]
    inside = (us or 0 for name, us in total["waits_us"].items() if name != "queue")
    assert total["cpu_us"] + sum(inside) == pytest.approx(total["time_us"], rel=0.01)
    assert document["workers"][0]["facts"]["processes"] == real_lab.settings.api_workers
