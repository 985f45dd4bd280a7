import os
import pty
import select
import shutil
import struct
import subprocess
import termios
import uuid
from fcntl import ioctl

import pytest
from osprofiler.drivers import base

from neutron_perf.export.osprofiler import OSProfilerDestination, notifications
from neutron_perf.lab.services import jaeger as lab_jaeger
from neutron_perf.traces import tags as tag
from tests.export import receivers
from tests.export.samples import awkward_trace, sample_trace, submit, wait_for


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def test_every_span_is_read_back_from_a_jaeger_with_its_default_queue(pipeline_to, monkeypatch):
    program(lab_jaeger.PROGRAM)
    monkeypatch.setattr(lab_jaeger, "QUEUE_SPANS", 2000)
    large, bare, awkward = sample_trace(5000), sample_trace(5000), awkward_trace()
    for span in bare.spans:  # small spans arrive fastest
        span.tags = {}
    with lab_jaeger.Jaeger() as jaeger:
        pipeline = pipeline_to(jaeger.exporter)
        for trace in (large, bare, awkward):
            submit(pipeline, trace)
        assert pipeline.flush(120)
        wait_for(lambda: len(receivers.spans_in_jaeger(jaeger.url, awkward.trace_id)) == 3)
        for trace in (large, bare, awkward):
            got = {s["spanID"]: s for s in receivers.spans_in_jaeger(jaeger.url, trace.trace_id)}
            assert got.keys() == {span.span_id for span in trace.spans}
            for span in trace.spans:
                theirs = got[span.span_id]
                assert span.tags.items() <= {t["key"]: t["value"] for t in theirs["tags"]}.items()
                assert (theirs["operationName"], theirs["duration"]) == (
                    span.name,
                    span.duration_us,
                )


def test_a_real_otlp_receiver_shows_the_trace(pipeline_to):
    port, (screen, terminal) = receivers.free_port(), pty.openpty()
    ioctl(screen, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 250, 0, 0))
    command = ["setsid", "--ctty", program("otel-tui"), "--disable-internal-metrics"]
    command += ["--host=127.0.0.1", f"--http={port}", f"--grpc={receivers.free_port()}"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    shown = bytearray()

    def shows(*texts):
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return all(text.encode() in shown for text in texts)

    with subprocess.Popen(command, env={**os.environ, "TERM": "xterm"}, **streams) as receiver:
        try:
            trace = submit(pipeline_to(f"otlp+http://127.0.0.1:{port}"), awkward_trace())
            wait_for(lambda: shows(trace.trace_id, "neutron-api", "neutron-rpc-server"), 60)
            os.write(screen, b"\r")
            wait_for(lambda: shows(trace.spans[0].span_id, "PortNotFound", str(2**40), "Server"))
        finally:
            receiver.kill()
            os.close(screen)
            os.close(terminal)


def test_osprofiler_shows_signed_traces_from_redis(pipeline_to, redis_url):
    driver = base.get_driver(redis_url, project="neutron", service="api", conf={})
    pipeline = pipeline_to(OSProfilerDestination(driver.notify))
    submit(pipeline, sample_trace())
    trace = sample_trace(4)
    root, *children = trace.spans
    root.tags |= {tag.ERROR: True, tag.ERROR_TYPE: "PortNotFound"}
    submit(pipeline, trace, signed=True)
    assert pipeline.flush(30)
    assert pipeline.totals()["OSProfiler"][:3] == (1, 0, 0)
    base_id = str(uuid.UUID(trace.trace_id))
    try:
        points = receivers.osprofiler_points(redis_url, base_id)
        page = receivers.osprofiler_show(redis_url, base_id, "--html")
    finally:
        receivers.forget_in_redis(redis_url, base_id)
    assert {id: point[0] for id, point in points.items()} == {
        span.span_id: span.parent_id for span in trace.spans
    }
    info = points[root.span_id][1]
    assert (info["name"], info["host"]) == ("PUT /v2.0/security_groups/{id}", "controller")
    assert (info["finished"], info["exception"]) == (4, "PortNotFound")
    assert children[0].tags[tag.DB_STATEMENT] in page


def test_notifications_nest_keep_a_foreign_parent_and_wait_for_running_spans():
    trace, foreign = sample_trace(4), str(uuid.uuid4())
    trace.spans[0].tags[tag.OSPROFILER_PARENT] = foreign
    trace.spans[3].tags[tag.PARTIAL] = True
    sent = list(notifications(trace))
    endings = [notification["name"].rpartition("-")[2] for notification in sent]
    assert endings == ["start", "start", "stop", "start", "stop", "stop"]
    assert sent[0]["parent_id"] == foreign
