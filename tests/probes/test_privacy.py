"""No value leaves the server."""

import re
import uuid

import pytest

from tests.lab.client import Api
from tests.probes.test_choosing import signed, traced_operations
from tests.probes.traces import NewTraces, trace_of

pytestmark = pytest.mark.releases

MARKER = "zqmarkerqz"


def exported(lab, new):
    lab.agent.wait_until_idle()
    operations = traced_operations(lab, new)
    return operations, "".join(file.read_text() for file in new.files()).lower()


def test_a_planted_marker_is_in_nothing_exported(witnessed_lab, configure, do):
    configure(sample_rate=1, explain_slower_than_ms=1)
    lab, key = witnessed_lab, witnessed_lab.settings.osprofiler_key
    new = NewTraces(lab)
    for api in (Api(lab, f"member:{MARKER}"), signed(lab, key, str(uuid.uuid4()))):
        api.headers |= {"User-Agent": MARKER, "X-Openstack-Request-Id": MARKER}
        api.headers |= {"traceparent": MARKER, "tracestate": MARKER}
        network = api.create("network", name=MARKER, description=MARKER)
        api.create("port", network_id=network["id"], name=MARKER, device_id=MARKER)
        api.succeed("PUT", f"networks/{network['id']}/tags/{MARKER}")
        api.succeed("GET", f"ports?name={MARKER}&fields={MARKER}")
        for path in (f"ports?{MARKER}=1", MARKER, f"ports/{MARKER}", f"ports/x/{MARKER}"):
            assert not api.request("GET", path).ok
        api.request(MARKER, f"qos/{MARKER}")
        assert not api.request("POST", "ports", {"port": {MARKER: MARKER}}).ok
        assert do(f"lock {MARKER}", api).ok
        assert do(f"http {lab.url}/{MARKER}?{MARKER}", api).ok
        for action in ("bad_sql", "rpc_error"):
            assert do(f"{action} {MARKER}", api).status_code == 500
    assert re.search(f"OperationalError.*JSON path.*{MARKER}", lab.logs["api"].read_text())
    refused = Api(lab)
    refused.headers["X-Auth-Token"] = MARKER
    assert refused.request("GET", "ports").status_code == 401

    operations, text = exported(lab, new)
    assert len(operations) >= 29
    assert "PUT /v2.0/networks/{id}/tags/{id}" in operations
    assert MARKER not in text
    assert key not in text
    assert str(lab.neutron_folder).lower() not in text


def test_project_and_resource_ids_can_be_left_out(witnessed_lab, admin, configure):
    port = admin.port_on_new_network()

    def ids_exported():
        new = NewTraces(witnessed_lab)
        admin.update("port", port["id"], name=str(uuid.uuid4()))
        trace_of(witnessed_lab, admin.trace_id, "Ml2Plugin.update_port")
        text = exported(witnessed_lab, new)[1]
        return [port["id"] in text, port["project_id"] in text]

    assert ids_exported() == [True, True]
    configure(resource_ids=False)
    assert ids_exported() == [False, False]
