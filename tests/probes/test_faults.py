"""Whichever of our functions raises, real Neutron gives the same answers."""

import dataclasses
import re
from pathlib import Path

import pytest
import requests

from neutron_perf.lab import Lab
from tests.lab.client import Api
from tests.probes.test_choosing import signed

# These call Neutron's own function, or are the guard. All else that they do is in the others.
CARRIERS = {
    *("base.wrapper", "base.run", "base.safely", "base.fail", "base.finish", "log.warn"),
    *("log.describe", "stack_room.with_room", "callbacks.call", "callbacks.make"),
    *("stack_room.run_named", "stack_room._named", "port_changes.publish"),
    *("driver.create_port_postcommit", "driver.update_port_postcommit"),
    *("driver.delete_port_postcommit", "driver.filter_hosts_with_segment_access"),
    *("driver.check_vlan_transparency", "driver.check_vlan_qinq", "driver._no_opinion"),
    *("extenders.extend", "extenders.get_funcs", "http.call", "http.filter_attributes"),
    *("http_client.request", "http_client.calling", "locks.lock", "locks.held"),
    *("waiting.waiting", "waiting.wrapper", "pool.connect", "rpc.receive"),
    *("orm.instances", "orm.loaded", "orm._timed_chunks"),
    *("interpreter.collecting", "ledger.traced", "process.own", "osprofiler.init"),
    *("osprofiler.point", "osprofiler.<lambda>", "port_marks.wrapper", "rpc.send"),
    *("rpc.dispatch", "statements.execute", "statements.fetch", "tasks.start"),
    *(
        "statements.committing",
        "statements.rolling_back",
        "filters.where",
        "filters.are_noted",
        "filters.construct",
    ),
    *("tasks.run", "tasks.<lambda>", "threads.start", "threads.submit", "threads.__call__"),
    *("transactions.produce_block", "transactions.__enter__", "transactions.__exit__"),
    *("transactions._close", "transactions.is_expected", "transactions.next_interval"),
    *("galera.connect", "galera.commit", "galera.failed"),
    *("flushes.delete", "flushes.modified", "joins.join"),
    *("relationships.options", "relationships.generate"),
    *("executemany.do_executemany", "executemany.execute", "base.attach", "outages.rest"),
    *("outages.wake_if_due", "threads.<lambda>"),
    *("log.write", "log.write_pending", "log._may_log"),
    *("green.current_greenlet", "green.under_eventlet"),
    *("statements.<lambda>", "batches.notify", "batches.<lambda>"),
    *("logs.handle", "logs.is_enabled", "middleware.call", "middleware.bound", "ml2.extend"),
    *("thread_names.bootstrap", "thread_names._run_as", "thread_names.<lambda>"),
    *("thread_names.run", "thread_names.submit", "thread_names.begin", "thread_names.trace"),
    *(
        "commands.make",
        "commands.read",
        "commands.run_idl",
        "scans.iterate",
        "scans.__get__",
        "scans._timed",
    ),
    *("transactions.commit", "transactions.do_commit", "updates.noted"),
    *("rows.instances", "rows.chunks", "rows.get", "rows.load_object", "rows.db_obj"),
    *("rows.as_dict", "rows.written", "record.following", "answers.getter", "answers.read"),
    *("answers.__init__", "answers.copy", "answers.__deepcopy__", "answers.__reduce_ex__"),
    *("start_up.load", "start_up.launch", "start_up.start", "start_up.end"),
    *("identity.fetch_resource", "interpreter.parse"),
}
CHANGING = re.compile(r'[0-9a-f-]{32,36}|fa:16:3e[:0-9a-f]+|"(\w+_at|revision_number)": *"?[^,}]+')


@pytest.fixture
def sabotaged_lab(lab_settings):
    plugins = ("tests.probes.witness.Witness", "tests.probes.saboteur.Saboteur")
    rules = {"sample_rate": 1, "include": "task *", "auto_traces_per_minute": 1}
    settings = dataclasses.replace(
        lab_settings,
        service_plugins=(*lab_settings.service_plugins, *plugins),
        follow_use=True,
        python_path=[Path(__file__).parents[2]],
        config={"neutron_perf": rules},
    )
    with Lab(settings) as running:
        yield running


def scenario(lab):
    """Requests that leave Neutron as they found it, the cheapest first."""
    plain, traced = Api(lab), Api(lab, traced=True)
    signer = signed(lab, lab.settings.osprofiler_key, "0" * 31 + "1")
    port = f"ports/{plain.port_on_new_network()['id']}"

    def do(action):
        return traced, "POST", "networks", {"network": {"description": f"do:{action}"}}

    return [
        (plain, "GET", "agents?host=none", None),
        (traced, "GET", "agents?host=none", None),
        (signer, "GET", "agents?host=none", None),
        (traced, "GET", "ports/none", None),
        (traced, "GET", port, None),
        do("refuse"),
        do("refuse thread agents"),
        do("refuse pool stdlib agents"),
        do("refuse tasks"),
        do(f"refuse http {lab.url}/v2.0/nothing"),
        do("refuse retry 1"),
        do("bad_sql text"),
        do("rpc_error text"),
        (traced, "PUT", port, {"port": {"name": ""}}),
    ]


def answer(api, *request):
    response = api.request(*request)
    return response.status_code, CHANGING.sub("", response.text)


def test_each_of_our_functions_raises_in_turn(sabotaged_lab):
    def tell(command):
        with requests.Session() as session:
            session.trust_env = False
            return session.get(f"{sabotaged_lab.url}/sabotage/{command}", timeout=120).json()

    steps = scenario(sabotaged_lab)
    first_steps = {}
    tell("")
    for step in steps:
        expected = answer(*step)
        for name in tell(""):
            if name.partition(":")[0] not in CARRIERS:
                first_steps.setdefault(name, (step, expected))

    changed, raised = [], []
    tell("nothing")
    for name, (step, expected) in first_steps.items():
        tell(name)
        if answer(*step) != expected:
            changed.append(name)
        if tell("nothing"):
            raised.append(name.partition(":")[0])
    assert not changed, " ".join(changed)
    assert {"orm._loaded", "nodes.add", "driver._mark", "tracer.finish"} <= set(raised)
    assert len(raised) > 120
    log = sabotaged_lab.logs["api"].read_text()
    assert "turned its orm probe off for 1 s: RuntimeError" in log
    assert "a user's value" not in log
