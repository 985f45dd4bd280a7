"""A real Neutron that starts with slips in its options, and OpenTelemetry's variables."""

import dataclasses

import pytest

from neutron_perf.lab import Lab
from neutron_perf.traces import tags as tag
from tests.export.samples import wait_for
from tests.export.scripted import ScriptedCollector
from tests.lab.client import Api

SLIPS = {"sample_rate": "", "max_spans": "nan", "resource_ids": "hunter2"}


@pytest.mark.releases
def test_it_traces_all_the_same(lab_settings, monkeypatch, tmp_path):
    config = {"neutron_perf": {**SLIPS, "exporters": "", "counters": False}}
    settings = dataclasses.replace(lab_settings, config=config, counters=tmp_path)
    with ScriptedCollector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{collector.address}/")
        monkeypatch.setenv("OTEL_SERVICE_NAME", "our-api")
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "region=north%20pole")
        with Lab(settings) as lab:
            Api(lab, traced=True).succeed("GET", "ports")
            [request] = wait_for(lambda: [r for r in collector.requests if b"v2.0" in r.body])
            log = lab.logs["api"].read_text()
    assert request.path == "/v1/traces"
    assert all(text in request.body for text in (b"SELECT ports", b"our-api", b"north pole"))
    assert tag.PROJECT_ID.encode() not in request.body
    assert all(f"Ignoring [neutron_perf] {name}" in log for name in SLIPS)
    assert "hunter2" not in log
    assert not list(tmp_path.iterdir())
