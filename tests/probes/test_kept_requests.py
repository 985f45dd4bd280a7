"""Requests that nobody asked to trace, and that turn from brief to detailed as they run."""

import dataclasses
import json
import uuid
from pathlib import Path

import pytest

from neutron_perf.lab import Lab
from neutron_perf.traces import tags as tag
from tests.lab.client import Api
from tests.probes.test_privacy import MARKER
from tests.probes.traces import NewTraces, assert_well_formed, eventually


@pytest.fixture
def keeping_lab(lab_settings):
    settings = dataclasses.replace(
        lab_settings,
        service_plugins=(*lab_settings.service_plugins, "tests.probes.witness.Witness"),
        python_path=[Path(__file__).parents[2]],
        members_may_trace=False,
        config={"neutron_perf": {"keep_slower_than_ms": 1, "resource_ids": False}},
    )
    with Lab(settings) as running:
        yield running


def test_a_kept_trace_is_exact_and_holds_no_value(keeping_lab):
    project, answers = uuid.uuid4().hex, {}
    api, new = Api(keeping_lab, f"member:{project}"), NewTraces(keeping_lab)
    api.headers |= {"User-Agent": MARKER, "X-Request-Start": "t=1700000000.123"}

    def send(method, path, body=None):
        response = api.request(method, path, body)
        answers[response.headers["X-Openstack-Request-Id"]] = response
        return response

    network = send("POST", "networks", {"network": {"name": MARKER}}).json()["network"]["id"]
    subnet = {"network_id": network, "cidr": "10.87.0.0/24", "ip_version": 4}
    assert send("POST", "subnets", {"subnet": subnet}).ok
    ports = [{"network_id": network, "device_id": MARKER}] * 6
    port = send("POST", "ports", {"ports": ports}).json()["ports"][0]["id"]
    assert send("PUT", f"ports/{port}", {"port": {"name": MARKER}}).ok
    assert send("GET", f"ports?device_id={MARKER}&fields={MARKER}&fields=id").ok
    assert send("PUT", f"networks/{network}/tags/{MARKER}").ok
    assert send("DELETE", f"ports/{port}").ok
    for action in ("lock", "bad_sql", f"http {keeping_lab.url}/v2.0/x?y="):
        argument = MARKER if " " in action else f" {MARKER}"
        send("POST", "networks", {"network": {"description": f"do:refuse {action}{argument}"}})

    def kept():
        requests = [trace for trace in new.all() if trace.roots[0].layer == tag.Layer.API]
        traces = {trace.roots[0].tags.get(tag.REQUEST_ID): trace for trace in requests}
        return traces if traces.keys() >= answers.keys() else None

    traces = eventually(kept)
    for request_id, response in answers.items():
        assert_well_formed(traces[request_id])
        root, witness = traces[request_id].roots[0], json.loads(response.headers["X-Witness"])
        assert root.tags[tag.REASON] == tag.Reason.SLOW
        counts = [witness.get(what, 0) for what in ("statements", "rows", "objects")]
        assert list(root.costs[:3]) == counts, root.name
        waits = dict(wait.split("=") for wait in root.tags[tag.WAITS_US].split(","))
        assert int(waits.pop("queue", 0)) < 60 * 10**6
        assert min(map(int, waits.values())) >= 0
        # The two clocks are read one after the other.
        assert root.costs.cpu_us + sum(map(int, waits.values())) <= root.duration_us + 1000
    roots = [traces[request_id].roots[0] for request_id in answers]
    assert any(0 < root.count(tag.BRIEF_US) < root.duration_us - 1 for root in roots)
    assert any(tag.BRIEF_US not in root.tags for root in roots)
    text = "".join(file.read_text() for file in new.files()).lower()
    assert not [value for value in (MARKER, project, network, port, "10.87.") if value in text]
    assert "probe off" not in keeping_lab.logs["api"].read_text()
