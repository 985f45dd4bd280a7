"""What a request's trace shows, on real Neutron."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_perf.traces import tags as tag
from neutron_perf.traces.frames import parse_stack
from neutron_perf.traces.tags import Layer
from tests.lab.client import Api
from tests.probes.traces import assert_well_formed, beneath, named, trace_of

pytestmark = pytest.mark.releases


def assert_counts_match_the_witness(lab, api, response):
    trace = trace_of(lab, api.trace_id)
    assert_well_formed(trace)
    witness = json.loads(response.headers["X-Witness"])
    (root,) = trace.roots
    assert root.costs[:3] == tuple(witness.get(key, 0) for key in ("statements", "rows", "objects"))
    assert root.tags[tag.REQUEST_ID] == response.headers["x-openstack-request-id"]
    return trace


def test_counts_equal_an_independent_listeners(witnessed_lab, admin):
    port = admin.port_on_new_network()
    for method, path, body in [
        ("POST", "ports", {"port": {"network_id": port["network_id"]}}),
        ("POST", "networks", {"networks": [{}, {}, {}]}),
        ("PUT", f"ports/{port['id']}", {"port": {"name": "renamed"}}),
        ("GET", "ports?limit=2", None),
        ("GET", "security-groups", None),
        ("DELETE", f"ports/{port['id']}", None),
    ]:
        response = admin.request(method, path, body)
        assert response.ok
        trace = assert_counts_match_the_witness(witnessed_lab, admin, response)
        assert min(trace.roots[0].costs) > 0


def test_eight_concurrent_clients_get_whole_separate_traces(witnessed_lab, admin):
    network = admin.port_on_new_network()["network_id"]

    def client(number):
        api = Api(witnessed_lab, "admin", traced=True)
        port = api.create("port", network_id=network)
        response = api.request("PUT", f"ports/{port['id']}", {"port": {"name": str(number)}})
        trace = assert_counts_match_the_witness(witnessed_lab, api, response)
        assert len(named(trace.spans, "Ml2Plugin.update_port")) == 1
        ids = {span.tags.get(key) for span in trace.spans for key in (tag.PORT_ID, tag.RESOURCE_ID)}
        assert ids == {port["id"], None}
        return trace.trace_id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(client, range(8)))) == 8


def test_a_port_binding_shows_every_layer(witnessed_lab, admin):
    admin.boot(admin.port_on_new_network()["id"])
    trace = trace_of(
        witnessed_lab,
        admin.trace_id,
        "PUT /v2.0/ports/{id}",
        "Ml2Plugin.update_port",
        "openvswitch.update_port_precommit",
        "openvswitch.update_port_postcommit",
        "openvswitch.bind_port",
        "callback _ObjectChangeHandler.handle_event",
        "extend Ml2Plugin._ml2_extend_port_dict_binding",
        "transaction write",
        "COMMIT",
        "UPDATE ml2_port_bindings",
    )
    (policy,) = [s for s in named(trace.spans, "policy checks") if s.calls > 10]
    assert policy.parent_id == trace.roots[0].span_id
    place = policy.tags[tag.CODE_FILE], policy.tags[tag.CODE_FUNCTION]
    assert place == ("neutron/policy.py", "check")
    events = [str(span.tags.get(tag.PORT_EVENT)).split(",") for span in trace.spans]
    assert any("bound" in each for each in events)
    assert trace.roots[0].process.tags[tag.FORMAT] == 1
    assert trace.roots[0].process.tags[tag.PID] in witnessed_lab.pids["api"]


def test_a_statement_has_its_text_table_cause_and_frames(witnessed_lab, admin):
    admin.update("port", admin.port_on_new_network()["id"], name="x")
    spans = trace_of(witnessed_lab, admin.trace_id).spans
    (update,) = named(spans, "UPDATE ports")
    assert update.tags[tag.DB_STATEMENT] == "UPDATE ports SET name=? WHERE ports.id = ?"
    assert update.tags[tag.DB_TABLE] == "ports"
    assert update.tags[tag.LAZY_LOAD] is False
    frames = [(frame.file, frame.function) for frame in parse_stack(update.tags[tag.STACK])]
    assert ("neutron/plugins/ml2/plugin.py", "update_port") in frames
    lazy = [span for span in spans if span.tags.get(tag.RELATIONSHIP) == "Port.fixed_ips"]
    assert lazy[0].name == "SELECT ipallocations"
    assert lazy[0].tags[tag.LAZY_LOAD] is True


def bind_trunk(lab, api, subports):
    parent = api.port_on_new_network()
    api.create(
        "trunk", port_id=parent["id"], sub_ports=[api.subport(n + 1) for n in range(subports)]
    )
    lab.agent.pause()
    try:
        api.boot(parent["id"])
        trace_id = lab.agent.call("update_subport_bindings", parent_port_id=parent["id"]).trace_id
    finally:
        lab.agent.resume()
    return trace_of(lab, trace_id, "rpc update_subport_bindings", "queue update_subport_bindings")


def test_the_cascade_has_one_update_port_per_subport_even_when_folded(
    witnessed_lab, admin, configure
):
    whole = bind_trunk(witnessed_lab, admin, 4)
    configure(max_spans=1000)
    folded = bind_trunk(witnessed_lab, admin, 4)
    handlers = []
    for trace in (whole, folded):
        assert_well_formed(trace)
        (handler,) = named(trace.spans, "rpc update_subport_bindings")
        assert len(named(beneath(trace, handler), "Ml2Plugin.update_port")) == 4
        assert handler.parent_id == named(trace.spans, "call update_subport_bindings")[0].span_id
        handlers.append(handler)
    assert named(folded.spans, "SQL (folded)")
    assert len(folded.spans) < len(whole.spans)
    assert handlers[0].costs.statements == handlers[1].costs.statements


def test_a_request_of_many_statements_folds_with_exact_totals(witnessed_lab, admin, do):
    trace = assert_counts_match_the_witness(witnessed_lab, admin, do("many 8000"))
    assert sum(span.calls for span in named(trace.spans, "SELECT agents")) == 8000
    assert len(trace.spans) < 5000


def test_retries_are_spans_that_cover_their_sleep(witnessed_lab, admin, do):
    assert do("retry 2").ok
    retries = named(trace_of(witnessed_lab, admin.trace_id).spans, "db retry")
    assert [span.tags[tag.ERROR_TYPE] for span in retries] == ["DBDeadlock"] * 2
    assert retries[0].duration_us >= 100_000
    raised = [frame.function for frame in parse_stack(retries[0].tags[tag.ERROR_STACK])]
    assert raised[:2] == ["deadlock", "do_retry"] and "create_network" in raised


def test_waiting_for_a_lock_is_a_span(witnessed_lab, admin, do):
    assert do("lock some-name").ok
    waits = named(trace_of(witnessed_lab, admin.trace_id).spans, "wait lock")
    assert "do_lock" in [parse_stack(span.tags[tag.STACK])[0].function for span in waits]


def test_outgoing_http_is_named_by_its_service(witnessed_lab, admin, do):
    assert do(f"http {witnessed_lab.url}/v2.0/nothing").ok
    (call,) = named(trace_of(witnessed_lab, admin.trace_id).spans, "HTTP GET placement")
    assert (call.layer, call.tags[tag.HTTP_STATUS]) == (Layer.HTTP_CLIENT, 404)
    assert call.tags[tag.SERVER_ADDRESS] == "127.0.0.1"


def test_cpu_time_leaves_out_other_requests(witnessed_lab, do):
    sleeper, burner = (Api(witnessed_lab, "admin", traced=True) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        asleep = pool.submit(do, "sleep 3", sleeper)
        assert do("burn 1.5", burner).ok
        assert asleep.result().ok
    slept, burnt = (trace_of(witnessed_lab, api.trace_id).roots[0] for api in (sleeper, burner))
    assert slept.costs.cpu_us < 1_500_000 <= burnt.costs.cpu_us


def test_a_failed_statement_marks_its_transaction_and_request(witnessed_lab, admin, do):
    response = do("bad_sql text")
    assert response.status_code == 500
    trace = assert_counts_match_the_witness(witnessed_lab, admin, response)
    failed = {span.name for span in trace.spans if span.tags.get(tag.ERROR)}
    assert {"POST /v2.0/networks", "transaction write", "SELECT"} <= failed
    assert named(trace.spans, "ROLLBACK")


def test_an_rpc_timeout_is_an_error_and_its_handler_still_joins(witnessed_lab, admin, do):
    assert do("rpc_timeout").status_code == 500
    trace = trace_of(witnessed_lab, admin.trace_id, "rpc dawdle", "call dawdle")
    (call,), (handler,) = named(trace.spans, "call dawdle"), named(trace.spans, "rpc dawdle")
    assert call.tags[tag.ERROR_TYPE] == "MessagingTimeout"
    assert handler.parent_id == call.span_id
    assert handler.tags[tag.RPC_TIMEOUT_S] == 1
