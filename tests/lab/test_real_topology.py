"""The API under uWSGI, the RPC server and the agent apart, on MariaDB and RabbitMQ."""

import contextlib
import dataclasses
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
import sqlalchemy

from neutron_perf.basics.errors import UserError
from neutron_perf.lab import AgentError, Lab, LabSettings
from neutron_perf.traces import tags as tag
from tests.lab.client import Api
from tests.lab.traces import eventually, in_layer, whole_trace


def pid(span):
    return span.process.tags[tag.PID]


@pytest.mark.releases
def test_one_trace_spans_api_agent_and_rpc_server(real_lab):
    api = Api(real_lab, traced=True)
    trunk = api.create("trunk", port_id=api.port_on_new_network()["id"])
    api.boot(trunk["port_id"])
    eventually(lambda: api.show("port", trunk["port_id"])["status"] == "ACTIVE")
    subports = [api.subport(1), api.subport(2)]
    api.succeed("PUT", f"trunks/{trunk['id']}/add_subports", {"sub_ports": subports})

    trace = whole_trace(real_lab, api.trace_id, "rpc update_device_list")
    spans = {span.name: span for span in trace.spans}
    call, queue, handler = (spans[f"{n} update_subport_bindings"] for n in ("call", "queue", "rpc"))
    assert pid(trace.roots[0]) in real_lab.pids["api"][1:]
    assert pid(call) in real_lab.pids["agent"]
    assert pid(handler) in real_lab.pids["rpc"][1:]
    assert [span.process.service for span in (trace.roots[0], call, handler)] == [
        "neutron-api",
        "neutron-simulated-agent",
        "neutron-rpc-server",
    ]
    assert queue in in_layer(trace, tag.Layer.RPC_QUEUE)
    assert call.start_us <= queue.start_us < queue.end_us <= handler.start_us
    assert [api.show("port", each["port_id"])["status"] for each in subports] == ["ACTIVE"] * 2
    assert real_lab.agent.failures() == []


@pytest.mark.releases
def test_every_forked_api_worker_exports(real_lab):
    def worker_of_a_request(_):
        api = Api(real_lab, traced=True)
        api.create("network")
        return pid(whole_trace(real_lab, api.trace_id).roots[0])

    workers, seen = set(real_lab.pids["api"][1:]), set()
    with ThreadPoolExecutor(4) as pool:
        eventually(lambda: seen.update(pool.map(worker_of_a_request, range(4))) or len(seen) > 1)
    assert seen == workers


def test_reset_empties_mariadb(real_lab):
    api = Api(real_lab)
    api.port_on_new_network()
    real_lab.reset()
    assert api.succeed("GET", "networks") == {"networks": []}
    assert api.boot(api.port_on_new_network()["id"])["binding:vif_type"] == "ovs"


def test_a_virtual_host_in_use_is_refused(real_lab):
    by_option = LabSettings(config={"DEFAULT": {"transport_url": real_lab.settings.transport}})
    for settings in (real_lab.settings, by_option):
        with pytest.raises(UserError, match="another Neutron uses"), Lab(settings):
            pass


@pytest.fixture
def slow_collector():
    """Slow enough that traces are still queued when the lab stops."""
    received = bytearray()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.extend(self.rfile.read(int(self.headers["Content-Length"])))
            time.sleep(2)
            self.send_response(202)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"jaeger+http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_after_sighup_a_clean_stop_flushes_and_leaves_nothing(
    lab_settings, database_url, transport_url, slow_collector
):
    exporter, received = slow_collector
    settings = dataclasses.replace(
        lab_settings,
        database=database_url,
        transport=transport_url,
        api_workers=1,
        exporters=[exporter],
    )
    with Lab(settings) as lab:
        [worker] = lab.pids["api"][1:]
        for role in ("api", "agent"):
            os.kill(lab.pids[role][0], signal.SIGHUP)
        eventually(lambda: worker not in lab.pids["api"])
        Api(lab).succeed("GET", "ports")
        lab.check()
        processes = [psutil.Process(each) for pids in lab.pids.values() for each in pids]
        api = Api(lab, traced=True)
        api.succeed("GET", "networks")
        lab.agent.call("bulk_pull", resource_type="Network")
        time.sleep(0.5)  # each process is now waiting for the collector
        api.succeed("GET", "subnets")
        lab.agent.call("get_router_ids")

    for name in (b"GET /v2.0/subnets", b"agent get_router_ids", b"rpc get_router_ids"):
        assert name in received
    assert not psutil.wait_procs(processes, timeout=10)[1]
    assert not lab.folder.exists()
    server = sqlalchemy.create_engine(database_url, poolclass=sqlalchemy.NullPool)
    own = sqlalchemy.make_url(lab.database_url).database
    assert own not in sqlalchemy.inspect(server).get_schema_names()


def test_the_rpc_server_comes_back_after_sighup(lab_settings, database_url, transport_url):
    def answers():
        with contextlib.suppress(AgentError):
            return lab.agent.call("get_router_ids")

    services = {"database": database_url, "transport": transport_url, "rpc_response_timeout": 3}
    with Lab(dataclasses.replace(lab_settings, api_workers=1, **services)) as lab:
        eventually(answers)
        master, *workers = lab.pids["rpc"]
        os.kill(master, signal.SIGHUP)
        eventually(lambda: set(workers).isdisjoint(lab.pids["rpc"]))
        eventually(answers)
