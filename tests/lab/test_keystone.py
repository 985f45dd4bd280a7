"""The lab behind a real Keystone: who may ask for a trace, and a real Rally task."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from neutron_perf.cli.main import main
from neutron_perf.lab import Lab
from neutron_perf.lab.config import NO_SLOW_TRACES, merge
from neutron_perf.lab.process.environment import bypassing_proxies
from neutron_perf.lab.services import rally
from neutron_perf.traces import headers
from neutron_perf.traces import tags as tag
from tests.lab.client import Api
from tests.lab.traces import in_layer, whole_trace
from tests.probes.traces import NewTraces, eventually

TASK = Path(__file__).parents[2] / "samples" / "rally-neutron.yaml"
ASK = {headers.TRACE_REQUEST: headers.TRACE_REQUEST_VALUE}


@pytest.fixture(scope="module")
def keystone_lab(lab_settings):
    # These tests count traces, and on a busy machine any request can be slow.
    config = merge(lab_settings.config, NO_SLOW_TRACES)
    with Lab(dataclasses.replace(lab_settings, keystone=True, config=config)) as running:
        yield running


def list_networks(lab, sent):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"{lab.url}/v2.0/networks", headers=ASK | sent, timeout=300)


def test_an_admin_gets_the_trace_id_and_server_timing(keystone_lab):
    sent = keystone_lab.headers("admin")
    answer = list_networks(keystone_lab, sent)
    assert answer.ok
    assert "statements;desc=" in answer.headers[headers.SERVER_TIMING]
    trace = whole_trace(keystone_lab, answer.headers[headers.TRACE_ID])
    assert trace.roots[0].tags[tag.PROJECT_ID] == keystone_lab.project_id("admin")
    # Neutron has never seen this token, so it asks Keystone.
    assert "HTTP GET identity" in {span.name for span in trace.spans}
    files = keystone_lab.trace_folder.glob("*.json")
    exported = "".join(file.read_text() for file in files)
    assert sent["X-Auth-Token"] not in exported
    assert keystone_lab.keystone.credentials("service")["password"] not in exported


@pytest.mark.parametrize(
    ("user", "extra", "status"),
    [
        ("member", {}, 200),
        ("reader", {}, 200),
        ("member", {"X-Roles": "admin"}, 200),
        (None, {}, 401),
        (None, {"X-Auth-Token": "admin"}, 401),
    ],
)
def test_nobody_else_gets_either_or_is_traced(keystone_lab, user, extra, status):
    new = NewTraces(keystone_lab)
    answer = list_networks(keystone_lab, (keystone_lab.headers(user) if user else {}) | extra)
    assert answer.status_code == status
    assert headers.TRACE_ID not in answer.headers
    assert headers.SERVER_TIMING not in answer.headers
    # Traces leave in order, so a later one shows that none is still on its way.
    admin = Api(keystone_lab, "admin", traced=True)
    admin.succeed("GET", "ports")
    whole_trace(keystone_lab, admin.trace_id)
    assert [trace.trace_id for trace in new.all()] == [admin.trace_id]


@pytest.mark.slow
def test_the_openstack_client_logs_in_with_the_clouds_file(keystone_lab):
    assert keystone_lab.clouds_file.stat().st_mode & 0o077 == 0
    client = Path(sys.executable).with_name("openstack")
    made = subprocess.check_output(
        [client, "--os-cloud", "lab-member", "network", "create", "demo", "-f", "json"],
        env=bypassing_proxies({"OS_CLIENT_CONFIG_FILE": str(keystone_lab.clouds_file)}),
    )
    assert json.loads(made)["project_id"] == keystone_lab.project_id("member")


@pytest.mark.slow
@pytest.mark.releases
def test_each_rally_iteration_is_one_trace_that_explain_reads(keystone_lab, tmp_path, capsys):
    command, report = rally.prepare(keystone_lab), tmp_path / "rally.json"
    new = NewTraces(keystone_lab)
    sizes = json.dumps({"times": 2, "concurrency": 2, "ports": 6})
    subprocess.run([command, "task", "start", TASK, "--task-args", sizes], check=True)
    subprocess.run([command, "task", "report", "--json", "--out", report], check=True)

    (task,) = json.loads(report.read_text())["tasks"]
    assert task["pass_sla"]
    networks, trunks = (
        [
            iteration["output"]["complete"][0]["data"]["trace_id"]
            for iteration in subtask["workloads"][0]["data"]
        ]
        for subtask in task["subtasks"]
    )
    assert len({*networks, *trunks}) == 4
    expected = dict.fromkeys(networks, ("POST /v2.0/networks", "GET /v2.0/networks"))
    expected |= dict.fromkeys(
        trunks,
        (
            "POST /v2.0/networks",
            *["POST /v2.0/ports"] * 7,
            *("POST /v2.0/trunks", "GET /v2.0/trunks", "GET /v2.0/trunks/{id}/get_subports"),
        ),
    )
    eventually(lambda: len(new.all()) >= 4)
    assert {
        trace.trace_id: tuple(span.name for span in in_layer(trace, tag.Layer.API))
        for trace in new.all()
    } == {trace_id.replace("-", ""): names for trace_id, names in expected.items()}

    capsys.readouterr()
    assert main(["explain", str(keystone_lab.trace_folder), trunks[0], "--json"]) == 0
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert {found["trace_id"] for found in findings} == {trunks[0].replace("-", "")}
    assert ("n-plus-one", "POST /v2.0/trunks") in {(f["kind"], f["operation"]) for f in findings}
