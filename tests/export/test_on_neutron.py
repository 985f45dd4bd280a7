"""One real Neutron, exporting to every kind of destination at once."""

import base64
import contextlib
import dataclasses
import hmac
import json
import os
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from neutron_perf.lab import Lab
from neutron_perf.traces import trace_reader
from tests.export import receivers
from tests.export.samples import wait_for
from tests.export.scripted import ScriptedCollector, answer, garbage, hang
from tests.lab.client import Api

pytestmark = pytest.mark.releases
FAULTS = {"hanging": hang, "429": answer(429), "500": answer(500), "garbage": garbage}
ONLY_REQUESTS = {"neutron_perf": {"exclude": "start-up *"}}


@pytest.fixture(scope="module")
def collectors():
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(ScriptedCollector()) for name in (*FAULTS, "down")}


@pytest.fixture(scope="module")
def exporting(lab_settings, collectors, jaeger, redis_url):
    exporters = [jaeger.exporter, *(collector.url for collector in collectors.values())]
    settings = dataclasses.replace(
        lab_settings,
        exporters=exporters,
        osprofiler_connection=redis_url,
        config=ONLY_REQUESTS,
    )
    with Lab(settings) as running:
        yield running


def spans_on_disk(lab, trace_id):
    files = lab.trace_folder.glob(f"{trace_id}*.json")
    traces = [trace for file in files for trace in trace_reader.parse_traces(file.read_bytes())]
    return [span for trace in traces for span in trace.spans]


def list_ports_signed(lab):
    key = lab.settings.osprofiler_key
    if lab.settings.release in ("26", "27", "28"):
        # Their OSProfiler knows only SHA-1 signatures, which our client no longer makes.
        base_id, api = str(uuid.uuid4()), Api(lab)
        info = base64.urlsafe_b64encode(
            json.dumps({"base_id": base_id, "parent_id": base_id}).encode()
        )
        api.headers |= {
            "X-Trace-Info": info,
            "X-Trace-HMAC": hmac.digest(key.encode(), info, "sha1").hex(),
        }
        api.succeed("GET", "ports")
        return base_id
    client = [Path(sys.executable).with_name("openstack"), "--os-cloud", "lab-admin"]
    output = subprocess.check_output(
        [*client, "--os-profile", key, "port", "list"],
        env={**os.environ, "OS_CLIENT_CONFIG_FILE": str(lab.clouds_file)},
        stderr=subprocess.STDOUT,
        text=True,
    )
    return re.search(r"Trace ID: (\S+)", output)[1]


def test_a_signed_request_reaches_every_receiver_whole(exporting, collectors, jaeger, redis_url):
    Api(exporting).port_on_new_network()
    base_id = list_ports_signed(exporting)
    trace_id = base_id.replace("-", "")
    try:
        wait_for(lambda: "SELECT ports" in {s.name for s in spans_on_disk(exporting, trace_id)})
        ours = {span.span_id for span in spans_on_disk(exporting, trace_id)}
        wait_for(
            lambda: {s["spanID"] for s in receivers.spans_in_jaeger(jaeger.url, trace_id)} == ours
        )
        wait_for(lambda: {s["spanId"] for s in collectors["500"].spans()} == ours)
        wait_for(lambda: receivers.osprofiler_points(redis_url, base_id).keys() == ours)
        assert "GET /v2.0/ports" in receivers.osprofiler_show(redis_url, base_id, "--html")
    finally:
        receivers.forget_in_redis(redis_url, base_id)


def test_answers_do_not_change_while_export_fails_and_it_resumes(exporting, collectors):
    api = Api(exporting, traced=True)
    port = Api(exporting).port_on_new_network()

    def answers():
        paths = ("ports/missing", "networks?nonsense=1", f"ports/{port['id']}", "ports")
        return [(r.status_code, r.text) for r in (api.request("GET", path) for path in paths)]

    def keep_asking_until_logged(text):
        # Under eventlet, it is a request that writes the exporter's log lines.
        def logged():
            time.sleep(0.5)
            assert answers() == expected
            return text in exporting.logs["api"].read_text()

        wait_for(logged)

    expected = answers()
    wait_for(lambda: spans_on_disk(exporting, api.trace_id))
    for name, fault in FAULTS.items():
        collectors[name].usual = fault
    down = collectors["down"]
    down.usual = lambda handler: setattr(handler, "close_connection", True)
    down.__exit__()
    assert answers() == expected
    wait_for(lambda: spans_on_disk(exporting, api.trace_id))

    keep_asking_until_logged("it answered HTTP 500")

    workspace = exporting.trace_folder / ".neutron-perf"
    workspace.rename(workspace.with_name("aside"))
    workspace.touch()
    keep_asking_until_logged("Not a directory")
    workspace.unlink()

    for name in FAULTS:
        collectors[name].usual = answer(200)
        collectors[name].released.set()
    with ScriptedCollector(port=down.server_port) as back:
        assert answers() == expected
        for collector in (back, *(collectors[name] for name in FAULTS)):
            wait_for(lambda c=collector: any(api.trace_id.encode() in r.body for r in c.requests))
    wait_for(lambda: spans_on_disk(exporting, api.trace_id))


def test_answers_do_not_change_on_a_disk_that_is_really_full(lab_settings, tmp_path):
    # A small disk that only this child process has mounted. It needs user namespaces.
    script = 'mount -t tmpfs -o size=2m none "$0" && echo mounted && read -r _'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine lets no user mount a private tmpfs")
        disk = Path(f"/proc/{holder.pid}/root{tmp_path}")
        settings = dataclasses.replace(
            lab_settings, exporters=[disk.as_uri()], config=ONLY_REQUESTS
        )
        with Lab(settings) as lab:
            api = Api(lab, traced=True)
            Api(lab).port_on_new_network()
            expected = Api(lab).succeed("GET", "ports")
            with pytest.raises(OSError, match="No space"):
                (disk / "filler").write_bytes(bytes(2**22))
            asked = []

            def after_a_request(condition):
                assert api.succeed("GET", "ports") == expected
                asked.append(api.trace_id)
                return condition()

            def on_disk():
                # A slow request of the set-up may have been kept while there was room.
                return [file for trace_id in asked for file in disk.glob(f"{trace_id}*.json")]

            wait_for(lambda: after_a_request(lambda: "No space" in lab.logs["api"].read_text()))
            assert not on_disk()
            (disk / "filler").unlink()
            wait_for(lambda: after_a_request(on_disk))
