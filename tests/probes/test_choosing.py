"""Which requests are traced, and who may ask."""

import base64
import hmac
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.traces import headers
from neutron_perf.traces import tags as tag
from tests.lab.client import Api
from tests.probes.traces import NewTraces, assert_well_formed, eventually, named, trace_of

pytestmark = pytest.mark.releases

TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def traced_operations(lab, new):
    """Everything before a forced request has been written once that one has."""
    last = Api(lab, "admin", traced=True)
    last.request("GET", "agents")
    trace_of(lab, last.trace_id)
    roots = [root for trace in new.all() if trace.trace_id != last.trace_id for root in trace.roots]
    return sorted(root.name for root in roots if root.layer == tag.Layer.API)


def signed(lab, key, base_id):
    api = Api(lab, "member")
    data = base64.urlsafe_b64encode(json.dumps({"base_id": base_id, "parent_id": base_id}).encode())
    # Every release of OSProfiler accepts SHA-1; only the newest accept SHA-256.
    signature = hmac.new(key.encode(), data, "sha1").hexdigest()
    api.headers |= {"X-Trace-Info": data.decode(), "X-Trace-HMAC": signature}
    return api


def test_an_admin_gets_a_trace_id_and_server_timing(witnessed_lab, admin):
    assert admin.succeed("GET", "extensions/request-tracing")
    response = admin.request("GET", "networks")
    costs = trace_of(witnessed_lab, admin.trace_id).roots[0].costs
    timing = dict(part.split(";") for part in response.headers[headers.SERVER_TIMING].split(", "))
    assert list(timing) == ["total", "cpu", "sql", "statements", "rows", "objects", "examined"]
    assert timing["statements"] == f"desc={costs.statements}"
    assert timing["objects"] == f"desc={costs.objects}"


@pytest.mark.parametrize("token", ["member", "reader", "no-such-token"])
def test_nobody_else_can_force_a_trace(witnessed_lab, token):
    new = NewTraces(witnessed_lab)
    api = Api(witnessed_lab, traced=True)
    api.headers |= {"X-Auth-Token": token, "traceparent": f"00-{TRACE_ID}-{PARENT_ID}-01"}
    response = api.request("POST", "networks", {"network": {"description": "do:thread agents"}})
    assert not {headers.TRACE_ID, headers.SERVER_TIMING} & set(response.headers)
    assert traced_operations(witnessed_lab, new) == []
    assert not list(witnessed_lab.trace_folder.glob(f"{TRACE_ID}*"))


def test_a_sampled_member_learns_nothing_but_gives_the_trace_its_id(witnessed_lab, configure):
    configure(sample_rate=1)
    api, trace_id = Api(witnessed_lab, "member", traced=True), uuid.uuid4().hex
    api.headers["traceparent"] = f"00-{trace_id}-{PARENT_ID}-00"
    response = api.request("GET", "networks")
    assert not {headers.TRACE_ID, headers.SERVER_TIMING} & set(response.headers)
    assert trace_of(witnessed_lab, trace_id).roots[0].parent_id == PARENT_ID


def test_a_signed_request_is_traced_under_osprofilers_id_with_its_points_once(witnessed_lab):
    base_id = uuid.uuid4()
    api = signed(witnessed_lab, witnessed_lab.settings.osprofiler_key, str(base_id))
    assert api.request("POST", "networks", {"network": {}}).ok
    trace = trace_of(witnessed_lab, base_id.hex, "POST /v2.0/networks", "rpc push")
    assert_well_formed(trace)
    (wsgi,) = named(trace.spans, "wsgi")
    assert wsgi.parent_id == trace.roots[0].span_id
    assert len(named(trace.spans, "neutron.db")) == trace.costs.statements

    # The RPC thread that handled its push has let go of it.
    before = len(trace.spans)
    Api(witnessed_lab).create("network")
    witnessed_lab.agent.wait_until_idle()
    traced_operations(witnessed_lab, NewTraces(witnessed_lab))
    assert len(trace_of(witnessed_lab, base_id.hex).spans) == before


def test_a_caller_without_a_valid_token_gets_few_traces_and_no_filter_names(
    witnessed_lab, configure
):
    configure(sample_rate=1)
    new, api, started = NewTraces(witnessed_lab), Api(witnessed_lab), time.monotonic()
    api.headers["X-Auth-Token"] = "not-a-token"
    for _ in range(100):
        assert api.request("GET", "ports?name=a&device_id=b").status_code == 401
    minutes = 1 + int(time.monotonic() - started) // 60
    Api(witnessed_lab).succeed("GET", "subnets?name=a")
    kept = traced_operations(witnessed_lab, new)
    assert 0 < kept.count("GET /v2.0/ports") <= 30 * minutes
    assert not any(tag.QUERY_KEYS in root.tags for root in new.entries("GET /v2.0/ports"))
    assert [root.tags[tag.QUERY_KEYS] for root in new.entries("GET /v2.0/subnets")] == ["name"]


def test_a_wrong_key_traces_nothing(witnessed_lab):
    new = NewTraces(witnessed_lab)
    assert signed(witnessed_lab, "wrong", str(uuid.uuid4())).request("GET", "networks").ok
    assert traced_operations(witnessed_lab, new) == []


def test_routes_and_rpc_methods_can_be_included_and_excluded(witnessed_lab, configure):
    configure(sample_rate=1, include=["GET /v2.0/*s", "rpc push"], exclude="* /v2.0/subnets*")
    new, api = NewTraces(witnessed_lab), Api(witnessed_lab)
    for path in ("routers", "subnets", "extensions/trunk"):
        api.succeed("GET", path)
    api.create("network")
    assert traced_operations(witnessed_lab, new) == ["GET /v2.0/routers"]
    assert eventually(lambda: new.entries("rpc push"))[0].parent_id is None


@pytest.mark.parametrize(
    ("option", "action"),
    [({"min_statements": 500}, "many 500"), ({"min_duration_ms": 3000}, "sleep 3")],
)
def test_only_requests_over_a_threshold_are_kept(witnessed_lab, configure, do, option, action):
    configure(sample_rate=1, **option)
    new, api = NewTraces(witnessed_lab), Api(witnessed_lab)
    api.succeed("GET", "extensions/trunk")
    assert do(action, api).ok
    assert traced_operations(witnessed_lab, new) == ["POST /v2.0/networks"]


def test_the_rate_cap_holds_for_samples_but_not_for_an_admin(witnessed_lab, configure):
    configure(sample_rate=1, max_traces_per_second=0.001, include="GET /v2.0/routers")
    new, api = NewTraces(witnessed_lab), Api(witnessed_lab)
    for _ in range(5):
        api.succeed("GET", "routers")
    assert traced_operations(witnessed_lab, new) == ["GET /v2.0/routers"]


def test_a_long_request_exports_what_it_has_so_far(witnessed_lab, admin, do, configure):
    configure(partial_after_seconds=1)
    new = NewTraces(witnessed_lab)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(do, "sleep 5")
        (root,) = eventually(lambda: new.entries("POST /v2.0/networks"))
        assert root.tags[tag.PARTIAL] is True
        assert running.result().ok
    assert root.tags[tag.REQUEST_ID] == running.result().headers["x-openstack-request-id"]
    trace = trace_of(witnessed_lab, admin.trace_id, "SELECT agents", "SELECT routers")
    assert_well_formed(trace)


def test_a_mistyped_change_keeps_the_old_value(witnessed_lab, configure):
    configure(sample_rate=1, include="GET /v2.0/routers")
    configure(sample_rate="all", include="GET /v2.0/trunks")
    new = NewTraces(witnessed_lab)
    Api(witnessed_lab).succeed("GET", "trunks")
    assert traced_operations(witnessed_lab, new) == ["GET /v2.0/trunks"]
    assert "Ignoring [neutron_perf] sample_rate" in witnessed_lab.logs["api"].read_text()
