"""What the plugin starts neither loses a user's traces nor grows without end."""

import dataclasses
import json
import shutil
import subprocess
import time
from urllib.parse import urlsplit

import psutil
import pytest
from oslo_config import cfg
from osprofiler.drivers import base

from neutron_perf.export import destinations
from neutron_perf.export.base import ExportSettings
from neutron_perf.export.osprofiler import notifications
from neutron_perf.lab import Lab, LabSettings
from neutron_perf.lab.config import PROVISIONING_OPERATIONS
from neutron_perf.recording.sampling import Rules
from neutron_perf.traces.trace_reader import read_traces
from tests.export import receivers
from tests.export.samples import sample_trace, wait_for
from tests.lab import backends, jaeger_2
from tests.lab.client import Api

PERIODIC = (
    "task HashRingHealthCheckPeriodics.touch_hash_ring_node",
    "task DBInconsistenciesPeriodics.check_for_inconsistencies",
    "task AgentDbMixin.agent_health_check",
    "task OVSNeutronAgent._report_state",
    "task OfAPluginThatWeDoNotKnow.poll",
    "rpc report_state",
    "ovsdb event ChassisAgentWriteEvent",
    "ovsdb event ChassisOVNAgentWriteEvent",
    "GET /healthcheck",
    "GET /",
)


def rules_of(host):
    options = host.config()["neutron_perf"]
    return Rules(**{k: options[k].split(",") for k in ("include", "exclude") if k in options})


def test_periodic_work_is_traced_only_on_request(host):
    host.run("stack")
    assert not list(filter(rules_of(host).allows, PERIODIC))
    work = ("PUT /v2.0/ports/{id}", "rpc update_subport_bindings", *PROVISIONING_OPERATIONS)
    assert all(map(rules_of(host).allows, work))
    host.run("stack", "NEUTRON_PERF_PERIODIC_WORK=True")
    assert all(map(rules_of(host).allows, PERIODIC))


@pytest.mark.slow
def test_an_idle_ovn_cloud_makes_no_traces(best_host, database_url, transport_url):
    settings = LabSettings(backend="ovn", database=database_url, transport=transport_url)
    backends.skip_unless_it_can_run(settings)
    best_host.run("stack")
    options = best_host.config()["neutron_perf"]
    ours = {name: options[name] for name in ("sample_rate", "include", "exclude")}

    with Lab(dataclasses.replace(settings, config={"neutron_perf": ours})) as lab:

        def traced():
            traces = read_traces(lab.trace_folder.glob("*.json"))
            return sorted(trace.roots[0].name for trace in traces)

        Api(lab).create("network")
        wait_for(lambda: "POST /v2.0/networks" in traced())
        time.sleep(5)
        before = traced()
        time.sleep(45)  # three turns of the hash ring's task
        assert traced() == before

        lab.configure({"neutron_perf": {"include": "*"}})
        wait_for(lambda: any("touch_hash_ring_node" in name for name in traced()), 120)


@pytest.mark.parametrize("version", ["1", "simulated 2"])
def test_jaeger_listens_where_it_was_told(best_host, version):
    host = best_host
    script = jaeger_2.script()
    if version != "1":
        host.offer_jaeger("jaeger", script)
    host.choose_ports()
    # Any loopback address but the usual one tells ours from the unused listeners.
    host.run("stack", "NEUTRON_PERF_JAEGER_LISTEN_ADDRESS=127.0.0.2")
    told = {("127.0.0.2", port) for port in host.jaeger_ports}
    with host.service("perf-jaeger", *told) as jaeger:
        listeners = {c.laddr for c in psutil.Process(jaeger.pid).net_connections() if not c.raddr}
    assert {address for address in listeners if address.ip != "127.0.0.1"} == told


def test_jaeger_2_may_be_pinned_by_the_checksum_of_its_program(host):
    host.run("stack")
    host.offer_jaeger("jaeger", "#!/bin/sh\n")
    checksum = subprocess.check_output(["sha256sum", host.root / "launcher"], text=True)[:64]
    host.run("stack", f"NEUTRON_PERF_JAEGER_SHA256={checksum}")
    assert sorted(path.name for path in host.data.glob("jaeger*")) == ["jaeger", "jaeger.yaml"]
    assert "max_traces: 2000\n" in (host.data / "jaeger.yaml").read_text()


@pytest.mark.slow
def test_jaegers_queue_takes_the_largest_trace_at_once(best_host):
    shutil.which("jaeger-all-in-one") or pytest.skip("jaeger-all-in-one is not on PATH")
    host = best_host
    host.choose_ports()
    host.run("stack")
    exporter = host.config()["neutron_perf"]["exporters"].split(",")[0]
    collector = destinations.parse(exporter, ExportSettings(timeout=300))
    trace = sample_trace(100_000)  # the most that max_spans allows
    for span in trace.spans:
        span.tags = {}
    # In one request, as if Jaeger had stalled meanwhile: a worker's pace would hide a short queue.
    spans = list(collector.encode_spans(trace.trace_id, trace.spans))
    with host.jaeger():
        collector._post(collector.encode_request(trace.spans[0].process, spans))
        collector.disconnect()

        def stored():
            return len(receivers.spans_in_jaeger(host.jaeger_url, trace.trace_id))

        wait_for(lambda: stored() == len(spans), 60)


def test_osprofilers_queue_is_capped_when_nobody_reads_it(best_host, transport_url):
    vhost = urlsplit(transport_url).path[1:]
    host = best_host
    host.settings += [f"TEST_VHOST={vhost} ENABLED_SERVICES=q-svc,rabbit"]
    host.run("stack", "NEUTRON_PERF_OSPROFILER_QUEUE_MB=1")

    def rabbit(*arguments):
        command = ["rabbitmqctl", *arguments, "--vhost", vhost, "--formatter=json"]
        return json.loads(subprocess.check_output(command))

    driver = base.get_driver("messaging://", conf=cfg.ConfigOpts(), transport_url=transport_url)
    sent = list(notifications(sample_trace(1000)))
    assert len(json.dumps(sent)) > 2 * 2**20
    for notification in sent:
        driver.notify(notification, context={"user": "test"})
    driver.transport.cleanup()
    (queue,) = rabbit("list_queues", "name", "message_bytes")
    assert queue["name"] == "profiler.info"
    assert 2**19 < queue["message_bytes"] <= 2**20

    host.run("unstack")
    assert not rabbit("list_operator_policies")
