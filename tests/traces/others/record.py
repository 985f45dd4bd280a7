"""Records the samples beside this file from a stock Neutron that lacks our plugin.

    pip install opentelemetry-{sdk,exporter-otlp-proto-http,instrumentation-{wsgi,sqlalchemy}}
    python -m tests.traces.others.record

It needs NEUTRON_PERF_TEST_DATABASE and NEUTRON_PERF_TEST_REDIS. Each sample has a member's list
of ports on another project's networks, and an update of a port. Each value holds SECRET.
"""

import json
import lzma
import os
import socket
import time
import uuid
from pathlib import Path
from unittest import mock

FOLDER = Path(__file__).parent
SPANS_FILE = "spans.jsonl"
SECRET = "s3cr3t"
PORTS = 6


def otlp_line(spans):
    """In protobuf's own JSON, as Tempo writes it: ids are in base64."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return json.dumps(MessageToDict(encode_spans(spans))) + "\n"


def save(name, text):
    text = text.replace(f'"{socket.gethostname()}"', '"controller"')
    (FOLDER / f"{name}.xz").write_bytes(lzma.compress(text.encode()))


def record(name, conventions, **settings):
    from osprofiler import _utils

    from neutron_perf.lab import Lab, LabSettings
    from neutron_perf.lab.client import Client

    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = conventions
    plugins = ["tests.traces.others.otel_plugin.Plugin"]
    path = [FOLDER.parents[2]]
    with Lab(
        LabSettings(plugin=False, service_plugins=plugins, python_path=path, **settings)
    ) as lab:
        admin = Client(lab.url, lab.headers())
        member = admin.acting_as(lab.headers("member"))
        for _ in range(PORTS):
            network = admin.create("networks", shared=True)
            port = member.create("ports", network_id=network["id"], device_id=f"{SECRET}-vm")
        time.sleep(6)  # until Neutron's policy cache has forgotten the networks
        (lab.folder / SPANS_FILE).unlink()

        base_id = str(uuid.uuid4())
        info, signature = _utils.signed_pack({"base_id": base_id, "parent_id": base_id}, "key")
        signed = {"X-Trace-Info": info.decode(), "X-Trace-HMAC": signature}
        member = admin.acting_as(lab.headers("member") | signed)
        member.list("ports", device_id=f"{SECRET}-vm")
        member.update("ports", port["id"], name=f"{SECRET}-name")
        time.sleep(1)
        save(name, (lab.folder / SPANS_FILE).read_text())
    return base_id


def through_otlp_driver(events):
    from opentelemetry import trace
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from oslo_config import cfg
    from osprofiler import opts
    from osprofiler.drivers import base

    opts.set_defaults(cfg.CONF)
    kept = InMemorySpanExporter()
    module = "opentelemetry.exporter.otlp.proto.http.trace_exporter"
    with mock.patch.dict("sys.modules", {module: mock.Mock(OTLPSpanExporter=lambda url: kept)}):
        driver = base.get_driver("otlp://", project="neutron", service="neutron-server")
    for event in events:
        driver.notify(event)
    trace.get_tracer_provider().force_flush()
    return otlp_line(kept.get_finished_spans())


def main():
    import redis

    store = os.environ["NEUTRON_PERF_TEST_REDIS"]
    record("otel-old-sqlite.jsonl", "")
    base_id = record(
        "otel-new-mariadb.jsonl",
        "http,database",
        database=os.environ["NEUTRON_PERF_TEST_DATABASE"],
        osprofiler_key="key",
        osprofiler_connection=store,
        config={"profiler": {"trace_sqlalchemy": True}},
    )
    client, key = redis.Redis.from_url(store), f"osprofiler_opt:{base_id}"
    events = [json.loads(event) for event in reversed(client.lrange(key, 0, -1))]
    client.delete(key)
    save("osprofiler-events.json", json.dumps(events))
    save("osprofiler-otlp.jsonl", through_otlp_driver(events))


if __name__ == "__main__":
    main()
