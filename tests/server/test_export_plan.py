import subprocess
import sys

import pytest

from neutron_perf.export.pipeline import Pipeline
from neutron_perf.server.export_plan import ExportPlan
from neutron_perf.server.values import Settings
from tests.export.samples import sample_trace, submit
from tests.export.scripted import ScriptedCollector

OTLP = "OTEL_EXPORTER_OTLP_"


@pytest.fixture
def plan(monkeypatch):
    def make(variables, **given):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        made = ExportPlan(Settings(given, {}, "/state"))
        assert "hunter2" not in str(made.problems)
        return made

    return make


def request_of(plan, collector):
    pipeline = Pipeline(plan.destinations, plan.settings)
    submit(pipeline, sample_trace())
    assert pipeline.close(30)
    return collector.requests.pop()


@pytest.mark.parametrize(
    ("variable", "given", "path"),
    [
        ("ENDPOINT", "", "/v1/traces"),
        ("ENDPOINT", "/base/", "/base/v1/traces"),
        ("TRACES_ENDPOINT", "", "/"),
        ("TRACES_ENDPOINT", "/v1/traces/", "/v1/traces/"),
    ],
)
def test_endpoints_are_made_as_the_specification_says(plan, variable, given, path):
    with ScriptedCollector() as collector:
        variables = {
            f"{OTLP}ENDPOINT": f"http://{collector.address}/other",
            f"{OTLP}HEADERS": "general=1",
            f"{OTLP}TRACES_HEADERS": " authorization = Basic%20a%2Cb== ,",
            OTLP + variable: f"http://{collector.address}{given}",
        }
        request = request_of(plan(variables), collector)
    assert request.path == path
    assert (request.headers["Authorization"], request.headers.get("General")) == (
        "Basic a,b==",
        None,
    )


def test_our_options_win_and_another_host_gets_no_headers(plan):
    with ScriptedCollector() as collector:
        made = plan({f"{OTLP}HEADERS": "key=theirs"}, exporters=[collector.url])
        assert request_of(made, collector).headers["Key"] == "theirs"
        made = plan({}, exporters=[collector.url], export_headers={"Key": "ours"})
        assert request_of(made, collector).headers["Key"] == "ours"
        made = plan({f"{OTLP}ENDPOINT": "https://vendor.invalid"}, exporters=[collector.url])
        assert [destination.name for destination in made.destinations] == [collector.url]
        assert "Key" not in request_of(made, collector).headers


def test_the_service_and_its_attributes(plan):
    attributes = "service.name=low, region = a%2Cb,neutron_perf.format=9,process.pid=1"
    made = plan({"OTEL_RESOURCE_ATTRIBUTES": attributes, "OTEL_SERVICE_NAME": ""})
    assert (made.service_name, made.process_tags) == ("low", {"region": "a,b"})
    assert plan({"OTEL_SERVICE_NAME": "middle"}).service_name == "middle"
    assert plan({}, service_name="high").service_name == "high"


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({}, None),
        ({f"{OTLP}ENDPOINT": "http://x.invalid", "OTEL_SDK_DISABLED": "TRUE"}, None),
        ({f"{OTLP}ENDPOINT": "http://x.invalid", "OTEL_TRACES_EXPORTER": "none"}, None),
        ({f"{OTLP}ENDPOINT": "http://x.invalid", f"{OTLP}PROTOCOL": "grpc"}, "only HTTP"),
        ({f"{OTLP}ENDPOINT": "hunter2@x.invalid:4317"}, "does not start with http"),
    ],
)
def test_with_no_usable_collector_traces_go_beside_the_counters(plan, variables, problem):
    made = plan(variables)
    assert [each.name for each in made.destinations] == ["file:///state/neutron_perf/traces"]
    assert problem in made.problems[0] if problem else not made.problems


def test_jaeger_client_is_imported_only_for_a_jaeger_exporter():
    program = """
import sys
import neutron_perf.cli.doctor, neutron_perf.server.plugin
from neutron_perf.export import base, destinations
for url in ("file:///x", "otlp+http://x.invalid", "jaeger+http://x.invalid"):
    destinations.parse(url, base.ExportSettings())
    print(bool({"jaeger_client", "thrift", "tornado"} & sys.modules.keys()))
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["False", "False", "True"]
